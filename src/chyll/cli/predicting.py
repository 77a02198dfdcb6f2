"""The three forms of `chyll predict`, each as a data set of predicted runs."""

import numpy as np

from chyll.data.arrays import with_columns
from chyll.data.origins import Provenance, origins_of, run_labels
from chyll.data.trajectory import Dataset, Trajectory
from chyll.errors import InputError
from chyll.model.model import Model, parts_of
from chyll.scoring.forecasting import predict_runs

_MOST_ROWS = 10_000_000


def from_start(model: Model, x0: str, duration: float, dt: float | None, u: str | None) -> Dataset:
    if model.history > 1:
        raise InputError(
            f"This model starts from {model.history} rows, not one. Instead of --x0, give a file "
            "that ends with them."
        )
    start, t = _numbers(x0, "--x0", model.state_names), _times(model, duration, dt)
    held = _held(model, u, len(t))
    return _predicted(model, [Trajectory(t, model.predict(start, t, held), held)])


def from_runs(model: Model, data: Dataset) -> Dataset:
    runs = with_columns(data, model.state_names, model.input_names).runs
    for label, run in zip(run_labels(data), runs, strict=True):
        if len(run) < model.history:
            raise InputError(
                f"Run {label} has {len(run)} rows, and the model starts from {model.history}. "
                "Leave that run out."
            )
    paths = zip(runs, predict_runs(parts_of(model).forecast, runs, model.history), strict=True)
    known = model.history - 1
    predicted = [Trajectory(r.t, np.vstack([r.x[:known], x]), r.u) for r, x in paths]
    return _predicted(model, predicted, *origins_of(data))


def after_runs(model: Model, data: Dataset, duration: float, u: str | None) -> Dataset:
    t = _times(model, duration, None)
    held = _held(model, u, len(t))
    past_inputs = model.input_names if model.history > 1 else data.input_names
    runs = with_columns(data, model.state_names, past_inputs)
    futures = [Trajectory(r.t[-1] + t, model.forecast(r, r.t[-1] + t, held), held) for r in runs]
    return _predicted(model, futures, *(own._replace(stamps=None) for own in origins_of(data)))


def _predicted(model: Model, runs: list[Trajectory], *origins: Provenance) -> Dataset:
    return Dataset(tuple(runs), model.state_names, model.input_names, _origins=origins)


def _numbers(text: str, flag: str, names: list[str]) -> list[float]:
    try:
        return [float(value) for value in text.split(",")]
    except ValueError:
        raise InputError(
            f"{flag} {text!r} is not a list of numbers. Give {names}, with commas between."
        ) from None


def _held(model: Model, u: str | None, rows: int) -> np.ndarray | None:
    if not model.input_names:
        if u is not None:
            raise InputError("This model was fitted without inputs. Leave out --u.")
        return None
    values = [] if u is None else _numbers(u, "--u", model.input_names)
    if len(values) != len(model.input_names):
        raise InputError(
            f"This model is driven by {model.input_names}. Give --u with one value for each, or "
            "leave out --duration and give DATA that holds them."
        )
    return np.tile(values, (rows, 1))


def _times(model: Model, duration: float, dt: float | None) -> np.ndarray:
    step = parts_of(model).settings["sample_step"] if dt is None else dt
    if not (0 < step <= duration <= _MOST_ROWS * step < np.inf):
        raise InputError(
            f"--duration {duration} must be from 1 to {_MOST_ROWS} positive steps of --dt {step}."
        )
    return np.arange(int(duration / step + 1e-6) + 1) * step
