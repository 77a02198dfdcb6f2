"""Give the empty cells of a run values, so that its rows can be marked and learned from.

`grid` chooses the rows, `states` interpolates the states and `inputs` infers the inputs. Each
result says which of its values were read, and only those count in a fit.
"""

from collections.abc import Sequence

import numpy as np

from chyll.data.filling.grid import common_grid
from chyll.data.filling.inputs import fill_inputs
from chyll.data.filling.states import interpolate
from chyll.data.record import Record
from chyll.data.trajectory import Filled, Trajectory, record_of


def with_all_rows(runs: Sequence[Trajectory]) -> list[Trajectory]:
    """The `runs`, with any rows that reading set aside for their empty cells."""
    records = list(map(record_of, runs))
    if not any(records):
        return list(runs)
    filled = iter(fill([record for record in records if record]))
    fuller = [next(filled) if record else None for record in records]
    return [full or run for full, run in zip(fuller, runs, strict=True)]


def fill(records: Sequence[Record]) -> list[Filled | None]:
    """None for a record in which the columns are never read at about the same time."""
    grid = common_grid(records)
    if not len(grid.rows):
        return [None] * len(records)
    x, doubts = map(np.column_stack, zip(*map(interpolate, grid.states), strict=True))
    known = np.column_stack([~np.isnan(channel.on_rows) for channel in grid.states])
    unsure = np.asarray(doubts.any(axis=1))
    u, blind = fill_inputs(grid, x)
    runs: list[Filled | None] = []
    bounds = np.searchsorted(grid.run, np.arange(len(records) + 1))
    for record, own in zip(records, map(slice, bounds[:-1], bounds[1:]), strict=True):
        rows, inputs = grid.rows[own], u[own] if u.size else None
        marks = {"known": known[own], "unsure": unsure[own], "blind": blind[own]}
        runs.append(
            Filled(record.t[rows], x[own], inputs, **marks, rows=rows) if len(rows) > 1 else None
        )
    return runs
