"""The jumps in a prediction: when each happens, and from where to where."""

from typing import Any, NamedTuple

import numpy as np

from chyll.automaton.automaton import Automaton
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


def predicted_jumps(
    step: float, predictor: Predictor, t: np.ndarray, x: np.ndarray, u: np.ndarray
) -> list[tuple]:
    """For each run of a request, the times since its start, and the states before and after.

    All are in the user's units, as is the `step` between samples.
    """
    if t.shape[1] == predictor.history:
        return [(np.zeros(0), rows[:0], rows[:0]) for rows in x]
    predictor, unit = predictor.sharp, predictor.scaling.time_unit
    find = _located if isinstance(predictor.dynamics, Automaton) else _detected
    return [
        (when * unit, predictor.to_user(before), predictor.to_user(after))
        for when, before, after in find(predictor, step / unit, t, x, u)
    ]


def _located(predictor: Predictor, sample: float, t: Any, x: Any, u: Any) -> list[tuple]:
    """Those that a recording could show. A state at rest on a guard keeps making others.

    Those are smaller than the flow's travel in a sample, or small and close to one another.
    """
    found = []
    for own in follow_events(predictor.dynamics, predictor.starts(t, x, u), *predictor.drive(t, u)):
        gaps = np.diff(own.time / sample, prepend=-np.inf, append=np.inf)
        least = np.where(np.minimum(gaps[:-1], gaps[1:]) < _CHATTER, _CHATTER, 1) * sample
        seen = np.linalg.norm(own.after - own.before, axis=1) > least * own.speed
        found.append((own.time[seen], own.before[seen], own.after[seen]))
    return found


def _detected(predictor: Predictor, sample: float, t: Any, x: Any, u: Any) -> list[tuple]:
    """A smooth route has no events, so its jumps are found in its path, to within a step."""
    (intervals, inputs), past = predictor.drive(t, u), predictor.past(t, x, u)
    ends, starts = np.cumsum(intervals, axis=1), predictor.observe(past)
    count = max(1, round(ends.max() / sample))
    steps = np.repeat(ends[:, -1:] / count, count, axis=1)  # even, as the detector expects
    middles = np.cumsum(steps, axis=1) - steps / 2
    inputs = inputs[np.arange(len(ends))[:, None], list(map(np.searchsorted, ends, middles))]
    later = follow(predictor.dynamics, starts, steps, inputs, past)
    angles = predictor.angles.standard(predictor.scaling.mean, predictor.scaling.deviation)
    found = []
    for dt, path in zip(steps, angles.unwrap(np.hstack([starts[:, None], later])), strict=True):
        clock, roughness = np.r_[0, np.cumsum(dt)], np.full(path.shape[1], _ROUGHNESS * sample)
        (marks,) = mark_runs([Trajectory(clock, path)], roughness, kinks=False)
        ends = spans(marks.jump)
        found.append((clock[ends].mean(axis=1), path[ends[:, 0]], path[ends[:, 1]]))
    return found
