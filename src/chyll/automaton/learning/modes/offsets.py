"""Shift the guards that are met only at samples, so that a simulation has no slope in them.

Such are sampled guards, and the release of a mode in which nothing but the input moves. Under
noise, the labels put those a few steps off.
"""

import numpy as np

from chyll.automaton.learning.modes.shooting import Fit, descended

_SHIFTS = (0.1, 0.03, 0.01)  # in deviations
_WORTHWHILE = 10.0  # a fall in the cost
_ROUNDS = 3


def with_offsets(fit: Fit) -> Fit:
    sketch, first, deviation = fit.sketch, fit, fit.deviation
    if fit.shots.seen.data.is_clean:
        return fit
    # Guards in one plane share a direction, in which any of them may give a slope.
    slopes = np.abs(fit.misses.slopes[..., : len(fit.free)]).sum(axis=(0, 1, 2))
    sloped = np.append(np.abs(fit.basis) @ (slopes @ np.abs(fit.basis)) > 0, False)
    on_state = sketch.guards[:, : len(deviation)].any(axis=1)
    for edge in np.flatnonzero(on_state & ~sloped[sketch.slots(fit.free).guards[:, -1]]).tolist():
        for shift in _SHIFTS:
            trials = [_shifted(fit, edge, way) for way in (shift, -shift)]
            best = min(trials, key=lambda trial: trial.cost(deviation))
            fit = best if best.cost(deviation) < fit.cost(deviation) - _WORTHWHILE else fit
    return fit if fit is first else descended(fit, _ROUNDS)


def _shifted(fit: Fit, edge: int, shift: float) -> Fit:
    guards = fit.sketch.guards.copy()
    guards[edge, -1] += shift
    return descended(fit.with_guards(guards), 1)
