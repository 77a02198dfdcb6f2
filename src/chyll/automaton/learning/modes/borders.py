"""Move the borders between modes onto planes.

Where the flow is continuous across a switch, as at a spring's stop or the end of a dead zone, noise
hides when any one visit began, and short visits altogether. All of them together still show where.
"""

from collections.abc import Iterator

import numpy as np

from chyll.automaton.learning.guards import fit_border
from chyll.automaton.learning.modes.evidence import evidence_for, smoothed_middles
from chyll.automaton.learning.modes.excerpt import NO_MODE, Excerpt, neighbours
from chyll.automaton.learning.modes.ties import find_ties
from chyll.automaton.learning.regression import with_ones

_POINTS = 2000
_ROUNDS = 3
_AS_WELL = 0.05  # what the cost of a step may rise by

Borders = dict[tuple[int, int], np.ndarray]  # from one mode to another: a plane, positive beyond


def straightened(data: Excerpt, labels: np.ndarray) -> tuple[np.ndarray, Borders]:
    """Two modes that meet share out their steps by a plane, if their flows then fit as well."""
    points = with_ones(smoothed_middles(data, labels, evidence_for(data, labels, curved=True)))
    borders: Borders = {}
    # A mode that sticks lies on a border, and not beside it.
    ties = find_ties(data, labels)[0]
    for a, b in neighbours(data, labels):
        if np.abs(ties[a] - ties[b]).max() > data.step:
            continue
        sides = np.where(np.isin(labels, (a, b)), labels == b, NO_MODE)
        trials = [
            (_misfit(data, _parted(sides, points, plane)), plane)
            for plane in _planes(data, sides, points)
        ]
        misfit, plane = min(trials, key=lambda trial: trial[0])
        if misfit < _misfit(data, sides) + _AS_WELL:
            labels = np.where(sides == NO_MODE, labels, np.where(points @ plane > 0, b, a))
            borders |= {(a, b): plane, (b, a): -plane}
    return labels, borders


def _planes(data: Excerpt, sides: np.ndarray, points: np.ndarray) -> Iterator[np.ndarray]:
    """The one that parts the steps as they are, and then those on which the two flows agree.

    To part the steps by that and fit the flows again is Breiman's search for a hinge.
    """
    some = _some(sides)
    yield border_of(data, sides, points)
    for _ in range(_ROUNDS):
        one, other = evidence_for(data, sides, curved=False)
        gap = np.roll(other.weights - one.weights, -1, axis=0)  # the constant comes last
        seam = seam_of(gap, points[some], sides[some])
        if not _has_both(data, sides := _parted(sides, points, seam)):
            return
    yield seam


def border_of(data: Excerpt, sides: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The plane that best parts the steps of side one from those of side zero."""
    return fit_border(points[_some(sides), :-1], sides[_some(sides)] == 1, data.step)


def _some(sides: np.ndarray) -> np.ndarray:
    own = np.flatnonzero(sides != NO_MODE)
    return own[:: 1 + len(own) // _POINTS]


def seam_of(gap: np.ndarray, points: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """The plane on which two velocities differ least, if they differ by `points @ gap`.

    It rises with these `depths` of the points.
    """
    seam = gap @ np.linalg.svd(points @ gap, full_matrices=False)[2][0]
    seam *= np.sign((points @ seam) @ (depths - depths.mean()))
    return seam / (np.abs(seam[:-1]).max() + 1e-30)


def _parted(sides: np.ndarray, points: np.ndarray, plane: np.ndarray) -> np.ndarray:
    return np.where(sides == NO_MODE, NO_MODE, points @ plane > 0)


def _has_both(data: Excerpt, sides: np.ndarray) -> bool:
    return all(np.sum(sides == side) > 2 * data.sizes[0] for side in (0, 1))


def _misfit(data: Excerpt, sides: np.ndarray) -> float:
    if not _has_both(data, sides):
        return np.inf
    modes = evidence_for(data, sides, curved=True)
    return float(np.average([m.misfit for m in modes], weights=[m.steps for m in modes]))
