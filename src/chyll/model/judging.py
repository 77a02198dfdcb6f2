"""Judge ways of predicting against each other, on recorded runs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from chyll.data.trajectory import Trajectory
from chyll.model.predictor import Predictor, Route
from chyll.scoring.forecasting import predict_runs
from chyll.scoring.measures import errors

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
