"""The length of one tick of a clock that is given as numbers."""

from fractions import Fraction

import numpy as np

from chyll.data.reading import names
from chyll.data.reading.table import Column, Table
from chyll.wording import flag, quote

_SHEET_DAYS = (36526, 73050)  # a spreadsheet's numbers for the years 2000 to 2099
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
    steps = np.diff(column.values[~np.isnan(column.values)][:10_000])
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
    like_days = "date" in column.name.lower() or 0 < step < 1 / 1200
    if _SHEET_DAYS[0] < size < _SHEET_DAYS[1] and names.time_rank(column.name) != 0 and like_days:
        raise table.fault(
            f"{column.label} reaches {size}, which could be seconds or a spreadsheet's date "
            f"in days. Set {flag('time_unit')} to s or d."
        )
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
