"""The held-out runs that a model keeps, so that it can say how far it may be off."""

from dataclasses import dataclass

import numpy as np

from chyll.data.trajectory import Trajectory


@dataclass(frozen=True, eq=False)
class Trials:
    """In the user's units. `noise` is the deviation of each recorded column's noise."""

    runs: tuple[Trajectory, ...]
    noise: np.ndarray
