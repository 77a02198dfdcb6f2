"""Interpolate a state between its readings, but not across a jump or a kink.

As in essentially non-oscillatory schemes, each value comes from the window of readings that a
polynomial fits best. If none that spans the hole fits, the motion on both sides is continued.
"""

import numpy as np

from chyll.data.filling.grid import Channel
from chyll.data.noise import FEWEST_LEVELS
from chyll.data.polynomials import fit_polynomials, in_pieces

_WIDTH, _DEGREE = 6, 3
# Readings up to the hole, and how much better than the central window such a one must fit.
_WINDOWS = {3: 1.0, 2: 1.3, 4: 1.3, 1: 2.0, 5: 2.0}
_PARTED = 2.0  # and the same for the two sides apart
_SIDE = 4, 2  # the width and degree of the windows that they are judged by
_SIDES = ((2, 1), (4, 1), (3, 2), (6, 2), (4, 3))  # the widths and degrees that may continue one
_HOPELESS = 8.0  # in usual misfits
_TRIALS = 2000
_MEETING = 3.0  # in half holes from the middle of the hole: how far off two sides may cross


def interpolate(channel: Channel) -> tuple[np.ndarray, np.ndarray]:
    """The value on each row, and whether the row may lie on either side of a jump."""
    t, values, at = channel.t, channel.values, channel.at
    x, unsure = np.interp(at, t, values), np.zeros(len(at), bool)
    rows = np.flatnonzero((t[channel.before] < at) & (channel.before < len(t) - 1))
    left = channel.before[rows]
    if len(np.unique(values)) < FEWEST_LEVELS:
        x[rows], unsure[rows] = values[left], values[left] != values[left + 1]
        return x, unsure
    some = np.arange(0, len(t), 1 + len(t) // _TRIALS)
    if not (len(rows) and (usual := _usual_misfit(channel, some, _WIDTH, _DEGREE))):
        return x, unsure
    least = np.full(len(rows), np.inf)
    for behind, handicap in _WINDOWS.items():
        own = np.flatnonzero(least > handicap * usual)
        firsts, read = left[own] + 1 - behind, ~np.isnan(channel.on_rows[rows[own]])
        value, misfit = _fit(channel, firsts, _WIDTH, _DEGREE, at[rows[own]])
        # A row that stands for a reading keeps that reading's own miss, which is its noise.
        nearer = left[own] + (2 * at[rows[own]] > t[left[own]] + t[left[own] + 1])
        fitted = _fit(channel, firsts[read], _WIDTH, _DEGREE, t[nearer[read]])[0]
        value[read] += values[nearer[read]] - fitted
        cost = handicap * (misfit + usual)
        own, value, cost = (part[cost < least[own]] for part in (own, value, cost))
        least[own], x[rows[own]] = cost, value
    rows, left, least = (part[least > _PARTED * usual] for part in (rows, left, least))
    # A window that misses by more than the state moves in the hole is worse than a straight line.
    straight = np.abs(values[left + 1] - values[left]) + _HOPELESS * usual
    lost, least = rows[least > straight], np.minimum(least, straight)
    x[lost], unsure[lost] = np.interp(at[lost], t, values), True
    sides = np.array([_fit(channel, left + k, *_SIDE, at[rows])[1] for k in (1 - _SIDE[0], 1)])
    worse = np.where(np.isinf(sides), sides.min(axis=0), sides).max(axis=0)
    parted = _PARTED * usual * (1 + worse / _usual_misfit(channel, some, *_SIDE)) < least
    rows, left = rows[parted], left[parted]
    x[rows], unsure[rows] = _continued(channel, left, at[rows], *_best_side(channel, some))
    return x, unsure


def _usual_misfit(channel: Channel, some: np.ndarray, width: int, degree: int) -> float:
    """Zero if no stretch is as long as a window."""
    misfits = _fit(channel, some, width, degree, channel.t[some])[1]
    misfits = misfits[np.isfinite(misfits)]
    return float(np.median(misfits) + 1e-9 * np.ptp(channel.values)) if len(misfits) else 0.0


def _continued(
    channel: Channel, left: np.ndarray, at: np.ndarray, width: int, degree: int
) -> tuple[np.ndarray, np.ndarray]:
    """The two sides of a kink meet. Those of a jump do not, and each takes half of the hole."""
    ends = channel.t[left], channel.t[left + 1]
    sides = []
    for first, edge in ((left + 1 - width, left), (left + 1, left + 1)):
        fits = [_fit(channel, first, width, degree, times) for times in (*ends, at)]
        sides.append([np.where(np.isinf(miss), channel.values[edge], x) for x, miss in fits])
    early, late, _ = np.subtract(sides[0], sides[1])
    meets = np.abs(early + late) < _MEETING * np.abs(early - late)
    share = np.where(meets, early, 0.5) / np.where(meets, early - late, 1)
    return np.where(at <= ends[0] + share * (ends[1] - ends[0]), sides[0][2], sides[1][2]), ~meets


def _best_side(channel: Channel, some: np.ndarray) -> tuple[int, int]:
    """The way of continuing the motion that best foretells `some` of the readings."""

    def miss(side: tuple[int, int]) -> float:
        value = _fit(channel, some - side[0], *side, channel.t[some])[0]
        return float(np.quantile(np.abs(value - channel.values[some]), 0.6))

    return min(_SIDES, key=miss)


def _fit(
    channel: Channel, firsts: np.ndarray, width: int, degree: int, at: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The value `at` one time for each window, and its misfit: infinite if it leaves a stretch."""
    value, misfit = np.zeros(len(firsts)), np.full(len(firsts), np.inf)
    stretch = channel.stretch
    own = np.flatnonzero((firsts >= 0) & (firsts + width <= len(stretch)))
    own = own[stretch[firsts[own]] == stretch[firsts[own] + width - 1]]
    for part in in_pieces(own, width * (degree + 4)):
        index = firsts[part, None] + np.arange(width)
        fit = fit_polynomials(
            channel.t[index] - at[part, None], channel.values[index, None], degree
        )
        value[part], misfit[part] = fit.value[:, 0], np.abs(fit.misses).sum(axis=(1, 2))
    return value, misfit
