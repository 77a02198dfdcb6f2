"""The jumps in a prediction: when each happens, and from where to where."""

from typing import NamedTuple

import equinox as eqx
import numpy as np

from chyll.data.jumps import mark_runs, spans
from chyll.data.trajectory import Trajectory
from chyll.model.batching import in_batches
from chyll.model.chart import Chart
from chyll.model.predictor import Predictor
from chyll.model.rollout import roll_out, step_counts

_BATCH = (256,)
_ROUNDING = 1e-5
_CHATTER = 4  # samples
_ROUGHNESS = 0.5  # of a usual step: what decoding may add to a path, as if it were noise

_step = eqx.filter_jit(Chart.advance)
_jumps_in_step = eqx.filter_jit(Chart.jumps)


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
    predictor: Predictor, t: np.ndarray, x: np.ndarray, u: np.ndarray
) -> list[Jumps]:
    """For a request as in `Predictor`, in the user's units, however far apart the times are.

    The direct route blurs its jumps, so the chart stands in for it.
    """
    dynamics, scaling, known = predictor.dynamics, predictor.scaling, predictor.history - 1
    by_latent = predictor.route == "latent"
    intervals = np.diff(t[:, known:]) / scaling.time_unit
    if not intervals.size or not (by_latent or dynamics.chart.seams):
        return [Jumps(np.zeros(0), rows[:0], rows[:0]) for rows in x]
    find = _in_paths if by_latent else _in_chart
    found = find(predictor, predictor.starts(t, x, u), intervals, predictor.inputs(u[:, known:]))
    return [
        Jumps(when * scaling.time_unit, predictor.to_user(before), predictor.to_user(after))
        for when, before, after in found
    ]


def _in_chart(
    predictor: Predictor, starts: np.ndarray, intervals: np.ndarray, inputs: np.ndarray
) -> list[Jumps]:
    """Each is located inside its step."""
    chart, sample = predictor.dynamics.chart, predictor.dynamics.latent_step
    counts = step_counts(intervals.max(axis=0), predictor.dynamics.chart_step).astype(int)
    steps, inputs = (np.repeat(values, counts, axis=1) for values in (intervals / counts, inputs))
    later = roll_out(Chart.advance, chart, starts, steps, inputs, predictor.dynamics.chart_step)
    begins = np.hstack([starts[:, None], later[:, :-1]])
    drives = [np.concatenate(values) for values in (begins, steps[..., None], inputs)]
    unhindered = in_batches(_step, Chart(chart.flow, (), ()), *drives, sizes=_BATCH)
    rows = np.flatnonzero(np.abs(unhindered - np.concatenate(later)).max(axis=1) > _ROUNDING)
    tables = in_batches(_jumps_in_step, chart, *(values[rows] for values in drives), sizes=_BATCH)
    tables[..., 0] += (np.cumsum(steps, axis=1) - steps).ravel()[rows, None]
    found = []
    for table in np.split(tables, np.searchsorted(rows, np.arange(1, len(steps)) * steps.shape[1])):
        table = table[np.isfinite(table[..., 0])]
        when, speed, (before, after) = table[:, 0], table[:, 1], np.split(table[:, 2:], 2, axis=1)
        seen = _visible(when / sample, np.linalg.norm(after - before, axis=1), speed * sample)
        found.append(Jumps(when[seen], before[seen], after[seen]))
    return found


def _visible(row: np.ndarray, size: np.ndarray, travel: np.ndarray) -> np.ndarray:
    """Could a recording show them? A state at rest on a guard keeps making jumps that none could.

    Those are smaller than the flow's `travel` in a sample, or small and close to one another.
    """
    gaps = np.diff(row, prepend=-np.inf, append=np.inf)
    crowded = np.minimum(gaps[:-1], gaps[1:]) < _CHATTER
    return size > np.where(crowded, _CHATTER, 1) * travel


def _in_paths(
    predictor: Predictor, starts: np.ndarray, intervals: np.ndarray, inputs: np.ndarray
) -> list[Jumps]:
    """The latent flow has no jumps, so they are found in the decoded path, to within a step."""
    ends = np.cumsum(intervals, axis=1)
    count = max(1, round(ends.max() / predictor.dynamics.latent_step))
    steps = np.repeat(ends[:, -1:] / count, count, axis=1)  # even, as the detector expects
    middles = np.cumsum(steps, axis=1) - steps / 2
    inputs = np.array(
        [u[rows] for u, rows in zip(inputs, map(np.searchsorted, ends, middles), strict=True)]
    )
    paths = np.hstack([starts[:, None], predictor.dynamics.follow(starts, steps, inputs)])
    angles = predictor.angles.standard(predictor.scaling.mean, predictor.scaling.deviation)
    found = []
    for dt, path in zip(steps, angles.unwrap(paths), strict=True):
        clock = np.r_[0, np.cumsum(dt)]
        roughness = np.full(path.shape[1], _ROUGHNESS * predictor.dynamics.latent_step)
        (marks,) = mark_runs([Trajectory(clock, path)], roughness, kinks=False)
        ends = spans(marks.jump)
        found.append(Jumps(clock[ends].mean(axis=1), path[ends[:, 0]], path[ends[:, 1]]))
    return found
