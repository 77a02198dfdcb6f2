"""The full state at the end of a few recorded rows, judged by those rows alone."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.automaton.automaton import Automaton
from chyll.core.batching import in_batches
from chyll.core.filter import Sensor, kalman
from chyll.core.maps import joined, least, single
from chyll.core.simulator import FAR, follow
from chyll.data.angles import Angles
from chyll.data.past import Past
from chyll.data.polynomials import fit_polynomials

EXACT_ROWS = 5  # the most through which a polynomial is laid exactly

_SHORTEST = 4  # rows in which a parabola can show that something happened


def window_lengths(rows: int) -> list[int]:
    """Longest first."""
    lengths = np.geomspace(rows, min(rows, _SHORTEST), 8)
    return sorted(set(np.round(lengths).astype(int).tolist()), reverse=True)


@dataclass(frozen=True, eq=False)
class Observer:
    """The state is the recorded columns, then the rates of those that are `rated`.

    `kinematics` is as in `Samples`, `spacing` is the usual time between rows, and `bounds` hold
    the training states. Only the last smooth stretch counts: one that a parabola misses by less
    than `allowed`, which has a row for each of the `window_lengths`. With a `flow_error`, it is
    filtered along the automaton's flow. Else a polynomial is fitted to its last `span` rows.
    """

    rows: int
    rated: tuple[int, ...]
    kinematics: np.ndarray
    spacing: float
    bounds: np.ndarray
    allowed: np.ndarray
    noise: np.ndarray
    span: int = EXACT_ROWS
    flow_error: float | None = None

    def __call__(self, automaton: Automaton | None, angles: Angles, past: Past) -> np.ndarray:
        # Only an automaton can carry an earlier stretch across a jump.
        lengths, dropped = self._smooth_stretches(past, _SHORTEST if automaton else 1)
        states = np.zeros((len(past.t), len(self.noise) + len(self.rated)))
        for length, drop in np.unique(np.c_[lengths, dropped], axis=0).tolist():
            batch = np.flatnonzero((lengths == length) & (dropped == drop))
            states[batch] = self._estimate(automaton, past.part(batch, length, drop))
            if drop and automaton:
                states[batch] = _across(
                    automaton, angles, states[batch], past.part(batch, drop + 1)
                )
        # Too few rows cannot show a jump, except by a rate far beyond any that was recorded.
        low, high = self.bounds
        wild = (np.abs(states - (low + high) / 2) > high - low) & (lengths < _SHORTEST)[:, None]
        wild[:, : len(self.noise)] = False
        return angles.wrap(np.where(wild, 0, states).clip(-FAR, FAR))

    def _smooth_stretches(self, past: Past, drops: int) -> tuple[np.ndarray, np.ndarray]:
        """The length of each, and the rows after it, which are too few to judge by."""
        lengths, dropped = np.full(len(past.t), 2), np.zeros(len(past.t), dtype=int)
        unsettled = np.arange(len(past.t))
        for drop in range(drops):
            for length, allowed in zip(window_lengths(self.rows), self.allowed, strict=True):
                if length + drop <= self.rows and len(unsettled):
                    misses = past.part(unsettled, length, drop).parabola().misses
                    smooth = (np.abs(misses) <= allowed).all(axis=(1, 2))
                    lengths[unsettled[smooth]], dropped[unsettled[smooth]] = length, drop
                    unsettled = unsettled[~smooth]
        return lengths, dropped

    def _estimate(self, automaton: Automaton | None, past: Past) -> np.ndarray:
        if self.flow_error is None or automaton is None:
            t, x = past.t[:, -self.span :], past.x[:, -self.span :]
            degree = min(t.shape[1] - 1, EXACT_ROWS - 1 if self.span <= EXACT_ROWS else 2)
            local = fit_polynomials(t, x, degree)
            return self._state(local.value, local.slope)
        since_first = past.t - past.t[:, :1]
        early = slice(2 * _SHORTEST)
        first = Past(since_first[:, early], past.x[:, early], past.u).parabola()
        guess = self._state(past.x[:, 0], first.slope)
        variance = self.noise**2 + 1e-8
        doubt = np.r_[
            variance, variance[list(self.rated)] * (3 / self.spacing / self.kinematics[0]) ** 2
        ]
        sensor = Sensor(automaton.modes[0].flow, *map(single, (variance, doubt, self.flow_error)))
        unused = (0, self.rows - past.t.shape[1])  # so that one compilation serves every length
        readings = np.pad(past.x[:, 1:], ((0, 0), unused, (0, 0)))
        dt = np.pad(np.diff(past.t), ((0, 0), unused))
        inputs = np.pad(past.u, ((0, 0), unused, (0, 0)))
        states = in_batches(kalman, sensor, guess, readings, dt, inputs, sizes=(64,))
        # Far from the training data the flow can lead the filter astray.
        plain = past.parabola()
        lost = ~(np.abs(states[:, : len(variance)] - past.x[:, -1]) < 10 * self.noise + 0.1).all(1)
        states[lost] = self._state(plain.value, plain.slope)[lost]
        return states

    def _state(self, x: np.ndarray, slope: np.ndarray) -> np.ndarray:
        gain, offset = self.kinematics
        return np.hstack([x, (slope[:, list(self.rated)] - offset) / gain])


def _across(automaton: Automaton, angles: Angles, states: np.ndarray, recent: Past) -> np.ndarray:
    """Something happened in the `recent` rows. The automaton says what it did to the rates.

    Its guard may have been a little late, so the jump is also tried at once.
    """
    read, intervals, states = recent.x.shape[2], np.diff(recent.t), angles.wrap(states)
    jumped = in_batches(_jumped, automaton, states, intervals[:, 0], recent.u[:, 0], sizes=(64,))
    trials = (states, intervals), (jumped, intervals * (np.arange(intervals.shape[1]) > 0))
    ends = np.array([follow(automaton, x, dt, recent.u)[:, -1] for x, dt in trials])
    full = np.pad(recent.x[:, -1], ((0, 0), (0, states.shape[1] - read)))
    misses = np.linalg.norm(angles.shortest(ends - full)[..., :read], axis=2)
    best = ends[misses.argmin(axis=0), np.arange(len(states))]
    return np.hstack([recent.x[:, -1], best[:, read:]])


def _jumped(automaton: Automaton, x: Float[Array, " n"], dt: Array, u: Array) -> Float[Array, " n"]:
    """After a step with the nearest edge's reset in its middle."""
    x = automaton.modes[0].flow.step(x, dt / 2, u)[0]
    if edges := automaton.edges:
        depths = jnp.stack([edge.guard.depth(joined(x, u)) for edge in edges])
        x = least(-depths, jnp.stack([edge.landing(x, u) for edge in edges]))
    return automaton.modes[0].flow.step(x, dt / 2, u)[0]
