"""From data to a model: check, hold out, learn, choose, score."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version
from numbers import Integral
from typing import Any

import numpy as np

from chyll.data.arrays import as_dataset, with_states
from chyll.data.samples import Samples, measure_scaling, to_samples
from chyll.data.scaling import Scaling
from chyll.data.trajectory import Dataset, Trajectory
from chyll.errors import InputError, TrainingError
from chyll.model.dynamics import Dynamics
from chyll.model.model import Model
from chyll.scoring.evaluation import predict_runs, score
from chyll.scoring.measures import errors
from chyll.scoring.rivals import Memory, remember
from chyll.training import holdout
from chyll.training.charting import best_chart
from chyll.training.embedding import fit_embedding
from chyll.training.imitation import imagined, is_faithful
from chyll.training.progress import Progress, on_stderr
from chyll.training.recipe import Recipe, choose_recipe

_FEWEST_ROWS = 20
_MOST_STATES = 64

Follow = Callable[[np.ndarray, np.ndarray], np.ndarray]


def fit(
    data: Any, t: Any = None, *, seed: int = 0, effort: str = "default", verbose: bool = True
) -> Model:
    """Learn a model from a data set, or from arrays and their times.

    Arrays are (T, n) for one run, (N, T, n), or a list of (T_i, n). Their `t` is a step in
    seconds, one vector of times, or one for each run. `effort` is "quick", "default" or
    "thorough". With `verbose`, progress and the held-out error go to standard error.
    """
    model = learn(as_dataset(data, t), seed, effort, on_stderr(verbose))
    if verbose:
        print(summary(model), file=sys.stderr)
    return model


def summary(model: Model) -> str:
    settings = model._settings
    return (
        f"Fitted to {settings['rows']} rows with {settings['jumps']} jumps. "
        f"Predictions follow the {model._dynamics.route} route.\n"
        f"On held-out data:\n{model.held_out}"
    )


def learn(data: Dataset, seed: int, effort: str, progress: Progress) -> Model:
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed={seed!r} is not a whole number from 0 up.")
    runs = _usable_runs(data)
    recipe = choose_recipe(effort, sum(map(len, runs)), len(data.state_names))
    rng = np.random.default_rng(seed)
    training, held_out = holdout.split(runs, rng)
    trials = holdout.windows(held_out)
    try:
        progress.begin("finding jumps")
        scaling = measure_scaling(training)
        samples = to_samples(training, scaling)
        if not samples.smooth.any():
            raise InputError("Every step of the data is a jump. Record at a higher rate.")
        dynamics = _best_dynamics(samples, trials, scaling, recipe, rng, progress)
        memory = remember(samples)
        predicted = _predict(dynamics.follow, trials, scaling)
        evaluation = score(trials, predicted, data.state_names, scaling, memory)
    finally:
        progress.close()
    settings = {
        "chyll": version("chyll"),
        "seed": int(seed),
        "effort": effort,
        "rows": len(samples.x),
        "sample_step": float(f"{samples.usual_step * scaling.time_unit:.9g}"),
        "jumps": len(samples.events),
    }
    reach = _reach(memory, trials, scaling)
    return Model(list(data.state_names), evaluation, settings, scaling, dynamics, memory, reach)


def _usable_runs(data: Dataset) -> list[Trajectory]:
    runs = [run for run in with_states(data, data.state_names) if len(run) > 1]
    rows, size = sum(map(len, runs)), len(data.state_names)
    layout = "Time must run down the rows, with one column for each state"
    if size > _MOST_STATES:
        raise InputError(
            f"The data have {size} columns and {rows} rows; at most {_MOST_STATES} columns can be "
            f"states. {layout}. If it does, choose the states with --states (states=)."
        )
    if rows < _FEWEST_ROWS:
        raise InputError(
            f"Too few rows: {rows} in runs of two or more, and a fit needs at least "
            f"{_FEWEST_ROWS}. Record for longer or add runs. {layout}."
        )
    return runs


def _best_dynamics(
    samples: Samples,
    trials: list[Trajectory],
    scaling: Scaling,
    recipe: Recipe,
    rng: np.random.Generator,
    progress: Progress,
) -> Dynamics:
    charted = best_chart(samples, to_samples(trials, scaling), recipe, rng, progress)
    faithful = is_faithful(charted, rng)
    if faithful:
        embedding = fit_embedding(
            imagined(charted, rng), charted.chart.seams, recipe, rng, progress
        )
    else:
        embedding = fit_embedding(charted.samples, (), recipe, rng, progress)
    progress.begin("scoring")
    by_chart = Dynamics(charted.chart, embedding, "chart", charted.step, samples.usual_step)
    by_latent = replace(by_chart, route="latent")
    chart_error = _typical_error(by_chart.follow, trials, scaling)
    latent_error = _typical_error(by_latent.follow, trials, scaling)
    if not np.isfinite(latent_error):
        raise TrainingError("The model predicts non-finite states. Look for outliers in the data.")
    # A latent flow that imitates the chart beats it narrowly only by chance.
    return by_latent if latent_error < (0.5 if faithful else 1) * chart_error else by_chart


def _predict(follow: Follow, runs: Sequence[Trajectory], scaling: Scaling) -> list[np.ndarray]:
    def predict(starts: np.ndarray, t: np.ndarray) -> np.ndarray:
        later = follow(scaling.to_standard(starts), np.diff(t) / scaling.time_unit)
        return np.concatenate([starts[:, None], scaling.to_user(later)], axis=1)

    return predict_runs(predict, runs)


def _typical_error(follow: Follow, runs: Sequence[Trajectory], scaling: Scaling) -> float:
    """The mean distance. Squares would let a few samples on the wrong side of a jump decide."""
    miss = errors(runs, _predict(follow, runs, scaling)) / scaling.deviation
    return float(np.nan_to_num(np.linalg.norm(miss, axis=1).mean(), nan=np.inf, posinf=np.inf))


def _reach(memory: Memory, runs: Sequence[Trajectory], scaling: Scaling) -> float:
    """Well beyond where held-out states lie, and at least one deviation."""
    distances = memory.nearest(scaling.to_standard(np.concatenate([run.x for run in runs])))[0]
    return max(1.0, 2 * float(np.quantile(distances, 0.99)))
