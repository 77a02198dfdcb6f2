"""From bytes to lines, and from lines to cells."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import polars as pl

from chyll.data.reading.table import Table

# A space stands for any run of spaces and tabs.
SEPARATORS = ("\t", ";", "|", ",", " ")
_COMMENT = r"^\s*(?:#|%|//)"
# Spreadsheets write error values, and people number runs, with the sign that starts a comment.
_NO_COMMENT = r"^\s*#(?:N/A|[A-Z/0]+[!?]|\d+[,;|\t])"
_NUMBER = (
    r"[-+\u2212]?(?:(?:\d{1,3}(?:[.,'\u2019\u00a0\u202f ]\d{3})+|\d+)(?:[.,]\d*)?|[.,]\d+)"
    r"(?:[ed][-+\u2212]?\d+)?|[-+]?inf(?:inity)?"
)
_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}"
_CLOCK = r"\d+:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?(?:[ap]m|z|utc|[-+][\d:]+))?"
_VALUE = re.compile(rf"{_NUMBER}|{_DATE}|(?:{_DATE}[t ]|\d+ days? )?{_CLOCK}", re.IGNORECASE)
_MANGLED = re.compile(r"(?=.*\d)(?=.*[,;|\s])[-+.\deE,;|\s]+")
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass(frozen=True)
class Row:
    index: int  # of its first line, from 0
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def width(self) -> int:
        """The number of cells, without empty ones at the end."""
        return max((k + 1 for k, cell in enumerate(self.cells) if cell), default=0)

    def cell(self, k: int) -> str:
        return self.cells[k] if k < len(self.cells) else ""


def is_value(cell: str) -> bool:
    """Whether `cell` looks like a number, a date or a time of day."""
    return len(cell) < 400 and bool(_VALUE.fullmatch(cell))


def is_comment(line: str) -> bool:
    return bool(re.match(_COMMENT, line)) and not re.match(_NO_COMMENT, line)


def decode(content: bytes, table: Table) -> list[str]:
    """The lines of a text file. The last one is empty if the file ends with a line break."""
    encoding = next((e for mark, e in _BYTE_ORDER_MARKS.items() if content.startswith(mark)), None)
    for name, high_bytes in (("utf-16-le", content[1:200:2]), ("utf-16-be", content[0:200:2])):
        if not encoding and high_bytes.count(0) > 0.8 * len(high_bytes):
            encoding = name
    try:
        text = content.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        if encoding:
            raise table.fault("the text is damaged or cut off. Save or copy it again.") from None
        text = content.decode("cp1252", errors="replace")
        table.note("Read the text as Windows-1252, since it is not UTF-8.")
    if "\0" in text or len(re.findall(r"[\x01-\x08\x0e-\x19]", text[:1000])) > 20:
        raise table.fault(
            "this is a binary or damaged file, not a table. Save the data as CSV, Parquet or NPZ."
        )
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\ufeff", "").rstrip("\x1a").split("\n")


def find_separator(lines: list[str]) -> str:
    """The separator that gives most of `lines` a value and leaves the fewest mangled numbers."""

    def faults(separator: str) -> tuple[bool, bool, float]:
        rows = [split(line, separator) for line in lines]
        good = [row for row in rows if len(row) > 1 and any(map(is_value, row))]
        cells = [cell for row in good for cell in row]
        mangled = sum(not is_value(cell) and bool(_MANGLED.fullmatch(cell)) for cell in cells)
        return not good, len(good) * 2 < len(numeric), round(mangled / max(len(cells), 1), 1)

    numeric = [line for line in lines if re.search(r"\d", line)]
    return min(SEPARATORS, key=faults)


def split(line: str, separator: str) -> list[str]:
    return next(rows([line], separator)).cells


def rows(lines: list[str], separator: str, start: int = 0) -> Iterator[Row]:
    """The rows from line `start` on. A quoted cell may span lines; a stray quote spoils one."""
    index = start
    while index < len(lines):
        line, used = lines[index], 1
        if '"' not in line or is_comment(line):
            cells = line.split(None if separator == " " else separator)
        else:
            following = (lines[k] + "\n" for k in range(index, len(lines)))
            try:
                cells, used = _quoted_row(following, separator, strict=True)
            except csv.Error:
                cells, _ = _quoted_row([line[: csv.field_size_limit()]], separator, strict=False)
        yield Row(index, [cell if cell[:1] == "'" else cell.strip() for cell in cells])
        index += used


def _quoted_row(lines: Iterable[str], separator: str, *, strict: bool) -> tuple[list[str], int]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    return next(reader), reader.line_num


def cells_by_line(lines: list[str], start: int, separator: str) -> pl.DataFrame:
    """`rows` for a whole body, as columns `index` and `cells`, with comments made blank."""
    text = pl.Series(lines[start:], dtype=pl.String)
    text = text.set(text.str.contains(_COMMENT) & ~text.str.contains(_NO_COMMENT), "")
    frame = text.to_frame("text").with_row_index("index", start)
    line = pl.col("text")
    if separator == " ":
        line = line.str.strip_chars().str.replace_all(r"[ \t]{2,}|\t", " ")
    if frame["text"].str.contains('"', literal=True).any():
        cell = f'(?:"[^"{separator}]*"|[^"{separator}]*)'
        if frame.select(line.str.contains(f"^{cell}(?:[{separator}]{cell})*$").all()).item():
            line = line.str.replace_all('"', "", literal=True)
        else:
            # Polars' CSV reader is faster, but cannot say on which line a row stood.
            joined = [
                (row.index, "" if is_comment(lines[row.index]) else "\0".join(row.cells))
                for row in rows(lines, separator, start)
            ]
            frame = pl.DataFrame(joined, schema=["index", "text"], orient="row")
            line, separator = pl.col("text"), "\0"
    return frame.select("index", cells=line.str.split(separator))
