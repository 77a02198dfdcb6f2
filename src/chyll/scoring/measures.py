"""How far predicted runs are from recorded ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from chyll.data.angles import Angles
from chyll.data.driving import input_response
from chyll.data.jumps import mark_runs, spans
from chyll.data.noise import noise_deviations
from chyll.data.scaling import column_scales
from chyll.data.trajectory import Trajectory, known_cells

_MATCH_WITHIN = 10  # samples
_SINGLE_PRECISION = 1e-6  # of a column's deviation


@dataclass(frozen=True)
class JumpScores:
    """`time_error` is the mean over matched jumps, in seconds. None: there was nothing to score."""

    count: int
    missed: float | None
    invented: float | None
    time_error: float | None


def errors(
    truth: Sequence[Trajectory], predicted: Sequence[np.ndarray], angles: Angles
) -> np.ndarray:
    """One row for each predicted sample. A run's first state was given, and does not count.

    A cell that was filled in has the miss of its column's last reading.
    """
    misses = []
    for run, x in zip(truth, predicted, strict=True):
        last = np.maximum.accumulate(known_cells(run) * np.arange(len(run))[:, None], axis=0)
        misses.append(np.take_along_axis(x - run.x, last[1:], axis=0))
    return angles.shortest(np.concatenate(misses))


def score_jumps(truth: Sequence[Trajectory], predicted: Sequence[np.ndarray]) -> JumpScores:
    responses = input_response(truth)
    noise = noise_deviations(truth, responses)
    rounding = _SINGLE_PRECISION * column_scales([run.x for run in truth])[1]
    guesses = [
        Trajectory(run.t, _level_start(x, rounding), run.u)
        for run, x in zip(truth, predicted, strict=True)
    ]
    marked = mark_runs(truth, noise, responses, kinks=True), mark_runs(guesses, noise, kinks=True)
    return compare_jumps(truth, *([spans(own.jump)[:, 0] for own in marks] for marks in marked))


def compare_jumps(truth: Sequence[Trajectory], *steps: Sequence[np.ndarray]) -> JumpScores:
    """`steps` holds those of each run in which it really jumps, and then the predicted ones."""
    real_count, guessed_count, delays = 0, 0, []
    for run, real, guessed in zip(truth, *steps, strict=True):
        real_count += len(real)
        guessed_count += len(guessed)
        delays += [abs(run.t[a] - run.t[b]) for a, b in _matches(real, guessed)]
    return JumpScores(
        count=real_count,
        missed=1 - len(delays) / real_count if real_count else None,
        invented=1 - len(delays) / guessed_count if guessed_count else None,
        time_error=float(np.mean(delays)) if delays else None,
    )


def _level_start(x: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """The given first row is exact and the rest are rounded, which a mode shows as a switch."""
    return np.vstack([np.where(np.abs(x[1:2] - x[0]) < rounding, x[1:2], x[0]), x[1:]])


def _matches(real: np.ndarray, guessed: np.ndarray) -> list[tuple[int, int]]:
    """The pairs of rows that are each other's nearest, and near enough."""
    if not len(real) or not len(guessed):
        return []
    partner = nearest(guessed, real)
    close = (nearest(real, partner) == real) & (np.abs(partner - real) <= _MATCH_WITHIN)
    return list(zip(real[close], partner[close], strict=True))


def nearest(ascending: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each of the `values`, the entry of `ascending` that is closest to it."""
    return ascending[np.searchsorted((ascending[1:] + ascending[:-1]) / 2, values)]
