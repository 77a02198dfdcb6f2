"""Give the empty cells of a run values, so that its rows can be marked and learned from.

`grid` chooses the rows, `states` interpolates the states and `inputs` infers the inputs. Each
result says which of its values were read, and only those count in a fit.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from chyll.data.delays import lagged
from chyll.data.filling.grid import common_grid
from chyll.data.filling.inputs import fill_inputs
from chyll.data.filling.states import interpolate
from chyll.data.record import Record
from chyll.data.trajectory import Filled, Trajectory, record_of


def with_all_rows(runs: Sequence[Trajectory], delays: Sequence[int] = ()) -> list[Trajectory]:
    """The `runs`, with any rows that reading set aside for their empty cells.

    The inputs are those that act, after any `delays`.
    """
    late = any(delays)
    records = [run.source if late and isinstance(run, Filled) else record_of(run) for run in runs]
    if late:
        runs = [replace(run, u=lagged(run.u, delays)) for run in runs]
    if not any(records):
        return list(runs)
    filled = iter(fill([record for record in records if record], delays))
    fuller = [next(filled) if record else None for record in records]
    return [full or run for full, run in zip(fuller, runs, strict=True)]


def fill(records: Sequence[Record], delays: Sequence[int] = ()) -> list[Filled | None]:
    """None for a record in which the columns are never read at about the same time."""
    grid = common_grid(records)
    if not len(grid.rows):
        return [None] * len(records)
    x, doubts = map(np.column_stack, zip(*map(interpolate, grid.states), strict=True))
    known = np.column_stack([~np.isnan(channel.on_rows) for channel in grid.states])
    unsure = np.asarray(doubts.any(axis=1))
    # A lost input is inferred from its effect, which shows that much later.
    late, last = max(delays, default=0), np.searchsorted(grid.run, grid.run, "right") - 1
    u, blind = fill_inputs(grid, x[np.minimum(np.arange(len(x)) + late, last)])
    runs: list[Filled | None] = []
    bounds = np.searchsorted(grid.run, np.arange(len(records) + 1))
    for record, own in zip(records, map(slice, bounds[:-1], bounds[1:]), strict=True):
        rows, inputs = grid.rows[own], lagged(u[own], delays) if u.size else None
        marks = {"known": known[own], "unsure": unsure[own], "blind": blind[own]}
        marks["blind"] = lagged(marks["blind"][:, None], [late])[:, 0]
        runs.append(
            Filled(record.t[rows], x[own], inputs, **marks, rows=rows, source=record)
            if len(rows) > 1
            else None
        )
    return runs
