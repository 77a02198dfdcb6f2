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

_ROUGHNESS = 0.5  # of a usual step: what decoding may add to a path, as if it were noise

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
    largest = dynamics.latent_step if by_latent else dynamics.chart_step
    counts = step_counts(intervals.max(axis=0), largest).astype(int)
    steps = np.repeat(intervals / counts, counts, axis=1)
    inputs = np.repeat(predictor.inputs(u[:, known:]), counts, axis=1)
    starts = predictor.starts(t, x, u)
    if by_latent:
        found = _in_paths(predictor, starts, steps, inputs)
    else:
        found = _in_chart(predictor, starts, steps, inputs)
    return [
        Jumps(when * scaling.time_unit, predictor.to_user(before), predictor.to_user(after))
        for when, before, after in found
    ]


def _in_chart(
    predictor: Predictor, starts: np.ndarray, steps: np.ndarray, inputs: np.ndarray
) -> list[Jumps]:
    """Each is located inside its step.

    One that moves the state less than a sample of the flow does is left out, since no recording
    could show it. A state at rest on a guard makes those without end.
    """
    chart, sample = predictor.dynamics.chart, predictor.dynamics.latent_step
    later = roll_out(Chart.advance, chart, starts, steps, inputs, predictor.dynamics.chart_step)
    found = []
    for start, path, dt, u in zip(starts, later, steps, inputs, strict=True):
        begins = np.vstack([start, path[:-1]])
        table = in_batches(_jumps_in_step, chart, begins, dt[:, None], u, sizes=(256,))
        when, speed, (before, after) = table[..., 0], table[..., 1], np.split(table[..., 2:], 2, 2)
        seen = np.isfinite(when) & (np.linalg.norm(after - before, axis=2) > speed * sample)
        found.append(Jumps((when + (np.cumsum(dt) - dt)[:, None])[seen], before[seen], after[seen]))
    return found


def _in_paths(
    predictor: Predictor, starts: np.ndarray, steps: np.ndarray, inputs: np.ndarray
) -> list[Jumps]:
    """The latent flow has no jumps, so they are found in the decoded path, to within a step."""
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
