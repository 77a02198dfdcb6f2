"""Cells to numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from chyll.data.reading import dialect, limits, names
from chyll.data.reading.table import MISSING, Column, Table
from chyll.wording import flag, listing, quote

_EXPONENT = r"(?:[eE][-+]?\d+)?"
_DIGITS = r"^[-+\u2212.,]*\d[-+\u2212.,\d'\u2019\seEdD]*$"
_ESCAPED_FORMULAS = tuple(f"'{start}" for start in names.FORMULA_STARTS)
_WITH_POINT, _WITH_COMMA = (
    rf"^[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{group}'\u2019\s]\d{{3}})+)(?:[{mark}]\d*)?{_EXPONENT}$"
    for mark, group in (".,", ",.")
)


def fill(table: Table, header: Sequence[str], cells: Sequence[pl.Series]) -> None:
    """Give `table` its columns. Text is read as numbers where that can be done in only one way."""
    limits.check_shape(table, len(cells[0]) if cells else 0, len(header))
    table.decimal = table.options.decimal or table.decimal
    cells = [_plain(column) for column in cells[: len(header)]]
    units, bare = zip(*map(_without_unit, cells), strict=True) if cells else ((), ())
    numbers = [_cast(column) for column in bare]
    if table.decimal == "," or any(map(_has_leftovers, bare, numbers)):
        numbers = _respelled(table, bare, numbers)
    if table.decimal == "," and not table.options.decimal:
        table.note("Read commas in numbers as decimal marks.")
    standard, truths = tuple(header[:2]) == names.STANDARD, []
    for k, name in enumerate(header):
        literal = name.startswith("'" if standard else _ESCAPED_FORMULAS)
        name = name[1:] if literal else names.tidy(name)
        column = Column(name, k + 1, cells[k], numbers[k], units[k], literal)
        if (truth := _truth(column)) is not None:
            column.numbers = truth
            truths.append(column.name)
        table.columns.append(column)
    if standard:
        table.run, table.time = table.columns[:2]
    if truths:
        table.note(f"Read true and false in {listing(truths)} as 1 and 0.")


def check_numbers(table: Table, column: Column, remedy: str = "") -> None:
    """Refuse the first cell of `column` that is text or infinite."""
    for row in map(int, [*column.text_rows[:1], *np.flatnonzero(np.isinf(column.values))[:1]]):
        cell, kind = column.cells[row], "infinite" if column.numbers[row] else "not a number"
        fault = f"which is {kind}. Correct or empty that cell"
        if re.fullmatch(r"[-+]?[0-9]+(,[0-9]+)+", str(cell)):
            fault = f"whose comma could mark decimals or thousands. Give {flag('decimal')}"
        if row == 0 and table.line:
            remedy += f". If this is the header, give {flag('skip')} and {flag('header_rows')}"
        raise table.fault(f"{column.label} holds {quote(cell)}, {fault}{remedy}.", row)


def _plain(cells: pl.Series) -> pl.Series:
    """Without padding, and without a name that Polars could take for a pattern."""
    cells, texts = cells.rename("cells"), (pl.String, pl.Categorical, pl.Enum)
    return cells.cast(pl.String).str.strip_chars() if cells.dtype in texts else cells


def _without_unit(cells: pl.Series) -> tuple[str, pl.Series]:
    """The unit that most cells carry, as in "0.01 sec" or "90%", and the cells without it."""
    sample: list[str] = cells.drop_nulls()[:30].to_list() if cells.dtype == pl.String else []
    units = [dialect.unit_in(cell) for cell in sample if cell.lower() not in MISSING]
    if sum(map(bool, units)) * 2 <= len(units):
        return "", cells
    unit = max(units, key=lambda unit: (units.count(unit), len(unit)))
    plural = unit[2:] and unit.isalpha() and f"{unit.removesuffix('s')}s?"
    return unit, cells.str.replace(rf"\s*{plural or pl.escape_regex(unit)}$", "")


def _cast(cells: pl.Series) -> pl.Series:
    """Whole numbers become integers, since a float cannot hold a nanosecond stamp."""
    if not (cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Boolean)):
        return pl.Series(dtype=pl.Float64).extend_constant(None, len(cells))
    floats = cells.cast(pl.Float64, strict=False).fill_nan(None)
    if any((abs(np.modf(part.to_numpy())[0]) > 0).any() for part in (floats[:99], floats)):
        return floats
    integers = cells.cast(pl.Int64, strict=False).fill_null(floats.cast(pl.Int64, strict=False))
    return integers if integers.count() == floats.count() else floats


def _has_leftovers(cells: pl.Series, numbers: pl.Series) -> bool:
    text = cells.dtype == pl.String and numbers.has_nulls()
    return text and cells.filter(numbers.is_null()).str.contains(_DIGITS).any()


def _respelled(table: Table, cells: Sequence[pl.Series], numbers: list) -> list[pl.Series]:
    """Decide each column's decimal mark by its own cells, or else by those of the other columns."""
    given = {",": 1, ".": -1, None: 0}[table.decimal]
    votes = {k: given or vote(text) for k, text in enumerate(cells) if text.dtype == pl.String}
    leanings = {count > 0 for count in votes.values() if count}
    for k, count in votes.items():
        text, comma = cells[k], count > 0 if count else leanings == {True}
        if not count and leanings != {comma}:
            text = text.set(text.str.contains(",", literal=True), None)  # 1,234 could be either
        if comma:
            swapped = text.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
            numbers[k] = _cast(swapped)
        if _has_leftovers(text, numbers[k]):
            numbers[k] = _cast(_plain_digits(text, comma))
    table.decimal = "," if True in leanings else table.decimal
    return numbers


def vote(text: pl.Series) -> int:
    """Positive if more cells need a decimal comma than a decimal point."""
    marked = text.filter(text.str.contains("[.,]"))
    sample = marked.gather_every(len(marked) // 10_000 + 1).str.replace_all("\u2212", "-")
    return int(sample.str.contains(_WITH_COMMA).sum()) - int(sample.str.contains(_WITH_POINT).sum())


def _plain_digits(text: pl.Series, comma: bool) -> pl.Series:
    """Numbers without thousands separators, typographic minus signs or Fortran's D exponents."""
    text = text.str.replace_all("\u2212", "-").str.replace(r"(\d)[dD]([-+]\d+)$", "${1}e${2}")
    digits = text.str.replace_all(r"[^-+\deE,]" if comma else r"[^-+\deE.]", "")
    # Cells without digits, such as "inf", are the same in both spellings.
    rest = text.set(text.str.contains(r"\d"), None)
    fits = text.str.contains(_WITH_COMMA if comma else _WITH_POINT)
    return digits.str.replace(",", ".").zip_with(fits, rest)


def _truth(column: Column) -> pl.Series | None:
    text = column.cells.dtype == pl.String and not column.count
    if not (text and column.cells.str.contains("^(?i:true|false)$").any()):
        return None
    words = column.cells.str.to_lowercase()
    truth = words.replace_strict({"true": 1, "false": 0}, default=None, return_dtype=pl.Int64)
    return truth if truth.count() * 2 > (words != "").sum() else None
