"""Runs laid end to end in standard units, with their jumps marked: what training reads."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from chyll.data.angles import Angles
from chyll.data.holdout import HORIZON
from chyll.data.jumps import spans
from chyll.data.marked import Marked
from chyll.data.scaling import Scaling, column_scales

_NEGLIGIBLE = 0.02  # noise, as a share of one step
_STEADY = 0.3  # in deviations: inputs that change by less count as one
_MARGIN = 0.25  # of each column's range
_KEPT = 0.63  # of the stretches: as many as a bootstrap sample holds
_FEWEST_STRETCHES = 20


@dataclass(frozen=True, eq=False)
class Samples:
    """Row k's step leads to row k + 1 and lasts `dt[k]`, under the inputs `u[k]`.

    A step is `smooth`, a `jump`, or neither: the end of a run, a gap or a glitch. Jumps include
    each `wrap` of an angle, and are `certain` if the user gave them.

    The last columns are the rates of those that are `rated`: the slope of such a column is
    `kinematics[0] * rate + kinematics[1]`.
    """

    x: np.ndarray
    u: np.ndarray
    dt: np.ndarray
    smooth: np.ndarray
    jump: np.ndarray
    wrap: np.ndarray
    certain: bool
    noise: np.ndarray
    modes: np.ndarray  # the columns that only ever switch between a few values
    angles: Angles
    rated: tuple[int, ...]
    kinematics: np.ndarray
    mode_names: tuple[str, ...] = ()  # if the user gave any, with the number of each row's
    labels: np.ndarray | None = None
    known: np.ndarray | None = None  # (rows, recorded columns): read, not filled in; None if all

    @property
    def readings(self) -> np.ndarray:
        """As `known`, but never None."""
        return np.ones((len(self.x), self.recorded), bool) if self.known is None else self.known

    @property
    def recorded(self) -> int:
        return self.x.shape[1] - len(self.rated)

    @property
    def clock(self) -> np.ndarray:
        """The time of each row. It stands still from the end of one run to the next one's start."""
        return np.concatenate([[0], np.cumsum(self.dt[:-1])])

    @cached_property
    def usual_step(self) -> float:
        return float(np.median(self.dt[self.dt > 0]))

    @property
    def settling(self) -> int:
        """How many samples must be averaged for the noise to become negligible beside one step.

        It is zero for clean data. Windows, filters and margins are sized by it.
        """
        return int((np.linalg.norm(self.noise) / self.usual_step / _NEGLIGIBLE) ** 2)

    @property
    def bounds(self) -> np.ndarray:
        """(2, n + m): the range of the states and inputs, with a margin on both sides."""
        low, high = (np.r_[f(self.x, axis=0), f(self.u, axis=0)] for f in (np.min, np.max))
        return np.array([low - _MARGIN * (high - low), high + _MARGIN * (high - low)])

    @property
    def events(self) -> np.ndarray:
        """The rows (before, after) of each jump."""
        return spans(self.jump)

    @property
    def impulse(self) -> np.ndarray:
        """The integral of the inputs over the `clock`."""
        return np.cumsum(np.roll(self.u * self.dt[:, None], 1, axis=0), axis=0)

    def mean_inputs(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        impulse, clock = self.impulse, self.clock
        return (impulse[last] - impulse[first]) / (clock[last] - clock[first])[:, None].clip(1e-12)

    def points(self, rows: np.ndarray) -> np.ndarray:
        """The states at `rows`, each followed by the inputs that hold from it."""
        return np.concatenate([self.x[rows], self.u[rows]], axis=-1)

    def steady_steps(self, most: int) -> int:
        """Over how many steps, up to `most`, the mean of the inputs can stand for them."""
        while most > 1 and np.any(
            np.abs(self.u[most:] - self.u[:-most]).sum(0) > _STEADY * len(self.u)
        ):
            most = most * 2 // 3
        return max(most, 1)

    def room(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the number of steps before it in its run, and after it."""
        whole = replace(self, smooth=self.dt > 0)
        return whole.steps_behind(), whole.steps_ahead()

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


def measure_scaling(marked: Marked) -> Scaling:
    mean, deviation = column_scales([run.x for run in marked.runs])
    scaling = Scaling(mean, deviation, 1.0, *column_scales([run.u for run in marked.runs]))
    samples = to_samples(marked, scaling)
    rows = np.flatnonzero(samples.smooth)
    if not len(rows):
        return replace(scaling, time_unit=samples.usual_step)
    travel = np.mean(np.sum((samples.x[rows + 1] - samples.x[rows]) ** 2, axis=1))
    jitter = 2 * np.sum(samples.noise[: marked.recorded] ** 2)
    motion = max(travel - jitter, 0.01 * travel, 1e-10)
    return replace(scaling, time_unit=float(np.sqrt(np.mean(samples.dt[rows] ** 2) / motion)))


def to_samples(marked: Marked, scaling: Scaling) -> Samples:
    runs, rated, rates = marked.runs, list(marked.rated), slice(marked.recorded, None)
    x = scaling.to_standard(np.concatenate([run.x for run in runs]))
    angles = marked.angles.standard(scaling.mean, scaling.deviation)
    broken = np.concatenate([np.append(run.broken, True) for run in runs])
    leaps = np.abs(np.diff(x[:, angles.columns], axis=0)) > angles.period[angles.columns] / 2
    wrap = np.append(leaps.any(axis=1), False) & ~broken
    jump = np.concatenate([np.append(run.jump, False) for run in runs]) | wrap
    per_time = scaling.time_unit / scaling.deviation[rated]
    return Samples(
        x=x,
        u=scaling.standard_inputs(np.concatenate([np.vstack([r.u, r.u[-1:]]) for r in runs])),
        dt=np.concatenate([np.append(np.diff(run.t), 0) for run in runs]) / scaling.time_unit,
        smooth=~jump & ~broken,
        jump=jump,
        wrap=wrap,
        certain=marked.certain,
        noise=marked.noise / scaling.deviation,
        modes=marked.modes,
        angles=angles,
        rated=marked.rated,
        kinematics=np.array([scaling.deviation[rates], scaling.mean[rates]]) * per_time,
        mode_names=marked.mode_names,
        labels=np.concatenate([run.labels for run in runs]) if marked.mode_names else None,
        known=_known(marked),
    )


def _known(marked: Marked) -> np.ndarray | None:
    if all(run.known is None for run in marked.runs):
        return None
    size = marked.recorded
    return np.concatenate(
        [np.ones((len(r), size), bool) if r.known is None else r.known for r in marked.runs]
    )


def thinned(samples: Samples, rng: np.random.Generator) -> Samples:
    """With whole stretches of steps set aside, as if they were faulty."""
    length = int(np.clip(len(samples.x) // _FEWEST_STRETCHES, 2, HORIZON))
    begins = samples.room()[0] % length == 0
    stretch = np.cumsum(begins) - 1
    stretch[samples.events[:, 1] - 1] = stretch[samples.events[:, 0]]
    kept = (rng.permutation(stretch.max() + 1) <= _KEPT * stretch.max())[stretch]
    if not (samples.smooth & kept).any():
        return samples
    return replace(samples, smooth=samples.smooth & kept, jump=samples.jump & kept)
