"""The full state at the end of a few recorded rows, judged by those rows alone."""

from dataclasses import dataclass
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.data.polynomials import Local, fit_polynomials
from chyll.model.batching import in_batches
from chyll.model.chart import Chart
from chyll.model.kalman import Sensor, kalman
from chyll.model.maps import joined, rk4, single
from chyll.model.rollout import roll_out

_SHORTEST = 4  # rows in which a parabola can show that something happened
_EXACT_ROWS = 5  # through which a polynomial is laid when there is no noise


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


def window_lengths(rows: int) -> list[int]:
    """Longest first."""
    lengths = np.geomspace(rows, min(rows, _SHORTEST), 8)
    return sorted(set(np.round(lengths).astype(int).tolist()), reverse=True)


@dataclass(frozen=True, eq=False)
class Observer:
    """The state is the recorded columns, then the rates of those that are `rated`.

    `kinematics` is as in `Samples`, and `spacing` is the usual time between rows.
    Only the last smooth stretch counts: one that a parabola misses by less than `allowed`, which
    has a row for each of the `window_lengths`. Without a `flow_error`, no filter is used.
    """

    rows: int
    rated: tuple[int, ...]
    kinematics: np.ndarray
    spacing: float
    allowed: np.ndarray
    noise: np.ndarray
    flow_error: float | None

    def __call__(self, chart: Chart, step: float, past: Past) -> np.ndarray:
        lengths, dropped = self._smooth_stretches(past)
        states = np.zeros((len(past.t), len(self.noise) + len(self.rated)))
        for length, drop in np.unique(np.c_[lengths, dropped], axis=0).tolist():
            batch = np.flatnonzero((lengths == length) & (dropped == drop))
            states[batch] = self._estimate(chart, past.part(batch, length, drop))
            if drop:
                states[batch] = _across(chart, step, states[batch], past.part(batch, drop + 1))
        # Too few rows cannot show a jump, except by a rate far beyond any that was recorded.
        low, high = np.asarray(chart.flow.bounds)[:, : states.shape[1]]
        wild = (np.abs(states - (low + high) / 2) > high - low) & (lengths < _SHORTEST)[:, None]
        wild[:, : len(self.noise)] = False
        return np.where(wild, 0, states)

    def _smooth_stretches(self, past: Past) -> tuple[np.ndarray, np.ndarray]:
        """The length of each, and the rows after it, which are too few to judge by."""
        lengths, dropped = np.full(len(past.t), 2), np.zeros(len(past.t), dtype=int)
        unsettled = np.arange(len(past.t))
        for drop in range(_SHORTEST):
            for length, allowed in zip(window_lengths(self.rows), self.allowed, strict=True):
                if length + drop <= self.rows and len(unsettled):
                    misses = past.part(unsettled, length, drop).parabola().misses
                    smooth = (np.abs(misses) <= allowed).all(axis=(1, 2))
                    lengths[unsettled[smooth]], dropped[unsettled[smooth]] = length, drop
                    unsettled = unsettled[~smooth]
        return lengths, dropped

    def _estimate(self, chart: Chart, past: Past) -> np.ndarray:
        if self.flow_error is None:
            t, x = past.t[:, -_EXACT_ROWS:], past.x[:, -_EXACT_ROWS:]
            return self._state(x[:, -1], fit_polynomials(t, x, t.shape[1] - 1).slope)
        since_first = past.t - past.t[:, :1]
        early = slice(2 * _SHORTEST)
        first = Past(since_first[:, early], past.x[:, early], past.u).parabola()
        guess = self._state(past.x[:, 0], first.slope)
        variance = self.noise**2 + 1e-8
        doubt = np.r_[
            variance, variance[list(self.rated)] * (3 / self.spacing / self.kinematics[0]) ** 2
        ]
        sensor = Sensor(chart.flow, *map(single, (variance, doubt, self.flow_error)))
        unused = (0, self.rows - past.t.shape[1])  # so that one compilation serves every length
        readings = np.pad(past.x[:, 1:], ((0, 0), unused, (0, 0)))
        dt = np.pad(np.diff(past.t), ((0, 0), unused))
        inputs = np.pad(past.u, ((0, 0), unused, (0, 0)))
        states = in_batches(kalman, sensor, guess, readings, dt, inputs)
        # Far from the training data the flow can lead the filter astray.
        plain = past.parabola()
        lost = ~(np.abs(states[:, : len(variance)] - past.x[:, -1]) < 10 * self.noise + 0.1).all(1)
        states[lost] = self._state(plain.value, plain.slope)[lost]
        return states

    def _state(self, x: np.ndarray, slope: np.ndarray) -> np.ndarray:
        gain, offset = self.kinematics
        return np.hstack([x, (slope[:, list(self.rated)] - offset) / gain])


def _across(chart: Chart, step: float, states: np.ndarray, recent: Past) -> np.ndarray:
    """Something happened in the `recent` rows. The chart says what it did to the rates.

    Its guard may have been a little late, so the jump is also tried at once.
    """
    read = recent.x.shape[2]
    intervals = np.diff(recent.t)
    period = np.full(states.shape[1], np.inf)
    for angle in chart.flow.angles:
        low, high = np.asarray(angle.ends)
        period[angle.column] = high - low
        states[:, angle.column] = low + (states[:, angle.column] - low) % (high - low)
    starts = [states, in_batches(_jumped, chart, states, intervals[:, :1], recent.u[:, 0])]
    rest = [intervals, intervals * (np.arange(intervals.shape[1]) > 0)]
    trials = zip(starts, rest, strict=True)
    ends = np.array([roll_out(Chart.advance, chart, *t, recent.u, step)[:, -1] for t in trials])
    apart = np.abs(ends[..., :read] - recent.x[:, -1]) % period[:read]
    misses = np.linalg.norm(np.minimum(apart, period[:read] - apart), axis=2)
    best = ends[misses.argmin(axis=0), np.arange(len(states))]
    return np.hstack([recent.x[:, -1], best[:, read:]])


@eqx.filter_jit
def _jumped(
    chart: Chart, x: Float[Array, "batch n"], dt: Float[Array, "batch 1"], u: Array
) -> Float[Array, "batch n"]:
    """After a step with the nearest seam's reset in its middle."""
    point = rk4(chart.flow, joined(x, u), dt / 2)
    if chart.seams:
        nearest = jnp.argmax(jnp.stack([seam.depth(point) for seam in chart.seams]), axis=0)
        point = jnp.stack([seam.reset(point) for seam in chart.seams])[nearest, jnp.arange(len(x))]
    return rk4(chart.flow, point, dt / 2)[:, : x.shape[1]]
