"""One fit of one simulated system, measured by the benchmark protocol."""

import time
import warnings
from dataclasses import dataclass

import numpy as np

from chyll.data.trajectory import Trajectory
from chyll.machine import peak_megabytes
from chyll.model.fitting import fit
from chyll.model.model import Model, evaluate, parts_of
from chyll.scoring.evaluation import Evaluation
from chyll.systems.catalogue import random_runs
from chyll.wording import route_in_data

TRAINING_RUNS, TRAINING_STEPS = 800, 200
TEST_RUNS, TEST_STEPS = 200, 500
LONG_RUNS, LONG_STEPS = 20, 5000


@dataclass(frozen=True)
class Case:
    """`first_column` and `clock` multiply the first state and the times, as other units would."""

    name: str
    system: str
    limit: float | None = None
    runs: int = TRAINING_RUNS
    noise: float = 0.0
    first_column: float = 1.0
    clock: float = 1.0


@dataclass(frozen=True)
class Trial:
    """`undershoot` is how far the first state is predicted below its true minimum, in its units.

    `overshoot` is how far long rollouts leave the range of all true runs, as a share of it.
    """

    case: Case
    seed: int
    scores: Evaluation
    route: str
    latent_mse: float
    fit_seconds: float
    peak_megabytes: float | None
    predict_seconds: float
    undershoot: float
    overshoot: float


def by_latent(model: Model) -> Model:
    """Made to predict along the latent flow that it holds."""
    fitted = parts_of(model)
    return Model(fitted.following(fitted.latent))


def run_trial(case: Case, seed: int, effort: str) -> Trial:
    """Meant for a fresh process, so that compilation and memory are counted in full."""
    warnings.filterwarnings("ignore", ".*far from the training data")
    rng = np.random.default_rng(seed)
    truth = random_runs(case.system, rng, runs=TRAINING_RUNS + TEST_RUNS, steps=TEST_STEPS)
    units = np.r_[case.first_column, np.ones(truth.x.shape[2] - 1)]
    t, test = truth.t * case.clock, truth.x[TRAINING_RUNS:] * units
    training = truth.x[: case.runs, : TRAINING_STEPS + 1] * units
    training += case.noise * training.std(axis=(0, 1)) * rng.standard_normal(training.shape)

    started = time.perf_counter()
    model = fit(training, t[: TRAINING_STEPS + 1], seed=seed, effort=effort, verbose=False)
    fit_seconds, peak = time.perf_counter() - started, peak_megabytes()

    scores = evaluate(model, [Trajectory(t, x) for x in test])
    started = time.perf_counter()
    predicted = model.predict(test[:, 0], t)
    predict_seconds = time.perf_counter() - started

    long_t = np.arange(LONG_STEPS + 1) * truth.t[1]
    low, high = truth.x.min(axis=(0, 1)) * units, truth.x.max(axis=(0, 1)) * units
    long_run = model.predict(test[-LONG_RUNS:, 0], long_t * case.clock)
    return Trial(
        case=case,
        seed=seed,
        scores=scores,
        route=route_in_data(model.route),
        latent_mse=float(np.mean((by_latent(model).predict(test[:, 0], t) - test)[:, 1:] ** 2)),
        fit_seconds=fit_seconds,
        peak_megabytes=peak,
        predict_seconds=predict_seconds,
        undershoot=max(0.0, float(low[0] - min(predicted[..., 0].min(), long_run[..., 0].min()))),
        overshoot=max(
            0.0, float(np.max(np.maximum(low - long_run, long_run - high) / (high - low)))
        ),
    )
