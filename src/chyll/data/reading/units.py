"""The length of one tick of a clock that is given as numbers."""

from fractions import Fraction

import numpy as np
import polars as pl

from chyll.data.reading import names
from chyll.data.reading.table import Column, Table
from chyll.wording import flag, quote

_DAY_NUMBERS = ((36526, 73050), (730486, 767010))  # 2000 to 2099, in Excel and in MATLAB
_LOGGED_MINUTES = np.array([2, 3, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440])
_LONG_STEP = 1000  # seconds; no recording of motion is this slow
_CALENDAR = (1e9, 4e9)  # seconds since 1970 of the years 2001 to 2096


def tick_length(table: Table, column: Column, size: float) -> Fraction:
    """Seconds for each unit of `column`, whose largest magnitude is `size`."""
    stated = table.options.time_unit or column.unit.strip("-") or names.unit_of(column.name)
    if stated and stated.lower() != "utc":
        unit = names.seconds_in(stated)
        if unit is None:
            raise table.fault(
                f"the unit {quote(stated)} of {column.label} is not a unit of time. Give one "
                f"with {flag('time_unit')}; if it counts steps, "
                f"give {flag('time')} and {flag('dt')}."
            )
        if unit != 1:
            table.note(f"Converted {column.label} from {quote(stated)} to seconds.")
        return unit
    return _unstated(table, column, size)


def _unstated(table: Table, column: Column, size: float) -> Fraction:
    steps = np.diff(column.numbers.drop_nulls()[:10_000].cast(pl.Float64))
    step = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0
    if table.steps and column.whole and (step == 1 or names.means_counter(column.name)):
        if table.line and not names.means_counter(column.name) and set(table.steps) != {1}:
            raise table.fault(
                f"{column.label} counts up by 1, but {next(iter(table.steps.values()))} states a "
                f"step. If it counts steps, give {flag('time')} and {flag('dt')}; if it is the "
                f"time, give {flag('time_unit')}."
            )
        return stated_step(table, f"Took {column.label} for a count of steps")
    for word, ticks in (("milli", 10**3), ("micro", 10**6), ("nano", 10**9)):
        if _CALENDAR[0] < size / ticks < _CALENDAR[1] and step / ticks < _LONG_STEP:
            table.note(f"Took {column.label} for {word}seconds since 1970, by its size.")
            return Fraction(1, ticks)
    if names.means_stamp(column.name) and column.whole and step >= _LONG_STEP:
        return Fraction(1, 10**9)  # a simulator's ROS clock starts at zero
    if column is not table.time and step and is_day_number(column):
        return _day_or_second(table, column, float(steps[abs(steps - step) < step].mean()))
    if names.means_frame(column.name):
        raise table.fault(
            f"{column.label} counts frames. Give the seconds for each with {flag('dt')}."
        )
    if column is not table.time and column.whole:
        if (step >= _LONG_STEP and not _CALENDAR[0] < size < _CALENDAR[1]) or step >= 1e5:
            raise table.fault(
                f"{column.label} has no unit and rises by {step:.0f} a row, which is hardly in "
                f"seconds. Give its unit with {flag('time_unit')}: s, ms, us or ns."
            )
        if column.name != "t" or step > 1:
            table.note(
                f"Took {column.label} for seconds, since it has no unit. "
                f"If it is not, use {flag('time_unit')}."
            )
    return Fraction(1)


def is_day_number(column: Column) -> bool:
    return any(column.numbers.is_between(*days).all() for days in _DAY_NUMBERS)


def _day_or_second(table: Table, column: Column, step: float) -> Fraction:
    """Seconds since midnight are as large as days since 1900. The name or the step may tell."""
    logged = np.isclose(step * 1440, _LOGGED_MINUTES, rtol=1e-3).any()
    rounded = abs(float(f"{step:.3g}") / step - 1) < 1e-6
    named = "date" in column.name.lower()
    if logged and rounded and not named:
        raise table.fault(
            f"{column.label} rises by {step:g} from {column.numbers.min()!s}, which could be seconds "
            f"or a spreadsheet's date in days. Set {flag('time_unit')} to s or d."
        )
    days = named or logged or (step < 1 / 1200 and not rounded)
    meant = "dates, in days as Excel or MATLAB count them" if days else "seconds, and not for days"
    table.note(f"Took {column.label} for {meant}. If that is wrong, use {flag('time_unit')}.")
    return Fraction(86400 if days else 1)


def stated_step(table: Table, use: str) -> Fraction:
    """The step that the file states outside its columns."""
    step, *others = table.steps
    if other := next((other for other in others if abs(other / step - 1) > 1e-3), None):
        raise table.fault(
            f"{table.steps[step]} gives a step of {step:g} s, but {table.steps[other]} gives "
            f"{other:g} s. Give the right one with {flag('dt')}."
        )
    table.note(f"{use} of {step:g} s, from {table.steps[step]}.")
    # Dividing by a rate of 100 gives 0.07, where multiplying by 0.01 need not.
    return 1 / Fraction(f"{1 / step:.15g}")
