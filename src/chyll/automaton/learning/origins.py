"""What the states of a fit say about where a later run may start."""

import numpy as np

from chyll.automaton.learning.regression import with_ones
from chyll.automaton.origin import Origin
from chyll.core.maps import single

_ANCHORS = 6
_FAR_OFF = 0.9  # a quantile


def origin_of(x: np.ndarray, full: np.ndarray, misfit: np.ndarray) -> Origin:
    """The states `x` showed as the columns and rates `full`.

    The first anchor is the most usual state, and each other lies far from those before it.
    """
    strengths, axes = np.linalg.eigh(np.atleast_2d(np.cov(x.T)))
    whitened = axes / np.sqrt(strengths.clip(0) + 1e-6)
    white = (x - x.mean(axis=0)) @ whitened
    anchors = [np.linalg.norm(white, axis=1).argmin()]
    for _ in range(_ANCHORS - 1):
        apart = np.linalg.norm(white[:, None] - white[anchors], axis=2).min(axis=1)
        anchors.append(np.argsort(apart)[int(_FAR_OFF * len(apart))])
    whitened = np.vstack([whitened, -x.mean(axis=0) @ whitened])
    guess = np.linalg.lstsq(with_ones(full), x)[0]
    return Origin(*map(single, (whitened, x[anchors], guess, misfit)))
