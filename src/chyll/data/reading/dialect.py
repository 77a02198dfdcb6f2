"""From lines to cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import polars as pl

# A space stands for any run of spaces and tabs.
SEPARATORS = ("\t", ";", "|", ",", " ")
COMMENT = r"^\s*(?:#|%|//)"
# Spreadsheets write error values, and people number runs, with the sign that starts a comment.
_NO_COMMENT = r"^\s*#(?:N/A|[A-Z/0]+[!?]|\d+[,;|\t])"
_NUMBER = (
    r"[-+\u2212]?(?:(?:\d{1,3}(?:[.,'\u2019\u00a0\u202f ]\d{3})+|\d+)(?:[.,]\d*)?|[.,]\d+)"
    r"(?:[ed][-+\u2212]?\d+)?|[-+]?inf(?:inity)?"
)
_DATE = r"(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[ -][a-z]{3,9}[ -]\d{4})"
_CLOCK = r"\d+:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?(?:[ap]m|z|utc|[-+][\d:]+))?"
_VALUE = re.compile(rf"{_NUMBER}|{_DATE}|(?:{_DATE}[t ]|\d+ days? )?{_CLOCK}", re.IGNORECASE)
_MANGLED = re.compile(r"(?=.*\d)(?=.*[,;|\s])[-+.\deE,;|\s]+")
_SLICE = 2**24


@dataclass(frozen=True)
class Row:
    index: int  # of its first line, from 0
    cells: list[str]
    text: str = ""  # of its first line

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
    return bool(re.match(COMMENT, line)) and not re.match(_NO_COMMENT, line)


def find_separator(lines: list[str], decimal: str | None) -> str:
    """The separator that gives most of `lines` a value and leaves the fewest mangled numbers."""

    def faults(separator: str) -> tuple[bool, bool, float]:
        rows = [split(line, separator) for line in lines]
        good = [row for row in rows if len(row) > 1 and any(map(is_value, row))]
        cells = [cell for row in good for cell in row]
        mangled = sum(not is_value(cell) and bool(_MANGLED.fullmatch(cell)) for cell in cells)
        return not good, len(good) * 2 < len(numeric), round(mangled / max(len(cells), 1), 1)

    numeric = [line for line in lines if re.search(r"\d", line)]
    bare_commas = decimal == "," and not any('"' in line for line in lines)
    return min((mark for mark in SEPARATORS if not (bare_commas and mark == ",")), key=faults)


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
        yield Row(index, [cell if cell[:1] == "'" else cell.strip() for cell in cells], line)
        index += used


def _quoted_row(lines: Iterable[str], separator: str, *, strict: bool) -> tuple[list[str], int]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    return next(reader), reader.line_num


def escaped(separator: str) -> str:
    return rf"\x{ord(separator):02x}"


def trimmed(text: pl.Series, separator: str) -> pl.Series:
    """Lines without the padding around cells, and without empty cells at the end."""
    padded = rf" *{escaped(separator)} *"
    return (
        text.str.strip_chars(" ").str.replace_all(padded, separator).str.strip_chars_end(separator)
    )


def plain_lines(content: bytes, start: int, separator: str) -> tuple[pl.DataFrame, str]:
    """The rows from line `start` on, as columns `index` and `text`, and the mark between cells.

    Quotes are resolved and comments are blank.
    """
    parts, position = [], 0
    while position <= len(content):  # in slices, to hold no second copy of the whole
        stop = content.find(b"\n", position + _SLICE)
        stop = len(content) if stop < 0 else stop
        parts.append(pl.Series(content[position:stop].decode().split("\n"), dtype=pl.String))
        position = stop + 1
    lines = pl.concat(parts)[start:]
    text = lines.set(lines.str.contains(COMMENT) & ~lines.str.contains(_NO_COMMENT), "")
    if text.str.contains('"', literal=True).any():
        mark = escaped(separator)
        cell = f'(?:"[^"{mark}]*"|[^"{mark}]*)'
        if not text.str.contains(f"^{cell}(?:{mark}{cell})*$").all():
            # Polars' CSV reader is faster, but cannot say on which line a row stood.
            joined = [
                (start + row.index, "" if is_comment(row.text) else "\0".join(row.cells))
                for row in rows(lines.to_list(), separator)
            ]
            return pl.DataFrame(joined, schema=["index", "text"], orient="row"), "\0"
        text = text.str.replace_all('"', "", literal=True)
    return text.to_frame("text").with_row_index("index", start), separator
