"""Judge ways of predicting on recorded runs: against each other, and against simple rivals."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from chyll.data.trajectory import Trajectory
from chyll.model.events import predicted_jumps
from chyll.model.predictor import Predictor, Route
from chyll.model.trials import Trials
from chyll.scoring.evaluation import Evaluation
from chyll.scoring.forecasting import Forecast, predict_runs, requests
from chyll.scoring.measures import JumpScores, compare_jumps, errors, score_jumps
from chyll.scoring.rivals import Memory, nearest_increment

Judge = Callable[[Predictor], float]

PRECISE = 0.03  # a mean distance, in deviations, that the direct route cannot hope to beat


def best_route(
    first: Predictor, others: Sequence[Route], judge: Judge, precise: bool, faithful: bool
) -> Predictor:
    """`first` follows an automaton, and the first of the `others` is kept as its latent space.

    One that imitates a `faithful` automaton beats it only by chance, unless that goes astray. So
    its error counts double, and against a `precise` one it does not run at all.
    """
    first = replace(first, routes=(first.dynamics, others[0]))
    if precise and faithful:
        return first

    def error(predictor: Predictor) -> float:
        return judge(predictor) * (2 if faithful and predictor.dynamics is others[0] else 1)

    return min([first, *map(first.following, others)], key=error)


def typical_error(predictor: Predictor, runs: Sequence[Trajectory]) -> float:
    """The mean distance. Squares would let a few samples on the wrong side of a jump decide."""
    return float(np.concatenate(_distances(predictor, runs)).mean())


def cautious_error(
    predictor: Predictor, held_out: Sequence[Trajectory], familiar: Sequence[Trajectory]
) -> float:
    """For imprecise routes. New runs will go no better than the `familiar` ones, trained on.

    A few held-out runs may all be easy, or miss the rare starts from which a flow runs away.
    """
    means = []
    for distances in (_distances(predictor, runs) for runs in (held_out, familiar)):
        # Run by run, so that mistimed jumps weigh heavily but one faulty recording does not.
        rms = [np.sqrt(np.mean(run**2)) for run in distances]
        means.append(float(np.average(rms, weights=[len(run) for run in distances])))
    return max(means)


def _distances(predictor: Predictor, runs: Sequence[Trajectory]) -> list[np.ndarray]:
    """From the prediction to each row of each run, in deviations."""
    futures = [run[predictor.history - 1 :] for run in runs]
    paths = predict_runs(predictor.forecast, runs, predictor.history)
    miss = errors(futures, paths, predictor.angles)
    distance = np.linalg.norm(miss / predictor.scaling.deviation[: miss.shape[1]], axis=1)
    ends = np.cumsum([len(run) - 1 for run in futures])
    return np.split(np.where(np.isfinite(distance), distance, np.inf), ends[:-1])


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
