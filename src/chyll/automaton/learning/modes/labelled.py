"""What labels tell: each mode's flow, the columns that stick in it, and how long it has lasted."""

from dataclasses import dataclass, replace

import numpy as np

from chyll.automaton.learning.modes.borders import Borders
from chyll.automaton.learning.modes.evidence import FINE, evidence_for, smoothed, stacked_weights
from chyll.automaton.learning.modes.excerpt import NO_MODE, Excerpt, ranges, stretches
from chyll.automaton.learning.modes.sketch import Sketch
from chyll.automaton.learning.modes.ties import find_ties

_TURN = 0.35  # in radians: the most that one Runge-Kutta step follows well
_MOST_PARTS = 4


@dataclass(frozen=True, eq=False)
class Labelled:
    """The `points` of the rows, less noisy and with the ages of their modes.

    An age is `known` unless its run began in that mode. A column that sticks, or slides along with
    others, is tied: for each mode and column, `ties` has the plane in which it does, or else zeros.
    """

    data: Excerpt
    labels: np.ndarray
    points: np.ndarray
    known: np.ndarray
    flows: Sketch
    ties: np.ndarray
    borders: Borders

    @property
    def tied(self) -> np.ndarray:
        """(modes, states and inputs)"""
        return np.abs(self.ties).sum(axis=2) > 0


def labelled(data: Excerpt, labels: np.ndarray, curved: bool, borders: Borders) -> Labelled:
    ties, off = find_ties(data, labels)
    data = data.richer
    labels = np.where(off, NO_MODE, labels)
    weights = stacked_weights(
        evidence_for(data, labels, curved, FINE, np.abs(ties).sum(axis=2) > 0)
    )
    size = weights.shape[2]
    weights -= weights @ ties[:, :size, :size].mT  # no flow leaves its planes
    ages, known = _ages(data, labels)
    points = np.column_stack([smoothed(data, labels, weights), data.u, ages])
    width, none = points.shape[1] + 1, np.zeros(0, int)
    edges = none, none, none > 0, np.zeros((0, width)), none, np.zeros((0, width, size))
    factors = data.factors[: weights.shape[1]]
    factors = factors[:, (factors >= 0).any(axis=0)]
    flows, some = Sketch(factors, weights, *edges, [], 1), np.flatnonzero(labels != NO_MODE)[::16]
    slopes = flows.jacobian(points[some], labels[some])[..., :size]
    turn = np.quantile(np.abs(np.linalg.eigvals(slopes)).max(axis=1), 0.98) * data.step
    flows = replace(flows, parts=int(np.clip(np.ceil(turn / _TURN), 1, _MOST_PARTS)))
    return Labelled(data, labels, points, known, flows, ties, borders)


def _ages(data: Excerpt, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    firsts, lasts = stretches(labels)
    previous = np.r_[0, lasts[:-1]]
    joined = np.r_[False, data.run[firsts[1:]] == data.run[lasts[:-1]]]
    begun = np.where(joined, (data.clock[firsts] + data.clock[previous]) / 2, data.clock[firsts])
    rows, ages, known = ranges(firsts, lasts - firsts), 0 * data.dt, np.zeros(len(labels), bool)
    ages[rows] = data.clock[rows] - np.repeat(begun, lasts - firsts)
    known[rows] = np.repeat(joined, lasts - firsts)
    return ages, known
