"""Set to zero the weights that the data do not need, and equal those that modes share.

Each such claim is tested against its standard error. Every one that holds sharpens the rest.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.linalg import null_space, orth

from chyll.automaton.learning.modes.shooting import Fit, best_step, descended

PLAUSIBLE = 3.2  # standard errors
_VAGUE = 0.05  # a guard's weight that is known no better than this is left as it was found


def pruned(fit: Fit) -> Fit:
    step, weights = best_step(fit), fit.sketch.weights[fit.free]
    first, second, signs, of_guard = _claims(fit)
    # A last weight that is always zero makes a claim of zero one of equality.
    values, covariance = np.append(weights + step.change, 0), np.pad(step.covariance, (0, 1))
    least, held = 1e-7 * np.abs(np.diag(covariance)[[first, second]]).sum(axis=0) + 1e-300, []
    for _ in weights:
        variance = covariance[first, first] + covariance[second, second]
        variance -= 2 * signs * covariance[first, second]
        gaps, open_ = values[first] - signs * values[second], variance > least
        scores = np.where(open_ & ~(of_guard & (variance > _VAGUE**2)), gaps**2, np.inf)
        scores /= np.maximum(variance, least)
        if not scores[k := scores.argmin()] < PLAUSIBLE**2:
            break
        claim = np.zeros(len(values))
        claim[[first[k], second[k]]] = 1, -signs[k]
        gain = covariance @ claim / variance[k]
        values, covariance = (
            values - gain * gaps[k],
            covariance - np.outer(gain, gain * variance[k]),
        )
        held.append(claim[:-1])
    if not held:
        return fit
    basis = orth(fit.basis @ null_space(np.array(held) @ fit.basis))
    basis[np.abs(basis).max(axis=1, initial=0) < 1e-9] = 0
    simple = step.taken(replace(fit, basis=basis), basis @ (basis.T @ values[:-1]) - weights)
    simple, deviation = descended(simple, 4), fit.deviation
    allowed = PLAUSIBLE**2 * len(held) + 0.01 * fit.cost(deviation)
    return simple if simple.cost(deviation) < fit.cost(deviation) + allowed else fit


def _claims(fit: Fit) -> tuple[np.ndarray, ...]:
    """Each says that one free weight is a sign times another, and whether they are a guard's."""
    sketch, slot = fit.sketch, fit.sketch.slots(fit.free)
    claims = [(k, -1, 0, False) for k in np.r_[slot.flows.ravel(), slot.resets.ravel()]]
    claims += [(k, -1, 0, True) for k in slot.guards[:, :-1].ravel()]
    for a, b in combinations(slot.flows, 2):
        claims += [(i, j, 1, False) for i, j in zip(a.ravel(), b.ravel(), strict=True) if j >= 0]
    pivots = np.argmax((slot.guards < 0) & (sketch.guards != 0), axis=1)
    for a, b in combinations(range(len(pivots)), 2):
        if pivots[a] == pivots[b]:
            sign = np.sign(sketch.guards[[a, b], pivots[a]].prod())
            claims += [(i, j, sign, True) for i, j in slot.guards[[a, b]].T if j >= 0]
    return tuple(map(np.array, zip(*(claim for claim in claims if claim[0] >= 0), strict=True)))
