"""Fit a polynomial flow to each mode, and weigh how well it does against its number of terms.

Under the right flow, the state less its integrated velocity is a constant plus white noise. So
the regression is on running sums, less their mean in each short piece, and differentiates nothing.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from chyll.automaton.learning.modes.excerpt import TOLERANCE, Excerpt, inner, ranges, stretches

FINE = 1e-4  # of a step: the tolerance for the last word on the terms of a flow

_RIDGE = 1e-9
_LUCK = (0.2, 0, 6)


@dataclass(frozen=True, eq=False)
class Evidence:
    """The Gram matrix of the terms and then the changes, from so many `counts`.

    There is one for all columns, or else one for each, from its own readings. Each has so many
    degrees of `freedom`.

    The flow may have any of the `sizes`, in terms. It need not miss by less than `tolerance`.
    """

    grams: np.ndarray
    freedom: np.ndarray
    counts: np.ndarray  # of steps, pieces and visits
    noise: np.ndarray
    sizes: tuple[int, ...]
    tolerance: float

    def __add__(self, other: "Evidence") -> "Evidence":
        grams, freedom = self.grams + other.grams, self.freedom + other.freedom
        return replace(self, grams=grams, freedom=freedom, counts=self.counts + other.counts)

    @property
    def gram(self) -> np.ndarray:
        return self.grams[self.freedom.argmax()]

    @property
    def steps(self) -> int:
        return int(self.counts[0])

    @property
    def luck(self) -> float:
        """The cost that a needless mode may save, by picking the visits whose noise suits it."""
        return float(self.counts @ _LUCK)

    @cached_property
    def _best(self) -> tuple[float, np.ndarray, np.ndarray]:
        return min(map(self._fit, self.sizes), key=lambda fit: fit[0])

    @property
    def cost(self) -> float:
        """The Bayesian information criterion."""
        return self._best[0]

    @property
    def price(self) -> float:
        """The part of the cost that is for the weights."""
        return self.weights.size * np.log(self.steps + 20)

    @property
    def weights(self) -> np.ndarray:
        return self._best[1]

    @property
    def misfit(self) -> float:
        """The cost of a step. Unlike that of all, it compares across labellings."""
        return self.cost / max(self.freedom.max(), 1)

    @property
    def error(self) -> np.ndarray:
        """The variance of the flow's own miss in one step, in each column."""
        excess = np.maximum(self._best[2] - self.noise**2, 0)
        return excess * 6 / (self.steps / self.counts[1] + 2) + self.tolerance**2

    @property
    def is_exact(self) -> bool:
        """Whether it misses by little more than the noise."""
        return self.is_within(1.2)

    def is_within(self, deviations: float) -> bool:
        return bool((self._best[2] < (deviations * self.noise) ** 2 + self.tolerance**2).all())

    def _fit(self, size: int) -> tuple[float, np.ndarray, np.ndarray]:
        width = len(self.noise)
        grams, pulls = self.grams[:, :size, :size], self.grams[:, :size, -width:]
        # Weights are of the order of one. That settles those on a column which sticks.
        ridge = _RIDGE * self.gram[0, 0] + np.mean(self.noise**2) + 1e-300
        solved = np.linalg.solve(grams + ridge * np.eye(size), pulls)
        explained = np.sum(solved * (2 * pulls - grams @ solved), axis=1)
        left = np.diagonal(self.grams, axis1=1, axis2=2)[:, -width:] - explained
        columns = np.arange(width)
        own = columns % len(grams)
        weights = solved[own, :, columns].T
        variance = left[own, columns].clip(0) / np.maximum(self.freedom - size, 1)
        fit = np.sum(self.freedom * np.log(variance + self.tolerance**2))
        return fit + weights.size * np.log(self.steps + 20), weights, variance


def gather(
    data: Excerpt,
    own: np.ndarray,
    effects: np.ndarray,
    sizes: tuple[int, ...],
    tolerance: float = TOLERANCE,
) -> Evidence:
    """From the steps that are `own`. `effects` has a row for each of those."""
    firsts, lasts = stretches(own - 1)
    counts = -(-(lasts - firsts) // data.piece)
    whole, parts = np.repeat(lasts - firsts, counts), np.repeat(counts, counts)
    lengths = (whole + ranges(0 * counts, counts)) // parts
    begins = np.cumsum(lengths) - lengths
    values = np.hstack([effects, data.change[own]])
    sums = np.cumsum(values, axis=0)
    sums -= np.repeat(sums[begins] - values[begins], lengths, axis=0)
    steps, grams, freedom = np.flatnonzero(own), [], []
    for known in data.known.T[: 1 if data.is_complete else None]:
        ends = known[steps + 1]
        read = sums if data.is_complete else sums * ends[:, None]
        readings = np.add.reduceat(ends, begins, dtype=int) + known[steps[begins]]
        totals = np.add.reduceat(read, begins) / np.sqrt(readings.clip(1))[:, None]
        grams.append(read.T @ read - totals.T @ totals)
        freedom.append((readings - 1).clip(0).sum())
    counts = np.array([len(sums), len(lengths), len(firsts)])
    return Evidence(
        np.array(grams), np.array(freedom), counts, data.noise, sizes, tolerance * data.step
    )


def evidence_for(
    data: Excerpt,
    labels: np.ndarray,
    curved: bool,
    tolerance: float = TOLERANCE,
    tied: np.ndarray | None = None,
) -> list[Evidence]:
    """For each mode, with flows that are affine or may be `curved`, and read no `tied` column."""
    sizes, labels, modes = tuple(data.sizes if curved else data.sizes[:1]), inner(labels), []
    for mode in range(labels.max() + 1):
        effects = data.effects[labels == mode, : sizes[-1]]
        if tied is not None:
            effects *= ~np.append(tied[mode], False)[data.factors[: sizes[-1]]].any(axis=1)
        modes.append(gather(data, labels == mode, effects, sizes, tolerance))
    return modes


def stacked_weights(modes: list[Evidence]) -> np.ndarray:
    """(modes, terms, n)"""
    size = max(len(mode.weights) for mode in modes)
    return np.array([np.pad(m.weights, ((0, size - len(m.weights)), (0, 0))) for m in modes])


def smoothed(data: Excerpt, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The states with less noise, by averaging along the flow inside each stretch."""
    firsts, lasts = stretches(labels)
    explained = np.einsum("rt,rtn->rn", data.effects[:, : weights.shape[1]], weights[labels])
    drift = np.cumsum(data.change - explained, axis=0) - (data.change - explained)
    sums, seen = (np.vstack([0 * v[:1], np.cumsum(v, 0)]) for v in (drift * data.known, data.known))
    counts, reach = lasts - firsts + 1, data.piece // 4
    rows = ranges(firsts, counts)
    low = np.maximum(rows - reach, np.repeat(firsts, counts))
    high = np.minimum(rows + reach, np.repeat(lasts, counts)) + 1
    x, readings = data.x.copy(), seen[high] - seen[low]
    x[rows] += np.where(readings, (sums[high] - sums[low]) / readings.clip(1) - drift[rows], 0)
    return x


def smoothed_middles(data: Excerpt, labels: np.ndarray, modes: list[Evidence]) -> np.ndarray:
    """As `Excerpt.middles`, with less noise."""
    x = smoothed(data, labels, stacked_weights(modes))
    return np.hstack([(x + np.roll(x, -1, axis=0)) / 2, data.u])
