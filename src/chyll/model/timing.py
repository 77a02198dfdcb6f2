"""Intervals for the times of predicted jumps, calibrated on held-out runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from chyll.model.events import Event, predicted_jumps
from chyll.model.intervals import by_members, shuffled_normal
from chyll.model.modes import switch_times
from chyll.model.predictor import Predictor
from chyll.model.trials import Trials, cautious_level
from chyll.scoring.forecasting import requests
from chyll.scoring.measures import nearest

_ROLLOUTS = 16
_ONE_DEVIATION = 0.68


@dataclass(frozen=True, eq=False)
class Timing:
    """Three things put a jump off: the `step` between rows, a `drift` with time, and the spread.

    The spread is that of rollouts by all the `members`, from starts that differ by the `noise`.
    The `scores` are the misses in so many recorded `runs`, as multiples of those three together.
    """

    members: Sequence[Predictor]
    noise: np.ndarray
    step: float
    drift: float
    scores: np.ndarray
    runs: int

    def events(self, level: float, start: np.ndarray, *request: np.ndarray) -> list[list[Event]]:
        """The first member's jumps after each of the times `start`."""
        share = cautious_level(level, self.runs)
        factor = np.quantile(self.scores, share) if len(self.scores) else np.inf
        return [
            own.events(origin, factor * self.deviation(own.time, spread), request[1].shape[2])
            for origin, (own, spread) in zip(start, self.with_spread(*request), strict=True)
        ]

    def deviation(self, elapsed: np.ndarray, spread: np.ndarray) -> np.ndarray:
        return np.sqrt(self.step**2 / 12 + (self.drift * elapsed) ** 2 + spread**2)

    def with_spread(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> list[tuple]:
        """The first member's jumps in each run, and how far off other rollouts usually put them."""
        starts = np.repeat(x[None], len(self.members), axis=0)
        if self.noise.any():
            rng, count = np.random.default_rng(0), max(_ROLLOUTS, len(self.members))
            noise = self.noise * shuffled_normal(rng, count, (1, *x.shape[1:]))
            starts = np.concatenate([x[None], x + noise])
        times = np.broadcast_to(t, (len(starts), *t.shape))
        rollouts = by_members(self.members, partial(predicted_jumps, self.step), times, starts, u)
        result = []
        for first, *others in zip(*rollouts, strict=True):
            apart = [_distance(first.time, other.time) for other in others if len(other.time)]
            spread = np.quantile(apart, _ONE_DEVIATION, axis=0) if apart else 0 * first.time
            result.append((first, spread))
        return result


def calibrate_timing(members: Sequence[Predictor], trials: Trials | None, step: float) -> Timing:
    """`step` is the usual time between rows."""
    timing = Timing(members, trials.noise if trials else np.zeros(0), step, 0.0, np.zeros(0), 1)
    if trials is None:
        return timing
    history, rows = members[0].history, []
    for indices, request in requests(trials.runs, history):
        for index, (own, spread) in zip(indices, timing.with_spread(*request), strict=True):
            elapsed, (first, last) = own.time, trials.runs[index].t[[history - 1, -1]]
            real = np.union1d(trials.jumps[index], switch_times(members[0], trials.runs[index]))
            # A jump that is predicted just before a run's end may really have come just after it.
            miss = _distance(elapsed, np.r_[real, last + step / 2] - first)
            found = np.c_[elapsed, spread, miss, np.full(len(miss), index)]
            rows.append(found[elapsed < last - first])
    elapsed, spread, miss, origin = np.concatenate(rows).T
    if not len(miss):
        return timing
    miss = miss * trials.inflation(miss + step / 4, origin)
    unexplained = np.sqrt(np.maximum(miss**2 - timing.deviation(elapsed, spread) ** 2, 0))
    drift = np.quantile(
        np.where(miss > step / 2, unexplained, 0) / (elapsed + step), _ONE_DEVIATION
    )
    timing = replace(timing, drift=float(drift), runs=len(trials.runs))
    return replace(timing, scores=miss / timing.deviation(elapsed, spread))


def _distance(times: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return np.abs(times - nearest(ascending, times))
