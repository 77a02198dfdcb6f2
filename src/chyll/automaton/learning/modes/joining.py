"""Join the modes that are only pieces of one smooth flow."""

from operator import attrgetter

import numpy as np

from chyll.automaton.learning.modes.borders import border_of, straightened
from chyll.automaton.learning.modes.evidence import evidence_for, smoothed_middles
from chyll.automaton.learning.modes.excerpt import NO_MODE, Excerpt, inner, neighbours, renumbered
from chyll.automaton.learning.modes.kinks import Crossing
from chyll.automaton.learning.modes.splitting import split_by_planes
from chyll.automaton.learning.regression import with_ones

_PLAIN = 1.0  # what a switch saves in each step, if no bend is worth a try


def are_roughly_affine(data: Excerpt, labels: np.ndarray) -> bool:
    """While their borders are a little off, such modes look curved, and their kinks like bends."""

    def within(own: np.ndarray) -> bool:
        return all(mode.is_within(2) for mode in evidence_for(data, own, curved=False))

    return within(labels) or within(straightened(data, labels)[0])


def without_bends(data: Excerpt, labels: np.ndarray) -> np.ndarray:
    """Curved modes that meet with no kink become one. Those with a faint one are parted there.

    A bend may have drawn the cuts away from a kink, so what was joined is searched for one.
    """
    joined = _joined(data, labels)
    return split_by_planes(data, joined, at_kinks=True) if joined.max() < labels.max() else joined


def _joined(data: Excerpt, labels: np.ndarray) -> np.ndarray:
    modes = evidence_for(data, labels, curved=True)
    curved = [len(mode.weights) > data.sizes[0] for mode in modes]
    points = with_ones(smoothed_middles(data, labels, modes))
    for a, b in neighbours(data, labels):
        if curved[a] or curved[b]:
            sides = np.where(np.isin(labels, (a, b)), labels == b, NO_MODE)
            beyond = _beyond_switch(data, sides, points, min(modes[a].luck, modes[b].luck))
            if beyond is None:
                return _joined(data, renumbered(np.where(labels == b, a, labels)))
            labels = np.where(sides == NO_MODE, labels, np.where(beyond, b, a))
    return labels


def _beyond_switch(
    data: Excerpt, sides: np.ndarray, points: np.ndarray, luck: float
) -> np.ndarray | None:
    """The steps of side one, or those beyond a kink that fits better. None if a bend does."""
    own, beyond = (inner(sides) if data.is_clean else sides) != NO_MODE, sides == 1
    crossing = Crossing(data, own)
    as_found, blurred = crossing.cost_of_sides(beyond) + luck, crossing.cost_of_blur(beyond, points)
    if as_found < blurred - _PLAIN * own.sum():
        return beyond
    plane = border_of(data, sides, points)
    planes = _upright(plane, points[own]), plane
    kink = min((crossing.kink_near(points @ each) for each in planes), key=attrgetter("cost"))
    if as_found < min(kink.cost, blurred):
        return beyond if crossing.is_sharp(kink._replace(cost=as_found)) else None
    return kink.depths > 0 if crossing.is_sharp(kink) else None


def _upright(plane: np.ndarray, points: np.ndarray) -> np.ndarray:
    """With its steepest slope alone. Labels that were in doubt give a plane a tilt."""
    column = np.argmax(np.abs(plane) * points.std(axis=0))
    upright = plane * (np.arange(len(plane)) == column)
    upright[-1] = -np.quantile(points @ upright, np.mean(points @ plane < 0))
    return upright
