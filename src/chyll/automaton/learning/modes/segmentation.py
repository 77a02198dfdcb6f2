"""Give each step the mode that explains it, with as few switches as the data allow.

This is Viterbi's algorithm. Each surviving path carries a Kalman filter of the sensor noise, so a
velocity that is wrong by less than the noise still shows after a few steps.
"""

import numpy as np

from chyll.automaton.learning.modes.evidence import Evidence, stacked_weights
from chyll.automaton.learning.modes.excerpt import NO_MODE, Excerpt
from chyll.automaton.learning.regression import with_ones

_SWITCH = 14.0  # minus twice the log of its chance in a step
_NEAR = 0.03  # in deviations
_LANE, _OVERLAP = 96, 16  # steps: lanes are labelled side by side


def segmented(data: Excerpt, modes: list[Evidence]) -> tuple[np.ndarray, float]:
    """The labels and their cost. A step with a jump, a glitch or parts of two modes has none."""
    weights, count = stacked_weights(modes), len(data.x)
    index = np.arange(-_OVERLAP, _LANE + _OVERLAP)[:, None] + np.arange(0, count, _LANE)
    index = index.clip(-1, count - 1)  # the last step is never whole
    explained = weights.transpose(2, 0, 1) @ data.effects[index, : weights.shape[1]].mT[:, None]
    misses = (data.change[index].mT[:, :, None] - explained).astype(np.float32)
    errors = np.transpose([mode.error for mode in modes])[..., None].astype(np.float32)
    noise = (data.noise**2)[:, None, None].astype(np.float32)
    read = np.roll(data.known, -1, axis=0)[index].astype(np.float32)  # at the end of each step
    anything = _SWITCH + read @ (1 + np.log(data.step**2 + 4 * data.noise**2)).astype(np.float32)
    remote = np.array([_remoteness(data, mode) for mode in modes], np.float32)[:, index]
    steps = misses, remote.swapaxes(0, 1), data.whole[index], read.mT[:, :, None], anything
    labels, costs = _likeliest(list(zip(*steps, strict=True)), errors, noise, data.step**2)
    return labels[_OVERLAP:-_OVERLAP].T.ravel()[:count], sum(costs[_OVERLAP:-_OVERLAP])


def _remoteness(data: Excerpt, mode: Evidence) -> np.ndarray:
    """A small cost for a step that is far from the mode's others.

    A mode in which a column sticks has slopes to spare, and would use them on its neighbours.
    """
    size = data.sizes[0]
    spread = mode.gram[:size, :size] / mode.gram[0, 0] + _NEAR**2 * np.eye(size)
    points = with_ones(data.middles)[:, data.factors[:size, -1]]
    return np.log(np.sum(points @ np.linalg.inv(spread) * points, axis=1) + size) / 2


def _likeliest(
    steps: list[tuple], errors: np.ndarray, noise: np.ndarray, vague: float
) -> tuple[np.ndarray, list[float]]:
    """The misses of each step are (n, modes, lanes). One of no mode costs `anything`.

    A column that is not `read` costs nothing, and carries its miss on to its next reading. As a
    start, it is as uncertain as the variance `vague`.
    """
    carry = np.zeros_like(steps[0][0])
    cost, doubt, lanes, trail, paid = (
        carry[0].copy(),
        carry + noise,
        np.arange(len(carry.T)),
        [],
        [],
    )
    for miss, remote, usable, read, anything in steps:
        best = cost.argmin(axis=0)
        paid.append(float(cost[best, lanes].sum()))
        cost -= cost[best, lanes]
        switches = cost > _SWITCH
        surprise = miss + np.where(switches, carry[:, None, best, lanes], carry)
        variance = np.where(switches, doubt[:, None, best, lanes], doubt) + (errors + noise)
        cost = np.minimum(cost, _SWITCH) + remote
        cost += (read * (surprise**2 / variance + np.log(variance))).sum(axis=0)
        breaks = (cost > anything) | ~usable
        cost = np.where(breaks, anything, cost)
        kept = np.where(read, noise / variance, 1) * ~breaks
        unread = np.where(breaks, noise + vague, variance - noise)
        carry, doubt = surprise * kept, np.where(read, noise * (1 - kept), unread)
        trail.append((best, switches | breaks, breaks))
    mode, labels = cost.argmin(axis=0), []
    for best, leaves, breaks in reversed(trail):
        labels.append(np.where(breaks[mode, lanes], NO_MODE, mode))
        mode = np.where(leaves[mode, lanes], best, mode)
    return np.array(labels[::-1]), paid
