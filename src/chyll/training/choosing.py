"""Judge ways of predicting by their errors on recorded runs."""

from collections.abc import Callable, Sequence

import numpy as np

from chyll.data.trajectory import Trajectory
from chyll.model.predictor import Predictor
from chyll.scoring.forecasting import predict_runs
from chyll.scoring.measures import errors

Judge = Callable[[Predictor], float]


def typical_error(predictor: Predictor, runs: Sequence[Trajectory]) -> float:
    """The mean distance. Squares would let a few samples on the wrong side of a jump decide."""
    return float(np.concatenate(_distances(predictor, runs)).mean())


def cautious_error(
    predictor: Predictor, held_out: Sequence[Trajectory], familiar: Sequence[Trajectory]
) -> float:
    """For imprecise routes. New runs will go no better than the `familiar` ones, trained on.

    A few held-out runs may all be easy, or miss the rare starts from which a flow runs away.
    """
    return max(_rms_error(predictor, held_out), _rms_error(predictor, familiar))


def _rms_error(predictor: Predictor, runs: Sequence[Trajectory]) -> float:
    """Run by run, so that mistimed jumps weigh heavily but one faulty recording does not."""
    distances = _distances(predictor, runs)
    rms = [np.sqrt(np.mean(run**2)) for run in distances]
    return float(np.average(rms, weights=[len(run) for run in distances]))


def _distances(predictor: Predictor, runs: Sequence[Trajectory]) -> list[np.ndarray]:
    """From the prediction to each row of each run, in deviations."""
    futures = [run[predictor.history - 1 :] for run in runs]
    paths = predict_runs(predictor.forecast, runs, predictor.history)
    miss = errors(futures, paths, predictor.angles)
    distance = np.linalg.norm(miss / predictor.scaling.deviation[: miss.shape[1]], axis=1)
    ends = np.cumsum([len(run) - 1 for run in futures])
    return np.split(np.where(np.isfinite(distance), distance, np.inf), ends[:-1])
