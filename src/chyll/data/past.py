"""The last few recorded rows before each of many starts."""

from typing import NamedTuple

import numpy as np

from chyll.data.polynomials import Local, fit_polynomials
from chyll.data.samples import Samples


class Past(NamedTuple):
    """Times (batch, rows) up to zero, the columns with angles unwrapped, and each step's inputs."""

    t: np.ndarray
    x: np.ndarray
    u: np.ndarray

    def part(self, batch: np.ndarray, length: int, dropped: int = 0) -> "Past":
        rows = slice(self.t.shape[1] - dropped - length, self.t.shape[1] - dropped)
        t = self.t[batch, rows]
        return Past(t - t[:, -1:], self.x[batch, rows], self.u[batch, rows.start : rows.stop - 1])

    def parabola(self) -> Local:
        return fit_polynomials(self.t, self.x, min(2, self.t.shape[1] - 1))


def pasts(samples: Samples, rows: np.ndarray, length: int) -> Past:
    """The `length` recorded rows that end at each of the `rows`."""
    index = rows[:, None] + np.arange(1 - length, 1)
    t = np.cumsum(np.c_[np.zeros(len(rows)), samples.dt[index[:, :-1]]], axis=1)
    x = samples.angles.unwrap(samples.x[index])
    return Past(t - t[:, -1:], x[..., : samples.recorded], samples.u[index[:, :-1]])
