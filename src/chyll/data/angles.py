"""Columns that wrap around a circle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chyll.data.trajectory import Trajectory, known_cells

_USUAL_PERIODS = np.array([1, np.pi, 2 * np.pi, 180, 360])


@dataclass(frozen=True, eq=False)
class Angles:
    """One entry for each column. `period` is 0 unless it is an angle.

    An angle that `wraps` in the data is kept within a period from `low`.
    """

    period: np.ndarray
    low: np.ndarray
    wraps: np.ndarray

    @property
    def columns(self) -> np.ndarray:
        return np.flatnonzero(self.wraps)

    def shortest(self, difference: np.ndarray) -> np.ndarray:
        """Differences taken around the circle."""
        turns = np.round(difference / np.where(self.period > 0, self.period, np.inf))
        return difference - np.nan_to_num(turns) * self.period

    def wrap(self, x: Any) -> Any:
        """For NumPy and JAX arrays alike. Any further columns stay as they are."""
        if not self.wraps.any():
            return x
        extra = (0, x.shape[-1] - len(self.low))
        low, period = np.pad(self.low, extra), np.pad(self.period * self.wraps, extra)
        return x - period * x.__array_namespace__().floor((x - low) / np.where(period, period, 1))

    def unwrap(self, x: np.ndarray) -> np.ndarray:
        """Along the second last axis."""
        x = x.copy()
        for column in self.columns:
            x[..., column] = np.unwrap(x[..., column], period=self.period[column])
        return x

    def standard(self, mean: np.ndarray, deviation: np.ndarray) -> "Angles":
        """In other units, and with plain columns added to match them."""
        extra = (0, len(mean) - len(self.period))
        period, low = np.pad(self.period, extra), np.pad(self.low, extra)
        return Angles(period / deviation, (low - mean) / deviation, np.pad(self.wraps, extra))


def measure_angles(runs: Sequence[Trajectory], columns: Sequence[int]) -> Angles:
    """The period is the size of the wraps. Without any, it is 2 pi if that is enough, or 360."""
    size = runs[0].x.shape[1]
    angles = Angles(np.zeros(size), np.zeros(size), np.zeros(size, dtype=bool))
    for column in columns:
        values = np.concatenate([run.x[known_cells(run)[:, column], column] for run in runs])
        steps = np.abs(np.concatenate([np.diff(run.x[:, column]) for run in runs]))
        span = np.ptp(values)
        period = 2 * np.pi if span < 2.1 * np.pi else 360.0
        leaps = steps[steps > 0.75 * span]
        if len(leaps):
            usual = _USUAL_PERIODS[np.argmin(np.abs(np.log(_USUAL_PERIODS / span)))]
            # A reset can cross the whole range too, but stops well short of a usual period.
            if abs(usual - span) < 0.01 * usual + 2 * np.median(steps):
                period, angles.wraps[column] = usual, True
                middle = (values.min() + values.max()) / 2
                low = (np.round(2 * middle / period) - 1) * period / 2
                fits = abs(low + period / 2 - middle) < 0.01 * period + (period - span) / 2
                angles.low[column] = low if fits else middle - period / 2
        angles.period[column] = period
    return angles
