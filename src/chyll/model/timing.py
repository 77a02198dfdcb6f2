"""Intervals for the times of predicted jumps, calibrated on held-out runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from chyll.model.events import Event, Jumps, predicted_jumps
from chyll.model.predictor import Predictor
from chyll.model.trials import Trials, cautious_level
from chyll.scoring.forecasting import requests
from chyll.scoring.measures import nearest

_ONE_DEVIATION = 0.68


@dataclass(frozen=True, eq=False)
class Timing:
    """A jump is off by about `resolution + drift * elapsed`, plus the disagreement of the members.

    The `scores` are the misses in `runs` recorded runs, as multiples of that.
    """

    resolution: float
    drift: float
    scores: np.ndarray
    runs: int

    def events(
        self, members: Sequence[Predictor], level: float, start: np.ndarray, *request: np.ndarray
    ) -> list[list[Event]]:
        """The first member's jumps after each of the times `start`."""
        share = cautious_level(level, self.runs)
        factor = np.quantile(self.scores, share) if len(self.scores) else np.inf
        events = []
        for origin, (jumps, spread) in zip(start, _with_spread(members, *request), strict=True):
            t = origin + jumps.elapsed
            reach = factor * (self.resolution + self.drift * jumps.elapsed + spread)
            ends = np.maximum(t - reach, origin).tolist(), (t + reach).tolist()
            events.append(list(map(Event, t.tolist(), jumps.before, jumps.after, *ends)))
        return events


def calibrate_timing(members: Sequence[Predictor], trials: Trials | None, step: float) -> Timing:
    """`step` is the usual time between rows."""
    if trials is None:
        return Timing(step / 2, 0.0, np.zeros(0), 1)
    history, rows = members[0].history, []
    for indices, request in requests(trials.runs, history):
        for index, (jumps, spread) in zip(indices, _with_spread(members, *request), strict=True):
            first, last = trials.runs[index].t[[history - 1, -1]]
            # A jump that is predicted just before a run's end may really have come just after it.
            miss = _distance(jumps.elapsed, np.r_[trials.jumps[index], last + step / 2] - first)
            found = np.c_[jumps.elapsed, spread, miss, np.full(len(miss), index)]
            rows.append(found[jumps.elapsed < last - first])
    elapsed, spread, miss, origin = np.concatenate(rows).T
    miss = miss * trials.inflation(miss + step / 4, origin)
    rates = np.maximum(miss - step / 2, 0) / (elapsed + step)
    drift = float(np.quantile(rates, _ONE_DEVIATION)) if len(rates) else 0.0
    return Timing(step / 2, drift, miss / (step / 2 + drift * elapsed + spread), len(trials.runs))


def _with_spread(
    members: Sequence[Predictor], *request: np.ndarray
) -> list[tuple[Jumps, np.ndarray]]:
    """The first member's jumps in each run, and how far off the other members usually put them."""
    result = []
    for own, *others in zip(*(predicted_jumps(m, *request) for m in members), strict=True):
        apart = [_distance(own.elapsed, other.elapsed) for other in others if len(other.elapsed)]
        result.append((own, np.median(apart, axis=0) if apart else 0 * own.elapsed))
    return result


def _distance(times: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return np.abs(times - nearest(ascending, times))
