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

_NEAR = 0.4  # of the spread of the depths: how far a seam may be from its guard
_ROUNDS = 3


def with_seams(fit: Fit, allowed: float) -> Fit:
    """Each may add so much to the cost."""
    for edges in _two_ways(fit):
        if (held := _on_seam(fit, edges)) and (held := _on_seam(descended(held, _ROUNDS), edges)):
            fit = held if held.cost(fit.deviation) < fit.cost(fit.deviation) + allowed else fit
    return fit


def _two_ways(fit: Fit) -> list[list[int]]:
    """Each mere switch, with any way back across the same plane."""
    sketch, groups = fit.sketch, []
    plain = ~(sketch.sampled | sketch.resets.any(axis=(1, 2)) | (sketch.guards[:, -2] != 0))
    for k in np.flatnonzero(plain).tolist():
        back = (sketch.sources == sketch.targets[k]) & (sketch.targets == sketch.sources[k])
        back &= plain & np.isclose(sketch.guards, -sketch.guards[k]).all(axis=1)
        groups += [] if back[:k].any() else [[k, *np.flatnonzero(back).tolist()]]
    return groups


def _on_seam(fit: Fit, edges: list[int]) -> Fit | None:
    """With their guards there, and no longer free. None if it is far from where they are."""
    sketch, seen, first = fit.sketch, fit.shots.seen, edges[0]
    modes = np.array([sketch.sources[first], sketch.targets[first]])
    middle = with_ones(np.vstack([sketch.departures[k] for k in edges])).mean(axis=0)
    both = np.array([middle, middle])
    slopes = np.subtract(*sketch.jacobian(both, modes))
    slopes[:, :-1] *= ~seen.tied[modes[0]]
    gap = np.subtract(*sketch.velocity(both, modes))[: len(slopes)] - slopes @ middle
    points = with_ones(seen.points[np.isin(seen.labels, modes)])
    depths = points @ sketch.guards[first]
    seam = seam_of(np.c_[slopes, gap].T, points, depths)
    if not np.abs(points @ seam - depths).mean() < _NEAR * depths.std():
        return None
    guards, slots = sketch.guards.copy(), sketch.slots(fit.free).guards[edges]
    guards[edges] = np.where(sketch.sources[edges, None] == modes[0], seam, -seam)
    basis = fit.basis @ null_space(fit.basis[slots[slots >= 0]])
    return replace(fit, basis=basis).with_guards(guards)
