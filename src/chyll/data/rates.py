"""Complete a record of positions with their rates. No estimate reaches across a jump."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from chyll.data.marked import Marked
from chyll.data.polynomials import Local, fit_polynomials, in_pieces

_WIDTHS = (5, 7, 9, 13, 19, 27, 39)
_TRIALS = 4000
_STILL_NOISE = 1.35  # a wider window may miss its samples by this much more than a narrow one
_LONGEST_RINGING = 16  # rows
_SHAKING = 1.6
_SAME = 0.25  # a column that is this close to a rate, in its own deviations, is that rate


class _Stretches(NamedTuple):
    """All rows end to end, each with the first and last row of its smooth stretch."""

    t: np.ndarray
    x: np.ndarray
    first: np.ndarray
    last: np.ndarray

    def fit(self, rows: np.ndarray, width: int, degree: int) -> Local:
        first = np.clip(rows - width // 2, self.first[rows], self.last[rows] - width + 1)
        index = first[:, None] + np.arange(width)
        return fit_polynomials(self.t[index] - self.t[rows, None], self.x[index], degree)

    def scatter(self, rows: np.ndarray, width: int) -> np.ndarray:
        """Each column's usual deviation from a cubic around these rows."""
        misses = self.fit(rows[:: 1 + len(rows) // _TRIALS], width, 3).misses
        return np.sqrt(np.sum(misses**2, axis=1) / (width - 4)).mean(axis=0) + 1e-300


def with_rates(marked: Marked) -> Marked:
    """Add a rate for each moving column, unless the data hold it already or it is one."""
    stretches = _stretches(marked)
    lengths = stretches.last - stretches.first + 1
    width = _width(stretches, lengths)
    if width > _WIDTHS[0] and not marked.certain:
        marked = _lengthened(marked, _ringing(stretches, marked, width))
        stretches = _stretches(marked)
        lengths = stretches.last - stretches.first + 1
    rates = np.zeros_like(stretches.x)
    widths = np.minimum(lengths, width)
    for size in np.unique(widths[widths > 1]).tolist():
        degree = size - 1 if width == _WIDTHS[0] else min(3, max(size // 3, 1))
        for rows in in_pieces(np.flatnonzero(widths == size), size * (rates.shape[1] + 5)):
            rates[rows] = stretches.fit(rows, size, degree).slope
    rated = _needing_rates(stretches.x[lengths > 1], rates[lengths > 1], marked.modes)
    step = np.median(np.concatenate([np.diff(run.t) for run in marked.runs]))
    # Three times the deviation of a cubic's slope in the middle of its window, since it is worse
    # at the ends and alike from one row to the next.
    noise = marked.noise[rated] * 3 * np.sqrt(75 / width**3) / step
    parts = np.split(rates[:, rated], np.cumsum([len(run) for run in marked.runs])[:-1])
    runs = [
        replace(run, x=np.hstack([run.x, part]))
        for run, part in zip(marked.runs, parts, strict=True)
    ]
    return replace(marked, runs=runs, noise=np.r_[marked.noise, noise], rated=tuple(rated))


def _stretches(marked: Marked) -> _Stretches:
    ends = np.concatenate([np.append(run.jump | run.broken, True) for run in marked.runs])
    lasts = np.flatnonzero(ends)
    stretch = np.searchsorted(lasts, np.arange(len(ends)))
    return _Stretches(
        np.concatenate([run.t - run.t[0] for run in marked.runs]),
        np.concatenate([marked.angles.unwrap(run.x) for run in marked.runs]),
        np.r_[0, lasts + 1][stretch],
        lasts[stretch],
    )


def _width(stretches: _Stretches, lengths: np.ndarray) -> int:
    """The widest window in which a cubic still misses the samples by their noise alone."""
    best, narrow = _WIDTHS[0], None
    for width in _WIDTHS[1:]:
        rows = np.flatnonzero(lengths >= width)
        if len(rows) < len(lengths) / 2:
            break
        scatter = stretches.scatter(rows, width)
        if narrow is None:
            narrow, rough = scatter, scatter > 1e-7 * stretches.x.std(axis=0) + 1e-300
            if not rough.any():
                break
        elif np.median((scatter / narrow)[rough]) > _STILL_NOISE:
            break
        else:
            best = width
    return best


def _ringing(stretches: _Stretches, marked: Marked, width: int) -> int:
    """For how many rows after a jump the samples still shake."""
    lengths = stretches.last - stretches.first + 1
    jump = np.concatenate([np.append(run.jump, False) for run in marked.runs])
    landings = np.flatnonzero(jump) + 1
    landings = landings[lengths[landings] >= width + _LONGEST_RINGING]
    if not len(landings):
        return 0
    longest = min(_LONGEST_RINGING, int(np.median(lengths[landings])) // 6)
    calm = stretches.scatter(np.flatnonzero(lengths >= width), width)
    for rows in range(longest):
        if (stretches.scatter(landings + rows + width // 2, width) < _SHAKING * calm).all():
            return rows
    return longest


def _lengthened(marked: Marked, rows: int) -> Marked:
    runs = []
    for run in marked.runs:
        jump = np.convolve(run.jump, np.ones(rows + 1))[: len(run.jump)] > 0
        runs.append(replace(run, jump=jump & ~run.broken))
    return replace(marked, runs=runs)


def _needing_rates(x: np.ndarray, rates: np.ndarray, modes: np.ndarray) -> list[int]:
    x, rates = (values[:: 1 + len(values) // _TRIALS] for values in (x, rates))
    if not len(x):
        return []
    # A constant rate is no state: it would be all rounding error.
    needed = np.ptp(rates, axis=0) > 1e-5 * np.abs(rates).max(axis=0)
    needed[modes] = False
    for column in np.flatnonzero(needed):
        same = np.median(np.abs(x - rates[:, [column]]), axis=0) < _SAME * np.median(
            np.abs(x - np.median(x, axis=0)), axis=0
        )
        if same.any():
            needed[column] = needed[same] = False
    return np.flatnonzero(needed).tolist()
