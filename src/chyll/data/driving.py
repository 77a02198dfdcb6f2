"""The part of the motion that the inputs explain, so that it passes for neither noise nor jumps."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.legendre import legvander

from chyll.data.scaling import column_scales
from chyll.data.trajectory import Trajectory, step_inputs

_PAIRS = 8000
_LONGEST_LAG = 6
_DEGREE = 6
_MOST_FEATURES = 300
_PAIRS_PER_FEATURE = 8
_WORTHWHILE = 0.8  # a richer fit must leave less than this share of the roughness
_ROWS_AT_ONCE = 50_000


def input_response(runs: Sequence[Trajectory]) -> list[np.ndarray]:
    """For each step, a velocity that takes the mark of changing inputs out of the recorded one.

    Velocities a few steps apart are compared, which cancels most of the smooth motion. A reset
    spoils only the pairs that it falls on, even if the input always changes with it.
    """
    u = np.concatenate([step_inputs(run) for run in runs])
    response = np.zeros((len(u), runs[0].x.shape[1]))
    lengths = [len(run) - 1 for run in runs]
    if u.size:
        _, deviation = column_scales([run.x for run in runs])
        velocity = np.concatenate([np.diff(r.x, axis=0) / np.diff(r.t)[:, None] for r in runs])
        # Unlike that at its start, the noise in a step's middle is unrelated to its velocity.
        middle = np.concatenate([(run.x[1:] + run.x[:-1]) / 2 for run in runs])
        run_of = np.repeat(np.arange(len(runs)), lengths)
        x, u, velocity = _ranged(middle), _ranged(u), velocity / deviation
        response = _response(x, u, velocity, run_of)
        dt = np.concatenate([np.diff(run.t) for run in runs])
        response = (response + _pushes(x, u, velocity - response, dt, run_of)) * deviation
    return np.split(response, np.cumsum(lengths)[:-1])


def _pushes(
    x: np.ndarray, u: np.ndarray, velocity: np.ndarray, dt: np.ndarray, run: np.ndarray
) -> np.ndarray:
    """The same for the acceleration, summed up. Else a brief force leaves a kink in a position."""
    rows = np.flatnonzero(run[1:] == run[:-1])
    gains = np.zeros_like(velocity)
    if len(rows):
        first, second = dt[rows, None], dt[rows + 1, None]
        x, u = ((first * v[rows] + second * v[rows + 1]) / (first + second) for v in (x, u))
        span = (first + second) / 2
        acceleration = (velocity[rows + 1] - velocity[rows]) / span
        # Noise swamps one step's acceleration long before it hides a kink.
        fit = _response(x, u, acceleration, run[rows], surely=True)
        gains[rows + 1] = (fit - fit.mean(axis=0)) * span
    return np.cumsum(gains, axis=0)


def _response(
    x: np.ndarray, u: np.ndarray, velocity: np.ndarray, run: np.ndarray, surely: bool = False
) -> np.ndarray:
    """Each column takes the simplest fit that does: none, a constant gain, or a varying one.

    With `surely`, it takes at least the constant gain.
    """
    best = np.zeros_like(velocity)
    changes = np.flatnonzero((u[1:] != u[:-1]).any(axis=1) & (run[1:] == run[:-1]))
    if not len(changes):
        return best
    rng = np.random.default_rng(0)
    rows, lags = rng.choice(changes, _PAIRS), rng.integers(1, _LONGEST_LAG + 1, _PAIRS)
    first = np.maximum(rows - rng.integers(lags), 0)
    last = np.minimum(first + lags, len(u) - 1)
    first, last = np.where(run[first] == run[last], (first, last), (rows, rows + 1))

    def roughness(response: np.ndarray) -> np.ndarray:
        left = velocity - response
        return np.quantile(np.abs(left[rows + 1] - left[rows]), 0.75, axis=0)

    room = np.clip(len(changes) // _PAIRS_PER_FEATURE, 0, _MOST_FEATURES)
    richest = int(np.clip(room // (x.shape[1] * u.shape[1]) - 1, 0, _DEGREE))
    for degree in sorted({0, richest}):
        differences = _features(x[last], u[last], degree) - _features(x[first], u[first], degree)
        weights = _robust_fit(differences, velocity[last] - velocity[first])
        pieces = np.array_split(np.arange(len(x)), 1 + len(x) // _ROWS_AT_ONCE)
        fit = np.concatenate([_features(x[part], u[part], degree) @ weights for part in pieces])
        better = roughness(fit) < _WORTHWHILE * roughness(best)
        best = np.where(better | (surely and not degree), fit, best)
    return best


def _ranged(values: np.ndarray) -> np.ndarray:
    """Each column from -1 to 1."""
    low, high = values.min(axis=0), values.max(axis=0)
    return (2 * values - low - high) / np.where(high > low, high - low, 1)


def _features(x: np.ndarray, u: np.ndarray, degree: int) -> np.ndarray:
    """The states are among them, since a fast state goes on moving after its input has changed."""
    if not degree:
        return np.hstack([x, u])
    gains, powers = (legvander(v, degree)[..., 1:].reshape(len(v), -1) for v in (x, u))
    return np.hstack([x, powers, (gains[:, :, None] * u[:, None]).reshape(len(x), -1)])


def _robust_fit(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    misses = np.linalg.norm(targets, axis=1)
    for _ in range(8):
        trust = 1 / (1 + (misses / (2 * np.median(misses) + 1e-9 * misses.max() + 1e-300)) ** 2)
        weighted = features * trust[:, None] ** 2
        weights = np.linalg.lstsq(weighted.T @ features, weighted.T @ targets, rcond=1e-9)[0]
        misses = np.linalg.norm(targets - features @ weights, axis=1)
    return weights
