"""Rows that cannot be used: which they are, and how the user is told."""

import numpy as np

from chyll.data.reading.clock import Clock
from chyll.data.reading.roles import Roles
from chyll.data.reading.table import Marks, Rows, Table
from chyll.wording import counted, flag, quote

_RUNS = flag("trajectory")


def report_holes(table: Table, roles: Roles, kept: np.ndarray, used: int) -> None:
    """So many of the rows that are not `kept` have a time and a value, which can be `used`."""
    if len(kept) == len(table):
        return
    emptiest = min((*roles.states, *roles.inputs), key=lambda column: column.count)
    empty, skipped = len(table) - emptiest.count, np.delete(np.arange(len(table)), kept)
    if len(kept) < 2 and empty:
        fault = f"too few rows are complete: {emptiest.label} is empty in {empty} of {len(table)}"
        raise table.fault(f"{fault} rows. Fill it in, or choose the columns with {flag('states')}.")
    if not len(kept):
        raise table.fault(f"no row has both a time and a run. Check {flag('time')} and {_RUNS}.")
    most = f" {emptiest.label} is the emptiest column." * (empty and len(skipped) > len(table) / 10)
    rest = " A fit still uses their other values, except in long holes and at the ends of a run."
    which = f"{counted(len(skipped), 'row')} with an empty cell or NaN"
    table.skipped(which, skipped[0], most + rest * bool(used))


def first_at_each_time(
    table: Table, roles: Roles, clock: Clock, rows: Rows, starts: Marks
) -> Marks:
    """Loggers repeat a stamp now and then, and simulators do at a jump. Many repeats are runs."""
    ticks = clock.ticks[rows]
    repeats = (ticks == np.roll(ticks, 1)) & ~starts
    if (count := int(repeats.sum())) and (ruler := roles.time or roles.counter):
        row = int(rows[repeats][0])
        if count * 4 > len(rows):
            raise table.fault(
                f"time repeats {quote(ruler.cells[row])}, as it does in {count} of {len(rows)} "
                f"rows. If runs are interleaved, name their column with {_RUNS}; if the clock is "
                f"too coarse, give the step with {flag('dt')}.",
                row,
            )
        table.skipped(f"{counted(count, 'row')} with the same time as the row before", row)
    return ~repeats


def long_enough(table: Table, rows: Rows, bounds: np.ndarray) -> list[slice]:
    if not (long := np.diff(bounds) > 1).any():
        fault = "too few rows: no run has more than 1 complete row. A run needs at least 2"
        raise table.fault(fault + (f"; check the run column, {_RUNS}." if len(long) > 1 else "."))
    if count := int((~long).sum()):
        table.skipped(f"{counted(count, 'run')} of only one row", rows[bounds[long.argmin()]])
    return list(map(slice, bounds[:-1][long].tolist(), bounds[1:][long].tolist()))
