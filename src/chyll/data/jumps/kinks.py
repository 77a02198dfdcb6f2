"""Breaks in the slope of a run: what an impact leaves in a record of positions."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter1d

from chyll.data.jumps.motion import WIDEST, Break, Marks, Motion, running_median, spans
from chyll.data.narrow import median

_CONCENTRATION = 3.0  # a kink turns this much more than the stretches beside it
_NOISY_SIDE = 5  # steps from whose median a noisy velocity is taken
_LAG = 3  # steps by which a filtered velocity may show an impact after the position does


def find_kinks(motion: Motion, marks: Marks) -> list[Break]:
    """Compare the velocities on either side of each step, and then those farther out."""
    side = _NOISY_SIDE if motion.noisy else 1
    if len(motion.dt) < 4:
        return []
    broken = (marks.jump | marks.glitch | marks.gap)[:, None]
    velocity = np.where(broken, running_median(motion.velocity, 2 * WIDEST + 1), motion.velocity)
    level = velocity if side == 1 else running_median(velocity, side)
    steps = np.arange(len(velocity))
    offset = (side + 1) // 2

    def level_at(offsets: int) -> np.ndarray:
        return level[np.clip(steps + offsets * offset, 0, len(steps) - 1)]

    turn = level_at(1) - level_at(-1)
    before, after = level_at(-1) - level_at(-3), level_at(3) - level_at(1)
    # At the ends of a run, one side has to stand for both.
    early, late = (steps < 3 * offset)[:, None], (steps[::-1] < 3 * offset)[:, None]
    before, after = np.where(early, after, before), np.where(late, before, after)
    tolerance = np.hypot(motion.floor[:, None] / 2, motion.blur / np.sqrt(side))
    hump = [level_at(2 * way) - (level_at(way) + level_at(3 * way)) / 2 for way in (-1, 1)]
    beside = np.abs([before, after, *hump]).max(axis=0) * np.where(early | late, 2, 1)
    sharp = np.abs(turn) > _CONCENTRATION * beside
    strength = (sharp * np.abs(turn - (before + after) / 2) / tolerance).max(axis=1)
    strength[maximum_filter1d(marks.gap, 2 * side + 1)] = 0
    strength[:offset] = strength[-offset:] = 0
    kinks = []
    for start, stop in spans(maximum_filter1d(strength > 1, side)):
        peak = start + strength[start:stop].argmax()
        near = slice(max(start - 1, 0), stop + 1)
        apex = near.start + _apex(velocity[near] @ turn[peak], motion.dt[near])
        if not marks.jump[apex]:
            kinks.append(Break(apex, apex + 1, turn[peak], strength[peak]))
    return kinks


def _apex(speed: np.ndarray, dt: np.ndarray) -> int:
    """The step in which the straight lines before and after a rise in `speed` meet."""
    side = max((len(speed) - 1) // 3, 1)
    slow, fast = median(speed[:side]), median(speed[-side:])
    time_before = np.sum((fast - speed) * dt) / max(fast - slow, 1e-30)
    return min(int(np.searchsorted(np.cumsum(dt), time_before)), len(dt) - 1)


def with_kinks(motion: Motion, marks: Marks, kinks: list[Break]) -> Marks:
    """A kink beside a jump is part of it."""
    jump = marks.jump.copy()
    reach = max(motion.reach, 1)
    for kink in kinks:
        ahead = np.flatnonzero(marks.jump[kink.start : kink.start + _LAG + 1])
        if not marks.jump[max(kink.start - reach, 0) : kink.stop + reach].any():
            jump[kink.start] = True
        elif motion.noisy and len(ahead) and marks.jump[kink.start + ahead[0] :][:3].all():
            jump[kink.start : kink.start + ahead[0]] = True
    return replace(marks, jump=jump, glitch=marks.glitch & ~jump)
