"""A time column, in whatever unit or spelling, as seconds."""

import re
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import polars as pl

from chyll.data.reading import names
from chyll.data.reading.table import Column, Table
from chyll.data.reading.units import tick_length
from chyll.wording import flag, quote

_NANOSECOND = Fraction(1, 10**9)
_TIMES = ("%H:%M:%S%.f", "%H:%M:%S%.f%#z", "%H:%M", "%H:%M%#z", "%I:%M:%S%.f %p", "%I:%M %p")
_DAYS = {
    r"\d{4}-": ["%Y-%m-%d"],
    r"\d{4}/": ["%Y/%m/%d"],
    r"\d\d?\.\d\d?\.\d{4}": ["%d.%m.%Y"],
    r"\d\d?/\d\d?/\d{4}": ["%d/%m/%Y", "%m/%d/%Y"],
    r"\d\d?-\d\d?-\d{4}": ["%d-%m-%Y", "%m-%d-%Y"],
    r"\d\d?[ -]\pL{3}": ["%d %B %Y", "%d-%B-%Y"],
}
_DURATION = r"(?-u)^(?:(\d{1,4}) days?,? )?(\d{1,5}):([0-5]?\d):([0-5]\d)(?:[.,](\d{1,9}))?$"
_MINUTES = r"^(\d\d?:\d\d[.,]\d+)$"  # a stopwatch's; without the fraction it could be hours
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
    pattern = r"^(?:\d{4}-\d\d-\d\d[T ]\d|(?:[\w./-]+ )?\d+:\d\d:\d\d)"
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
        return _clock(_nanoseconds(table, column), _NANOSECOND, from_start=True)
    check_numbers(table, column)
    size = float(np.nanmax(np.abs(column.values), initial=0))
    unit = tick_length(table, column, size) if tick is None else Fraction(tick)
    table.layout["Time"] = (
        f"{column.label}, in {_UNIT_NAMES.get(unit, f'steps of {float(unit):g} s')}"
    )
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
    cells = column.cells
    if cells.dtype.is_temporal():
        if cells.dtype == pl.Date:
            cells = cells.cast(pl.Datetime)
        return (cells if cells.dtype == pl.Time else cells.dt.cast_time_unit("ns")).to_physical()
    readings = _readings(cells.gather(column.text_rows[:1]), cells)
    best = max(
        readings, key=lambda reading: reading.count(), default=column.numbers.clear(len(cells))
    )
    failed = np.union1d(
        column.text_rows[best.gather(column.text_rows).is_null().to_numpy()],
        column.numbers.is_not_null().arg_true().to_numpy(),
    )
    for row in failed[:1]:
        raise table.fault(
            f"{column.label} holds {quote(cells[int(row)])}, which is not a time. Write a number "
            f"or a date as 2024-03-01 12:00:00.25, or name another column with {flag('time')}.",
            row,
        )
    for other in readings:
        if other.count() == best.count() and (other - best).drop_nulls().n_unique() > 1:
            row = column.text_rows[0]
            raise table.fault(
                f"{quote(cells[int(row)])} in {column.label} could have the day or the month "
                "first. Write dates as 2024-03-01.",
                row,
            )
    return best


def _readings(first: pl.Series, cells: pl.Series) -> list[pl.Series]:
    """`cells` in nanoseconds, once for each way in which the `first` of them can be read."""
    if cells.dtype != pl.String:
        return []
    if first.str.contains(_MINUTES).all():
        first, cells = (text.str.replace(_MINUTES, "0:$1") for text in (first, cells))
    if first.str.contains(_DURATION).all():
        days, hours, minutes, seconds, fraction = cells.str.extract_groups(
            _DURATION
        ).struct.unnest()
        total = days.cast(pl.Int64).fill_null(0)
        for part, factor in ((hours, 24), (minutes, 60), (seconds, 60)):
            total = total * factor + part.cast(pl.Int64)
        return [total * 10**9 + fraction.fill_null("").str.pad_end(9, "0").cast(pl.Int64)]

    def parse(text: pl.Series, pattern: str) -> pl.Series:
        for spelling, plain in ((",", "."), (r" ?(?:UTC|Z)$", "+00:00")):
            if text.str.contains(spelling).any():
                text = text.str.replace(spelling, plain)
        return text.str.to_datetime(pattern, time_unit="ns", strict=False).to_physical()

    orders = next((days for start, days in _DAYS.items() if first.str.contains(f"^{start}")[0]), [])
    times = [*(gap + time for gap in " T" for time in _TIMES), ""]
    patterns = [day + time for day in orders for time in times]
    return [parse(cells, pattern) for pattern in patterns if parse(first, pattern).count()]
