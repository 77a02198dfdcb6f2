"""Put whole recorded runs through a forecast, in batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from chyll.data.trajectory import Trajectory, step_inputs
from chyll.errors import InputError

# From times (N, history - 1 + T), the rows (N, history, n) at the first of them and the inputs
# between them, to (N, T, n).
Forecast = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def long_enough(runs: Iterable[Trajectory], history: int) -> list[Trajectory]:
    if not (kept := [run for run in runs if len(run) > history]):
        raise InputError(
            f"A run needs at least {history + 1} rows to leave any to predict, and none has."
        )
    return kept


def predict_runs(forecast: Forecast, runs: Sequence[Trajectory], history: int) -> list[np.ndarray]:
    """Each run from its first `history` rows."""
    predicted: dict[int, np.ndarray] = {}
    for indices, request in requests(runs, history):
        for index, path in zip(indices, forecast(*request), strict=True):
            predicted[index] = path[: len(runs[index]) - history + 1]
    return [predicted[index] for index in range(len(runs))]


def requests(
    runs: Sequence[Trajectory], history: int
) -> Iterator[tuple[list[int], tuple[np.ndarray, np.ndarray, np.ndarray]]]:
    """Runs of like length in one batch: their indices, and what a `Forecast` takes for them."""
    sizes = np.log2([len(run) for run in runs]).astype(int)
    for size in np.unique(sizes):
        indices = np.flatnonzero(sizes == size).tolist()
        group = [runs[index] for index in indices]
        longest = max(map(len, group))
        times = np.array([_extended(run.t, longest) for run in group])
        rows = np.array([run.x[:history] for run in group])
        inputs = np.array([_held(step_inputs(run), longest - 1) for run in group])
        yield indices, (times, rows, inputs)


def _extended(t: np.ndarray, length: int) -> np.ndarray:
    t = t - t[0]
    step = np.median(np.diff(t)) if len(t) > 1 else 1.0
    return np.concatenate([t, t[-1] + step * np.arange(1, length - len(t) + 1)])


def _held(u: np.ndarray, length: int) -> np.ndarray:
    return np.pad(u, ((0, length - len(u)), (0, 0)), "edge" if u.size else "constant")
