"""Find the columns that stick in a mode, or slide along with others."""

import numpy as np

from chyll.automaton.learning.modes.excerpt import NO_MODE, Excerpt, inner
from chyll.automaton.learning.regression import with_ones

_ROUNDING = 3e-4  # of a step


def split_by_ties(data: Excerpt, labels: np.ndarray) -> np.ndarray:
    """A mode that sticks has slopes to spare, with which it may have taken in a rare other one."""
    off = find_ties(data, labels)[1]
    return np.where(off & (labels != NO_MODE), labels + labels.max() + 1, labels)


def find_ties(data: Excerpt, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each mode's ties, and the steps that are off those of theirs."""
    rows = np.hstack([data.x, data.u])
    noise = np.r_[data.noise, np.zeros(data.u.shape[1] + 1)] + _ROUNDING * data.step
    ties = np.array([_ties(rows[inner(labels) == k], noise) for k in range(labels.max() + 1)])
    gaps = np.einsum("rkp,rp->rk", ties[labels], with_ones(data.middles))
    return ties, (np.abs(gaps) > 6 * np.linalg.norm(ties * noise, axis=2)[labels]).any(axis=1)


def _ties(points: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Each tied column less its value, which is a constant or follows from earlier free columns."""
    points, width = with_ones(points), points.shape[1]
    ties, free = np.zeros((width, width + 1)), [width]
    for column in range(width):
        for basis in ([width], free):
            plane, kept = np.eye(width + 1)[column], np.ones(len(points), bool)
            for _ in range(3):
                plane[basis] = -np.linalg.lstsq(points[kept][:, basis], points[kept, column])[0]
                gaps = np.abs(points @ plane)
                kept = gaps <= np.quantile(gaps, 0.9)
            # Noise alone gives 1.65.
            if gaps[kept].max() < 2.2 * np.linalg.norm(plane * noise):
                ties[column] = plane
                break
        else:
            free.append(column)
    return ties
