"""Find how many modes there are, and which steps belong to each.

Too many affine modes are seeded, and compete for the steps. Those that one flow can serve are
merged, at first as affine flows and then as polynomials, which rejoins a smooth but curved flow.
"""

from functools import cache
from itertools import combinations

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial import KDTree

from chyll.automaton.learning.modes.evidence import FINE, Evidence, evidence_for
from chyll.automaton.learning.modes.excerpt import (
    NO_MODE,
    TOLERANCE,
    Excerpt,
    ranges,
    renumbered,
    stretches,
)
from chyll.automaton.learning.modes.segmentation import segmented

_SEEDS = 32
_MOST_ROUNDS = 10
_SETTLED = 0.003  # the share of the labels that may still change
_FLEETING = 1.5  # steps: a mode that lasts no longer is made of the steps that hold a switch
_BRIEF = 4
_DOUBTFUL = (1, 0, 35)  # what a loose mode may save in a step, a piece and a visit


def find_labels(data: Excerpt, smooth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mode of each step. Those that look `smooth` give the seeds."""
    labels = settled(data, _seeds(data, smooth, rng), curved=False)
    labels = settled(data, _needed(data, labels), curved=True)
    for _ in range(2 if data.is_clean else 0):
        if labels.max() > NO_MODE:
            labels = lasting(data, segmented(data, evidence_for(data, labels, True, FINE))[0])
    return _with_leftovers(data, _distinct(data, labels), smooth) if labels.max() > 0 else labels


def _with_leftovers(data: Excerpt, labels: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    """Long stretches that no mode explains are one more, too rare for a seed, if one flow does."""
    firsts, lasts = stretches((smooth & (labels == NO_MODE)) - 1)
    long, more = lasts - firsts > 2 * data.sizes[0], labels.copy()
    more[ranges(firsts[long], (lasts - firsts)[long])] = labels.max() + 1
    return more if long.any() and evidence_for(data, more, False)[-1].is_within(2) else labels


def realigned(data: Excerpt, labels: np.ndarray) -> np.ndarray:
    """With each border where the flows change, if it was near there."""
    for tolerance in (TOLERANCE, TOLERANCE, FINE):
        if labels.max() > 0:
            labels = lasting(data, segmented(data, evidence_for(data, labels, True, tolerance))[0])
    return labels


def _distinct(data: Excerpt, labels: np.ndarray) -> np.ndarray:
    """Where most modes are exact, a brief one that is not is made of the ends of others."""
    modes = evidence_for(data, labels, curved=True)
    exact, steps = np.array([mode.is_exact for mode in modes]), np.bincount(labels + 1)[1:]
    brief = steps < (_BRIEF + data.piece // 2) * np.bincount(labels[stretches(labels)[0]])
    kept = exact | ~brief | (steps[exact].sum() < 0.8 * steps.sum())
    fewer = _merged([mode for mode, stays in zip(modes, kept, strict=True) if stays])
    return labels if len(fewer) == len(modes) else lasting(data, segmented(data, fewer)[0])


def _seeds(data: Excerpt, smooth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Clusters of steps that are alike in place and velocity, by k-means."""
    change = uniform_filter1d(data.change * smooth[:, None], 1 + data.piece // 16 * 2, axis=0)
    looks = np.hstack([data.x, data.u, change / (change[smooth].std(axis=0) + data.step / 100)])
    looks, distances = looks[smooth], np.full(smooth.sum(), 1e6)
    centres = np.zeros((int(np.clip(len(looks) // (10 * data.sizes[0]), 2, _SEEDS)), len(looks.T)))
    for centre in centres:
        centre[:] = rng.choice(looks, p=distances / distances.sum())
        distances = np.minimum(distances, np.sum((looks - centre) ** 2, axis=1) + 1e-12)
    for _ in range(4):
        nearest = KDTree(centres).query(looks)[1]
        centres = np.array([looks[nearest == k].mean(axis=0) for k in np.unique(nearest)])
    labels = np.full(len(smooth), NO_MODE)
    labels[smooth] = nearest
    return renumbered(labels)


def settled(data: Excerpt, labels: np.ndarray, curved: bool) -> np.ndarray:
    for done in range(_MOST_ROUNDS if labels.max() > NO_MODE else 0):
        modes = evidence_for(data, labels, curved)
        fewer = _merged(modes) if done or curved else modes
        before, labels = labels, lasting(data, segmented(data, fewer)[0])
        if labels.max() == NO_MODE:
            return before
        if len(fewer) == len(modes) and np.mean(labels != before) < _SETTLED:
            break
    return labels


def _merged(modes: list[Evidence]) -> list[Evidence]:
    @cache
    def loss(a: Evidence, b: Evidence) -> float:
        return (a + b).cost - a.cost - b.cost - min(a.luck, b.luck)

    while (
        len(modes) > 1 and loss(*(pair := min(combinations(modes, 2), key=lambda p: loss(*p)))) < 0
    ):
        modes = [mode for mode in modes if mode not in pair] + [pair[0] + pair[1]]
    return modes


def _needed(data: Excerpt, labels: np.ndarray) -> np.ndarray:
    """Without each mode whose steps the others can take over, the rarest first."""
    modes = evidence_for(data, labels, curved=False)
    cost = segmented(data, modes)[1]
    for number in range(len(modes) - 1, 0, -1):
        mode, others = modes[number], modes[:number] + modes[number + 1 :]
        if (trial := segmented(data, others))[1] < cost + mode.luck + mode.price:
            (labels, cost), modes = trial, others
    return lasting(data, labels)


def without_weakest(data: Excerpt, labels: np.ndarray) -> np.ndarray | None:
    """Two or more others take over its steps. None if all are plainly needed."""
    if (labels := lasting(data, labels)).max() < 2:
        return None
    modes = evidence_for(data, labels, curved=True)
    cost, trials = segmented(data, modes)[1], []
    for k, mode in enumerate(modes):
        trial = _taken_over(data, modes[:k] + modes[k + 1 :])
        trials += [trial] if trial[1] < cost + mode.price + mode.counts @ _DOUBTFUL else []
    if not trials:
        return None
    labels = lasting(data, min(trials, key=lambda trial: trial[1])[0])
    return labels if labels.max() > 0 else None


def _taken_over(data: Excerpt, modes: list[Evidence]) -> tuple[np.ndarray, float]:
    """As `segmented`. A curved flow reaches little beyond its steps, so it gains by turns."""
    labels, cost = segmented(data, modes)
    for _ in range(_MOST_ROUNDS if any(len(mode.weights) > data.sizes[0] for mode in modes) else 0):
        if (labels := lasting(data, labels)).max() == NO_MODE:
            break
        before, (labels, cost) = cost, segmented(data, _merged(evidence_for(data, labels, True)))
        if cost > before - _SETTLED * len(labels):
            break
    return labels, cost


def lasting(data: Excerpt, labels: np.ndarray) -> np.ndarray:
    """Without the modes that are too rare to fit, or only ever fleeting."""
    visits = np.bincount(labels[stretches(labels)[0]])
    steps = np.bincount(labels[labels != NO_MODE])
    kept = np.append((steps > _FLEETING * visits) & (steps > 2 * data.sizes[0]), False)
    return renumbered(np.where(kept[labels], labels, NO_MODE))
