"""Find the positions that return to the same two ends more exactly than a free run can."""

from collections.abc import Sequence

import numpy as np

from chyll.automaton.learning.hidden.descent import Fit, judged
from chyll.automaton.learning.hidden.pieces import Stretch
from chyll.automaton.stroke import Stroke
from chyll.core.maps import single
from chyll.core.simulator import FAR

_ROUNDING = 1e-6  # in deviations: a drift that single precision cannot tell
_ASTRAY = 0.01  # of the travel: a drift that would hide which turns repeat


def stroke_of(fit: Fit, stretches: Sequence[Stretch]) -> Stroke | None:
    record = fit.record
    squares = np.sum(fit.errors**2 * record.weights, axis=(0, 1)) / record.counts
    drifts = np.sqrt(np.maximum(squares - record.noise**2, 0))
    travels = record.moves(fit.readings).sum(axis=1).mean(axis=0)
    ends = {}
    for column in np.flatnonzero(_keeps_shifts(fit)).tolist():
        series = [own.y[own.known[:, column] > 0, column] for own in stretches]
        lows, highs = (_two_peaks([side * y for y in series]) for side in (-1, 1))
        if max(np.ptp(lows), np.ptp(highs), _ROUNDING) < drifts[column] < _ASTRAY * travels[column]:
            ends[column] = -lows[0], highs[0]
    parts = list(ends.values()), drifts[list(ends)], travels[list(ends)]
    return Stroke(tuple(ends), *map(single, parts)) if ends else None


def _keeps_shifts(fit: Fit) -> np.ndarray:
    """For each column, whether its sensor reads a state as it is, which nothing draws back."""
    values, weights = fit.draft.values, fit.record.weights
    starts, read, shift = values["starts"], weights.shape[2], 0.01
    drafts = (
        fit.draft.starting(starts + shift * own[:, None]) for own in np.eye(read, len(starts))
    )
    moves = np.array([own.errors - fit.errors for own in judged(drafts, fit.record)])
    kept = np.einsum("cptc,ptc->c", moves, weights) / fit.record.counts / shift
    plain = (values["folded"] == 0) & (np.abs(values["ranges"]) >= FAR).all(axis=0)
    return plain & (kept > 0.5)


def _two_peaks(series: list[np.ndarray]) -> np.ndarray:
    """The highest of the visits to the upper half of the range, and the next or else the middle."""
    every = np.concatenate(series)
    middle = (every.min() + every.max()) / 2
    visits = [own for y in series for own in np.split(y, np.flatnonzero(np.diff(y > middle)) + 1)]
    return np.sort([middle, *(own.max(initial=middle) for own in visits)])[:-3:-1]
