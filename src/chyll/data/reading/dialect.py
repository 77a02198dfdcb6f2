"""From lines to cells."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import polars as pl

from chyll.data.reading import names

# A space stands for any run of spaces and tabs.
SEPARATORS = ("\t", ";", "|", ",", " ")
# Spreadsheets write error values, and people number runs, with the sign that starts a comment.
COMMENT, NO_COMMENT = r"^\s*(?:#|%|//)", r"^\s*#(?:N/A|[A-Z/0]+[!?]|\d+[,;|\t])"
_NUMBER = (
    r"[-+\u2212]?(?:(?:\d{1,3}(?:[.,'\u2019\u00a0\u202f ]\d{3})+|\d+)(?:[.,]\d*)?|[.,]\d+)"
    r"(?:[ed][-+\u2212]?\d+)?|[-+]?inf(?:inity)?"
)
DATE = (
    r"(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[ -][a-z]{3,9}[ -]\d\d(?:\d\d)?"
    r"|(?:[a-z]{3},? )?[a-z]{3,9} \d\d?,? \d{4})"
)
_CLOCK = r"\d+:\d\d(?::\d\d)?(?:[.,:;]\d+)?(?:\s?(?:[ap]\.?m\.?|z|utc|gmt|[-+][\d:]+))*"
_VALUE = re.compile(rf"{_NUMBER}|{DATE}|(?:{DATE},?[t ]|\d+ days?,? )?{_CLOCK}", re.IGNORECASE)
_QUANTITY = re.compile(rf"((?i:{_NUMBER}))\s?((?:[^\W\d]|[%\u00b0])[^\s,;|]{{0,11}})")
_MANGLED = re.compile(r"(?=.*\d)(?=.*[,;|\s])[-+.\deE,;|\s]+")


@dataclass(frozen=True)
class Row:
    index: int  # of its first line, from 0
    cells: list[str]
    text: str = ""  # of its first line
    height: int = 1  # in lines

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


def unit_in(cell: str) -> str:
    """The unit of a cell such as "0.01 sec" or "90%". In "3rd" or "2 balls", there is none."""
    found = _QUANTITY.fullmatch(cell[:400])
    if not found or is_value(cell) or found[1][-1].isalpha():
        return ""
    known = re.fullmatch(names.UNIT, unit := found[2]) or (unit[1:] and names.seconds_in(unit))
    short = " " in cell and len(unit.partition("/")[0]) < 4
    return unit if known or short or not found[1].isdigit() else ""


def is_reading(cell: str) -> bool:
    """As `is_value`, but with units too, which titles and names may also hold."""
    return is_value(cell) or bool(unit_in(cell))


def is_comment(line: str) -> bool:
    return bool(re.match(COMMENT, line)) and not re.match(NO_COMMENT, line)


def find_separator(lines: list[str], decimal: str | None) -> str:
    """The separator that gives most of `lines` a value and leaves the fewest mangled numbers."""

    def faults(separator: str) -> tuple[bool, bool, float]:
        rows = [split(line, separator) for line in lines]
        good = [row for row in rows if len(row) > 1 and any(map(is_reading, row))]
        cells = [cell for row in good for cell in row]
        mangled = sum(not is_value(cell) and bool(_MANGLED.fullmatch(cell)) for cell in cells)
        return not good, len(good) * 2 < len(numeric), round(mangled / max(len(cells), 1), 1)

    numeric = [line for line in lines if re.search(r"\d", line)]
    bare_commas = decimal == "," and not any('"' in line for line in lines)
    return min((mark for mark in SEPARATORS if not (bare_commas and mark == ",")), key=faults)


def lines_of(content: bytes, most: int | None = None) -> pl.Series:
    """Polars' `read_lines` reserves many times the memory, and both would unpack "x^2" as zlib."""
    shift = int(content.startswith((b"x^", b"x\xda")))
    whole: dict = {"separator": "\0", "quote_char": None, "schema": {"line": pl.String}}
    whole |= {"has_header": False, "empty_string_is_null": False, "raise_if_empty": False}
    return pl.read_csv(b"\n" * shift + content, skip_lines=shift, n_rows=most, **whole)["line"]


def split(line: str, separator: str) -> list[str]:
    return next(rows([line], separator)).cells


def rows(lines: list[str] | pl.Series, separator: str, start: int = 0) -> Iterator[Row]:
    """The rows from line `start` on. A quoted cell may span lines; a stray quote spoils one."""
    while start < len(lines):
        following = (lines[k] + "\n" for k in range(start, len(lines)))
        if separator == " ":
            following = (line.replace("\t", " ").strip() for line in following)
        first, used = next(following), 1
        try:
            source = [first] if is_comment(first) else chain([first], following)
            reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
            cells, used = next(reader), reader.line_num
        except csv.Error:
            clipped = [first[: csv.field_size_limit()]]
            cells = next(csv.reader(clipped, delimiter=separator, skipinitialspace=True))
        yield Row(start, [c if c[:1] == "'" else c.strip() for c in cells], lines[start], used)
        start += used
