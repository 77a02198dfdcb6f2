"""Runs laid end to end in standard units, with their jumps marked: what training reads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from chyll.data.jumps import mark_runs, mode_columns, spans
from chyll.data.noise import noise_deviations
from chyll.data.scaling import Scaling, column_scales
from chyll.data.trajectory import Trajectory

_NOTICEABLE_NOISE = 0.02  # as a share of one step


@dataclass(frozen=True, eq=False)
class Samples:
    """Row k's step leads to row k + 1 and lasts `dt[k]`.

    A step is `smooth`, a `jump`, or neither: the end of a run, or a gap in it.
    """

    x: np.ndarray
    dt: np.ndarray
    smooth: np.ndarray
    jump: np.ndarray
    noise: np.ndarray
    modes: np.ndarray  # the columns that only ever switch between a few values

    @property
    def usual_step(self) -> float:
        return float(np.median(self.dt[self.dt > 0]))

    @property
    def is_noisy(self) -> bool:
        return bool(np.linalg.norm(self.noise) > _NOTICEABLE_NOISE * self.usual_step)

    @property
    def events(self) -> np.ndarray:
        """The rows (before, after) of each jump."""
        return spans(self.jump)

    def steps_ahead(self, through_jumps: bool = False) -> np.ndarray:
        """For each row, the number of unbroken steps that follow it."""
        rows = np.arange(len(self.x))
        breaks = rows[~(self.smooth | (self.jump & through_jumps))]
        return breaks[np.searchsorted(breaks, rows)] - rows

    def steps_behind(self) -> np.ndarray:
        """For each row, the number of smooth steps that lead up to it."""
        rows = np.arange(len(self.x))
        firsts = np.concatenate([[0], rows[~self.smooth] + 1])
        return rows - firsts[np.searchsorted(firsts, rows, side="right") - 1]


def measure_scaling(runs: Sequence[Trajectory]) -> Scaling:
    mean, deviation = column_scales(runs)
    samples = to_samples(runs, Scaling(mean, deviation, 1.0))
    rows = np.flatnonzero(samples.smooth)
    if not len(rows):
        return Scaling(mean, deviation, samples.usual_step)
    travel = np.mean(np.sum((samples.x[rows + 1] - samples.x[rows]) ** 2, axis=1))
    motion = max(travel - 2 * np.sum(samples.noise**2), 0.01 * travel, 1e-10)
    return Scaling(mean, deviation, float(np.sqrt(np.mean(samples.dt[rows] ** 2) / motion)))


def to_samples(runs: Sequence[Trajectory], scaling: Scaling) -> Samples:
    noise = noise_deviations(runs)
    marks = mark_runs(runs, noise, kinks=False)
    jump = np.concatenate([np.append(mark.jump, False) for mark in marks])
    broken = np.concatenate([np.append(mark.gap | mark.glitch, True) for mark in marks])
    return Samples(
        x=scaling.to_standard(np.concatenate([run.x for run in runs])),
        dt=np.concatenate([np.append(np.diff(run.t), 0) for run in runs]) / scaling.time_unit,
        smooth=~jump & ~broken,
        jump=jump,
        noise=noise / scaling.deviation,
        modes=mode_columns(runs, noise),
    )
