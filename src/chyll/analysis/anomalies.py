"""The stretches of recordings that a model cannot explain.

The filter gives each row's squared misses. Page's cumulative sum gathers what they have beyond
twice their usual size, so that one large miss counts, and so do many small ones.
"""

import warnings
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from chyll.data.arrays import as_dataset, with_columns
from chyll.data.jumps import spans
from chyll.data.noise import noise_deviations
from chyll.data.trajectory import Dataset, Trajectory, known_cells, row_numbers
from chyll.errors import InputError
from chyll.model.model import Model, parts_of
from chyll.model.tracker import STUBBORN, Tracker, tracker_of
from chyll.wording import listing

_ROWS = 30_000  # of the trials
_ALLOWED = 2.0  # times the usual squares
_LARGEST = 100.0  # the most that one row adds for each column
_QUANTILE, _MARGIN = 0.95, 1.5  # of the trials' peaks
_TAIL = 2.5  # under Gaussian misses, the sum passes h in one row of exp(h / _TAIL) or so
_RUNS_PER_ALARM = 1000
_CEILING = 1.5  # thresholds, so that the sum soon falls back after a fault
_NOISIER = 2.0
_FAINT_NOISE = 1e-3  # in deviations


class Anomaly(NamedTuple):
    """The rows from `start` up to, and without, `stop`."""

    run: int
    start: int
    stop: int


class _Normal(NamedTuple):
    """Trials of so many `rows` have `usual` squares, and their sums stay under `peak`."""

    usual: float
    peak: float
    rows: float


@dataclass(frozen=True, eq=False)
class Checked:
    """Each run's `evidence` is in thresholds, and its `stretches` (k, 2) count its own rows."""

    data: Dataset
    evidence: list[np.ndarray]
    stretches: list[np.ndarray]

    @property
    def anomalies(self) -> list[Anomaly]:
        numbers = list(map(row_numbers, self.data))
        return [
            Anomaly(run, int(numbers[run][start]), int(numbers[run][stop - 1]) + 1)
            for run, own in enumerate(self.stretches)
            for start, stop in own
        ]


_NORMALS: "WeakKeyDictionary[Tracker, _Normal]" = WeakKeyDictionary()


def find_anomalies(model: Model, data: Any, *, t: Any = None, u: Any = None) -> list[Anomaly]:
    """Where the runs stray from the model by more than those that it was fitted and tested on.

    An ordinary jump is no anomaly; a missing or altered one is. Arrays need their times, `t`, and
    any inputs, `u`.
    """
    return check(model, as_dataset(data, t, u)).anomalies


def check(model: Model, data: Dataset) -> Checked:
    fitted = parts_of(model)
    data, tracker = with_columns(data, model.state_names, model.input_names), tracker_of(fitted)
    if fitted.trials is None:
        raise InputError(
            "This model's file is of format 1, which holds no held-out runs to set a threshold "
            "by. Fit the model again."
        )
    if tracker not in _NORMALS:
        _NORMALS[tracker] = _calibrated(tracker)
    normal, evidence = _NORMALS[tracker], []
    for run in data:
        longer = _TAIL * np.log(max(len(run) / normal.rows, 1))
        threshold = max(normal.peak + longer, _TAIL * np.log(len(run) * _RUNS_PER_ALARM))
        squares, counts = _squares(tracker, run)
        evidence.append(_summed((squares - _ALLOWED * normal.usual * counts) / threshold, _CEILING))
    stretches = list(map(_stretches, evidence))
    if any(map(len, stretches)):
        faint = _FAINT_NOISE * fitted.predictor.scaling.deviation[: len(model.state_names)]
        _warn_of_noise(data, _NOISIER * fitted.trials.noise + faint)
    return Checked(data, evidence, stretches)


def _warn_of_noise(data: Dataset, most: np.ndarray) -> None:
    if (noisy := noise_deviations(data.runs) > most).any():
        names = listing(np.compress(noisy, data.state_names))
        warnings.warn(
            f"These data are much noisier than the model's in {names}, which counts as an anomaly. "
            "If that noise is normal, fit the model to data that have it.",
            stacklevel=4,
        )


def _calibrated(tracker: Tracker) -> _Normal:
    runs = [_squares(tracker, run) for run in tracker.kept_runs(_ROWS)]
    usual = max(1.0, float(np.median([squares.sum() / counts.sum() for squares, counts in runs])))
    peaks = [_summed(squares - _ALLOWED * usual * counts).max() for squares, counts in runs]
    rows = np.mean([len(counts) for _, counts in runs])
    return _Normal(usual, _MARGIN * float(np.quantile(peaks, _QUANTILE)), float(rows))


def _squares(tracker: Tracker, run: Trajectory) -> tuple[np.ndarray, np.ndarray]:
    """For each row, with the number of its readings."""
    counts = known_cells(run).sum(axis=1)
    return np.fmin(tracker.misses(run, tracker.start(STUBBORN))[0], _LARGEST * counts), counts


def _summed(excess: np.ndarray, ceiling: float = np.inf) -> np.ndarray:
    sums = accumulate(excess.tolist(), lambda a, b: min(max(a + b, 0), ceiling), initial=0.0)
    return np.array(list(sums)[1:])


def _stretches(evidence: np.ndarray) -> np.ndarray:
    """Each excursion that passes the threshold, from where it steepens to the end of its peak."""
    found = []
    for start, stop in spans(evidence > 0):
        if (own := evidence[start:stop]).max() > 1:
            rise = np.r_[0, own[: np.argmax(own > 1) + 1]]
            knee = np.argmin(rise - np.linspace(0, rise[-1] / 2, len(rise)))
            found.append((start + knee, stop - own[::-1].argmax()))
    return np.array(found, int).reshape(-1, 2)
