"""Two rules of a few lines each. A model that does not beat them is not worth fitting."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from chyll.data.samples import Samples

_MOST_NUMBERS = 1_500_000
_EXACT_UP_TO = 8  # columns; past that, an exact search slows to a crawl


@dataclass(frozen=True, eq=False)
class Memory:
    """Training states in standard units. Row k + 1 came `dt[k]` after row k, unless that is 0."""

    x: np.ndarray
    dt: np.ndarray

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.flatnonzero(self.dt > 0)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.x[self._rows], balanced_tree=False)

    def nearest(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distance to the nearest state that has a successor, and its row."""
        distance, index = self._tree.query(x, eps=0 if x.shape[-1] <= _EXACT_UP_TO else 1)
        return distance, self._rows[index]


def remember(samples: Samples) -> Memory:
    """All samples, or of a large data set evenly spread stretches."""
    share = _MOST_NUMBERS / (samples.x.size + samples.dt.size)
    stretch = np.arange(len(samples.x) + 1) // 500
    kept = np.floor(stretch * share) > np.floor((stretch - 1) * share)
    dt = samples.dt * (samples.smooth | samples.jump) * kept[1:]
    return Memory(samples.x[kept[:-1]].astype(np.float32), dt[kept[:-1]].astype(np.float32))


def nearest_increment(memory: Memory, starts: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Repeat the step that the nearest training state took. `t` (N, T) counts from the start.

    The rule keeps its own clock, and is interpolated where that differs from `t`.
    """
    states, clocks = [starts], [np.zeros(len(starts))]
    shortest = float(np.median(memory.dt[memory.dt > 0])) / 20
    while (clocks[-1] < t[:, -1]).any():
        rows = memory.nearest(states[-1])[1]
        states.append(states[-1] + (memory.x[rows + 1] - memory.x[rows]))
        clocks.append(clocks[-1] + np.maximum(memory.dt[rows], shortest))
    paths = zip(t, np.transpose(clocks), np.transpose(states, (1, 2, 0)), strict=True)
    return np.array([[np.interp(at, clock, x) for x in path] for at, clock, path in paths]).mT
