"""Tell a switch from a bend in a smooth flow.

Both are one polynomial with a change on one side. At a switch the change comes at once. In a bend
it fades in, and that fits better, however many pieces the bend was cut into.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from chyll.automaton.learning.modes.evidence import Evidence, gather
from chyll.automaton.learning.modes.excerpt import Excerpt

# In deviations of the depths:
_WIDTHS = (0.2, 0.5)  # of a bend
_SHIFTS = (0.0, -0.15, 0.15, -0.3, 0.3, -0.45, 0.45, -0.6, 0.6)
_FINER = (0.075, 0.04, 0.02)

_DOUBT = 8.0  # a cost: what affine flows are granted in a close call, and curved ones must gain
_POINTS, _NEIGHBOURS = 1000, 20


class Kink(NamedTuple):
    """All steps have `depths` beyond it."""

    cost: float
    depths: np.ndarray


class Crossing:
    """The steps that are `own`, which lie on both sides of what may be a switch."""

    def __init__(self, data: Excerpt, own: np.ndarray):
        self.data, self.own = data.richer, own
        self.effects = self.data.effects[own]
        self.unchanged = gather(self.data, own, self.effects, tuple(self.data.sizes)).cost

    def kink_near(self, depths: np.ndarray) -> Kink:
        """The best one that is parallel to this plane."""
        depths = depths / (depths[self.own].std() + 1e-30)
        own = depths[self.own]
        cost, shift = min(_scan(lambda by: self._sharp(own - by, own > by, degree=2)))
        return Kink(cost, depths - shift)

    def is_sharp(self, kink: Kink) -> bool:
        """Whether it costs less than every bend near it."""
        own = kink.depths[self.own]

        def bends(width: float) -> Iterator[tuple[float, float]]:
            return _scan(lambda by: self._changed(own - by, expit((own - by) / width)).cost)

        rivals = (cost for pair in zip(*map(bends, _WIDTHS), strict=True) for cost, _ in pair)
        return bool(kink.cost < self.unchanged) and all(kink.cost < cost for cost in rivals)

    def cost_of_sides(self, beyond: np.ndarray) -> float:
        """With a change in these steps, which need lie behind no plane."""
        return self._sharp(np.zeros(len(self.effects)), beyond[self.own], degree=3)

    def cost_of_blur(self, beyond: np.ndarray, points: np.ndarray) -> float:
        """With a change that fades in, as more of the `points` around a step lie `beyond`."""
        beyond, points = beyond[self.own], points[self.own]
        some = slice(None, None, 1 + len(points) // _POINTS)
        ranks = [*range(1, 1 + min(_NEIGHBOURS, len(beyond[some])))]
        shares = beyond[some][KDTree(points[some]).query(points, ranks, eps=1.0)[1]].mean(axis=1)
        return min(self.unchanged, self._changed(0 * shares, shares).cost)

    def _sharp(self, depths: np.ndarray, beyond: np.ndarray, degree: int) -> float:
        if beyond.all() or not beyond.any():
            return np.inf
        flow = self._changed(depths, beyond, degree)
        affine = len(flow.weights) == flow.sizes[0] <= 2 * self.data.sizes[0]
        return flow.cost + (-_DOUBT if affine else _DOUBT)

    def _changed(self, depths: np.ndarray, shares: np.ndarray, degree: int = 3) -> Evidence:
        """The best flow with such `shares` of a change: the depth, its square, or a polynomial."""
        effects, sizes = self.effects, self.data.sizes
        changes = np.c_[
            effects[:, :1] * np.c_[depths, depths**2], effects[:, : max(sizes[:degree])]
        ]
        whole = gather(self.data, self.own, np.hstack([effects, changes * shares[:, None]]), ())
        forms = np.array([0]), np.array([1]), *(2 + np.arange(size) for size in sizes[:degree])
        return min((_with_change(whole, sizes, own) for own in forms), key=attrgetter("cost"))


def _with_change(whole: Evidence, sizes: list[int], change: np.ndarray) -> Evidence:
    """Its constant, then these terms of the `change`, and then the flow's others."""
    kept = np.r_[0, sizes[-1] + change, 1 : sizes[-1], -len(whole.noise) : 0]
    grams = whole.grams[:, kept][:, :, kept]
    return replace(whole, grams=grams, sizes=tuple(size + len(change) for size in sizes))


def _scan(cost: Callable[[float], float]) -> Iterator[tuple[float, float]]:
    """Costs and their shifts: on a grid, and then ever nearer to the least."""
    cost = cache(cost)
    yield from ((cost(shift), shift) for shift in _SHIFTS)
    shift = min(_SHIFTS, key=cost)
    for way in _FINER:
        shift = min(shift, shift - way, shift + way, key=cost)
        yield cost(shift), shift
