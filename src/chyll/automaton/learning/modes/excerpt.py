"""The rows in which modes are looked for, and the stretches into which labels cut them."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import chain, combinations_with_replacement, pairwise
from math import comb

import numpy as np
from scipy.ndimage import binary_closing

from chyll.automaton.learning.regression import with_ones
from chyll.data.jumps.motion import WIDEST
from chyll.data.samples import Samples

NO_MODE = -1  # the label of a step that no one flow explains
TOLERANCE = 0.005  # of a step: flows that differ by less are one

_BLOCK = 500  # rows
_POWERS, _NOISY_POWERS = (5, 7), (4,)
_MOST_MIXED, _MOST_TERMS = 36, 48
_LONGEST_PIECE = 32  # steps
_NEXT = 3  # steps, of which those between may hold the switch
_READINGS = 4  # of a slow sensor, in a piece


@dataclass(frozen=True, eq=False)
class Excerpt:
    """As `Samples`, of the recorded columns alone. `rows` are its places among those.

    A step is `whole` unless it ends a run or spans a gap. A `piece` of so many steps shows a
    velocity through the noise. States that are not `known` were filled in: a flow may read them,
    but need not meet them.
    """

    rows: np.ndarray
    x: np.ndarray
    known: np.ndarray
    u: np.ndarray
    dt: np.ndarray
    whole: np.ndarray
    noise: np.ndarray
    step: float
    piece: int
    every_power: bool = False

    @cached_property
    def richer(self) -> "Excerpt":
        """With the high powers that the search does without under noise."""
        return self if self.is_clean else replace(self, every_power=True)

    @cached_property
    def is_complete(self) -> bool:
        return bool(self.known.all())

    @property
    def is_clean(self) -> bool:
        return bool(self.noise.max() < TOLERANCE * self.step)

    @cached_property
    def change(self) -> np.ndarray:
        return np.diff(self.x, axis=0, append=self.x[-1:]) * self.whole[:, None]

    @cached_property
    def middles(self) -> np.ndarray:
        return np.hstack([self.x + self.change / 2, self.u])

    @cached_property
    def clock(self) -> np.ndarray:
        return np.cumsum(self.dt) - self.dt

    @cached_property
    def run(self) -> np.ndarray:
        """The number of each row's run of whole steps."""
        return np.cumsum(~self.whole) - ~self.whole

    @cached_property
    def _rungs(self) -> list[list[tuple[int, ...]]]:
        """The products that each larger flow adds: all of a degree, and later powers of one state.

        Those few follow a sine or a root far better than many mixed ones. Under noise, the highest
        could pass for a faint switch.
        """
        size, width = self.x.shape[1], self.x.shape[1] + self.u.shape[1]
        degrees = [k for k in (2, 3) if comb(width + k, k) <= _MOST_MIXED]
        rungs = [[(), *((column,) for column in range(width))]]
        rungs += [[*combinations_with_replacement(range(width), k)] for k in degrees]
        powers = _POWERS if self.is_clean or self.every_power else _NOISY_POWERS
        for low, high in pairwise([len(rungs), *powers]):
            rungs.append(
                [(k,) * degree for degree in range(low + 1, high + 1) for k in range(size)]
            )
        counts = np.cumsum([*map(len, rungs)])
        return [rung for rung, count in zip(rungs, counts, strict=True) if count <= _MOST_TERMS]

    @cached_property
    def sizes(self) -> list[int]:
        """The numbers of terms that a flow may have. The first is affine."""
        return np.cumsum([*map(len, self._rungs)]).tolist()

    @cached_property
    def factors(self) -> np.ndarray:
        """(terms, degree): the columns whose product each term is, where -1 stands for a one."""
        products = [*chain(*self._rungs)]
        return np.array([(-1,) * (len(products[-1]) - len(own)) + own for own in products])

    @cached_property
    def effects(self) -> np.ndarray:
        """What a velocity of each term adds in each step.

        The noise in a step's middle is unrelated to that in its change, so it biases no slope.
        """
        return terms(self.middles, self.factors) * (self.dt * self.whole)[:, None]


def terms(points: np.ndarray, factors: np.ndarray) -> np.ndarray:
    columns = np.ascontiguousarray(with_ones(points).T)
    return reduce(np.multiply, (columns[factor] for factor in factors.T)).T


def excerpt_of(samples: Samples, most: int) -> Excerpt:
    """About `most` rows, in blocks from all over. What passed for a glitch may be a short mode."""
    marked = samples.smooth | samples.jump
    whole = (marked | binary_closing(marked, np.ones(WIDEST + 1))) & (samples.dt > 0)
    whole &= marked | (samples.dt < 2 * samples.usual_step)
    block = np.cumsum(samples.room()[0] % _BLOCK == 0) - 1
    kept = np.unique(np.linspace(0, block[-1], 1 + block[-1] * most // len(block)).round())
    rows = np.flatnonzero(np.isin(block, kept))
    whole = whole[rows] & (np.diff(rows, append=0) == 1)
    x, noise = samples.x[rows, : samples.recorded], samples.noise[: samples.recorded]
    known, u, dt = samples.readings[rows], samples.u[rows], samples.dt[rows]
    stride = round(len(rows) / max(known.sum(axis=0).min(), 1))  # of the slowest sensor
    piece = min(max(1 + samples.settling, _READINGS * (stride - 1)), _LONGEST_PIECE)
    return Excerpt(rows, x, known, u, dt, whole, noise, samples.usual_step, piece)


def stretches(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last row of each unbroken stretch of steps in one mode."""
    cuts = np.flatnonzero(np.diff(labels, prepend=NO_MODE, append=NO_MODE))
    own = labels[cuts[:-1]] != NO_MODE
    return cuts[:-1][own], cuts[1:][own]


def meetings(data: Excerpt, labels: np.ndarray) -> np.ndarray:
    """(k, 2): the last step of a stretch, and the first of one in another mode that follows."""
    firsts, lasts = stretches(labels)
    ends = np.c_[lasts[:-1] - 1, firsts[1:]]
    near = (np.diff(ends)[:, 0] <= _NEXT) & np.equal(*data.run[ends.T])
    return ends[near & np.not_equal(*labels[ends.T])]


def neighbours(data: Excerpt, labels: np.ndarray) -> list[list[int]]:
    """Pairs of modes, those that meet most often first."""
    kinds, counts = np.unique(np.sort(labels[meetings(data, labels)]), axis=0, return_counts=True)
    return kinds[np.argsort(-counts, kind="stable")].tolist()


def inner(labels: np.ndarray) -> np.ndarray:
    """Without the steps at the ends of a stretch, which may hold a part of another mode."""
    (firsts, lasts), labels = stretches(labels), labels.copy()
    long = lasts - firsts > 3
    labels[firsts[long]] = labels[lasts[long] - 1] = NO_MODE
    return labels


def ranges(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """So many numbers from each of the `firsts` on, end to end."""
    return np.arange(counts.sum()) + np.repeat(firsts - np.cumsum(counts) + counts, counts)


def renumbered(labels: np.ndarray) -> np.ndarray:
    """From zero without gaps, the most common first."""
    counts = np.bincount(labels[labels != NO_MODE])
    return np.append(np.argsort(np.argsort(-counts, kind="stable")), NO_MODE)[labels]
