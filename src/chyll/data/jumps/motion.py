"""The velocities of each run, and how much they may change without anything having happened."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import median_filter

from chyll.data.narrow import largest, median
from chyll.data.trajectory import Trajectory

WIDEST = 8  # steps over which a jump or a glitch may be smeared

_SPEED_SHARE = 0.5  # of the usual speed: smaller changes of velocity are never jumps
_SMALLEST_JUMP = 1e-3  # in column deviations
_NOISE_DEVIATIONS = 4.5
_HEAVIEST_TAIL = 4.0  # real noise may reach this many times farther than Gaussian noise
_NOTICEABLE = 0.05  # noise, as a share of the smallest change that counts
_GAP = 6.0  # in a run's median steps


@dataclass(frozen=True, eq=False)
class Marks:
    """One flag for each step of a run."""

    jump: np.ndarray
    glitch: np.ndarray
    gap: np.ndarray


@dataclass(frozen=True, eq=False)
class Break:
    """The state or its velocity makes a `change` beyond the usual, of `strength` tolerances."""

    start: int
    stop: int
    change: np.ndarray
    strength: float


@dataclass(frozen=True, eq=False)
class Motion:
    """The states `x`, and one row for each step, in column deviations and seconds.

    `usual` is the median of the five steps around. A change of velocity under `floor` is too small
    to matter, and one under `blur` may be noise.
    """

    x: np.ndarray
    velocity: np.ndarray
    usual: np.ndarray
    dt: np.ndarray
    floor: np.ndarray
    blur: np.ndarray
    switch: np.ndarray  # a mode column changes
    gap: np.ndarray
    noisy: bool

    @property
    def reach(self) -> int:
        """For how many steps a sensor may stay wrong. Clean data are taken at their word."""
        return WIDEST if self.noisy else 0

    @cached_property
    def tolerance(self) -> np.ndarray:
        return np.hypot(self.floor[:, None] / np.sqrt(2), self.blur)


def motions(
    runs: Sequence[Trajectory],
    responses: Sequence[np.ndarray],
    deviation: np.ndarray,
    noise: np.ndarray,
    modes: np.ndarray,
) -> list[Motion]:
    """The `responses` to the inputs are taken off the velocities."""
    steps = [np.diff(run.t) for run in runs]
    recorded = [
        np.diff(run.x, axis=0) / deviation / dt[:, None]
        for run, dt in zip(runs, steps, strict=True)
    ]
    velocities = [v - part / deviation for v, part in zip(recorded, responses, strict=True)]
    usuals = [running_median(velocity, 5) for velocity in velocities]
    all_steps, all_velocities = np.concatenate(steps), np.concatenate(velocities)
    step, floor, blur = 1.0, 1.0, np.sqrt(3) * _NOISE_DEVIATIONS * noise / deviation
    if len(all_steps):
        step = float(np.median(all_steps))
        speed = np.quantile(largest(np.concatenate(recorded)), 0.75)
        floor = max(_SPEED_SHARE * speed, _SMALLEST_JUMP / step)
        scatter = np.abs(all_velocities - np.concatenate(usuals)) * all_steps[:, None]
        # For Gaussian noise, three times this quantile is about `blur`.
        blur = np.clip(3 * np.quantile(scatter, 0.9, axis=0), blur, _HEAVIEST_TAIL * blur)
    return [
        Motion(
            x=run.x / deviation,
            velocity=velocity,
            usual=usual,
            dt=dt,
            floor=floor * np.maximum(dt / step, 1),
            blur=blur / dt[:, None],
            switch=(run.x[1:, modes] != run.x[:-1, modes]).any(axis=1),
            gap=flag_gaps(run),
            noisy=bool(blur.max() / step > _NOTICEABLE * floor),
        )
        for run, velocity, usual, dt in zip(runs, velocities, usuals, steps, strict=True)
    ]


def running_median(values: np.ndarray, size: int) -> np.ndarray:
    """All columns end to end, since SciPy has a much faster routine for one vector."""
    if len(values) < size:
        return median_filter(values, size=(size, 1), mode="reflect")
    half = size // 2
    mirrored = np.concatenate([values[:half][::-1], values, values[::-1][:half]]).T
    return median_filter(mirrored.ravel(), size).reshape(mirrored.shape)[:, half:-half].T


def spans(flags: np.ndarray) -> np.ndarray:
    """The (start, stop) of each stretch of true flags."""
    padded = np.concatenate([[False], flags, [False]])
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)


def flag_gaps(run: Trajectory) -> np.ndarray:
    """The steps so long that anything may have happened in them."""
    dt = np.diff(run.t)
    return dt > _GAP * median(dt) if len(dt) else dt > 0
