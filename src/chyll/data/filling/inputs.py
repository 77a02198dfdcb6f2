"""Infer the inputs in empty cells, from the readings around them and from how the states respond.

An input holds until its next reading is due. For a reading that was lost, several rules are tried
on readings that were not, and the best is used.
"""

from collections.abc import Callable

import numpy as np

from chyll.data.filling.grid import Channel, Grid
from chyll.data.filling.states import interpolate

_OVERDUE = 1.5  # in the input's own steps
_REACH = 2  # rows on either side, in which the states show a change of the input
_MOST_EXAMPLES = 20_000
_EXAMPLES_PER_WEIGHT = 10
_HIDDEN = 5  # every so many readings are hidden in the trial
_RELIABLE = 0.2  # a rule's miss, in deviations of the input

# From the readings on each row, with NaN in the holes, to a value for each row.
Rule = Callable[[np.ndarray], np.ndarray]


def fill_inputs(grid: Grid, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inputs on each row, and whether one of them is a mere guess."""
    u, blind = np.zeros((len(x), len(grid.inputs))), np.zeros(len(x), bool)
    for column, channel in enumerate(grid.inputs):
        u[:, column], guessed = _filled(channel, grid, x)
        blind |= guessed
    return u, blind


def _filled(channel: Channel, grid: Grid, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    given, clock, run = channel.on_rows, grid.clock, grid.run
    empty, (before, after) = np.isnan(given), _neighbours(given)
    inside = (run[before] == run[after]) & ~empty[before] & ~empty[after]
    u = np.where(empty, channel.values[channel.before], given)
    due = _OVERDUE * np.quantile(np.diff(channel.t), 0.25) if len(channel.t) > 1 else np.inf
    lost = empty & inside & (clock[after] - clock[before] > due)
    trial = np.flatnonzero(~(empty[:-2] | empty[1:-1] | empty[2:]) & (run[:-2] == run[2:])) + 1
    trial = trial[(given[trial - 1] != given[trial]) | (given[trial + 1] != given[trial])]
    if len(trial) < np.sum(~empty) / 2:  # it mostly holds, and so does between equal readings
        lost &= given[before] != given[after]
    if not (lost.any() and len(trial)):
        return u, lost & False
    changes = _changes_shown(given, grid, x)
    rules: list[Rule] = [
        lambda own: _switched(own, changes),
        lambda own: _bridged(own, changes),
        lambda own: _smooth(own, grid),
    ]
    misses = [_miss(rule, given, trial) for rule in rules]
    best = int(np.argmin(misses))
    return np.where(lost, rules[best](given), u), lost & (misses[best] > _RELIABLE)


def _miss(rule: Rule, given: np.ndarray, trial: np.ndarray) -> float:
    """The mean miss, in deviations, on the rows of the `trial`."""
    misses, size = [], np.nanmax(np.abs(given))
    for phase in range(_HIDDEN):
        hidden, own = trial[trial % _HIDDEN == phase], given.copy()
        own[hidden] = np.nan
        misses.append((rule(own) - given)[hidden] / size)
    return float(np.abs(np.concatenate(misses)).mean() / np.nanstd(given / size))


def _neighbours(given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last row with a reading up to each row, and the first from it on; else the end rows."""
    rows, empty = np.arange(len(given)), np.isnan(given)
    after = np.minimum.accumulate(np.where(empty, rows[-1], rows)[::-1])[::-1]
    return np.maximum.accumulate(np.where(empty, 0, rows)), after


def _changes_shown(given: np.ndarray, grid: Grid, x: np.ndarray) -> np.ndarray:
    """How much the input changes into each row, by regression on the changes of velocity nearby."""
    velocity = np.diff(x, axis=0) / np.diff(grid.clock)[:, None]
    bends = np.diff(velocity, axis=0) * (grid.run[:-2] == grid.run[2:])[:, None]
    bends = np.pad(bends / (np.abs(bends).max(axis=0) + 1e-300), ((_REACH + 1,) * 2, (0, 0)))
    lagged = [bends[lag : lag + len(x)] for lag in range(2 * _REACH + 1)]
    changes = np.append(np.nan, np.where(np.diff(grid.run), np.nan, np.diff(given)))
    rows = np.flatnonzero(~np.isnan(changes))
    rows = rows[:: 1 + len(rows) // _MOST_EXAMPLES]
    if len(rows) < _EXAMPLES_PER_WEIGHT * len(lagged) * x.shape[1]:
        return np.zeros(len(x))
    weights = np.linalg.lstsq(np.hstack([own[rows] for own in lagged]), changes[rows])[0]
    return np.sum([a @ b for a, b in zip(lagged, np.split(weights, len(lagged)), strict=True)], 0)


def _switched(given: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """One switch in each hole, on the row where the states show the most of it."""
    before, after = _neighbours(given)
    rows, hole = np.arange(len(given)), np.append(-1, before[:-1])
    shown = changes * np.sign(given[after] - given[hole])
    order = np.lexsort((shown, hole))
    switch = order[np.searchsorted(hole, hole, "right") - 1]
    return given[np.where(rows < switch, before, after)]


def _bridged(given: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """The sum of the changes that the states show, tilted to meet the readings."""
    path, read = np.cumsum(changes), np.flatnonzero(~np.isnan(given))
    return path + np.interp(np.arange(len(given)), read, (given - path)[read])


def _smooth(given: np.ndarray, grid: Grid) -> np.ndarray:
    read = ~np.isnan(given)
    return interpolate(Channel(grid.clock[read], given[read], grid.run[read], grid.clock))[0]
