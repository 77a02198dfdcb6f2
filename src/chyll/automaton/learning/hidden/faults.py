"""The rows that a free run need not meet."""

import numpy as np
from scipy.ndimage import binary_dilation

from chyll.automaton.learning.regression import with_ones
from chyll.data.jumps.motion import spans
from chyll.data.samples import Samples

_LAGS = 4
_LARGE, _ODD = 0.995, 2  # a quantile of the misses, and a multiple of it


def faulty_rows(samples: Samples, ends: np.ndarray) -> np.ndarray:
    """Those inside a glitch, unless the rows and inputs before foretell them about as usual.

    Glitches are found by the speed alone, and a fast ringing can pass for one. A model would then
    be free to do anything there. The steps that are `ends` lead nowhere.
    """
    broken = ~(samples.smooth | samples.jump | ends)
    faulty, y = broken & np.roll(broken, 1), samples.x[:, : samples.recorded]
    early = np.any([np.roll(ends, lag) for lag in range(1, _LAGS + 1)], axis=0)
    sound = ~(early | binary_dilation(faulty, iterations=_LAGS))
    if not faulty.any() or sound.sum() < 10 * _LAGS * (y.shape[1] + samples.u.shape[1]):
        return faulty
    before = [np.roll(own, lag, axis=0) for own in (y, samples.u) for lag in range(1, _LAGS + 1)]
    causes = with_ones(np.hstack(before))
    misses = np.abs(y - causes @ np.linalg.lstsq(causes[sound], y[sound])[0])
    odd = early | (misses > _ODD * np.quantile(misses[sound], _LARGE, axis=0)).any(axis=1)
    for first, stop in spans(faulty):
        faulty[first:stop] = odd[first : stop + 1].any()
    return faulty
