"""A run as it was logged, empty cells included."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Record:
    """Rising times `t` (T,), states `x` (T, n) and inputs `u` (T, m). An empty cell is NaN."""

    t: np.ndarray
    x: np.ndarray
    u: np.ndarray

    def between(self, first: float, last: float) -> "Record":
        rows = slice(np.searchsorted(self.t, first), np.searchsorted(self.t, last, "right"))
        return Record(self.t[rows], self.x[rows], self.u[rows])

    def holds(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> bool:
        """Whether these are some of its rows. `u` may lack the last."""
        rows = np.searchsorted(self.t, t).clip(max=len(self.t) - 1)
        pairs = (self.t[rows], t), (self.x[rows], x), (self.u[rows[: len(u)]], u)
        return bool(len(self.t)) and all(np.array_equal(*pair) for pair in pairs)
