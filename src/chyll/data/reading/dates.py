"""Dates, times of day, durations and timecodes, as nanoseconds."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from chyll.data.reading import names
from chyll.data.reading.gaps import LONGEST_STEP
from chyll.data.reading.table import MISSING, Table
from chyll.wording import flag, quote

SECOND, _DAY, _EPOCH = 10**9, 86400 * 10**9, datetime(1970, 1, 1, tzinfo=UTC)
_CLOCK = r"(\d{1,5}):([0-5]?\d)(?::([0-5]\d))?(?:([.,:;])(\d{1,9})\d*)?"
_PARTS = rf"(?i)^(|.*?[^\d:]){_CLOCK}\s?(?:([ap])\.?m\.?)?([^\d:].*)?$"


def read_dates(cells: pl.Series, table: Table, name: str = "", stated: str = "") -> pl.Series:
    """Null where a cell is no time. The column has a `name`, and may have `stated` its unit."""
    if cells.dtype in (pl.Datetime, pl.Duration):
        return cells.dt.cast_time_unit("ns").to_physical()
    readable = cells.dtype in (pl.String, pl.Date, pl.Time)
    cells = cells.cast(str) if readable else pl.Series([""] * len(cells))
    if re.match(r"\d{4}-\d\d-", cells[0] or ""):
        with suppress(pl.exceptions.PolarsError):
            return cells.str.to_datetime(time_unit="ns", time_zone="UTC").to_physical()
    day, *fields, mark, digits, half, zone = cells.str.extract_groups(_PARTS).struct.unnest()
    hours, minutes, seconds = (field.cast(pl.Int64, strict=False) for field in fields)
    hours = (hours % 12 + 12 * half.str.contains("[pP]").cast(pl.Int64)).fill_null(hours)
    clock = ((hours * 60 + minutes) * 60 + seconds.fill_null(0)) * SECOND
    undated = hours.count() and (day == "").all()
    if undated and not (seconds.count() or half.count()):
        unit = names.seconds_in(table.options.time_unit or stated or names.unit_of(name))
        short = digits.count() or (hours > 24).any() or "m:s" in (name + stated).lower()
        short = unit <= 60 if unit else short
        clock, told = (clock // 60, "minutes:seconds") if short else (clock, "hours:minutes")
        table.note(f"Read the times as {told}. If not, set {flag('time_unit')} to h or min.")
    if mark.is_in([":", ";"]).any() and (digits.str.len_bytes() < 3).all():
        clock = _timecode(clock // SECOND, digits.cast(pl.Int64), (mark == ";").any(), table)
    else:
        clock += digits.str.pad_end(9, "0").cast(pl.Int64, strict=False).fill_null(0)
    nights = (clock.forward_fill().diff() < -_DAY * 3 // 4).fill_null(False)
    if undated and nights.any() and (clock < _DAY).all():
        clock += nights.cum_sum().cast(pl.Int64) * _DAY
        table.note("Went on to the next day where the time passes midnight.")
    days = (day + "00:00" + zone.fill_null("")).fill_null(cells)
    return _dated(days, clock.fill_null(0), cells, table)


def _timecode(seconds: pl.Series, frames: pl.Series, drops: bool, table: Table) -> pl.Series:
    """Unless the rate is stated, it shows where the count of frames starts again."""
    skipped = (seconds // 60 - seconds // 600) * int(drops)  # numbers are left out in such minutes
    step, turns = frames.diff().filter(seconds.diff() == 0).median(), seconds.diff() == 1
    shown = (step + 2 * skipped.diff() - frames.diff()).filter(turns).median() if step else None
    rate = 1 / next(iter(table.steps)) if table.steps else shown or (table.options.dt and 100.0)
    if not isinstance(rate, float) or (frames >= round(rate)).any():
        raise table.fault(f"the timecodes show no frame rate. Give the step with {flag('dt')}.")
    count = seconds * round(rate) + frames - round(rate) // 15 * skipped
    rate = round(rate) / 1.001 if drops else rate
    table.note(f"Read the times as timecodes, at {rate:g} frames a second.")
    return (count / rate * SECOND).round().cast(pl.Int64)


def _dated(days: pl.Series, clock: pl.Series, cells: pl.Series, table: Table) -> pl.Series:
    """The day, month or year leads, whichever suits all `days` or else gives a steady recording."""
    spelled = [text for text in days.drop_nulls().unique() if text.lower() not in MISSING]
    times = []
    for lead in ("day", "month", "year"):
        midnights = pl.Series([_midnight(text, lead) for text in spelled], dtype=pl.Int64)
        times.append(days.replace_strict(spelled, midnights, default=None) + clock)
    times = [time for time in times if time.count() == max(map(pl.Series.count, times))]
    steps = [np.abs(np.diff(time.drop_nulls())) for time in times]
    if all(np.array_equal(step, steps[0]) for step in steps):
        return times[0]
    likely = {k: np.sort(step) for k, step in enumerate(steps) if step.max() < 360 * _DAY}
    steady = [k for k, s in likely.items() if s[-1] <= LONGEST_STEP * s[len(s) // 2 - 1]]
    if 1 not in (len(likely), len(steady)):
        fault = f"{quote(cells[0])} could have the day or the month first."
        raise table.fault(f"{fault} Write dates as 2024-03-01.", 0)
    return times[min(steady or likely)]


def _midnight(text: str, lead: str) -> int | None:
    """None, unless `text` is a date whose first field can be its `lead`. 1.3. starts with a day."""
    from dateutil.parser import parse

    if span := re.fullmatch(r"(\d{1,4}) days?,?(?: 00:00)?", text):
        return int(span[1]) * _DAY
    first = re.match(r"\d{4}|\d\d?(?=([-/. ]))", text)
    order = {"dayfirst": lead == "day", "yearfirst": lead == "year"}
    with suppress(ValueError, OverflowError):
        date = parse(text, default=_EPOCH, tzinfos=lambda name, offset: offset or 0, **order)
        fits = not first or (getattr(date, lead) - int(first[0])) % 100 == 0
        if fits and 1800 < date.year < 2200 and not (first and first[1] == "." and lead != "day"):
            return (date - _EPOCH) // timedelta(microseconds=1) * 1000
    return None
