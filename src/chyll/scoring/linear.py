"""The linear rival: each row as a weighted sum of the rows and inputs before it.

That is a state-space model in companion form, whose state is its last few rows. Least squares gives
one of each order, and the best in free runs is kept. All is in standard units.
"""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from chyll.data.holdout import HORIZON

_ORDERS = (1, 2, 3, 4, 8, 16, 32, 64)
_MOST_WEIGHTS = 130  # for each column
_ROWS_PER_WEIGHT = 8
_MOST_WINDOWS = 4000
_FREE_RUNS = 32
_ROUNDING = 1e-12  # of the largest variance: what single precision leaves
_FARTHEST = 10  # times the largest value that was seen


@dataclass(frozen=True, eq=False)
class Linear:
    """A window is a one, then points that lie `step` apart: a row and the inputs that led to it.

    `fill` guesses a whole window from its last `known` rows, which are all that a forecast gets.
    `weights` give the next row from a window and the next inputs.
    """

    step: float
    known: int
    fill: np.ndarray
    weights: np.ndarray
    largest: float

    def __call__(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        """As a `Forecast`. The model keeps its own clock, and is interpolated to `t`."""
        now, size = x.shape[1] - 1, x.shape[2]
        t = t - t[:, [now]]
        clock = self.step * np.arange(-self.known, np.ceil(t.max() / self.step - 1e-3) + 1)
        points = np.array([_resampled(clock, *run) for run in zip(t, x, u, strict=True)])
        paths = zip(t[:, now:], self.free_run(points).mT, strict=True)
        ahead = clock[self.known :]
        return np.array(
            [[np.interp(at, ahead, own) for own in path[:size]] for at, path in paths]
        ).mT

    def free_run(self, points: np.ndarray) -> np.ndarray:
        """The `points` (N, T, n + m) from the last known on, with the later rows predicted."""
        (count, _, width), size = points.shape, self.weights.shape[1]
        past = _given(points[:, : self.known], size) @ self.fill
        path = np.hstack([past, points[:, self.known :].reshape(count, -1)])
        span, bias, weights = past.shape[1], self.weights[0], self.weights[1:]
        limit = _FARTHEST * np.abs(past).max(axis=1, keepdims=True).clip(self.largest)
        for end in range(span, path.shape[1], width):
            row = path[:, end - span : end + width] @ weights + bias
            path[:, end : end + size] = np.minimum(np.maximum(row, -limit), limit)
        return path[:, span - width :].reshape(count, -1, width)


def fit_linear(x: np.ndarray, u: np.ndarray, dt: np.ndarray, history: int) -> Linear:
    """Row k + 1 of `x` came `dt[k]` after row k, under `u[k]`, unless that is 0."""
    # The matrices are small. On a busy machine, threads would only wait for each other.
    with threadpool_limits(1, user_api="blas"):
        return _best_order(x, u, dt, history)


def _best_order(x: np.ndarray, u: np.ndarray, dt: np.ndarray, history: int) -> Linear:
    step, size, width = float(np.median(dt[dt > 0])), x.shape[1], x.shape[1] + u.shape[1]
    # A break takes a step too, so that the clock tells all rows apart.
    clock = np.r_[0, np.cumsum(np.where(dt > 0, dt, step)[:-1], dtype=float)]
    ends = np.flatnonzero(np.r_[dt[:-1] == 0, True])
    room = np.round((clock[ends[np.searchsorted(ends, np.arange(len(x)))]] - clock) / step, 2)

    def windows(length: int, most: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Evenly spread ones with so many `steps` before a break, and the room that each has."""
        rows = np.flatnonzero(room >= steps)
        rows = rows[:: -(-len(rows) // most)]
        times = clock[rows, None] + step * np.arange(-1, length)
        return _resampled(times, clock, x, u[:-1]), room[rows, None]

    affordable = min(_MOST_WEIGHTS, np.count_nonzero(dt) / _ROWS_PER_WEIGHT) / width
    orders = [k for k in _ORDERS if k == 1 or k <= min(affordable, np.median(room[dt > 0]))]
    longest, largest = orders[-1], float(np.abs(x).max())
    examples = windows(longest + 1, _MOST_WINDOWS, longest)[0]
    flat = np.c_[np.ones(len(examples)), examples.reshape(len(examples), -1)]
    gram = flat.T @ flat
    models = [_of_order(gram, order, history, size, width, step, largest) for order in orders]

    trials, left = windows(longest + HORIZON, _FREE_RUNS, longest)
    inside = np.arange(longest - 1, trials.shape[1]) <= left

    def error(model: Linear) -> float:
        path = model.free_run(trials[:, longest - model.known :])
        return float(np.sum((path - trials[:, longest - 1 :])[inside] ** 2))

    return min(models, key=error)


def _of_order(
    gram: np.ndarray, order: int, history: int, size: int, width: int, step: float, largest: float
) -> Linear:
    """`gram` holds the products of the entries of the longest windows, each with one point more."""
    places = np.arange(1, len(gram)).reshape(-1, width)[-order - 1 :]
    known, past, target = min(order, history), places[:-1].ravel(), places[-1, :size]

    def regression(given: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return np.linalg.lstsq(gram[np.ix_(given, given)], gram[np.ix_(given, wanted)], _ROUNDING)[
            0
        ]

    weights = regression(np.r_[0, past, places[-1, size:]], target)
    weights = np.insert(weights, [1 + len(past)] * size, 0, axis=0)
    # Poles outside the unit circle are drawn in to it, and the others with them.
    lags = weights[1:].reshape(order + 1, width, size)[:-1, :size]
    companion = np.eye(order * size, k=-size)
    companion[:, -size:] = lags.reshape(-1, size)
    radius = max(1.0, np.abs(np.linalg.eigvals(companion)).max())
    lags /= radius ** np.arange(order, 0, -1)[:, None, None]

    given = np.r_[0, _given(places[None, -known - 1 : -1], size)[0, 1:]].astype(int)
    fill = regression(given, past)
    fill[:, np.isin(past, given)] = given[:, None] == past[np.isin(past, given)]
    return Linear(step, known, fill, weights, largest)


def _given(points: np.ndarray, size: int) -> np.ndarray:
    """A one and the `points`, without the inputs that led to the first, which nobody gives."""
    rest = points[:, 1:].reshape(len(points), -1)
    return np.hstack([np.ones((len(points), 1)), points[:, 0, :size], rest])


def _resampled(times: np.ndarray, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
    """At each of the `times` but the first: the row, and the mean inputs since the time before."""
    impulse = np.cumsum(np.vstack([np.zeros(u.shape[1]), u * np.diff(t)[:, None]]), axis=0)
    rows = [np.interp(times[..., 1:], t[: len(x)], column) for column in x.T]
    inputs = [np.diff(np.interp(times, t, column)) / np.diff(times) for column in impulse.T]
    return np.stack(rows + inputs, axis=-1)
