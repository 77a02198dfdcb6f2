"""Breaks in the values of a run, within one step or smeared over several."""

import numpy as np

from chyll.data.jumps.motion import WIDEST, Motion, running_median, spans
from chyll.data.narrow import largest, median

_GROWTH = 3.0  # from one step to the next, smooth motion bends at most this much more
_EDGE = 0.15  # of a smeared jump's peak velocity: where it ends,
_CALM = 0.04  # and how much of it may linger outside
_CLEAR_PEAK = 2.0  # in tolerances
_DOMINANT = 0.7  # a step that holds this share of a pulse is the jump by itself


def flag_steps(motion: Motion) -> np.ndarray:
    if len(motion.dt) < 3:
        return motion.switch & ~motion.gap
    return (_sudden(motion) | _smeared(motion) | motion.switch) & ~motion.gap


def _sudden(motion: Motion) -> np.ndarray:
    """A jump stands out from the steps around it, and the motion on neither side leads up to it.

    The first test passes over kinks, the second over phases that are fast but smooth.
    """
    tolerance = motion.tolerance
    stands_out = largest(np.abs(motion.velocity - motion.usual) > tolerance)
    if not stands_out.any():
        return stands_out
    bends = np.diff(motion.velocity, axis=0) / np.hypot(tolerance[1:], tolerance[:-1])
    sizes, reverses = largest(bends), np.sum(bends[1:] * bends[:-1], axis=1) < 0
    flags = np.zeros(len(tolerance), dtype=bool)
    for _ in range(2):  # in a burst of jumps, the inner ones show once the outer ones are known
        smooth_sizes = sizes * ~(flags[1:] | flags[:-1])
        from_left = _foreseen(sizes, smooth_sizes, reverses)
        from_right = _foreseen(sizes[::-1], smooth_sizes[::-1], reverses[::-1])[::-1]
        flags = stands_out & ~from_left & ~from_right
    flags[[0, -1]] &= sizes[[0, -1]] > _GROWTH * sizes[[1, -2]]  # these have only one side
    return flags


def _foreseen(sizes: np.ndarray, smooth_sizes: np.ndarray, reverses: np.ndarray) -> np.ndarray:
    """For each step, whether the bend into it is small, or grew gradually from earlier bends."""
    allowed = np.full(len(sizes), np.inf)
    for lag in (1, 2, 3):
        np.minimum(allowed[lag:], _GROWTH**lag * smooth_sizes[:-lag], out=allowed[lag:])
    allowed[0] = 0
    allowed[1:][reverses] /= _GROWTH  # a reversal does not grow
    return np.concatenate([[False], sizes <= np.maximum(allowed, 1)])


def _smeared(motion: Motion) -> np.ndarray:
    """A short pulse of velocity in one direction, with calm on both sides.

    Smooth motion has tails instead, and a phase with its own mode is no jump but two.
    """
    excess = (motion.velocity - running_median(motion.velocity, 2 * WIDEST + 1)) / motion.tolerance
    size = largest(excess)
    flags = np.zeros(len(size), dtype=bool)
    stretches = spans(size > 1)
    for start, stop in stretches[stretches[:, 1] - stretches[:, 0] > 1]:
        peak = start + size[start:stop].argmax()
        near = slice(max(peak - 2 * WIDEST, 0), peak + 2 * WIDEST)
        if size[peak] < _CLEAR_PEAK or motion.switch[max(start - 2, 0) : stop + 2].any():
            continue
        share = excess[near] @ excess[peak] / (excess[peak] @ excess[peak])
        first, last = next(s for s in spans(share > _EDGE) if s[1] > peak - near.start)
        if not (3 <= first < last - 1 < len(share) - 3 and last - first <= WIDEST):
            continue
        if _DOMINANT * share[first:last].sum() < 1:
            continue
        along = excess[peak] / motion.tolerance[peak] / (excess[peak] @ excess[peak])
        speed = motion.velocity[near] @ along
        noise = np.linalg.norm(motion.blur[peak] * along) / 8
        if _is_edge(speed[first + 1 :: -1], noise) and _is_edge(speed[last - 2 :], noise):
            flags[near.start + first : near.start + last] = True
    return flags


def _is_edge(speed: np.ndarray, noise: float) -> bool:
    """`speed` runs outwards from two steps inside a pulse of height 1."""
    tail = speed[3:10]
    drift = median(tail[:2]) - median(tail[-3:])
    return bool(np.abs(np.diff(speed[:3])).max() > 2 * _EDGE and drift < _CALM + noise)
