"""The paper's rule for finding jumps."""

from collections.abc import Sequence

import numpy as np

from chyll.data.scaling import column_scales
from chyll.data.trajectory import Trajectory


def two_sigma_flags(runs: Sequence[Trajectory]) -> list[np.ndarray]:
    """The steps whose squared speed is over two deviations above the mean of all.

    That is |dx / dt|^2, as the paper's text on its equation 3 has it, in standard units.
    """
    deviation = column_scales([run.x for run in runs])[1]
    velocities = (np.diff(run.x, axis=0) / deviation / np.diff(run.t)[:, None] for run in runs)
    squares = [np.sum(velocity**2, axis=1) for velocity in velocities]
    every = np.concatenate(squares)
    return [own > every.mean() + 2 * every.std() for own in squares]
