"""Find the columns that stick in a mode, or slide along with others."""

import numpy as np

from chyll.automaton.learning.modes.excerpt import NO_MODE, Excerpt, inner
from chyll.automaton.learning.regression import with_ones

_ROUNDING = 3e-4  # of a step
_MOST, _NOISE_ALONE = 0.9, 2.2  # noise keeps that share of the steps within 1.65 deviations
_FEWEST = 10  # steps


def split_by_stops(data: Excerpt, labels: np.ndarray) -> np.ndarray:
    """A column that sticks at both ends of its travel may do so under one flow, in two modes."""
    parted, steps = labels.copy(), inner(labels)
    for values, noise in zip(data.x.T, data.noise + _ROUNDING * data.step, strict=True):
        high = values > (values.min() + values.max()) / 2
        stuck = [
            _are_stops(values[(steps == mode) & high], values[(steps == mode) & ~high], noise)
            for mode in range(labels.max() + 1)
        ]
        # One that has only two values in every mode does not travel.
        for mode in np.flatnonzero(stuck) if not all(stuck) else ():
            parted[(labels == mode) & high] = parted.max() + 1
    return parted


def _are_stops(upper: np.ndarray, lower: np.ndarray, noise: float) -> bool:
    """Noise puts a column that sticks in the middle of its travel on both sides, too."""
    still = _is_still(upper, noise) and _is_still(lower, noise)
    return bool(still and np.median(upper) - np.median(lower) > 2 * _NOISE_ALONE * noise)


def _is_still(values: np.ndarray, noise: float) -> bool:
    return bool(
        len(values) > _FEWEST
        and np.quantile(np.abs(values - np.median(values)), _MOST) < _NOISE_ALONE * noise
    )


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
                kept = gaps <= np.quantile(gaps, _MOST)
            if gaps[kept].max() < _NOISE_ALONE * np.linalg.norm(plane * noise):
                ties[column] = plane
                break
        else:
            free.append(column)
    return ties
