"""The jumps in a prediction: when each happens, and from where to where."""

from typing import NamedTuple

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.core.dynamics import Recent
from chyll.core.simulator import follow, follow_events
from chyll.data.jumps import mark_runs, spans
from chyll.data.trajectory import Trajectory
from chyll.model.predictor import Predictor

_CHATTER = 4  # samples
_ROUGHNESS = 0.5  # of a usual step: what decoding may add to a path, as if it were noise


class Event(NamedTuple):
    """A jump from the state `before` to `after`. Its `time` is expected within the last two."""

    time: float
    before: np.ndarray
    after: np.ndarray
    earliest: float
    latest: float


class Jumps(NamedTuple):
    """Those of one run: the time since its start (k,), and the states (k, n) on both sides."""

    elapsed: np.ndarray
    before: np.ndarray
    after: np.ndarray


def predicted_jumps(
    predictor: Predictor, step: float, t: np.ndarray, x: np.ndarray, u: np.ndarray
) -> list[Jumps]:
    """For a request as in `Predictor`, in the user's units. `step` is that between samples."""
    if t.shape[1] == predictor.history:
        return [Jumps(np.zeros(0), rows[:0], rows[:0]) for rows in x]
    predictor, unit = predictor.sharp, predictor.scaling.time_unit
    find = _located if isinstance(predictor.dynamics, Automaton) else _detected
    return [
        Jumps(when * unit, predictor.to_user(before), predictor.to_user(after))
        for when, before, after in find(predictor, step / unit, t, x, u)
    ]


def _located(
    predictor: Predictor, sample: float, t: np.ndarray, x: np.ndarray, u: np.ndarray
) -> list[Jumps]:
    """Those that a recording could show. A state at rest on a guard keeps making others.

    Those are smaller than the flow's travel in a sample, or small and close to one another.
    """
    found = []
    for own in follow_events(predictor.dynamics, predictor.starts(t, x, u), *predictor.drive(t, u)):
        gaps = np.diff(own.time / sample, prepend=-np.inf, append=np.inf)
        least = np.where(np.minimum(gaps[:-1], gaps[1:]) < _CHATTER, _CHATTER, 1) * sample
        seen = np.linalg.norm(own.after - own.before, axis=1) > least * own.speed
        found.append(Jumps(own.time[seen], own.before[seen], own.after[seen]))
    return found


def _detected(
    predictor: Predictor, sample: float, t: np.ndarray, x: np.ndarray, u: np.ndarray
) -> list[Jumps]:
    """A smooth route has no events, so its jumps are found in its path, to within a step."""
    (intervals, inputs), past = predictor.drive(t, u), predictor.past(t, x, u)
    ends, starts = np.cumsum(intervals, axis=1), predictor.observe(past)
    count = max(1, round(ends.max() / sample))
    steps = np.repeat(ends[:, -1:] / count, count, axis=1)  # even, as the detector expects
    middles = np.cumsum(steps, axis=1) - steps / 2
    inputs = np.array(
        [u[rows] for u, rows in zip(inputs, map(np.searchsorted, ends, middles), strict=True)]
    )
    later = follow(predictor.dynamics, starts, steps, inputs, Recent._make((past.t, past.changes)))
    angles = predictor.angles.standard(predictor.scaling.mean, predictor.scaling.deviation)
    found = []
    for dt, path in zip(steps, angles.unwrap(np.hstack([starts[:, None], later])), strict=True):
        clock, roughness = np.r_[0, np.cumsum(dt)], np.full(path.shape[1], _ROUGHNESS * sample)
        (marks,) = mark_runs([Trajectory(clock, path)], roughness, kinks=False)
        ends = spans(marks.jump)
        found.append(Jumps(clock[ends].mean(axis=1), path[ends[:, 0]], path[ends[:, 1]]))
    return found
