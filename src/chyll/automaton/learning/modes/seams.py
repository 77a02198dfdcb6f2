"""Put a guard where the flows on its two sides agree, if the data allow that.

There a simulation has no slope in the guard's weights, so a fit places it badly. The flows, which
all their steps determine, place it well.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from chyll.automaton.learning.modes.borders import seam_of
from chyll.automaton.learning.modes.shooting import Fit, descended
from chyll.automaton.learning.regression import with_ones

_NEARLY = 0.85  # the share of the steps that the seam must leave on their side
_ROUNDS = 3


def with_seams(fit: Fit, allowed: float) -> Fit:
    """Each may add so much to the cost."""
    for pair in np.unique(np.sort(np.c_[fit.sketch.sources, fit.sketch.targets]), axis=0).tolist():
        if (held := _on_seam(fit, *pair)) and (held := _on_seam(descended(held, _ROUNDS), *pair)):
            fit = held if held.cost(fit.deviation) < fit.cost(fit.deviation) + allowed else fit
    return fit


def _on_seam(fit: Fit, a: int, b: int) -> Fit | None:
    """With the guards between two modes there, and no longer free."""
    sketch, seen = fit.sketch, fit.shots.seen
    edges = np.flatnonzero(
        np.isin(sketch.sources, (a, b)) & (sketch.sources + sketch.targets == a + b)
    )
    if a == b or sketch.sampled[edges].any() or sketch.resets[edges].any():
        return None
    middle = with_ones(np.vstack([sketch.departures[k] for k in edges])).mean(axis=0)
    point, modes, own = np.array([middle, middle]), np.array([a, b]), np.isin(seen.labels, (a, b))
    slopes = np.subtract(*sketch.jacobian(point, modes))
    gap = np.c_[
        slopes, np.subtract(*sketch.velocity(point, modes))[: len(slopes)] - slopes @ middle
    ]
    points, beyond = with_ones(seen.points[own]), seen.labels[own] == b
    seam = seam_of(gap.T, points, beyond)
    if np.mean((points @ seam > 0)[beyond]) + np.mean((points @ seam < 0)[~beyond]) < 2 * _NEARLY:
        return None
    weights = sketch.with_weights(np.full(len(sketch.weights), np.nan))
    weights.guards[edges] = np.where(sketch.targets[edges, None] == b, seam, -seam)
    wanted = weights.weights
    fixed = ~np.isnan(wanted)
    basis = fit.basis @ null_space(fit.basis[fixed[fit.free]])
    sketch = sketch.with_weights(np.where(fixed, wanted, sketch.weights))
    return replace(fit, sketch=sketch, basis=basis).moved(np.zeros(len(fit.free)), fit.starts)
