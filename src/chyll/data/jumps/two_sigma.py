"""The paper's rule for finding jumps."""

from collections.abc import Sequence

import numpy as np

from chyll.data.scaling import column_scales
from chyll.data.trajectory import Trajectory


def two_sigma_flags(runs: Sequence[Trajectory]) -> list[np.ndarray]:
    """The steps whose speed, in standard units, is over two deviations above the mean of all."""
    deviation = column_scales([run.x for run in runs])[1]
    speeds = [
        np.linalg.norm(np.diff(run.x, axis=0) / deviation, axis=1) / np.diff(run.t) for run in runs
    ]
    every = np.concatenate(speeds)
    return [speed > every.mean() + 2 * every.std() for speed in speeds]
