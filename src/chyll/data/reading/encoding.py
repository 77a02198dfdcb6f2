"""From the bytes of a text file to UTF-8 with plain line ends."""

import codecs
import re

from chyll.data.reading.table import Table
from chyll.wording import flag, quote

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def as_utf8(content: bytes, table: Table) -> bytes:
    """`content` in UTF-8, with a line feed between lines. Plain text is not copied."""
    encoding = table.options.encoding or _evident(content)
    table.layout["Encoding"] = (encoding or "utf-8").upper()
    if encoding not in (None, "utf-8") or not content.isascii():
        content = _recoded(content, encoding, table)
    content = content.rstrip(b"\0\x1a")  # loggers pad their last block
    if b"\0" in content or len(re.findall(rb"[\x01-\x08\x0e-\x19]", content[:1000])) > 20:
        raise table.fault(
            "this is a binary or damaged file, not a table. Save the data as CSV, Parquet or NPZ; "
            f"if it is text, name its encoding with {flag('encoding')}."
        )
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content


def _evident(content: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding
    for encoding, high_bytes in (("utf-16-le", content[1:200:2]), ("utf-16-be", content[0:200:2])):
        if high_bytes.count(0) > 0.8 * len(high_bytes):
            return encoding
    return None


def _recoded(content: bytes, encoding: str | None, table: Table) -> bytes:
    try:
        return content.decode(encoding or "utf-8").encode().replace(codecs.BOM_UTF8, b"")
    except UnicodeError:
        if encoding:
            raise table.fault(
                f"the text is not in {quote(encoding)}, or is damaged or cut off. "
                f"Copy it again, or name its encoding with {flag('encoding')}."
            ) from None
    table.layout["Encoding"] = "Windows-1252"
    table.note(
        "Read the text as Windows-1252, since it is not UTF-8. "
        f"If names look wrong, use {flag('encoding')}."
    )
    return content.decode("cp1252", errors="replace").encode()
