"""Every method that the tables compare, each as one job: fit to some runs, and predict others."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from chyll.bench.baselines import Baseline, RolloutLoss, event, smooth
from chyll.bench.trial import by_latent
from chyll.core.training.monitor import Monitor
from chyll.data.jumps.two_sigma import two_sigma_flags
from chyll.data.marked import mark
from chyll.data.samples import measure_scaling, to_samples
from chyll.data.scaling import column_scales
from chyll.data.trajectory import Dataset, Trajectory
from chyll.machine import machine
from chyll.model.fitting import learn
from chyll.model.model import Model
from chyll.scoring.forecasting import predict_runs
from chyll.scoring.rivals import nearest_increment, remember

# One setting for all systems: the best found on other seeds than the tables', in about a minute.
_SQUARED = RolloutLoss(squared=True)
BASELINES = {
    "Neural ODE": Baseline(smooth.neural_ode, ((10, 2000), (40, 1200), (200, 600)), batch=16),
    "Latent ODE (GRU)": Baseline(
        smooth.recurrent_ode,
        ((10, 1200), (40, 1200), (200, 700)),
        batch=16,
        stride=2,
        loss=_SQUARED,
    ),
    "Latent ODE (autoencoder)": Baseline(
        smooth.autoencoder_ode,
        ((10, 1500), (40, 1500), (200, 900)),
        batch=16,
        stride=2,
        loss=_SQUARED,
    ),
    "Deep Koopman": Baseline(
        smooth.koopman,
        ((40, 600), (200, 500)),
        batch=16,
        stride=8,
        loss=RolloutLoss(consistency=0.1),
    ),
    "Event ODE": Baseline(
        event.event_ode, ((8, 800), (40, 300)), batch=24, rate=1e-4, flagged_updates=11_000
    ),
}
NEAREST = "Nearest increment"
# Each recipe's two ways to predict.
RECIPES = {
    "default": ("Default", "Default, latent route"),
    "paper": ("Paper, decoder", "Paper, LM"),
}
METHODS = (*RECIPES, *BASELINES, NEAREST)

# From starts (N, n), times (N, T) and inputs (N, T - 1, m) to paths (N, T, n).
Predict = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Job:
    """`changes` replace fields of a recipe."""

    method: str
    seed: int
    effort: str
    training: Dataset
    test: list[Trajectory]
    changes: dict[str, Any] = field(default_factory=dict)


def ways_of(method: str) -> tuple[str, ...]:
    return RECIPES.get(method, (method,))


def run_job(job: Job) -> dict[str, Any]:
    """As JSON. `chattering` is the share of the predictions that met a cap on events."""
    started, fitted = time.perf_counter(), None
    if job.method in BASELINES:
        fitted = BASELINES[job.method].at_effort(job.effort).fit(job.training, job.seed)
        ways: list[Predict] = [fitted.predict]
    else:
        ways = _recipe(job) if job.method in RECIPES else [_nearest(job.training)]
    seconds = time.perf_counter() - started
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*far (from|outside)")
        scores = [_scores(job, _on(job.test, predict)) for predict in ways]
    capped = [steps.any() for steps in _on(job.test, fitted.capped)] if fitted else [False]
    return {
        "machine": machine(),
        "seconds": seconds,
        "chattering": float(np.mean(capped)),
        "ways": dict(zip(ways_of(job.method), scores, strict=True)),
    }


def _on(runs: list[Trajectory], predict: Predict) -> list[np.ndarray]:
    return predict_runs(lambda t, x, u: predict(x[:, 0], t, u), runs, history=1)


def _recipe(job: Job) -> list[Predict]:
    options: dict[str, Any] = {"recipe": job.method, "changes": job.changes}
    model = learn(job.training, job.seed, job.effort, Monitor(), **options)

    def way(model: Model, refine: bool = True) -> Predict:
        return lambda x0, t, u: model.predict(
            x0, t, u if model.input_names else None, refine=refine
        )

    if job.method == "paper":
        return [way(model, refine=False), way(model)]
    return [way(model), way(by_latent(model))]


def _nearest(data: Dataset) -> Predict:
    marked = mark(data.runs, jumps=two_sigma_flags(data.runs))
    scaling = measure_scaling(marked)
    memory = remember(to_samples(marked, scaling))

    def predict(x0: np.ndarray, t: np.ndarray, u: np.ndarray) -> np.ndarray:
        ahead = (t - t[:, :1]) / scaling.time_unit
        path = nearest_increment(memory, scaling.to_standard(x0), ahead, scaling.standard_inputs(u))
        return scaling.to_user(path)

    return predict


def _scores(job: Job, paths: list[np.ndarray]) -> dict[str, Any]:
    """`lowest` is the least value of the first state, and `example` the first run's prediction."""
    miss = np.concatenate([x[1:] - run.x[1:] for run, x in zip(job.test, paths, strict=True)])
    deviation = column_scales([run.x for run in job.training])[1]
    if not np.isfinite(miss).all():
        raise ArithmeticError("the predictions are not finite")
    return {
        "mse": float(np.mean(miss**2)),
        "standardised_mse": float(np.mean((miss / deviation) ** 2)),
        "median_abs": float(np.median(np.abs(miss))),
        "lowest": float(min(x[:, 0].min() for x in paths)),
        "example": paths[0].tolist(),
    }
