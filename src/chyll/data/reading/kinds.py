"""What a column's values say about its role."""

import re

import numpy as np
import polars as pl

from chyll.data.origins import STAMPS
from chyll.data.reading import dialect, names
from chyll.data.reading.table import Column, Table

# In a shorter table, a column can count up by chance.
_LONG = 20
# Such as "1.5 m", "12%" or "1,234": numbers that failed to parse, not labels.
_MEASUREMENT = r"^['=\"]*[-+\u2212\p{Sc}]?\d+(?:\.\d+|(?:,\d+)+(?:\.\d+)?|[ %\u00b0])\D{0,8}$"


def has_content(column: Column) -> bool:
    return bool(column.count or len(column.text_rows) or column.literal)


def holds_dates(column: Column) -> bool:
    first = "".join(str(column.cells[int(k)]) for k in column.text_rows[: not column.count])
    clock = re.match(r"(?:[\w.,/-]+[ T]+){0,4}\d+:\d\d(:\d\d)?", first[:99])
    timed = column.cells.dtype.is_temporal() or (clock and (clock[1] or dialect.is_value(first)))
    return bool(first and timed)


def _steps(column: Column) -> np.ndarray:
    present = column.values[np.isfinite(column.values)]
    return present[1:] / 2 - present[:-1] / 2  # halved, so that no difference overflows


def counts_rows(column: Column) -> bool:
    return column.whole and steps_by(column, 1)


def rises(column: Column, share: float = 1.0) -> bool:
    return column.count > 1 and bool((_steps(column) > 0).sum() >= share * (column.count - 1))


def steps_by(column: Column, step: float) -> bool:
    near = np.abs(_steps(column) - step / 2) < step / 20
    return column.count > 1 and bool(near.sum() >= 0.8 * (column.count - 1))


def hints_time(column: Column) -> bool:
    unit = column.unit or (names.unit_of(column.name) if column.name[-1:] in ")]" else "")
    return names.hints_time(column.name) or names.seconds_in(unit) is not None


def is_counter(column: Column, table: Table, run: Column | None) -> bool:
    """Values alone don't tell: a state may well be 0, 1, 2. It takes a name, or the lack of one."""
    leads = column.position == 1 < len(table.columns)
    if leads and column.name and looks_like_counter(column, table):
        is_time = names.time_rank(column.name) is not None or hints_time(column)
        return not (is_time or names.means_run(column.name))
    named = names.means_counter(column.name) or column.unit.lower() == "sequence"
    if (column.name and not named) or not column.whole:
        return False
    if not any(c.name for c in table.columns):
        return leads and counts_rows(column)
    if not column.name:
        # A data frame's index: first in CSV, last in Parquet, and in no order after a shuffle.
        placed = column.position == 1 or (column.cells.dtype.is_integer() and not table.line)
        return placed and (column.numbers.is_unique().all() or counts_rows(column))
    runs = [run] if run else [c for c in table.columns if names.means_run(c.name)]
    keys = {str(c.position): c.cells for c in runs}
    frame = pl.DataFrame({**keys, "count": column.numbers}).drop_nulls("count")
    if names.may_mean_run(column.name):
        return frame.is_unique().all()
    step = pl.col("count").cast(pl.Float64).diff()
    steps = frame.select(step.over(list(keys)) if keys else step).to_series().drop_nulls()
    # A run that has no label sets the count back by more than a mode of 0 and 1 does.
    restarts = int((steps < -1).sum())
    return restarts * 3 < len(steps) == int((steps > 0).sum()) + restarts or counts_rows(column)


def comes_in_blocks(column: Column) -> bool:
    """Whether `column` has several values, each for one stretch of rows, as run labels do."""
    return 1 < column.cells.n_unique() == len(column.cells.rle()) <= len(column.cells) / 2


def is_setting(column: Column, table: Table, time: Column | None) -> bool:
    """Some oscilloscopes list their settings to the left of the first rows."""
    before = time is not None and column.position < time.position and table.time is None
    return before and not column.name and column.count * 2 < len(table)


def why_no_state(column: Column, table: Table, counters: list[Column], time: Column | None) -> str:
    spare = "another clock" if column.name == STAMPS else column.spare
    if column.literal or column in counters or spare:
        return "" if column.literal else "row counter" if column in counters else spare
    if not has_content(column):
        return "an empty clock" if hints_time(column) else "empty"
    if column.count and not np.isfinite(column.values).any():
        return "infinite throughout"
    if holds_dates(column) or column.cells.dtype.is_nested():
        return "dates" if holds_dates(column) else "lists"
    if is_setting(column, table, time):
        return "settings beside the table"
    if column.cells.dtype == pl.String and len(column.text_rows) > 9 * column.count:
        text = column.cells.gather(column.text_rows[:100])
        return "" if text.str.contains(_MEASUREMENT).all() else "text"
    if table.time is not None:  # chyll's own layout lists just the states
        return ""
    if names.means_quality(column.name):
        return "quality of a measurement"
    if names.time_rank(column.name) in (0, 1) or "timestamp" in column.name.lower():
        return "another clock" if rises(column, 0.8) or (_steps(column) >= 0).all() else ""
    return "another clock" if time and hints_time(column) and keeps_pace(column, time) else ""


def keeps_pace(column: Column, time: Column) -> bool:
    """Whether `column` rises, and unlike a timer goes back only when `time` does."""
    back = (np.diff(column.values) < 0) & (np.diff(time.values) > 0)
    return rises(column, 0.8) and not back.any()


def looks_like_counter(column: Column, table: Table) -> bool:
    """Whether a column that has no counter's name behaves like one."""
    return not column.literal and len(table) > _LONG and counts_rows(column)
