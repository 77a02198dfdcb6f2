"""Intervals for the recorded values ahead: a cloud of rollouts, corrected on held-out runs.

The cloud knows where a path is uncertain, as around a jump, and how that grows past the length of
the training runs. The correction is a quantile of misses, and adds whatever the cloud leaves out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from scipy.special import ndtri

from chyll.data.trajectory import Trajectory
from chyll.model.predictor import Predictor
from chyll.model.trials import Trials, cautious_level
from chyll.scoring.forecasting import predict_runs, requests
from chyll.scoring.measures import errors

_ROLLOUTS = 64
_MOST_NUMBERS = 4_000_000  # in one cloud
_BINS = np.array([0.04, 0.12, 0.3, 0.5, 0.75])  # of the horizon, in which errors grow fast at first
_USUAL = 0.75  # the quantile of the errors that stands for their size
_ROUNDING = 1e-6  # in deviations
_JUDGED_AT = 0.9
_MOST_DRIFT = 0.08


@dataclass(frozen=True, eq=False)
class Rollouts:
    """Rollouts by the `members` from noisy starts, on clocks that run fast or slow by `drift`."""

    members: Sequence[Predictor]
    noise: np.ndarray
    drift: float

    def reach(self, level: float, path: np.ndarray, *request: np.ndarray) -> np.ndarray:
        """(2, N, T, n): how far the middle `level` of the cloud lies below and above `path`."""
        reach = np.zeros((2, *path.shape))
        if len(self.members) == 1 and not self.drift and not is_felt(self.noise, self.members[0]):
            return reach
        size = max(1, _MOST_NUMBERS // (_ROLLOUTS * path[0].size))
        for first in range(0, len(path), size):
            part = slice(first, first + size)
            rollouts = self._paths(*(values[part] for values in request))
            offsets = self.members[0].angles.shortest(rollouts - path[part])
            shares = [(1 - level) / 2, (1 + level) / 2]
            reach[:, part] = np.quantile(offsets, shares, axis=0, method="hazen")
        return np.maximum(reach * np.reshape([-1, 1], (2, 1, 1, 1)), 0)

    def _paths(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        rng, history = np.random.default_rng(0), x.shape[1]
        x = x + self.noise * shuffled_normal(rng, _ROLLOUTS, (1, *x.shape[1:]))
        ahead = np.maximum(t - t[:, [history - 1]], 0)
        t = t + ahead * min(self.drift, _MOST_DRIFT) * shuffled_normal(rng, _ROLLOUTS, (1, 1))
        paths = by_members(self.members, Predictor.forecast, t, x, u)
        return np.array(paths) + self.noise * shuffled_normal(rng, _ROLLOUTS, (1, 1, x.shape[-1]))


def by_members(
    members: Sequence[Predictor], predict: Callable, t: np.ndarray, x: np.ndarray, u: np.ndarray
) -> list:
    """`t` and `x` hold variants of a request. Each member predicts its share in one batch."""
    results = []
    for index, member in enumerate(members):
        times, rows = t[index :: len(members)], x[index :: len(members)]
        found = predict(member, np.vstack([*times]), np.vstack([*rows]), np.vstack([u] * len(rows)))
        results += [found[first : first + len(u)] for first in range(0, len(found), len(u))]
    return results


def shuffled_normal(rng: np.random.Generator, count: int, shape: tuple[int, ...]) -> np.ndarray:
    """For each entry, the evenly spaced quantiles of a Gaussian, shuffled over `count` rows."""
    quantiles = ndtri((np.arange(count) + 0.5) / count)
    return rng.permuted(np.multiply.outer(quantiles, np.ones(shape)), axis=0)


@dataclass(frozen=True, eq=False)
class UsualError:
    """The usual size (bins, n) of the errors at the `times`, and after them a power of the time."""

    times: np.ndarray
    sizes: np.ndarray
    power: np.ndarray

    def __call__(self, elapsed: np.ndarray) -> np.ndarray:
        within = np.stack([np.interp(elapsed, self.times, size) for size in self.sizes.T], axis=-1)
        return within * np.maximum(elapsed / self.times[-1], 1)[..., None] ** self.power


def _usual_error(
    elapsed: np.ndarray, miss: np.ndarray, least: np.ndarray, powers: tuple[int, int]
) -> UsualError:
    bins = np.split(np.argsort(elapsed), (_BINS * len(elapsed)).astype(int))
    bins = [rows for rows in bins if len(rows)]
    times = np.array([elapsed[rows].mean() for rows in bins])
    sizes = np.array([np.quantile(np.abs(miss[rows]), _USUAL, axis=0) for rows in bins])
    sizes = np.maximum.accumulate(np.maximum(sizes, least))
    middle = (len(bins) - 1) // 2
    power = np.log(sizes[-1] / sizes[middle]) / (np.log(times[-1] / times[middle]) + 1e-9)
    return UsualError(np.r_[0, times], np.vstack([least, sizes]), np.clip(power, *powers))


@dataclass(frozen=True, eq=False)
class Intervals:
    """A `cloud`, with the `paths` that were predicted for recorded `runs` to correct it by."""

    cloud: Rollouts
    runs: list[Trajectory]
    paths: list[np.ndarray]
    elapsed: np.ndarray
    miss: np.ndarray
    usual: UsualError
    _reaches: dict[float, np.ndarray] = field(default_factory=dict, init=False)

    def __call__(
        self, level: float, path: np.ndarray, *request: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        elapsed = self.cloud.members[0].adrift(*request)
        below, above = self._corrected(level, self.cloud.reach(level, path, *request), elapsed)
        return path - below, path + above

    def penalty(self) -> float:
        """The interval score on the runs: the width, plus a charge for what it misses."""
        below, above = self._corrected(_JUDGED_AT, self._reach_in_runs(_JUDGED_AT), self.elapsed)
        outside = np.maximum(np.maximum(self.miss - above, -self.miss - below), 0)
        return float(np.log((below + above + 2 / (1 - _JUDGED_AT) * outside).mean(axis=0)).sum())

    def _corrected(self, level: float, reach: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
        """A reach that is too short gains a multiple of the usual error, and a long one shrinks."""
        below, above = self._reach_in_runs(level)
        own, size = np.where(self.miss > 0, above, below), np.abs(self.miss)
        inside = size / np.maximum(own, 1e-300) - 1
        scores = np.where(size > own, (size - own) / self.usual(self.elapsed), inside)
        change = np.quantile(scores, cautious_level(level, len(self.runs)), axis=0)
        added = np.maximum(change, 0) * self.usual(elapsed)
        return reach * (1 + np.minimum(change, 0)) + added + _least(self.cloud.members[0])

    def _reach_in_runs(self, level: float) -> np.ndarray:
        if level not in self._reaches:
            reaches: dict[int, np.ndarray] = {}
            for indices, request in requests(self.runs, self.cloud.members[0].history):
                rows = max(len(self.paths[index]) for index in indices)
                paths = [self.paths[index] for index in indices]
                padded = np.array([np.pad(p, ((0, rows - len(p)), (0, 0)), "edge") for p in paths])
                reach = self.cloud.reach(level, padded, *request)
                reaches |= {i: reach[:, k, 1 : len(paths[k])] for k, i in enumerate(indices)}
            self._reaches[level] = np.hstack([reaches[index] for index in sorted(reaches)])
        return self._reaches[level]


def is_felt(noise: np.ndarray, predictor: Predictor) -> bool:
    """Rollouts from starts that differ only by rounding would all be the same."""
    return bool((noise > _least(predictor)).any())


def _least(predictor: Predictor) -> np.ndarray:
    return _ROUNDING * predictor.scaling.deviation[: len(predictor.angles.period)]


def calibrate(members: Sequence[Predictor], trials: Trials, drift: float) -> Intervals:
    """The other members and the `drift` of the jump times count only if they help."""
    leader, runs = members[0], list(trials.runs)
    futures = [run[leader.history - 1 :] for run in runs]
    paths = predict_runs(leader.forecast, runs, leader.history)
    elapsed = np.concatenate([own[1:] for own in predict_runs(leader.adrift, runs, leader.history)])
    miss = -errors(futures, paths, leader.angles)
    usual = _usual_error(elapsed, miss, _least(leader), trials.growth)
    origin = np.repeat(np.arange(len(runs)), [len(run) - 1 for run in futures])
    miss *= trials.inflation(np.abs(miss) / usual(elapsed) + 1e-2, origin)[:, None]
    candidates = [
        Intervals(Rollouts(members[:count], trials.noise, rate), runs, paths, elapsed, miss, usual)
        for count, rate in product(sorted({1, len(members)}), sorted({0.0, drift}))
    ]
    return min(candidates, key=Intervals.penalty)
