"""From the rows of a table to runs, in which time only goes forward."""

from fractions import Fraction

import numpy as np
import polars as pl

from chyll.data.reading.clock import Clock, read_clock
from chyll.data.reading.roles import Roles
from chyll.data.reading.table import Column, Options, Table, counted, flag, quote
from chyll.data.trajectory import Trajectory

# Across a longer hole, the states on either side would look like a jump.
_LONGEST_HOLE = 3


def cut_runs(table: Table, roles: Roles, options: Options) -> list[Trajectory]:
    """Group the rows by run, check their times, and leave out those that cannot be used."""
    key = _run_keys(table, roles.runs)
    ruler = roles.time or roles.counter
    tick = options.dt if options.time is not None else None
    if roles.time:
        clock = read_clock(table, roles.time, tick)
    else:
        ticks = ruler.values if ruler else np.arange(len(table), dtype=float)
        clock = Clock(ticks, ~np.isnan(ticks), Fraction(1))

    # From here on, `rows` lists the table's rows run by run, and `starts` marks each run's first.
    rows = np.flatnonzero(key >= 0)
    rows = rows[np.argsort(key[rows], kind="stable")]
    starts = np.diff(key[rows], prepend=-1) != 0
    starts |= _restarts(table, roles, clock, rows, starts)
    if tick is None and (options.dt is not None or not roles.time):
        clock = _stepped(table, roles, clock, rows, starts, options.dt or table.dt or 0.0)
    elif tick is None and table.dt is not None and roles.time and options.time is None:
        _check_step(table, roles.time, clock, table.dt)

    x, u = (_matrix(table, columns) for columns in (roles.states, roles.inputs))
    ends = np.roll(starts, -1)
    # An input holds until the next sample, so the last row of a run needs none.
    usable = clock.present[rows] & ~np.isnan(x).any(1)[rows] & (ends | ~np.isnan(u).any(1)[rows])
    _report_holes(table, roles, np.setdiff1d(np.arange(len(table)), rows[usable], True))
    kept = np.flatnonzero(usable)
    rows, run = rows[kept], np.cumsum(starts)[kept]
    starts = np.diff(run, prepend=-1) != 0
    holes = (np.diff(kept, prepend=-1) > _LONGEST_HOLE + 1) & ~starts
    if holes.any():
        table.note(
            f"Split runs at {counted(int(holes.sum()), 'hole')} of over {_LONGEST_HOLE} rows."
        )
    starts |= holes
    fresh = _first_at_each_time(table, roles, clock, rows, starts)
    pieces = np.split(rows[fresh], np.flatnonzero(starts[fresh])[1:])
    return [_trajectory(table, clock, piece, x, u) for piece in _long_enough(table, pieces)]


def _run_keys(table: Table, columns: list[Column]) -> np.ndarray:
    """For each row the number of the first row of its run, or -1 if it has no label."""
    if not columns:
        return np.zeros(len(table), dtype=int)
    frame = pl.DataFrame({str(k): _labels(table, column) for k, column in enumerate(columns)})
    labels = frame.columns
    first = pl.col("row").cast(pl.Int64).min().over(labels)
    unlabelled = pl.any_horizontal(pl.col(labels).is_null())
    keys = frame.with_row_index("row").select(pl.when(unlabelled).then(-1).otherwise(first))
    return keys.to_series().to_numpy()


def _labels(table: Table, column: Column) -> pl.Series:
    cells = column.cells
    if cells.dtype == pl.String:
        cells = cells.set(cells.str.to_lowercase().is_in(["", "nan"]), None)
    elif cells.dtype.is_float():
        cells = cells.fill_nan(None)
    given = cells.drop_nulls()
    if cells.has_nulls() and cells.is_not_null()[0] and given.n_unique() == len(given):
        table.note(f"Carried each label in {column.label} down to the empty cells below it.")
        return cells.fill_null(strategy="forward")
    return cells


def _restarts(
    table: Table, roles: Roles, clock: Clock, rows: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Runs that only a line without data sets apart. Any other step back is a fault."""
    timed = np.flatnonzero(clock.present[rows])
    before, after = rows[timed[:-1]], rows[timed[1:]]
    inside = np.diff(np.cumsum(starts)[timed]) == 0
    back = inside & (clock.ticks[after] < clock.ticks[before])
    blocks = np.zeros(len(table)) if table.blocks is None else table.blocks
    parted = inside & (blocks[after] != blocks[before])
    ruler = roles.time or roles.counter
    if ruler and (back & ~parted).any():
        k = np.argmax(back & ~parted)
        old, new = (quote(ruler.cells[int(row)]) for row in (before[k], after[k]))
        relabel = f"give it its own label in {roles.runs[0].label}, or " if roles.runs else ""
        raise table.fault(
            f"{'time' if roles.time else 'the count in ' + ruler.label} goes back from {old} to "
            f"{new}. If a new run starts here, {relabel}name the column that tells runs apart with "
            f"{flag('trajectory')}; if not, put the rows in order.",
            after[k],
        )
    # Without a clock, nothing shows that the rows after a blank line continue those before it.
    splits = back if ruler else parted & (parted.sum() < inside.sum())
    restarts = np.zeros_like(starts)
    restarts[timed[1:][splits]] = True
    if splits.any():
        count = counted(int(splits.sum()), "new run")
        table.note(f"Started {count} after a blank line, comment or repeated header.")
    return restarts


def _stepped(
    table: Table, roles: Roles, clock: Clock, rows: np.ndarray, starts: np.ndarray, dt: float
) -> Clock:
    """Rows `dt` apart, except where a row counter shows that some are missing."""
    first = np.flatnonzero(starts)[np.cumsum(starts) - 1]
    steps = (np.arange(len(rows)) - first).astype(float)
    if roles.time:
        table.note(f"Used steps of {dt:g} s in place of {roles.time.label}.", loses_data=True)
    elif roles.counter and clock.present.all():
        counts = clock.ticks[rows] - clock.ticks[rows][first]
        strides = np.diff(counts)[~starts[1:]]
        if len(strides) / 2 < (strides == 1).sum() < len(strides):
            steps = counts
            table.note(f"Left gaps in time where {roles.counter.label} skips a number.")
    ticks = np.zeros(len(table))
    ticks[rows] = steps
    return Clock(ticks, np.ones(len(table), dtype=bool), Fraction(dt))


def _check_step(table: Table, time: Column, clock: Clock, dt: float) -> None:
    steps = np.diff(clock.seconds(np.flatnonzero(clock.present)))
    if time.whole and steps.size and np.median(steps) == 1 != dt:
        raise table.fault(
            f"{time.label} counts up by 1, but 'dt' is {dt:g}. If it counts steps, give that step "
            f"with {flag('dt')}; if it is in seconds, name it with {flag('time')}."
        )


def _matrix(table: Table, columns: list[Column]) -> np.ndarray:
    return np.array([column.values for column in columns]).reshape(len(columns), len(table)).T


def _report_holes(table: Table, roles: Roles, skipped: np.ndarray) -> None:
    if not skipped.size:
        return
    for column in (*roles.states, *roles.inputs):
        if column.count * 2 < len(table) and any(c.count > 2 * column.count for c in roles.states):
            raise table.fault(
                f"{column.label} is empty in {len(table) - column.count} of {len(table)} rows. "
                f"Fill it in, or choose the columns to use with {flag('states')}.",
                np.flatnonzero(np.isnan(column.values))[0],
            )
    table.note(
        f"Skipped {counted(skipped.size, 'row')} with an empty cell or NaN, "
        f"first at {table.place(int(skipped[0]))}.",
        loses_data=True,
    )


def _first_at_each_time(
    table: Table, roles: Roles, clock: Clock, rows: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Loggers repeat a stamp now and then, and simulators do at a jump. Many repeats are runs."""
    ticks = clock.ticks[rows]
    repeats = (ticks == np.roll(ticks, 1)) & ~starts
    count, ruler = int(repeats.sum()), roles.time or roles.counter
    if count and ruler:
        row = int(rows[repeats][0])
        if count * 4 > len(rows):
            raise table.fault(
                f"time repeats {quote(ruler.cells[row])}, as it does in {count} of {len(rows)} "
                f"rows. If runs are interleaved, name their column with {flag('trajectory')}; if "
                f"the clock is too coarse, give the step with {flag('dt')}.",
                row,
            )
        table.note(
            f"Skipped {counted(count, 'row')} with the same time as the row before, "
            f"first at {table.place(row)}.",
            loses_data=True,
        )
    return ~repeats


def _long_enough(table: Table, pieces: list[np.ndarray]) -> list[np.ndarray]:
    long = [piece for piece in pieces if len(piece) > 1]
    if not long:
        raise table.fault(
            f"too few rows: no run has more than {counted(len(pieces[0]), 'complete row')}. "
            "A run needs at least 2"
            + (f"; check the run column, {flag('trajectory')}." if len(pieces) > 1 else ".")
        )
    if short := [piece for piece in pieces if len(piece) == 1]:
        table.note(
            f"Skipped {counted(len(short), 'run')} of only one row, "
            f"first at {table.place(int(short[0][0]))}.",
            loses_data=True,
        )
    return long


def _trajectory(
    table: Table, clock: Clock, rows: np.ndarray, x: np.ndarray, u: np.ndarray
) -> Trajectory:
    inputs = u[rows[:-1] if np.isnan(u[rows[-1]]).any() else rows]
    return Trajectory(clock.seconds(rows), x[rows], inputs if inputs.size else None)
