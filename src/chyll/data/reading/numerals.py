"""Cells to numbers, with a decimal point or a decimal comma."""

from collections.abc import Sequence

import polars as pl

from chyll.data.reading import dialect, limits, names
from chyll.data.reading.table import MISSING, Column, Table
from chyll.wording import listing

_EXPONENT = r"(?:[eE][-+]?\d+)?"
_DIGITS = r"^[-+\u2212.,]*\d[-+\u2212.,\d'\u2019\seEdD]*$"
_ESCAPED_FORMULAS = tuple(f"'{start}" for start in names.FORMULA_STARTS)


def _spelling(decimal: str, group: str) -> str:
    digits = rf"(?:\d*|[1-9]\d{{0,2}}(?:[{group} '\u2019\u00a0\u202f]\d{{3}})+)"
    return rf"^[-+]?{digits}(?:[{decimal}]\d*)?{_EXPONENT}$"


_WITH_POINT, _WITH_COMMA = _spelling(".", ","), _spelling(",", ".")


def fill(table: Table, header: Sequence[str], cells: Sequence[pl.Series]) -> None:
    """Give `table` its columns. Text is read as numbers where that can be done in only one way."""
    limits.check_shape(table, len(cells[0]) if cells else 0, len(cells))
    table.decimal = table.options.decimal or table.decimal
    cells = [_plain(column) for column in cells]
    units = [_unit(column) for column in cells]
    bare = [_without(unit, c) if unit else c for c, unit in zip(cells, units, strict=True)]
    numbers = [_cast(column) for column in bare]
    if table.decimal == "," or any(map(_has_leftovers, bare, numbers)):
        numbers = _respelled(table, bare, numbers)
    if table.decimal == "," and not table.options.decimal:
        table.note("Read commas in numbers as decimal marks.")
    standard = tuple(header[:2]) == names.STANDARD
    truths = []
    for k, name in enumerate(header):
        literal = name.startswith("'" if standard else _ESCAPED_FORMULAS)
        column = Column(name[1:] if literal else names.tidy(name), k + 1, cells[k], numbers[k])
        column.literal, column.unit = literal, units[k]
        if (truth := _truth(column)) is not None:
            column.numbers = truth
            truths.append(column.name)
        table.columns.append(column)
    if standard:
        table.run, table.time = table.columns[:2]
    if truths:
        table.note(f"Read true and false in {listing(truths)} as 1 and 0.")


def _plain(cells: pl.Series) -> pl.Series:
    cells = cells.rename("cells")  # Polars takes some names for patterns
    if cells.dtype in (pl.Categorical, pl.Enum):
        cells = cells.cast(pl.String)
    return cells.str.strip_chars() if cells.dtype == pl.String else cells


def _unit(cells: pl.Series) -> str:
    """The unit that most cells carry, as in "0.01 sec" or "90%"."""
    sample = cells.drop_nulls()[:30] if cells.dtype == pl.String else []
    units = [dialect.unit_in(cell) for cell in sample if cell.lower() not in MISSING]
    return (
        max(sorted(units, key=len, reverse=True), key=units.count)
        if sum(map(bool, units)) * 2 > len(units)
        else ""
    )


def _without(unit: str, cells: pl.Series) -> pl.Series:
    spelled = (
        f"{unit.removesuffix('s')}s?" if unit[2:] and unit.isalpha() else pl.escape_regex(unit)
    )
    return cells.str.replace(rf"\s*{spelled}$", "")


def _cast(cells: pl.Series) -> pl.Series:
    """Integers stay integers, since a float cannot hold a nanosecond stamp."""
    if not (cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Boolean)):
        return pl.Series(dtype=pl.Float64).extend_constant(None, len(cells))
    floats = cells.cast(pl.Float64, strict=False).fill_nan(None)
    if (cells.dtype == pl.String and (floats == floats.round()).all()) or cells.dtype.is_integer():
        integers = cells.cast(pl.Int64, strict=False)
        if integers.count() == floats.count():
            return integers
    return floats


def _has_leftovers(cells: pl.Series, numbers: pl.Series) -> bool:
    return cells.dtype == pl.String and cells.filter(numbers.is_null()).str.contains(_DIGITS).any()


def _respelled(table: Table, cells: list[pl.Series], numbers: list[pl.Series]) -> list[pl.Series]:
    """Decide each column's decimal mark by its own cells, or else by those of the other columns."""
    given = {",": 1, ".": -1, None: 0}[table.decimal]
    votes = {k: given or vote(text) for k, text in enumerate(cells) if text.dtype == pl.String}
    leanings = {count > 0 for count in votes.values() if count}
    numbers = list(numbers)
    for k, count in votes.items():
        text, comma = cells[k], count > 0 if count else leanings == {True}
        if not count and leanings != {comma}:
            text = text.set(text.str.contains(",", literal=True), None)  # 1,234 could be either
        if comma:
            swapped = text.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
            numbers[k] = _cast(swapped)
        if _has_leftovers(text, numbers[k]):
            numbers[k] = _cast(_plain_digits(text, comma))
    if True in leanings:
        table.decimal = ","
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
    if column.cells.dtype != pl.String or column.count:
        return None
    if not column.cells.str.contains("^(?i:true|false)$").any():
        return None
    words = column.cells.str.to_lowercase()
    truth = words.replace_strict({"true": 1, "false": 0}, default=None, return_dtype=pl.Int64)
    return truth if truth.count() * 2 > (words != "").sum() else None
