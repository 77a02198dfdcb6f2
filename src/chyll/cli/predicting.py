"""The two forms of `chyll predict`, each as a data set of predicted runs."""

import numpy as np

from chyll.data.arrays import with_states
from chyll.data.trajectory import Dataset, Trajectory
from chyll.errors import InputError
from chyll.model.model import Model
from chyll.scoring.evaluation import predict_runs

_MOST_ROWS = 10_000_000


def from_start(model: Model, x0: str, duration: float, dt: float | None) -> Dataset:
    try:
        start = [float(value) for value in x0.split(",")]
    except ValueError:
        raise InputError(
            f"--x0 {x0!r} is not a list of numbers. Give {model.state_names}, with commas between."
        ) from None
    step = model._settings["sample_step"] if dt is None else dt
    if not (0 < step <= duration <= _MOST_ROWS * step < np.inf):
        raise InputError(
            f"--duration {duration} must be from 1 to {_MOST_ROWS} positive steps of --dt {step}."
        )
    t = np.arange(int(duration / step + 1e-6) + 1) * step
    return Dataset((Trajectory(t, model.predict(start, t)),), model.state_names, [])


def from_runs(model: Model, data: Dataset) -> Dataset:
    runs = with_states(data, model.state_names).runs
    paths = zip(runs, predict_runs(model.predict, runs), strict=True)
    return Dataset(tuple(Trajectory(run.t, x) for run, x in paths), model.state_names, [])
