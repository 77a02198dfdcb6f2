"""The jumps in a prediction: when each happens, and from where to where."""

from typing import Any, NamedTuple

import numpy as np

from chyll.core.simulator import follow, follow_events
from chyll.data.jumps import mark_runs, spans
from chyll.data.trajectory import Trajectory
from chyll.model.modes import edge_ends, mode_names
from chyll.model.predictor import Predictor

_AT_ONCE = 1e-3  # of a sample
_CHATTER = 4  # samples
_ROUGHNESS = 0.5  # of a usual step: what decoding may add to a path, as if it were noise


class _Fields(NamedTuple):
    time: float
    before: np.ndarray
    after: np.ndarray
    earliest: float
    latest: float


class Event(_Fields):
    """A jump from the state `before` to `after`. Its `time` is expected within the last two fields.

    These further attributes are no fields, so an Event unpacks to five values. The modes are None
    where predictions follow no automaton. The full states hold the columns, then any rates.
    """

    source: str | None = None
    target: str | None = None
    full_before: np.ndarray | None = None
    full_after: np.ndarray | None = None


class Jumps(NamedTuple):
    """Those of one run, with the times since its start, full states and the names of the modes."""

    time: np.ndarray
    before: np.ndarray
    after: np.ndarray
    source: Any
    target: Any

    def events(self, start: float, reach: np.ndarray, columns: int) -> list[Event]:
        t, events = start + self.time, []
        ends = np.maximum(t - reach, start).tolist(), (t + reach).tolist()
        for k, (time, *bounds) in enumerate(zip(t.tolist(), *ends, strict=True)):
            event = Event(time, self.before[k, :columns], self.after[k, :columns], *bounds)
            event.source, event.target = self.source[k], self.target[k]
            event.full_before, event.full_after = self.before[k], self.after[k]
            events.append(event)
        return events


def predicted_jumps(
    step: float, predictor: Predictor, t: np.ndarray, x: np.ndarray, u: np.ndarray
) -> list[Jumps]:
    """For each run of a request. All are in the user's units, as is the `step` between samples."""
    if t.shape[1] == predictor.history:
        return [Jumps(np.zeros(0), rows[:0], rows[:0], [], []) for rows in x]
    predictor, unit = predictor.sharp, predictor.scaling.time_unit

    def to_user(states: np.ndarray) -> np.ndarray:
        rates = predictor.scaling.to_user(states)[:, x.shape[2] :]
        return np.hstack([predictor.to_user(states), rates])

    find = _located if predictor.route == "automaton" else _detected
    return [
        Jumps(when * unit, to_user(before), to_user(after), *modes)
        for when, before, after, *modes in find(predictor, step / unit, t, x, u)
    ]


def _located(predictor: Predictor, sample: float, t: Any, x: Any, u: Any) -> list[Jumps]:
    """Switches, and the jumps that a recording could show. A state at rest on a guard makes others.

    Those are smaller than the flow's travel in a sample, or small and close to one another.
    """
    automaton, past, found = predictor.driven, predictor.past(t, x, u), []
    names = np.array(mode_names(predictor), object)
    sources, targets = names[edge_ends(predictor)]
    for own in follow_events(automaton, predictor.observe(past), *predictor.drive(t, u), past):
        # A mode that is left as soon as it is entered is passed over.
        apart = (np.diff(own.time, prepend=-np.inf, append=np.inf) > _AT_ONCE * sample) | (
            not names[1:].size
        )
        first, last = np.flatnonzero(apart[:-1]), np.flatnonzero(apart[1:])
        time, before, after = own.time[first], own.before[first], own.after[last]
        source, target = sources[own.edge[first]], targets[own.edge[last]]
        gaps = np.diff(time / sample, prepend=-np.inf, append=np.inf)
        least = np.where(np.minimum(gaps[:-1], gaps[1:]) < _CHATTER, _CHATTER, 1) * sample
        seen = np.linalg.norm(after - before, axis=1) > least * own.speed[first]
        # With no past, a switch at the very start only settles which mode that is in.
        seen |= (source != target) & ((time > 0) | (predictor.history > 1))
        found.append(Jumps(*(field[seen] for field in (time, before, after, source, target))))
    return found


def _detected(predictor: Predictor, sample: float, t: Any, x: Any, u: Any) -> list[Jumps]:
    """A smooth route has no events, so its jumps are found in its path, to within a step."""
    (intervals, inputs), past = predictor.drive(t, u), predictor.past(t, x, u)
    ends, starts = np.cumsum(intervals, axis=1), predictor.observe(past)
    count = max(1, round(ends.max() / sample))
    steps = np.repeat(ends[:, -1:] / count, count, axis=1)  # even, as the detector expects
    middles = np.cumsum(steps, axis=1) - steps / 2
    inputs = inputs[np.arange(len(ends))[:, None], list(map(np.searchsorted, ends, middles))]
    later = follow(predictor.driven, starts, steps, inputs, past)
    angles = predictor.angles.standard(predictor.scaling.mean, predictor.scaling.deviation)
    found = []
    for dt, path in zip(steps, angles.unwrap(np.hstack([starts[:, None], later])), strict=True):
        clock, roughness = np.r_[0, np.cumsum(dt)], np.full(path.shape[1], _ROUGHNESS * sample)
        (marks,) = mark_runs([Trajectory(clock, path)], roughness, kinks=False)
        ends = spans(marks.jump)
        unknown = [None] * len(ends)
        before, after = path[ends.T]
        found.append(Jumps(clock[ends].mean(axis=1), before, after, unknown, unknown))
    return found
