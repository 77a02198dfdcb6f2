"""Spikes: excursions that last a few samples and return. Those that recur are the system's own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from chyll.data.jumps.motion import WIDEST, Marks, Motion, running_median, spans

_FOOT = 0.15  # of its height: where a spike begins and ends
_TALL = 3.0  # in tolerances
_ALIKE = 0.35  # the distance between two shapes, as a share of their size
_FEWEST = 4
_MOST_COMPARED = 2000
_FLAT_TOP = 0.02  # of its height
_FAULTY = 0.25  # the share of a kind's spikes that must have passed for glitches
_GATHERED = 0.25  # in deviations: the spread of the states from which a kind sets out


class _Spike(NamedTuple):
    """It lies between the rows `start` and `stop`. Its `shape` is its five largest rows in turn."""

    run: int
    start: int
    stop: int
    shape: np.ndarray
    drawn: bool  # by several samples that differ, unlike a sensor that fails or sticks


def with_spikes(motions: Sequence[Motion], marks: Sequence[Marks]) -> list[Marks]:
    """Each spike of a kind that recurs, and that was taken for a glitch, becomes one jump."""
    if not any(own.glitch.any() for own in marks):
        return list(marks)
    spikes = [spike for run, motion in enumerate(motions) for spike in _spikes(run, motion)]
    marks = [replace(own, jump=own.jump.copy(), glitch=own.glitch.copy()) for own in marks]
    for run, start, stop, _, _ in _recurring(spikes, motions, marks):
        own, near = marks[run], slice(max(start - 2, 0), stop + 2)
        own.jump[near], own.glitch[near] = motions[run].switch[near], False
        own.jump[start:stop] = True
    return marks


def _spikes(run: int, motion: Motion) -> list[_Spike]:
    if len(motion.dt) <= 2 * WIDEST:
        return []
    excess = motion.x - running_median(motion.x, 4 * WIDEST + 1)
    heights = np.abs(excess / np.median(motion.tolerance * motion.dt[:, None], axis=0)).max(axis=1)
    spikes = []
    for first, last in spans(heights > _TALL):
        peak = first + heights[first:last].argmax()
        near = slice(max(peak - WIDEST - 1, 0), peak + WIDEST + 2)
        shares = excess[near] @ excess[peak] / (excess[peak] @ excess[peak])
        low, high = next(span for span in spans(shares > _FOOT) if span[1] > peak - near.start)
        start, stop = near.start + low - 1, near.start + high
        inside = low > 0 and high < len(shares) and not motion.gap[start:stop].any()
        if inside and high - low <= WIDEST and np.abs(shares).max() <= 1 + 1e-9:
            tops = np.sort(np.r_[shares[low:high], np.zeros(4)])[::-1][:5]
            drawn = np.sum((tops > 2 * _FOOT) & (tops < 1 - _FLAT_TOP)) > (tops[1] > 1 - _FLAT_TOP)
            spikes.append(_Spike(run, start, stop, np.outer(tops, excess[peak]).ravel(), drawn))
    return spikes


def _recurring(spikes: list[_Spike], motions: Sequence[Motion], marks: list[Marks]) -> list[_Spike]:
    """Faults can be alike too. But they last one sample or stay level, and come from anywhere."""
    if len(spikes) < _FEWEST:
        return []
    some = spikes[:: 1 + len(spikes) // _MOST_COMPARED]
    tree, origins = (
        KDTree([s.shape for s in some]),
        np.array([motions[s.run].x[s.start] for s in some]),
    )
    faulty = np.array([marks[s.run].glitch[max(s.start - 1, 0) : s.stop + 1].any() for s in some])
    drawn, kept = np.array([spike.drawn for spike in some]), []
    for spike in spikes:
        kind = tree.query_ball_point(spike.shape, _ALIKE * np.linalg.norm(spike.shape))
        if len(kind) >= _FEWEST and faulty[kind].mean() >= _FAULTY:
            gathered = len(kind) >= 2 * _FEWEST and origins[kind].std(axis=0).max() < _GATHERED
            kept += [spike] if gathered or drawn[kind].mean() > 0.5 else []
    return kept
