"""Shift the guards that are met only at samples, so that a simulation has no slope in them.

Such are sampled guards, and the release of a mode in which nothing but the input moves. Under
noise, the labels put those a few steps off.
"""

from functools import reduce

import numpy as np

from chyll.automaton.learning.modes.shooting import Fit, descended

_SHIFTS = (0.2, 0.1, 0.04, 0.015)  # in deviations
_WORTHWHILE = 5.0  # a fall in the cost
_PASSES, _ROUNDS = 2, 4


def with_offsets(fit: Fit) -> Fit:
    """The starts hold each guard near its old place, so they follow it, and it is tried again."""
    edges = [] if fit.shots.seen.data.is_clean else _without_slope(fit)
    for _ in range(_PASSES):
        if (trial := reduce(_scanned, edges, fit)) is fit:
            break
        trial = descended(trial, _ROUNDS)
        if not trial.cost(fit.deviation) < fit.cost(fit.deviation):
            break
        fit = trial
    return fit


def _without_slope(fit: Fit) -> list[int]:
    """Guards in one plane share a direction, in which any of them may give a slope."""
    slopes = np.abs(fit.misses.slopes[..., : len(fit.free)]).sum(axis=(0, 1, 2))
    sloped = np.append(np.abs(fit.basis) @ (slopes @ np.abs(fit.basis)) > 0, False)
    on_state = fit.sketch.guards[:, : fit.sketch.flows.shape[2]].any(axis=1)
    return np.flatnonzero(on_state & ~sloped[fit.sketch.slots(fit.free).guards[:, -1]]).tolist()


def _scanned(fit: Fit, edge: int) -> Fit:
    """By the samples alone, since any shift breaks the joints until the starts have moved."""
    deviation, offset = fit.deviation, np.zeros_like(fit.sketch.guards)
    offset[edge, -1] = 1
    for shift in _SHIFTS:
        trials = (fit.with_guards(fit.sketch.guards + way * offset) for way in (shift, -shift))
        best = min(trials, key=lambda trial: trial.costs(deviation)[0])
        fit = best if best.costs(deviation)[0] < fit.costs(deviation)[0] - _WORTHWHILE else fit
    return fit
