"""A time column, in whatever unit or spelling, as seconds."""

import re
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import polars as pl

from chyll.data.reading import names
from chyll.data.reading.dates import SECOND, read_dates
from chyll.data.reading.table import Column, Table
from chyll.data.reading.units import is_day_number, tick_length
from chyll.wording import flag, quote

_UNIT_NAMES = {names.seconds_in(unit): unit for unit in ("s", "ms", "us", "ns", "min", "h", "d")}


@dataclass(frozen=True)
class Clock:
    """Time as `ticks` of `unit` seconds, to be converted once the runs are known."""

    ticks: np.ndarray
    present: np.ndarray
    unit: Fraction
    from_start: bool = False
    start: float = 0.0

    def seconds(self, rows: np.ndarray) -> np.ndarray:
        ticks = self.ticks[rows]
        if self.from_start:
            ticks = ticks - ticks[0]
        return ticks * float(self.unit.numerator) / float(self.unit.denominator) + self.start


def holds_dates(column: Column) -> bool:
    if column.count or not len(column.text_rows):
        return False
    first = column.cells.gather(column.text_rows[:1])
    pattern = r"^(?:\d{4}-\d\d-\d\dT\d|(?:[\w.,/-]+ +){0,4}\d+:\d\d\b)"
    return first.dtype.is_temporal() or (
        first.dtype == pl.String and first.str.contains(pattern).all()
    )


def read_clock(table: Table, column: Column, tick: float | None) -> Clock:
    """The times in `column`. If `tick` is given, the column counts steps of that many seconds."""
    if tick is not None and not column.whole:
        raise table.fault(
            f"{flag('time')} and {flag('dt')} together mean that {column.label} counts steps, but "
            "it does not hold whole numbers. Give only one of the two."
        )
    if len(column.text_rows) > column.count:
        table.layout["Time"] = f"{column.label}, as dates or clock times"
        table.note(f"Read {column.label} as dates or clock times; each run starts at 0 s.")
        return _clock(_nanoseconds(table, column), Fraction(1, SECOND), from_start=True)
    check_numbers(table, column)
    size = float(np.nanmax(np.abs(column.values), initial=0))
    unit = tick_length(table, column, size) if tick is None else Fraction(tick)
    table.layout["Time"] = (
        f"{column.label}, in {_UNIT_NAMES.get(unit, f'steps of {float(unit):g} s')}"
    )
    if unit == 86400 and is_day_number(column):
        parts = 10 ** (15 - len(str(int(size * 86400))))  # a day's number holds 15 digits
        ticks = (column.numbers.cast(pl.Float64) * (86400 * parts)).round().cast(pl.Int64)
        return _clock(ticks, Fraction(1, parts), from_start=True)
    from_start = unit < 1 and size * unit > 1e6
    if from_start:
        table.note(f"Counted {column.label} from the start of each run, to keep its precision.")
    return _clock(column.numbers, unit, from_start=from_start)


def check_numbers(table: Table, column: Column, remedy: str = "") -> None:
    """Refuse the first cell of `column` that is text or infinite."""
    for row in column.text_rows[:1]:
        cell = column.cells[int(row)]
        if re.fullmatch(r"[-+]?[0-9]+(,[0-9]+)+", str(cell)):
            fault = "in which the comma could mark decimals or thousands. Say which with "
            fault += flag("decimal")
        else:
            fault = "which is not a number. Correct or empty that cell"
        if row == 0 and table.line:
            remedy += f". If this is the header, give {flag('skip')} and {flag('header_rows')}"
        raise table.fault(f"{column.label} holds {quote(cell)}, {fault}{remedy}.", row)
    for row in np.flatnonzero(np.isinf(column.values))[:1]:
        raise table.fault(
            f"{column.label} holds {quote(column.cells[int(row)])}, which is infinite. "
            "Correct or empty that cell, or remove the row.",
            row,
        )


def _clock(ticks: pl.Series, unit: Fraction, *, from_start: bool) -> Clock:
    return Clock(ticks.fill_null(0).to_numpy(), ticks.is_not_null().to_numpy(), unit, from_start)


def _nanoseconds(table: Table, column: Column) -> pl.Series:
    text = np.bincount(column.text_rows, minlength=len(table)) > 0
    cells = column.cells.zip_with(pl.Series(text), column.cells.clear(len(table)))
    ticks = read_dates(cells, table, f"{column.name} ({column.unit})".removesuffix(" ()"))
    failed = (ticks.is_null() & cells.is_not_null()) | column.numbers.is_not_null()
    for row in failed.arg_true().head(1):
        raise table.fault(
            f"{column.label} holds {quote(column.cells[row])}, which is not a time. Write a number "
            f"or a date as 2024-03-01 12:00:00.25, or name another column with {flag('time')}.",
            row,
        )
    return ticks
