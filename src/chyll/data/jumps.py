"""Find the steps at which a recording jumps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from chyll.data.arrays import as_dataset
from chyll.data.noise import FEWEST_LEVELS, noise_deviations
from chyll.data.scaling import column_scales
from chyll.data.trajectory import Trajectory

_SPEED_SHARE = 0.5  # of the usual speed: smaller changes of velocity are never jumps
_SMALLEST_JUMP = 1e-3  # in column deviations
_NOISE_DEVIATIONS = 4.5
_GROWTH = 3.0  # from one step to the next, smooth motion bends at most this much more
_GAP = 6.0  # in a run's median steps


class Jump(NamedTuple):
    """`start` is the last row of `run` before the jump, and `stop` the first row after it."""

    run: int
    start: int
    stop: int


def find_jumps(data: Any, *, t: Any = None) -> list[Jump]:
    """The jumps in a data set, or in arrays that go with `t`. Adjacent steps form one jump."""
    runs = as_dataset(data, t).runs
    return [
        Jump(index, int(start), int(stop))
        for index, flags in enumerate(flag_jumps(runs, noise_deviations(runs)))
        for start, stop in spans(flags)
    ]


def spans(flags: np.ndarray) -> np.ndarray:
    """The (start, stop) of each stretch of true flags."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def flag_gaps(run: Trajectory) -> np.ndarray:
    """The steps so long that anything may have happened in them."""
    dt = np.diff(run.t)
    return dt > _GAP * np.median(dt) if len(dt) else dt > 0


def flag_jumps(runs: Sequence[Trajectory], noise: np.ndarray) -> list[np.ndarray]:
    """For each run, which of its steps are jumps."""
    _, deviation = column_scales(runs)
    steps = [np.diff(run.t) for run in runs]
    velocities = [
        np.diff(run.x, axis=0) / deviation / dt[:, None]
        for run, dt in zip(runs, steps, strict=True)
    ]
    speeds = np.abs(np.concatenate(velocities)).max(axis=1)
    if not len(speeds):
        return [flag_gaps(run) for run in runs]
    usual_step = float(np.median(np.concatenate(steps)))
    floor = max(_SPEED_SHARE * np.quantile(speeds, 0.75), _SMALLEST_JUMP / usual_step)
    modes = mode_columns(runs, noise)
    flags = []
    for run, velocity, dt in zip(runs, velocities, steps, strict=True):
        sudden = _flag_run(velocity, dt, floor * np.maximum(dt / usual_step, 1), noise / deviation)
        flags.append((sudden | velocity[:, modes].any(axis=1)) & ~flag_gaps(run))
    return flags


def mode_columns(runs: Sequence[Trajectory], noise: np.ndarray) -> np.ndarray:
    """The columns that keep to a few exact values, so that every change in them is a jump."""
    x = np.concatenate([run.x for run in runs])
    held = np.mean(x[1:] == x[:-1], axis=0) > 0.75
    candidates = np.flatnonzero(held & (noise == 0))
    return candidates[[len(np.unique(x[:, column])) < FEWEST_LEVELS for column in candidates]]


def _flag_run(
    velocity: np.ndarray, dt: np.ndarray, floor: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """A jump stands out from the steps around it, and the motion on neither side leads up to it.

    The first test passes over kinks, the second over phases that are fast but smooth.
    """
    if len(dt) < 3:
        return np.zeros(len(dt), dtype=bool)
    blur = np.sqrt(3) * _NOISE_DEVIATIONS * noise / dt[:, None]
    tolerance = np.hypot(floor[:, None] / np.sqrt(2), blur)
    usual = median_filter(velocity, size=(5, 1), mode="reflect")
    stands_out = (np.abs(velocity - usual) > tolerance).any(axis=1)
    bends = np.diff(velocity, axis=0) / np.hypot(tolerance[1:], tolerance[:-1])
    flags = np.zeros(len(dt), dtype=bool)
    for _ in range(2):  # in a burst of jumps, the inner ones show once the outer ones are known
        smooth_bends = bends * ~(flags[1:] | flags[:-1])[:, None]
        from_left = _foreseen(bends, smooth_bends)
        from_right = _foreseen(bends[::-1], smooth_bends[::-1])[::-1]
        flags = stands_out & ~from_left & ~from_right
    sizes = np.abs(bends).max(axis=1)
    flags[[0, -1]] &= sizes[[0, -1]] > _GROWTH * sizes[[1, -2]]  # these have only one side
    return flags


def _foreseen(bends: np.ndarray, smooth_bends: np.ndarray) -> np.ndarray:
    """For each step, whether the bend into it is small, or grew gradually from earlier bends."""
    earlier = np.concatenate([np.full(3, np.inf), np.abs(smooth_bends).max(axis=1)])
    allowed = np.min([_GROWTH**lag * earlier[3 - lag : -lag] for lag in (1, 2, 3)], axis=0)
    allowed[0] = 0
    allowed[1:][np.sum(bends[1:] * bends[:-1], axis=1) < 0] /= _GROWTH  # a reversal does not grow
    return np.concatenate([[False], np.abs(bends).max(axis=1) <= np.maximum(allowed, 1)])
