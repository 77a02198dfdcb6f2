"""From the bytes of a text file to UTF-8 with plain line ends."""

import json
import re

from bs4 import UnicodeDammit

from chyll.data.reading.table import Table
from chyll.wording import flag, quote


def as_utf8(content: bytes, table: Table) -> bytes:
    """`content` in UTF-8, with a line feed between lines."""
    given, remedy = table.options.encoding, f"name its encoding with {flag('encoding')}."
    # JSON's rule tells UTF-16 without a mark. Latin-1 takes the five bytes that 1252 lacks.
    usual = [json.detect_encoding(content), "windows-1252", "latin-1"]
    text = UnicodeDammit(content, user_encodings=[given, *usual] if given else usual)
    found, whole = str(text.original_encoding), str(text.unicode_markup)
    if given and found not in (text.find_codec(given), text.detector.sniffed_encoding):
        raise table.fault(f"the text is not in {quote(given)}, or is cut off. If whole, {remedy}")
    table.layout["Encoding"] = found.upper().replace("WINDOWS", "Windows")
    if not given and found in usual[1:]:
        table.note(f"Read the text as {found.title()}, not UTF-8. If names look wrong, {remedy}")
    # Joined files have a mark at each joint, and loggers pad their last block.
    same = found == "utf-8" and "\ufeff" not in whole
    content = (text.markup if same else whole.replace("\ufeff", "").encode()).rstrip(b"\0\x1a")
    if b"\0" in content or len(re.findall(rb"[\x01-\x08\x0e-\x19]", content[:1000])) > 20:
        raise table.fault(
            "this is a binary file, or text that is damaged or cut off. Save the data as CSV, "
            f"Parquet or NPZ; if it is text, {remedy}"
        )
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content
