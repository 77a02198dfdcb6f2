"""Rows that cannot be used: which they are, and how the user is told."""

import numpy as np

from chyll.data.reading.clock import Clock
from chyll.data.reading.roles import Roles
from chyll.data.reading.table import Column, Table
from chyll.wording import counted, flag, quote


def complete(table: Table, columns: list[Column]) -> np.ndarray:
    complete = np.ones(len(table), dtype=bool)
    for column in columns:
        complete &= ~np.isnan(column.values)
    return complete


def has_value(table: Table, columns: list[Column]) -> np.ndarray:
    found = np.zeros(len(table), dtype=bool)
    for column in columns:
        found |= ~np.isnan(column.values)
    return found


def report_filling(table: Table, rows: list[np.ndarray]) -> None:
    table.note(
        "The columns share no rows, so they were brought to the times of the fastest one by "
        f"interpolation, for as long as all of them run: {counted(sum(map(len, rows)), 'row')} "
        f"from {len(table)}.",
        loses_data=True,
    )


def report_holes(table: Table, roles: Roles, kept: np.ndarray, used: int) -> None:
    """So many of the rows that are not `kept` have a time and a value, which can be `used`."""
    skipped = np.ones(len(table), dtype=bool)
    skipped[kept] = False
    if not skipped.any():
        return
    emptiest = min((*roles.states, *roles.inputs), key=lambda column: column.count)
    if len(kept) < 2 and emptiest.count < len(table):
        raise table.fault(
            f"too few rows are complete: {emptiest.label} is empty in {len(table) - emptiest.count}"
            f" of {len(table)} rows. Fill it in, or choose the columns with {flag('states')}."
        )
    if not len(kept):
        raise table.fault(
            f"no row has both a time and a run. Check {flag('time')} and {flag('trajectory')}."
        )
    most = (
        f" {emptiest.label} is the emptiest column."
        if skipped.mean() > 0.1 and emptiest.count < len(table)
        else ""
    )
    rest = " A fit still uses their other values, except in long holes and at the ends of a run."
    table.note(
        f"Skipped {counted(int(skipped.sum()), 'row')} with an empty cell or NaN, "
        f"first at {table.place(int(skipped.argmax()))}.{most}{rest if used else ''}",
        loses_data=True,
    )


def first_at_each_time(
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


def long_enough(table: Table, rows: np.ndarray, bounds: np.ndarray) -> list[slice]:
    long = np.diff(bounds) > 1
    if not long.any():
        raise table.fault(
            "too few rows: no run has more than 1 complete row. A run needs at least 2"
            + (f"; check the run column, {flag('trajectory')}." if len(long) > 1 else ".")
        )
    if not long.all():
        table.note(
            f"Skipped {counted(int((~long).sum()), 'run')} of only one row, "
            f"first at {table.place(int(rows[bounds[long.argmin()]]))}.",
            loses_data=True,
        )
    return list(map(slice, bounds[:-1][long].tolist(), bounds[1:][long].tolist()))
