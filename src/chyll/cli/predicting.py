"""The three forms of `chyll predict`, each as a data set of predicted runs."""

import numpy as np

from chyll.data.arrays import with_states
from chyll.data.trajectory import Dataset, Trajectory
from chyll.errors import InputError
from chyll.model.model import Model
from chyll.scoring.evaluation import predict_runs

_MOST_ROWS = 10_000_000


def from_start(model: Model, x0: str, duration: float, dt: float | None) -> Dataset:
    if model.history > 1:
        raise InputError(
            f"This model starts from {model.history} rows, not one. Instead of --x0, give a file "
            "that ends with them."
        )
    try:
        start = [float(value) for value in x0.split(",")]
    except ValueError:
        raise InputError(
            f"--x0 {x0!r} is not a list of numbers. Give {model.state_names}, with commas between."
        ) from None
    t = _times(model, duration, dt)
    return Dataset((Trajectory(t, model.predict(start, t)),), model.state_names, [])


def from_runs(model: Model, data: Dataset) -> Dataset:
    runs = with_states(data, model.state_names).runs
    for index, run in enumerate(runs):
        if len(run) < model.history:
            raise InputError(
                f"Run {index} has {len(run)} rows, and the model starts from {model.history}. "
                "Leave that run out."
            )
    paths = zip(runs, predict_runs(model._forecast, runs, model.history), strict=True)
    predicted = [Trajectory(run.t, np.vstack([run.x[: model.history - 1], x])) for run, x in paths]
    return Dataset(tuple(predicted), model.state_names, [])


def after_runs(model: Model, data: Dataset, duration: float) -> Dataset:
    t = _times(model, duration, None)
    runs = with_states(data, model.state_names)
    futures = [Trajectory(r.t[-1] + t, model.forecast(r, r.t[-1] + t)) for r in runs]
    return Dataset(tuple(futures), model.state_names, [])


def _times(model: Model, duration: float, dt: float | None) -> np.ndarray:
    step = model._settings["sample_step"] if dt is None else dt
    if not (0 < step <= duration <= _MOST_ROWS * step < np.inf):
        raise InputError(
            f"--duration {duration} must be from 1 to {_MOST_ROWS} positive steps of --dt {step}."
        )
    return np.arange(int(duration / step + 1e-6) + 1) * step
