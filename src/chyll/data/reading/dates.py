"""Dates, times of day, durations and timecodes, as nanoseconds."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from dateutil.parser import parse

from chyll.data.reading import names
from chyll.data.reading.gaps import LONGEST_STEP
from chyll.data.reading.table import Table
from chyll.wording import flag, quote

SECOND, DAY = 10**9, 86400 * 10**9
_CLOCK = r"(\d{1,5}):([0-5]?\d)(?::([0-5]\d))?(?:([.,:;])(\d{1,9})\d*)?"
_PARTS = rf"(?i)^(|.*?[^\d:]){_CLOCK} ?(?:([ap])\.?m\.?)?([^\d:].*)?$"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def read_dates(cells: pl.Series, table: Table, name: str = "") -> pl.Series:
    """Null where a cell is no time. `name` is the column's, with its unit."""
    if cells.dtype.is_temporal():
        cells = cells.cast(pl.Datetime) if cells.dtype == pl.Date else cells
        ticks = (cells if cells.dtype == pl.Time else cells.dt.cast_time_unit("ns")).to_physical()
        return _past_midnight(ticks, table) if cells.dtype == pl.Time else ticks
    if cells.dtype != pl.String:
        return pl.Series(dtype=pl.Int64).extend_constant(None, len(cells))
    day, *fields, mark, digits, half, zone = cells.str.extract_groups(_PARTS).struct.unnest()
    hours, minutes, seconds = (field.cast(pl.Int64, strict=False) for field in fields)
    if half.count():
        hours = (hours % 12 + 12 * half.is_in(["p", "P"]).cast(pl.Int64)).fill_null(hours)
    clock = ((hours * 60 + minutes) * 60 + seconds.fill_null(0)) * SECOND
    if hours.count() and not (seconds.count() or half.count()) and (day == "").all():
        unit = names.seconds_in(table.options.time_unit or names.unit_of(name))
        named = unit <= 60 if unit else bool(re.search(r"(?i)m:s", name))
        stopwatch = named or digits.count() or (not unit and (hours > 24).any())
        clock //= 60 if stopwatch else 1
        reading = "minutes and seconds" if stopwatch else f"hours and minutes"
        table.note(
            f"Read {quote(name)} as {reading}. {flag('time_unit')} h or min names the first."
        )
    if mark.is_in([":", ";"]).any() and (digits.str.len_bytes() < 3).all():
        clock = _timecode(clock // SECOND, digits.cast(pl.Int64), (mark == ";").any(), table)
    else:
        clock += digits.str.pad_end(9, "0").cast(pl.Int64, strict=False).fill_null(0)
    if not (day != "").any() and hours.count():
        clock = _past_midnight(clock, table)
    return _with_days((day + "00:00" + zone.fill_null("")).fill_null(cells), clock, cells, table)


def _past_midnight(clock: pl.Series, table: Table) -> pl.Series:
    days = (clock.forward_fill().diff() < -DAY * 3 // 4).fill_null(False).cum_sum().cast(pl.Int64)
    if not days[-1] or (clock >= DAY).any():
        return clock
    table.note("Went on to the next day where the time of day passes midnight.")
    return clock + days * DAY


def _timecode(seconds: pl.Series, frames: pl.Series, drops: bool, table: Table) -> pl.Series:
    """Unless the rate is stated, it shows where the count of frames starts again."""
    step, turns = frames.diff().filter(seconds.diff() == 0).median(), seconds.diff() == 1
    skips = 2 * (drops & (seconds % 60 == 0) & (seconds % 600 > 0)).cast(pl.Int64)
    shown = (step + skips - frames.diff()).filter(turns).median() if step else None
    rate = 1 / next(iter(table.steps)) if table.steps else shown
    if not isinstance(rate, float) or (frames >= round(rate)).any():
        if table.options.dt:
            return (seconds * 100 + frames) * SECOND // 100
        raise table.fault(f"the timecodes show no frame rate. Give the step with {flag('dt')}.")
    count = seconds * round(rate) + frames
    if drops:  # two numbers in thirty are skipped at each minute but the tenth
        count -= round(rate) // 15 * (seconds // 60 - seconds // 600)
        rate = round(rate) / 1.001
    table.note(f"Read the times as timecodes, at {rate:g} frames a second.")
    return (count / rate * SECOND).round().cast(pl.Int64)


def _with_days(days: pl.Series, clock: pl.Series, cells: pl.Series, table: Table) -> pl.Series:
    """Days in whichever order of fields suits them all, or else gives a steady recording."""
    spelled, readings = days.drop_nulls().unique(maintain_order=True), []
    for lead in ("day", "month", "year"):
        starts: list[int] = []
        with suppress(ValueError, OverflowError):
            starts.extend(_midnight(text, lead) for text in spelled)
        known = dict(zip(spelled, starts, strict=False))
        if known not in readings:
            readings.append(known)
    most = max(map(len, readings))
    days_of = (
        days.replace_strict(r, default=None, return_dtype=pl.Int64)
        for r in readings
        if len(r) == most
    )
    times = [start + clock.fill_null(0) for start in days_of]
    steps = [np.abs(np.diff(time.drop_nulls())) for time in times]
    if most < len(spelled) or all(np.array_equal(step, steps[0]) for step in steps):
        return times[0]
    likely = [k for k, step in enumerate(steps) if step.max() < 360 * DAY]
    steady = [
        k
        for k in likely
        if steps[k].max() <= LONGEST_STEP * np.quantile(steps[k], 0.5, method="lower")
    ]
    if 1 not in (len(likely), len(steady)):
        row = cells.is_not_null().arg_max()
        fault = "could have the day or the month first. Write dates as 2024-03-01."
        raise table.fault(f"{quote(cells[row or 0])} {fault}", row)
    return times[(steady or likely)[0]]


def _midnight(text: str, lead: str) -> int:
    """A ValueError, unless `text` is a date whose first field can be its `lead`."""
    if span := re.fullmatch(r"(\d{1,4}) days?,?(?: 00:00)?", text):
        return int(span[1]) * DAY
    first = re.match(r"\d{4}|\d\d?(?=[-/. ])", text)
    order = {"dayfirst": lead == "day", "yearfirst": lead == "year"}
    date = parse(text, default=_EPOCH, tzinfos=lambda name, offset: offset or 0, **order)
    dotted = lead != "day" and re.match(r"\d\d?\.", text)
    if dotted or (first and getattr(date, lead) % 100 != int(first[0]) % 100) or date.year > 2200:
        raise ValueError(text)
    return max((date - _EPOCH) // timedelta(microseconds=1) * 1000, -(2**63))
