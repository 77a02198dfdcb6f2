"""Between the user's units and the standard ones in which a model works."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Scaling:
    """Standard states and inputs have zero mean and unit deviation. The RMS speed is 1.

    The methods take NumPy and JAX arrays alike.
    """

    mean: np.ndarray
    deviation: np.ndarray
    time_unit: float
    input_mean: np.ndarray = field(default_factory=lambda: np.zeros(0))
    input_deviation: np.ndarray = field(default_factory=lambda: np.ones(0))

    def to_standard(self, x: Any) -> Any:
        """`x` may lack the last columns."""
        return (x - self.mean[: x.shape[-1]]) / self.deviation[: x.shape[-1]]

    def standard_inputs(self, u: Any) -> Any:
        return (u - self.input_mean) / self.input_deviation

    def to_user(self, x: Any) -> Any:
        return x * self.deviation + self.mean


def column_scales(runs: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation. A constant column is scaled by its own size."""
    x = np.concatenate(runs)
    size = np.array([np.abs(column).max() for column in x.T])
    size[size == 0] = 1
    x = x / size  # so that squares neither overflow nor vanish
    constant = np.array([np.ptp(column) for column in x.T]) < 1e-14
    return size * np.where(constant, x[0], x.mean(axis=0)), size * np.where(constant, 1, x.std(0))
