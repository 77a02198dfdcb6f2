"""Score a predictor on recorded runs, beside the simple rivals."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from chyll.data.trajectory import Trajectory
from chyll.model.events import predicted_jumps
from chyll.model.predictor import Predictor
from chyll.model.trials import Trials
from chyll.scoring.evaluation import Evaluation
from chyll.scoring.forecasting import Forecast, predict_runs, requests
from chyll.scoring.linear import fit_linear
from chyll.scoring.measures import JumpScores, compare_jumps, errors, score_jumps
from chyll.scoring.rivals import Memory, nearest_increment


def rival_paths(
    runs: Sequence[Trajectory], predictor: Predictor, memory: Memory
) -> dict[str, list[np.ndarray]]:
    """What each rival predicts for the `runs`, from the same first rows as the `predictor`."""
    history = predictor.history
    futures = [run.x[history - 1 :] for run in runs]
    mean = predictor.scaling.mean[: futures[0].shape[1]]
    return {
        "mean": [np.broadcast_to(mean, x.shape) for x in futures],
        "nearest_increment": predict_runs(_by_increments(predictor, memory), runs, history),
        "last_value": [np.broadcast_to(x[0], x.shape) for x in futures],
        "linear": predict_runs(_by_linear(predictor, memory), runs, history),
    }


def _by_increments(predictor: Predictor, memory: Memory) -> Forecast:
    """The nearest-increment rule, from the same estimate of the state as the model's."""
    now, scaling = predictor.history - 1, predictor.scaling

    def forecast(t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        ahead = (t[:, now:] - t[:, [now]]) / scaling.time_unit
        inputs = scaling.standard_inputs(predictor.acting(u)[:, now:])
        return predictor.to_user(
            nearest_increment(memory, predictor.starts(t, x, u), ahead, inputs)
        )

    return forecast


def _by_linear(predictor: Predictor, memory: Memory) -> Forecast:
    """It sees the recorded columns alone, with their angles unwrapped."""
    scaling, size = predictor.scaling, len(predictor.angles.period)
    mean, deviation = scaling.mean[:size], scaling.deviation[:size]
    angles = predictor.angles.standard(mean, deviation)
    inputs = memory.x[:, memory.x.shape[1] - len(scaling.input_mean) :]
    linear = fit_linear(angles.unwrap(memory.x[:, :size]), inputs, memory.dt, predictor.history)

    def forecast(t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        rows = angles.unwrap(scaling.to_standard(x))
        acting = scaling.standard_inputs(predictor.acting(u))
        return linear(t / scaling.time_unit, rows, acting) * deviation + mean

    return forecast


def score(
    whole: Sequence[Trajectory],
    forecast: Forecast,
    names: list[str],
    predictor: Predictor,
    memory: Memory,
) -> Evaluation:
    with ThreadPoolExecutor(1) as second_core:
        by_rivals = second_core.submit(rival_paths, whole, predictor, memory)
        predicted = predict_runs(forecast, whole, predictor.history)
    runs = [run[predictor.history - 1 :] for run in whole]
    return compare(runs, predicted, by_rivals.result(), names, predictor)


def compare(
    runs: Sequence[Trajectory],
    predicted: list[np.ndarray],
    by_rivals: dict[str, list[np.ndarray]],
    names: list[str],
    predictor: Predictor,
) -> Evaluation:
    """The `runs` start where the paths do."""
    angles, deviation = predictor.angles, predictor.scaling.deviation[: len(names)]
    own = errors(runs, predicted, angles)
    rivals = {name: errors(runs, paths, angles) for name, paths in by_rivals.items()}
    evaluation = Evaluation(
        mse=_mean_square(own),
        median_abs=float(np.median(np.abs(own))),
        standardised_mse=_mean_square(own / deviation),
        per_state=dict(zip(names, map(_mean_square, own.T), strict=True)),
        rivals={name: _mean_square(miss) for name, miss in rivals.items()},
        standardised_rivals={name: _mean_square(miss / deviation) for name, miss in rivals.items()},
        lost_to=[],
        jumps=score_jumps(runs, predicted),
        runs=len(runs),
        horizon=float(max(run.t[-1] - run.t[0] for run in runs)),
    )
    return replace(evaluation, lost_to=[name for name in rivals if evaluation.loses_to(name)])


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
