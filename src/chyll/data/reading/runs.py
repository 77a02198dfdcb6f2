"""From the rows of a table to runs, in which time only goes forward."""

from fractions import Fraction

import numpy as np
import polars as pl

from chyll.data.arrays import held_inputs
from chyll.data.hints import MOST_LABELS
from chyll.data.reading import holes, losses, names
from chyll.data.reading.clock import Clock, read_clock
from chyll.data.reading.gaps import LONGEST_STEP, find_gaps
from chyll.data.reading.options import Options
from chyll.data.reading.roles import Roles
from chyll.data.reading.table import Column, Marks, Rows, Table
from chyll.data.reading.timebase import stated_step
from chyll.data.trajectory import Trajectory
from chyll.wording import counted, flag, quote


def cut_runs(table: Table, roles: Roles, options: Options) -> holes.Runs:
    """The runs and their complete rows. If no run has two of those, they are made by filling."""
    clock, rows, starts = ordered_rows(table, roles, options)
    # An input holds until the next sample, so the last row of a run needs none.
    states, inputs = ([~np.isnan(c.values) for c in own] for own in (roles.states, roles.inputs))
    usable = np.all([clock.present, *states], axis=0)[rows]
    usable &= np.roll(starts, -1) | np.all([clock.present, *inputs], axis=0)[rows]
    if usable.all():
        losses.report_holes(table, roles, rows, used=0)
        return _complete_runs(table, roles, clock, rows, starts)
    whole = _among(rows, starts, usable)
    logged = _among(rows, starts, (clock.present & np.any(states + inputs, axis=0))[rows])
    if whole[1].all() and (runs := holes.filled_runs(roles, clock, *logged)):
        how = "brought to the times of the fastest one by interpolation, for as long as all run"
        count = f"{counted(sum(map(len, runs)), 'row')} from {len(table)}"
        table.note(f"The columns share no rows, so they were {how}: {count}.", loses_data=True)
        return runs
    losses.report_holes(table, roles, whole[0], used=len(logged[0]) - len(whole[0]))
    runs = _complete_runs(table, roles, clock, *whole)
    holes.carry_incomplete(runs, roles, clock, *logged)
    return runs


def _among(rows: Rows, starts: Marks, kept: Marks) -> tuple[Rows, Marks]:
    return rows[kept], np.diff(np.cumsum(starts)[kept], prepend=-1) != 0


def ordered_rows(table: Table, roles: Roles, options: Options) -> tuple[Clock, Rows, Marks]:
    """The clock, the table's rows run by run with their times checked, and each run's first."""
    key, ruler = _run_keys(table, roles.runs), roles.time or roles.counter
    tick = options.dt if options.time is not None else None
    if roles.time:
        clock = read_clock(table, roles.time, tick)
    else:
        ticks = ruler.values if ruler else np.arange(len(table), dtype=float)
        clock = Clock(ticks, ~np.isnan(ticks), Fraction(1))
    rows = np.flatnonzero(key >= 0)
    rows = rows[np.argsort(key[rows], kind="stable")]
    starts = np.diff(key[rows], prepend=-1) != 0
    starts |= _restarts(table, roles, clock, rows, starts)
    if tick is None and (options.dt is not None or not roles.time):
        clock = _stepped(table, roles, clock, rows, starts)
    return clock, rows, starts


def _complete_runs(
    table: Table, roles: Roles, clock: Clock, rows: Rows, starts: Marks
) -> holes.Runs:
    fresh = losses.first_at_each_time(table, roles, clock, rows, starts)
    rows, starts = rows[fresh], starts[fresh]
    if (gaps := find_gaps(clock.ticks[rows], starts)).any():
        which = f"{counted(int(gaps.sum()), 'gap')} in time of over {LONGEST_STEP} usual steps"
        table.note(f"Split runs at {which}, first before {table.place(int(rows[gaps][0]))}.")
    bounds = np.append(np.flatnonzero(starts | gaps), len(rows))
    x, u = (holes.matrix(columns, rows) for columns in (roles.states, roles.inputs))
    return {
        Trajectory(clock.seconds(rows[piece]), x[piece], held_inputs(u[piece])): rows[piece]
        for piece in losses.long_enough(table, rows, bounds)
    }


def label_columns(table: Table, roles: Roles, runs: list[np.ndarray]) -> dict[str, tuple]:
    """Those with no role and few values, which may name modes, cut into the rows of the `runs`."""
    taken, found = (roles.time, *roles.runs, *roles.states, *roles.inputs), {}
    for column in table.columns:
        if column.name and column not in taken and not column.cells.dtype.is_nested():
            cells = column.cells if len(column.text_rows) else column.numbers
            if cells[:1000].n_unique() <= MOST_LABELS and runs:
                ordered, lengths = cells.gather(np.concatenate(runs)), list(map(len, runs))
                found[column.name] = tuple(map(ordered.slice, np.cumsum([0, *lengths]), lengths))
    return found


def _run_keys(table: Table, columns: list[Column]) -> np.ndarray:
    """For each row the number of the first row of its run, or -1 if it has no label."""
    if not columns:
        return np.zeros(len(table), dtype=int)
    frame = pl.DataFrame({str(k): _labels(table, column) for k, column in enumerate(columns)})
    first = pl.col("row").cast(pl.Int64).min().over(frame.columns)
    unlabelled = pl.any_horizontal(pl.col(frame.columns).is_null())
    keys = frame.with_row_index("row").select(pl.when(unlabelled).then(-1).otherwise(first))
    return keys.to_series().to_numpy()


def _labels(table: Table, column: Column) -> pl.Series:
    cells = column.cells.fill_nan(None) if column.cells.dtype.is_float() else column.cells
    if cells.dtype == pl.String and column.numbers.has_nulls():
        cells = cells.set(cells.str.contains("^(?i:nan)?$"), None)
    if cells.has_nulls() and cells[0] is not None and cells.drop_nulls().is_unique().all():
        table.note(f"Carried each label in {column.label} down to the empty cells below it.")
        return cells.fill_null(strategy="forward")
    return cells


def _restarts(table: Table, roles: Roles, clock: Clock, rows: Rows, starts: Marks) -> Marks:
    """Runs that only a line without data sets apart. Any other step back is a fault."""
    timed = np.flatnonzero(clock.present[rows])
    own, ruler = rows[timed], roles.time or roles.counter
    inside = np.diff(np.cumsum(starts)[timed]) == 0
    back = inside & (np.diff(clock.ticks[own]) < 0)
    parted = inside & (table.blocks is not None and np.diff(table.blocks[own]) != 0)
    if ruler and (back & ~parted).any():
        k = np.argmax(back & ~parted)
        old, new = (quote(ruler.cells[int(row)]) for row in own[k : k + 2])
        relabel = f"give it its own label in {roles.runs[0].label}, or " if roles.runs else ""
        raise table.fault(
            f"{'time' if roles.time else 'the count in ' + ruler.label} goes back from {old} to "
            f"{new}. If a new run starts here, {relabel}name the column that tells runs apart with "
            f"{flag('trajectory')}; if not, put the rows in order.",
            own[k + 1],
        )
    # Without a clock, nothing shows that the rows after a blank line continue those before it.
    splits = back if ruler else parted & (parted.sum() < inside.sum())
    restarts = np.zeros_like(starts)
    restarts[timed[1:][splits]] = True
    if splits.any():
        count = counted(int(splits.sum()), "new run")
        table.note(f"Started {count} after a blank line, comment or repeated header.")
    return restarts


def _stepped(table: Table, roles: Roles, clock: Clock, rows: Rows, starts: Marks) -> Clock:
    """Rows one step apart, except where a row counter shows that some are missing."""
    dt = table.options.dt
    step = Fraction(dt) if dt else stated_step(table, "Made the times with steps")
    table.layout["Time"] = f"steps of {float(step):g} s"
    first = np.flatnonzero(starts)[np.cumsum(starts) - 1]
    steps = (np.arange(len(rows)) - first).astype(float)
    if roles.time:
        table.note(f"Used steps of {dt:g} s in place of {roles.time.label}.", loses_data=True)
    elif roles.counter and clock.present.all():
        counts = clock.ticks[rows] - clock.ticks[rows][first]
        strides = np.diff(counts)[~starts[1:]]
        # A rate counts frames, even if only every other one was kept.
        framed = not dt and names.means_frame(roles.counter.name)
        if framed or len(strides) / 2 < (strides == 1).sum():
            steps = counts
            table.layout["Time"] += f", counted by {roles.counter.label}"
            if (strides > 1).any():
                table.note(f"Left gaps in time where {roles.counter.label} skips a number.")
    ticks = np.zeros(len(table))
    ticks[rows] = steps
    return Clock(ticks, np.ones(len(table), dtype=bool), step, start=0.0 if dt else table.start)
