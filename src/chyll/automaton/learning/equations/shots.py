"""Recorded rows in the user's units, cut into short shots that are simulated side by side."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_cdt

from chyll.automaton.automaton import MOST_JUMPS_PER_STEP
from chyll.automaton.equations.expressions import Arithmetic
from chyll.automaton.equations.stepping import Leg, Stepper
from chyll.automaton.equations.system import System
from chyll.core.maps import rk4
from chyll.data.angles import Angles
from chyll.data.samples import Samples
from chyll.data.scaling import Scaling

NUMPY = Arithmetic(np, lambda own: own[..., :1] if np.ndim(own) else own)

_GAP = 3.5  # usual steps: across a longer one, a run is not followed
_BLOCK = 2500  # rows
_CLEARANCE = 4  # rows from a jump or a switch, at which the state and the mode are sure
_FAR = 1e100


@dataclass(frozen=True, eq=False)
class Recording:
    """The readings `y` of the `columns`, of which some are not `known`.

    Row k leads to the next in `dt[k]` seconds, under `u[k]`, unless that is 0. The `rough` rows lie
    beside a jump. `rows` are the places of all among the samples. Rows that follow a map
    `leap`, and errors grow too fast along them for any but the shortest shots.
    """

    columns: tuple[str, ...]
    y: np.ndarray
    known: np.ndarray
    u: np.ndarray
    dt: np.ndarray
    rough: np.ndarray
    rows: np.ndarray
    deviation: np.ndarray
    noise: np.ndarray
    angles: Angles
    leap: bool = False

    @cached_property
    def step(self) -> float:
        return float(np.median(self.dt[self.dt > 0]))

    def some(self, most: float) -> "Recording":
        """With about so many rows, in long blocks from all over."""
        if most >= len(self.y):
            return self
        begins, numbers = np.roll(self.dt == 0, 1), np.arange(len(self.y))
        since = numbers - np.maximum.accumulate(np.where(begins, numbers, 0))
        block = np.cumsum(since % min(_BLOCK, int(most) // 4) == 0) - 1
        chosen = np.linspace(0, block[-1], 1 + int(block[-1] * most / len(block))).round()
        kept = np.flatnonzero(np.isin(block, chosen))
        own = {name: getattr(self, name)[kept] for name in ("y", "known", "u", "rough", "rows")}
        return replace(self, dt=self.dt[kept] * (np.diff(kept, append=0) == 1), **own)


def without_gaps(dt: np.ndarray) -> np.ndarray:
    return dt * (dt < _GAP * np.median(dt[dt > 0]))


def recording_of(samples: Samples, scaling: Scaling, columns: tuple[str, ...]) -> Recording:
    read, uneven = samples.recorded, ~samples.smooth & (samples.dt > 0)
    mean, deviation = scaling.mean[:read], scaling.deviation[:read]
    period, low, wraps = (
        getattr(samples.angles, name)[:read] for name in ("period", "low", "wraps")
    )
    return Recording(
        columns,
        scaling.to_user(samples.x)[:, :read],
        samples.readings,
        samples.u * scaling.input_deviation + scaling.input_mean,
        without_gaps(samples.dt) * scaling.time_unit,
        uneven | np.roll(uneven, 1),
        np.arange(len(samples.x)),
        deviation,
        samples.noise[:read] * deviation,
        Angles(period * deviation, low * deviation + mean, wraps),
    )


@dataclass(frozen=True, eq=False)
class Shots:
    """Each takes `counts` steps from the row `firsts`, in so many `parts` each.

    A `joined` one ends on the next one's first row. Those that are `idle` count for nothing.
    """

    data: Recording
    firsts: np.ndarray
    counts: np.ndarray
    joined: np.ndarray
    parts: int = 1
    idle: np.ndarray | bool = False

    def __getitem__(self, kept: np.ndarray) -> "Shots":
        firsts, counts = self.firsts[kept], self.counts[kept]
        return replace(
            self, firsts=firsts, counts=counts, joined=np.zeros(len(firsts), bool), idle=False
        )

    @cached_property
    def rows(self) -> np.ndarray:
        """(shots, steps + 1). A short one repeats its last."""
        steps = np.arange(self.counts.max() + 1)
        return self.firsts[:, None] + np.minimum(steps, self.counts[:, None])

    @cached_property
    def own(self) -> np.ndarray:
        """Which of those count. The row at a joint belongs to the shot that begins there."""
        return np.arange(self.rows.shape[1]) < (self.counts + ~self.joined)[:, None]

    @cached_property
    def tied(self) -> np.ndarray:
        """The joints that count."""
        return self.joined & ~(self.idle | np.roll(self.idle, -1))

    @cached_property
    def known(self) -> np.ndarray:
        return self.data.known[self.rows] & (self.own.T & np.logical_not(self.idle)).T[..., None]


def cut_shots(data: Recording, length: int, modes: np.ndarray | None = None) -> Shots:
    """They begin well away from any jump, and from any change of the `modes`."""
    rough, length = data.rough.copy(), 2 if data.leap else length
    if modes is not None:
        rough |= (modes != np.roll(modes, 1)) | (modes != np.roll(modes, -1))
    room = distance_transform_cdt(~np.append(rough, True))[:-1].clip(max=_CLEARANCE)
    firsts, lasts, row = [], [], 0
    for last in np.flatnonzero(data.dt == 0).tolist():
        while row < last:
            near = np.arange(row + length // 2, min(row + 5 * length // 4, last))
            merits = room[near] - np.abs(near - row - length) / length
            firsts.append(row)
            lasts.append(row := int(near[merits.argmax()]) if last - row > length else last)
        row = last + 1
    begun, ended = np.array(firsts), np.array(lasts)
    return Shots(data, begun, ended - begun, np.append(ended[:-1] == begun[1:], False))


class Runs(NamedTuple):
    """`path` and `read` are (entries, steps + 1, shots, copies), and `modes` (steps + 1, shots).

    Each shot had so many `bounces`: jumps that stay in their mode.
    """

    path: np.ndarray
    read: np.ndarray
    modes: np.ndarray
    bounces: np.ndarray


def simulated(
    system: System, shots: Shots, values: np.ndarray, starts: np.ndarray, modes: np.ndarray
) -> Runs:
    """`values` (parameters, shots or 1, copies) and `starts` (n, shots, copies) differ from copy to
    copy by a mere nudge.
    """
    data, x, mode = shots.data, starts, modes[:, None]
    spans = (data.dt[shots.rows[:, :-1]] * np.diff(shots.rows)).T[..., None] / shots.parts
    path, along = np.empty((len(x), len(spans) + 1, *x.shape[1:])), [modes]
    path[:, 0], bounces = x, np.zeros(len(modes), int)
    with np.errstate(all="ignore"):
        for done, dt in enumerate(spans):
            stepper = Stepper(system, NUMPY, rk4, values, data.u[shots.rows[:, done]].T[..., None])
            for part in range(shots.parts):
                x, mode, more = _step(
                    stepper, stepper.leg(x, mode, dt, not part), MOST_JUMPS_PER_STEP
                )
                bounces += more
            for column in data.angles.columns:
                low, period = data.angles.low[column], data.angles.period[column]
                x[column] -= period * np.floor((x[column, :, :1] - low) / period)
            path[:, done + 1] = x
            along.append(mode[:, 0])
        read = stepper.readings(data.columns, path) if system.sensors else path[: data.y.shape[1]]
    path, read = (np.fmin(own, _FAR).clip(-_FAR) for own in (path, read))
    return Runs(path, read, np.array(along), bounces)


def _step(stepper: Stepper, leg: Leg, jumps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ends, their modes, and the bounces on the way. Only the runs that jump go on."""
    bounces = np.zeros(len(leg.mode), int)
    if not len(runs := np.flatnonzero(leg.due.any(axis=0))):
        return leg.end, leg.mode, bounces
    if not jumps:
        return stepper.ending(leg), leg.mode, bounces

    def own(values: Any) -> np.ndarray:
        return values[..., runs, :] if values.shape[-2] > 1 else values

    some = replace(stepper, values=own(stepper.values), u=own(stepper.u))
    taken, end, mode = some.jump(Leg(*map(own, leg))), leg.end, leg.mode.copy()
    later = some.leg(taken.after, taken.mode, taken.left, False)
    end[:, runs], mode[runs], more = _step(some, later, jumps - 1)
    bounces[runs] = more + (taken.mode == leg.mode[runs])[:, 0]
    return end, mode, bounces
