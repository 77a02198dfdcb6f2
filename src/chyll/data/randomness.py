"""Tell data that follow no rule: noise, and its running sum.

Both tests compare values that are cut down to little more than their signs, so that jumps and
outliers cannot sway them.
"""

import numpy as np
from scipy.spatial import KDTree

from chyll.data.samples import Samples

_LAGS = 30
_MOST_ROWS = 3000
_FEWEST_SIGNS = 100
_MARGIN = 1.2  # standard errors, beyond the most that luck usually gives so many comparisons


def is_noise(samples: Samples) -> bool:
    """Whether no row resembles an earlier row or input, nor what followed the nearest state.

    The last of these tells noise from a chaotic map.
    """
    rows, signs = _rows(samples), _sides(samples.x)
    points = samples.points(rows)
    if len(rows) < _FEWEST_SIGNS:
        return False
    near = KDTree(points).query(points, k=2, eps=1)[1]
    others = rows[np.where(near[:, 0] == np.arange(len(rows)), near[:, 1], near[:, 0])]
    clues = [signs[others + 1], *_earlier(np.c_[signs, _sides(samples.u)], rows)]
    return _unrelated(signs[rows + 1], clues)


def is_random_walk(samples: Samples) -> bool:
    """Whether the steps lean neither way, and none resembles an earlier step or an input."""
    steps = _signs(np.diff(samples.x, axis=0) * (samples.dt[:-1, None] > 0))
    rows, before = _rows(samples), np.vstack([np.zeros(steps.shape[1]), steps])
    changes = _signs(np.diff(samples.u, axis=0, prepend=samples.u[:1]))
    clues = _earlier(np.c_[before, _sides(samples.u), changes], rows)
    return _unrelated(steps[rows], [np.ones((len(rows), 1)), *clues])


def _rows(samples: Samples) -> np.ndarray:
    rows = np.flatnonzero(samples.dt > 0)
    return rows[:: 1 + len(rows) // _MOST_ROWS]


def _signs(values: np.ndarray) -> np.ndarray:
    return np.clip(values / (np.abs(values).mean(axis=0) + 1e-300), -1, 1)


def _sides(values: np.ndarray) -> np.ndarray:
    signs = _signs(values - values.mean(axis=0))
    return signs - signs.mean(axis=0)


def _earlier(values: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    return [values[rows - lag] * (rows >= lag)[:, None] for lag in range(min(_LAGS, len(values)))]


def _unrelated(signs: np.ndarray, clues: list[np.ndarray]) -> bool:
    """Whether each column of `signs` agrees with those of the `clues` no more than by luck."""
    if np.count_nonzero(signs, axis=0).max() < _FEWEST_SIGNS:
        return False
    luck = np.sqrt(2 * np.log(signs.shape[1] * sum(clue.shape[1] for clue in clues))) + _MARGIN
    return all((np.abs(signs.T @ c) <= luck * np.sqrt(signs.T**2 @ c**2)).all() for c in clues)
