"""Part the modes that one flow took for the same."""

from itertools import combinations

import numpy as np

from chyll.automaton.learning.modes.evidence import evidence_for, gather, smoothed_middles
from chyll.automaton.learning.modes.excerpt import (
    NO_MODE,
    Excerpt,
    inner,
    ranges,
    renumbered,
    stretches,
)
from chyll.automaton.learning.modes.kinks import Crossing
from chyll.automaton.learning.modes.labelling import settled
from chyll.data.spread import halves

_WORTHWHILE = 0.1  # of the cost of a step
_MOST_TO_SPLIT = 6
_THRESHOLDS = 12
_HARDLY = 0.02  # of the steps of a mode


def split_by_planes(data: Excerpt, labels: np.ndarray, at_kinks: bool = False) -> np.ndarray:
    """A switch that is too faint to see in any one visit may show in all of them together.

    Cuts that must be `at_kinks` leave a bend whole, but also two kinks that together pass for one.
    """
    modes = evidence_for(data, labels, curved=True)
    if len(modes) > _MOST_TO_SPLIT:
        return labels
    middles, labels = smoothed_middles(data, labels, modes), labels.copy()
    for number, mode in enumerate(modes):
        own, sizes = inner(labels) == number, {data.sizes[0], len(mode.weights)}
        trials = [
            (*min(_best_cut(data, own, size, v[own]) for size in sizes), k)
            for k, v in enumerate(middles.T)
        ]
        for cost, threshold, column in sorted(trials):
            depths = middles[:, column] - threshold
            if cost > mode.cost - _WORTHWHILE * np.bincount(depths[own] > 0, minlength=2).min():
                break
            if at_kinks:
                crossing = Crossing(data, own)
                if not crossing.is_sharp(kink := crossing.kink_near(depths)):
                    continue
                depths = kink.depths
            labels[(labels == number) & (depths > 0)] = labels.max() + 1
            break
    return _rejoined(data, renumbered(labels)) if labels.max() >= len(modes) else labels


def _rejoined(data: Excerpt, labels: np.ndarray) -> np.ndarray:
    """A part that was cut from one mode may belong to another."""
    modes = evidence_for(data, labels, curved=True)
    for a, b in combinations(range(len(modes)), 2):
        fewest = min(modes[a].steps, modes[b].steps)
        if (modes[a] + modes[b]).cost < modes[a].cost + modes[b].cost + _WORTHWHILE * fewest:
            return _rejoined(data, renumbered(np.where(labels == b, a, labels)))
    return labels


def _best_cut(data: Excerpt, own: np.ndarray, size: int, values: np.ndarray) -> tuple[float, float]:
    """The cost of a flow of this `size` with an affine change at a threshold, and the threshold."""
    effects = data.effects[own, :size]

    def cost(share: float) -> float:
        beyond = values > np.quantile(values, share)
        both = np.hstack([effects, effects[:, : data.sizes[0]] * beyond[:, None]])
        return gather(data, own, both, (both.shape[1],)).cost

    share = min(np.arange(1, _THRESHOLDS) / _THRESHOLDS, key=cost)
    share = min(share + np.linspace(-0.6, 0.6, 7) / _THRESHOLDS, key=cost)
    return cost(share), float(np.quantile(values, share))


def split_by_sides(data: Excerpt, labels: np.ndarray) -> np.ndarray:
    """One polynomial can pass through two affine modes that lie on either side of a third."""
    (firsts, lasts), modes = stretches(labels), evidence_for(data, labels, curved=True)
    curved = [k for k, mode in enumerate(modes) if len(mode.weights) > data.sizes[0]]
    if not (curved and modes[1:] and all(mode.is_within(2) for mode in modes)):
        return labels
    parted = labels.copy()
    for number in curved:
        begins, lengths = (own[labels[firsts] == number] for own in (firsts, lasts - firsts))
        far = halves(data.x[begins + lengths // 2])
        parted[ranges(begins[far], lengths[far])] = len(modes) + number
    parted = settled(data, renumbered(parted), curved=False)
    parts = evidence_for(data, parted, curved=True)
    plain = all(part.is_exact and len(part.weights) == data.sizes[0] for part in parts)
    return parted if plain else labels


def split_by_switches(data: Excerpt, labels: np.ndarray) -> np.ndarray:
    """An input of two values is a switch if a mode needs one of them. Then it parts every mode."""
    for high in _two_valued(data):
        shares = _shares(high, labels)
        if (needs := np.minimum(shares, 1 - shares) < _HARDLY).any():
            stray = needs[labels] & (high != (shares[labels] > 0.5))
            labels = renumbered(np.where((labels != NO_MODE) & ~stray, 2 * labels + high, NO_MODE))
    return labels


def has_switch(data: Excerpt, labels: np.ndarray) -> bool:
    """Whether an input parts these modes. One polynomial that reads it could serve for both."""
    shares = (_shares(high, labels) for high in _two_valued(data))
    return any((np.minimum(own, 1 - own) < _HARDLY).any() for own in shares)


def _two_valued(data: Excerpt) -> list[np.ndarray]:
    """For each such input, the steps in which it is high."""
    return [column > column.min() for column in data.u.T if len(np.unique(column)) == 2]


def _shares(high: np.ndarray, labels: np.ndarray) -> np.ndarray:
    own = labels != NO_MODE
    return np.bincount(labels[own], high[own]) / np.bincount(labels[own])
