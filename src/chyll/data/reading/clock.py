"""A time column, in whatever unit or spelling, as seconds."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import polars as pl

from chyll.data.reading import names
from chyll.data.reading.dates import SECOND, read_dates
from chyll.data.reading.numerals import check_numbers
from chyll.data.reading.table import Column, Table
from chyll.data.reading.timebase import stated_step
from chyll.wording import flag, quote

_DAY_NUMBERS = ((36526, 73050), (730486, 767010))  # 2000 to 2099, in Excel and in MATLAB
_LOGGED_MINUTES = np.array([2, 3, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440])
_LONG_STEP = 1000  # seconds; no recording of motion is this slow
_CALENDAR = (1e9, 4e9)  # seconds since 1970 of the years 2001 to 2096
_UNIT = flag("time_unit")
_EITHER = f"If it counts steps, give {flag('time')} and {flag('dt')}; if it is time, give {_UNIT}."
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
        ticks = self.ticks[rows] - self.ticks[rows[0]] if self.from_start else self.ticks[rows]
        return ticks * float(self.unit.numerator) / float(self.unit.denominator) + self.start


def read_clock(table: Table, column: Column, tick: float | None) -> Clock:
    """The times in `column`. If `tick` is given, the column counts steps of that many seconds."""
    if tick is not None and not column.whole:
        both = f"{flag('time')} and {flag('dt')} together mean that {column.label} counts steps"
        raise table.fault(f"{both}, but it does not hold whole numbers. Give only one of the two.")
    ticks, unit, from_start = column.numbers, Fraction(1, SECOND), True
    if len(column.text_rows) > column.count:
        ticks = read_dates(column.cells, table, column.name, column.unit)
        unread = column.text_rows[ticks.gather(column.text_rows).is_null().to_numpy()]
        for row in [*unread[:1], *column.numbers.is_not_null().arg_true()[:1]][:1]:
            fault = f"{column.label} holds {quote(column.cells[int(row)])}, which is not a time."
            raise table.fault(f"{fault} Write it as 2024-03-01 12:00, or use {flag('time')}.", row)
        told = "as dates or clock times"
        table.note(f"Read {column.label} {told}; each run starts at 0 s.")
    else:
        check_numbers(table, column)
        size = float(np.nanmax(np.abs(column.values), initial=0))
        unit = _tick_length(table, column, size) if tick is None else Fraction(tick)
        told = "in " + _UNIT_NAMES.get(unit, f"steps of {float(unit):g} s")
        if unit == 86400 and is_day_number(column):  # which holds 15 digits
            unit = Fraction(1, 10 ** (15 - len(str(int(size * 86400)))))
            ticks = (ticks.cast(pl.Float64) * int(86400 / unit)).round().cast(pl.Int64)
        elif from_start := unit < 1 and size * unit > 1e6:
            table.note(f"Counted {column.label} from the start of each run, to keep its precision.")
    table.layout["Time"] = f"{column.label}, {told}"
    return Clock(ticks.fill_null(0).to_numpy(), ticks.is_not_null().to_numpy(), unit, from_start)


def is_day_number(column: Column) -> bool:
    low, high = np.fmin.reduce(column.values), np.fmax.reduce(column.values)
    return any(first <= low and high <= last for first, last in _DAY_NUMBERS)


def _tick_length(table: Table, column: Column, size: float) -> Fraction:
    """Seconds for each unit of `column`, whose largest magnitude is `size`."""
    stated = table.options.time_unit or column.unit.strip("-") or names.unit_of(column.name)
    if stated.lower() in ("", "utc"):
        return _unstated(table, column, size)
    if (unit := names.seconds_in(stated)) is None:
        raise table.fault(f"the unit {quote(stated)} of {column.label} is not of time. {_EITHER}")
    if unit != 1:
        table.note(f"Converted {column.label} from {quote(stated)} to seconds.")
    return unit


def _unstated(table: Table, column: Column, size: float) -> Fraction:
    label, steps = column.label, np.diff(column.values[~np.isnan(column.values)][:10_000])
    step = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0
    if table.steps and column.whole and (step == 1 or names.means_counter(column.name)):
        if table.line and not names.means_counter(column.name) and set(table.steps) != {1}:
            origin = next(iter(table.steps.values()))
            raise table.fault(f"{label} counts up by 1, but {origin} states a step. {_EITHER}")
        return stated_step(table, f"Took {label} for a count of steps")
    for word, ticks in (("milli", 10**3), ("micro", 10**6), ("nano", 10**9)):
        if _CALENDAR[0] < size / ticks < _CALENDAR[1] and step / ticks < _LONG_STEP:
            table.note(f"Took {label} for {word}seconds since 1970, by its size.")
            return Fraction(1, ticks)
    if names.means_frame(column.name):
        raise table.fault(f"{label} counts frames. Give the seconds for each with {flag('dt')}.")
    if names.means_stamp(column.name) and column.whole and step >= _LONG_STEP:
        return Fraction(1, 10**9)  # a simulator's ROS clock starts at zero
    if column is not table.time and step and is_day_number(column):
        return _day_or_second(table, column, float(steps[abs(steps - step) < step].mean()))
    if column is not table.time and column.whole:
        if (step >= _LONG_STEP and not _CALENDAR[0] < size < _CALENDAR[1]) or step >= 1e5:
            fault = f"{label} has no unit and rises by {step:.0f} a row, which is hardly seconds."
            raise table.fault(f"{fault} Give its unit with {_UNIT}: s, ms, us or ns.")
        if column.name != "t" or step > 1:
            table.note(f"Took {label} for seconds, since it has no unit. If not, use {_UNIT}.")
    return Fraction(1)


def _day_or_second(table: Table, column: Column, step: float) -> Fraction:
    """Seconds since midnight are as large as days since 1900. The name or the step may tell."""
    logged = np.isclose(step * 1440, _LOGGED_MINUTES, rtol=1e-3).any()
    rounded, named = abs(float(f"{step:.3g}") / step - 1) < 1e-6, "date" in column.name.lower()
    if logged and rounded and not named:
        fault = f"{column.label} could be in seconds, or a spreadsheet's date in days."
        raise table.fault(f"{fault} Set {_UNIT} to s or d.")
    days = named or logged or (step < 1 / 1200 and not rounded)
    meant = "dates, in days as Excel or MATLAB count them" if days else "seconds, and not for days"
    table.note(f"Took {column.label} for {meant}. If that is wrong, use {_UNIT}.")
    return Fraction(86400 if days else 1)
