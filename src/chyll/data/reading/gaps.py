"""Where a recording pauses."""

import numpy as np

from chyll.data.filling.grid import LONGEST_STEP

# Adaptive solvers lengthen their step up to tenfold at once.
_GROWTH = 12


def find_gaps(ticks: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Which rows come after a gap, given rising `ticks` and a mark on each run's first row.

    The pieces are searched again until none has a gap, so runs that were read and then saved
    are read back as they are.
    """
    gaps = np.zeros_like(starts)
    steps = np.diff(ticks, prepend=ticks[:1]).astype(float)
    steps[starts] = np.nan
    firsts = np.flatnonzero(starts)
    uneven = np.fmax.reduceat(steps, firsts) > LONGEST_STEP * np.fmin.reduceat(steps, firsts)
    pieces = list(zip(firsts[uneven], np.append(firsts[1:], len(ticks))[uneven], strict=True))
    while pieces:
        first, stop = pieces.pop()
        if stop - first > 3 and (cuts := first + 1 + _long_steps(steps[first + 1 : stop])).size:
            gaps[cuts] = True
            pieces += zip([first, *cuts], [*cuts, stop], strict=True)
    return gaps


def _long_steps(steps: np.ndarray) -> np.ndarray:
    ordered = np.sort(steps)
    median, long = ordered[(len(steps) - 1) // 2], ordered[(len(steps) - 1) * 9 // 10]
    if np.mean(np.abs(steps - median) <= median / 4) >= 2 / 3:
        return np.flatnonzero(steps > (LONGEST_STEP + 0.01) * median)
    # Without a steady rate, a gap must stand out from the long steps and from its neighbours.
    beside = np.maximum(np.r_[0, steps[:-1]], np.r_[steps[1:], 0])
    return np.flatnonzero(steps > _GROWTH * np.maximum(long, beside))
