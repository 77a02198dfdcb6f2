"""Intervals for the times of predicted jumps, calibrated on recorded runs.

All their jumps count, unless those of like size were timed far better. The last faint bounces of a
ball are lost in the noise, and say nothing about its first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from chyll.model.events import Event, Jumps, predicted_jumps
from chyll.model.intervals import by_members, is_felt, shuffled_normal
from chyll.model.modes import switches
from chyll.model.predictor import Predictor
from chyll.model.trials import Trials, cautious_level
from chyll.scoring.forecasting import requests
from chyll.scoring.measures import nearest

_ROLLOUTS = 16
_ONE_DEVIATION = 0.68
_ALIKE = 1.0  # octaves of size
_FEWEST_ALIKE = 3
_DOUBT = 1.5  # widens the bounds that rest on those few jumps alone


class Misses(NamedTuple):
    """For each jump that was predicted in a recorded `run`, how far `off` its time was."""

    elapsed: np.ndarray
    spread: np.ndarray
    size: np.ndarray
    off: np.ndarray
    run: np.ndarray

    def like(self, size: float) -> "Misses":
        """Those of about that size or, failing that, the nearest: at least one for each run."""
        apart = np.abs(self.size - size)
        fewest = min(max(_FEWEST_ALIKE, len(np.unique(self.run))), len(apart))
        alike = apart <= max(_ALIKE, np.sort(apart)[fewest - 1])
        return Misses(*(field[alike] for field in self))


@dataclass(frozen=True, eq=False)
class Timing:
    """Three things put a jump off: the `step` between rows, a drift with time, and the spread.

    The spread is that of rollouts by all the `members`, from starts that differ by the noise.
    Bounds are the multiple of those three together that covers the `misses` in the `trials`.
    """

    members: Sequence[Predictor]
    trials: Trials | None
    step: float
    misses: Misses | None = None

    @property
    def drift(self) -> float:
        """Of all the jumps, as a share of the time elapsed."""
        return self._drift(self._as_if_new(self.misses)) if self.misses else 0.0

    def events(self, level: float, start: np.ndarray, *request: np.ndarray) -> list[list[Event]]:
        """The first member's jumps after each of the times `start`."""
        jumps, spreads = zip(*self.with_spread(*request), strict=True)
        elapsed, spread = np.concatenate([own.time for own in jumps]), np.concatenate(spreads)
        sizes = np.concatenate([self.sizes(own) for own in jumps])
        reach = np.full(len(sizes), np.inf)
        if self.misses:
            reach = self._reach(level, self.misses, elapsed, spread)
            for size in np.unique(sizes):
                own = sizes == size
                alike = self._reach(level, self.misses.like(size), elapsed[own], spread[own])
                reach[own] = np.minimum(reach[own], _DOUBT * alike)
        reaches = np.split(reach, np.cumsum(list(map(len, spreads)))[:-1])
        parts = zip(jumps, start, reaches, strict=True)
        return [own.events(origin, far, request[1].shape[2]) for own, origin, far in parts]

    def sizes(self, jumps: Jumps) -> np.ndarray:
        """In octaves, to the nearest quarter. A switch of modes counts as one usual step."""
        scaling = self.members[0].scaling
        leaps = np.linalg.norm((jumps.after - jumps.before) / scaling.deviation, axis=1)
        return np.round(4 * np.log2(leaps + self.step / scaling.time_unit)) / 4

    def with_spread(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> list[tuple]:
        """The first member's jumps in each run, and how far off other rollouts usually put them."""
        starts = np.repeat(x[None], len(self.members), axis=0)
        if self.trials and is_felt(self.trials.noise, self.members[0]):
            rng, count = np.random.default_rng(0), max(_ROLLOUTS, len(self.members))
            noise = self.trials.noise * shuffled_normal(rng, count, (1, *x.shape[1:]))
            starts = np.concatenate([x[None], x + noise])
        times = np.broadcast_to(t, (len(starts), *t.shape))
        rollouts = by_members(self.members, partial(predicted_jumps, self.step), times, starts, u)
        result = []
        for first, *others in zip(*rollouts, strict=True):
            apart = [_distance(first.time, other.time) for other in others if len(other.time)]
            spread = np.quantile(apart, _ONE_DEVIATION, axis=0) if apart else 0 * first.time
            result.append((first, spread))
        return result

    def _reach(
        self, level: float, misses: Misses, elapsed: np.ndarray, spread: np.ndarray
    ) -> np.ndarray:
        """Once it is as long as the time elapsed, the jump is lost, and it grows no faster."""
        assert self.trials
        known = self._as_if_new(misses)
        drift = self._drift(known)
        scores = known.off / self._deviation(drift, known.elapsed, known.spread)
        factor = np.quantile(scores, cautious_level(level, len(self.trials.runs)))
        reach = factor * self._deviation(drift, elapsed, spread)
        return np.minimum(reach, np.maximum(elapsed, misses.off.max() + self.step))

    def _as_if_new(self, misses: Misses) -> Misses:
        assert self.trials
        inflation = self.trials.inflation(misses.off + self.step / 4, misses.run)
        return misses._replace(off=misses.off * inflation)

    def _drift(self, misses: Misses) -> float:
        explained = self._deviation(0.0, misses.elapsed, misses.spread)
        left = np.sqrt(np.maximum(misses.off**2 - explained**2, 0)) * (misses.off > self.step / 2)
        return float(np.quantile(left / (misses.elapsed + self.step), _ONE_DEVIATION))

    def _deviation(self, drift: float, elapsed: np.ndarray, spread: np.ndarray) -> np.ndarray:
        return np.sqrt(self.step**2 / 12 + (drift * elapsed) ** 2 + spread**2)


def calibrate_timing(members: Sequence[Predictor], trials: Trials | None, step: float) -> Timing:
    """`step` is the usual time between rows."""
    timing = Timing(members, trials, step)
    if trials is None:
        return timing
    history, rows, switched = members[0].history, [], switches(members[0], trials.runs)
    for indices, request in requests(trials.runs, history):
        for index, (own, spread) in zip(indices, timing.with_spread(*request), strict=True):
            elapsed, t = own.time, trials.runs[index].t
            first, last = t[[history - 1, -1]]
            real = np.union1d(trials.jumps[index], (t[:-1] + t[1:])[switched[index]] / 2)
            # A jump that is predicted just before a run's end may really have come just after it.
            off = _distance(elapsed, np.r_[real, last + step / 2] - first)
            found = np.c_[elapsed, spread, timing.sizes(own), off, np.full(len(off), index)]
            rows.append(found[elapsed < last - first])
    table = np.concatenate(rows)
    return replace(timing, misses=Misses(*table.T)) if len(table) else timing


def _distance(times: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return np.abs(times - nearest(ascending, times))
