"""The training data that a model keeps, and the rival that replays their nearest step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from chyll.data.samples import Samples

_MOST_NUMBERS = 1_500_000
_EXACT_UP_TO = 8  # columns; past that, an exact search slows to a crawl


@dataclass(frozen=True, eq=False)
class Memory:
    """Training states in standard units, each followed by its inputs.

    Row k + 1 came `dt[k]` after row k, unless that is 0.
    """

    x: np.ndarray
    dt: np.ndarray

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.flatnonzero(self.dt > 0)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.x[self._rows], leafsize=32, balanced_tree=False, compact_nodes=False)

    def nearest(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distance to the nearest state that has a successor, and its row."""
        distance, index = self._tree.query(x, eps=0 if x.shape[-1] <= _EXACT_UP_TO else 1)
        return distance, self._rows[index]


def remember(samples: Samples) -> Memory:
    """All samples, or of a large data set evenly spread stretches."""
    share = _MOST_NUMBERS / (samples.x.size + samples.u.size + samples.dt.size)
    stretch = np.arange(len(samples.x) + 1) // 500
    kept = np.floor(stretch * share) > np.floor((stretch - 1) * share)
    dt = samples.dt * (samples.smooth | samples.jump) * kept[1:]
    rows = np.flatnonzero(kept[:-1])
    return Memory(samples.points(rows).astype(np.float32), dt[rows].astype(np.float32))


def nearest_increment(
    memory: Memory, starts: np.ndarray, t: np.ndarray, u: np.ndarray
) -> np.ndarray:
    """Repeat the step that the nearest training state took, under the nearest inputs.

    `t` (N, T) counts from the start, and `u` is (N, T - 1, m). The rule keeps its own clock, and is
    interpolated where that differs from `t`.
    """
    states, clocks = [starts], [np.zeros(len(starts))]
    shortest = float(np.median(memory.dt[memory.dt > 0])) / 20
    runs = np.arange(len(t))
    apart = runs * 2 * t.max()  # lays the runs end to end, for one search
    changes = (t[:, 1:-1] + apart[:, None]).ravel()
    while (clocks[-1] < t[:, -1]).any():
        steps = np.searchsorted(changes, np.minimum(clocks[-1] + shortest, t[:, -1]) + apart)
        held = u[runs, steps - runs * (t.shape[1] - 2)]
        rows = memory.nearest(np.hstack([states[-1], held]))[1]
        states.append(states[-1] + (memory.x[rows + 1] - memory.x[rows])[:, : starts.shape[1]])
        clocks.append(clocks[-1] + np.maximum(memory.dt[rows], shortest))
    paths = zip(t, np.transpose(clocks), np.transpose(states, (1, 2, 0)), strict=True)
    return np.array([[np.interp(at, clock, x) for x in path] for at, clock, path in paths]).mT
