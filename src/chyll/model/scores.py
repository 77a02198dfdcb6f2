"""Score a predictor on recorded runs, beside the simple rivals."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from chyll.data.trajectory import Trajectory
from chyll.model.events import predicted_jumps
from chyll.model.predictor import Predictor
from chyll.model.trials import Trials
from chyll.scoring.evaluation import Evaluation
from chyll.scoring.forecasting import Forecast, predict_runs, requests
from chyll.scoring.measures import JumpScores, compare_jumps, errors, score_jumps
from chyll.scoring.rivals import Memory, nearest_increment


def by_increments(predictor: Predictor, memory: Memory) -> Forecast:
    """The nearest-increment rule, from the same estimate of the state as the model's."""
    now, scaling = predictor.history - 1, predictor.scaling

    def forecast(t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        ahead = (t[:, now:] - t[:, [now]]) / scaling.time_unit
        inputs = scaling.standard_inputs(u[:, now:])
        return predictor.to_user(
            nearest_increment(memory, predictor.starts(t, x, u), ahead, inputs)
        )

    return forecast


def score(
    whole: Sequence[Trajectory],
    forecast: Forecast,
    names: list[str],
    predictor: Predictor,
    memory: Memory,
) -> Evaluation:
    history, scaling, angles = predictor.history, predictor.scaling, predictor.angles
    mean, deviation = scaling.mean[: len(names)], scaling.deviation[: len(names)]
    runs = [run[history - 1 :] for run in whole]
    with ThreadPoolExecutor(1) as second_core:
        by_rule = second_core.submit(predict_runs, by_increments(predictor, memory), whole, history)
        predicted = predict_runs(forecast, whole, history)
    own = errors(runs, predicted, angles)
    rivals = {
        "mean": errors(runs, [np.broadcast_to(mean, run.x.shape) for run in runs], angles),
        "nearest_increment": errors(runs, by_rule.result(), angles),
    }
    raw = {name: _mean_square(miss) for name, miss in rivals.items()}
    standard = {name: _mean_square(miss / deviation) for name, miss in rivals.items()}
    mse, standardised = _mean_square(own), _mean_square(own / deviation)
    rounding_only = standardised < 1e-8
    return Evaluation(
        mse=mse,
        median_abs=float(np.median(np.abs(own))),
        standardised_mse=standardised,
        per_state=dict(zip(names, map(_mean_square, own.T), strict=True)),
        rivals=raw,
        standardised_rivals=standard,
        lost_to=[
            name
            for name in rivals
            if (raw[name] < mse or standard[name] < standardised) and not rounding_only
        ],
        jumps=score_jumps(runs, predicted),
        runs=len(runs),
        horizon=float(max(run.t[-1] - run.t[0] for run in runs)),
    )


def score_switches(predictor: Predictor, trials: Trials, step: float) -> JumpScores:
    """The predicted events in the held-out runs, against the changes in the user's mode column."""
    runs, now = trials.runs[: trials.held_out], predictor.history - 1
    guessed: dict[int, np.ndarray] = {}
    for indices, request in requests(runs, predictor.history):
        jumps = predicted_jumps(step * predictor.scaling.time_unit, predictor, *request)
        guessed |= {k: runs[k].t[now] + own.time for k, own in zip(indices, jumps, strict=True)}

    def steps(times: Any) -> list[np.ndarray]:
        rows = [
            np.unique(np.searchsorted(run.t, times[k], "right")) - 1 for k, run in enumerate(runs)
        ]
        return [
            own[(own >= now) & (own < len(run) - 1)] for own, run in zip(rows, runs, strict=True)
        ]

    return compare_jumps(runs, steps(trials.jumps), steps(guessed))


def _mean_square(values: np.ndarray) -> float:
    return float(np.mean(values**2))
