"""The held-out runs that a model keeps, so that it can say how far it may be off."""

from dataclasses import dataclass

import numpy as np

from chyll.data.holdout import overlapping
from chyll.data.trajectory import Trajectory

_ENOUGH_WINDOWS = 16


@dataclass(frozen=True, eq=False)
class Trials:
    """In the user's units. `noise` is the deviation of each recorded column's noise."""

    runs: tuple[Trajectory, ...]
    noise: np.ndarray

    def windows(self, history: int) -> list[Trajectory]:
        """The runs, and if they are few, their later parts too."""
        return overlapping(self.runs, history, _ENOUGH_WINDOWS)


def cautious_level(level: float, runs: int) -> float:
    """The share of a few held-out runs to cover, so that about `level` of new ones is covered.

    Conformal prediction asks for level * (1 + 1 / runs) if each run is hit or missed as a whole.
    A run's values are missed together only in part, so half that margin is taken.
    """
    return min(level * (1 + 0.5 / runs), level + 0.6 * (1 - level))
