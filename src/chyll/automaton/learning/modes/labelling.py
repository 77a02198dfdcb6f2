"""Find how many modes there are, and which steps belong to each.

Too many affine modes are seeded, and compete for the steps. Those that one flow can serve are
merged, at first as affine flows and then as polynomials, which rejoins a smooth but curved flow.
"""

from functools import cache
from itertools import combinations

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from chyll.automaton.learning.modes.evidence import (
    FINE,
    TOLERANCE,
    Evidence,
    evidence_for,
    gather,
    smoothed,
    stacked_weights,
)
from chyll.automaton.learning.modes.excerpt import (
    NO_MODE,
    Excerpt,
    inner,
    ranges,
    renumbered,
    stretches,
)
from chyll.automaton.learning.modes.segmentation import segmented
from chyll.data.spread import halves

_SEEDS = 32
_MOST_ROUNDS = 10
_SETTLED = 0.003  # the share of the labels that may still change
_FLEETING = 1.5  # steps: a mode that lasts no longer is made of the steps that hold a switch
_BRIEF = 4
_BORDER = 6  # steps on either side
_SEAM = 0.22  # the cost of a step near a border that one polynomial may add
_WORTHWHILE = 0.1  # of the cost of a step
_DOUBTFUL = (
    1,
    0,
    35,
)  # what a loose mode may save in a step, a piece, and a visit with its switches
_MOST_TO_SPLIT = 6
_THRESHOLDS = 12


def find_labels(data: Excerpt, smooth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mode of each step. Those that look `smooth` give the seeds."""
    labels = _settled(data, _seeds(data, smooth, rng), curved=False)
    labels = _settled(data, _needed(data, labels), curved=True)
    for _ in range(2 if data.noise.max() < TOLERANCE * data.step else 0):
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


def _settled(data: Excerpt, labels: np.ndarray, curved: bool) -> np.ndarray:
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


def without_weakest(data: Excerpt, labels: np.ndarray) -> np.ndarray:
    """The other modes take over its steps. If each is far better at its own, none is left."""
    modes = evidence_for(data, labels, curved=True)
    cost = segmented(data, modes)[1]
    trials = [segmented(data, modes[:k] + modes[k + 1 :]) for k in range(len(modes))]
    doubtful = [
        own
        for own, mode in zip(trials, modes, strict=True)
        if own[1] < cost + mode.price + mode.counts @ _DOUBTFUL
    ]
    return (
        lasting(data, min(doubtful, key=lambda own: own[1])[0])
        if doubtful
        else 0 * labels + NO_MODE
    )


def lasting(data: Excerpt, labels: np.ndarray) -> np.ndarray:
    """Without the modes that are too rare to fit, or only ever fleeting."""
    visits = np.bincount(labels[stretches(labels)[0]])
    steps = np.bincount(labels[labels != NO_MODE])
    kept = np.append((steps > _FLEETING * visits) & (steps > 2 * data.sizes[0]), False)
    return renumbered(np.where(kept[labels], labels, NO_MODE))


def split_by_planes(data: Excerpt, labels: np.ndarray) -> np.ndarray:
    """A switch that is too faint to see in any one visit may show in all of them together."""
    modes = evidence_for(data, labels, curved=True)
    if len(modes) > _MOST_TO_SPLIT:
        return labels
    x = smoothed(data, labels, stacked_weights(modes))
    middles, labels = np.hstack([(x + np.roll(x, -1, axis=0)) / 2, data.u]), labels.copy()
    for number, mode in enumerate(modes):
        own, sizes = inner(labels) == number, {data.sizes[0], len(mode.weights)}
        trials = [
            (*_best_cut(data, own, size, v[own]), k)
            for k, v in enumerate(middles.T)
            for size in sizes
        ]
        cost, threshold, column = min(trials)
        beyond = middles[:, column] > threshold
        if cost < mode.cost - _WORTHWHILE * min(beyond[own].sum(), (~beyond[own]).sum()):
            labels[(labels == number) & beyond] = labels.max() + 1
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
    if not (curved and modes[1:] and all(mode.is_exact for mode in modes)):
        return labels
    parted = labels.copy()
    for number in curved:
        begins, lengths = (own[labels[firsts] == number] for own in (firsts, lasts - firsts))
        far = halves(data.x[begins + lengths // 2])
        parted[ranges(begins[far], lengths[far])] = len(modes) + number
    parted = _settled(data, renumbered(parted), curved=False)
    parts = evidence_for(data, parted, curved=True)
    plain = all(part.is_exact and len(part.weights) == data.sizes[0] for part in parts)
    return parted if plain else labels


def split_by_switches(data: Excerpt, labels: np.ndarray) -> np.ndarray:
    """An input of two values is a switch if a mode needs one of them. Then it parts every mode."""
    for column in data.u.T:
        if len(np.unique(column)) == 2:
            high, own = column > column.min(), labels != NO_MODE
            shares = np.bincount(labels[own], high[own]) / np.bincount(labels[own])
            if (needs := np.minimum(shares, 1 - shares) < 0.02).any():
                stray = needs[labels] & (high != (shares[labels] > 0.5))
                labels = renumbered(np.where(own & ~stray, 2 * labels + high, NO_MODE))
    return labels


def join_seamless(data: Excerpt, labels: np.ndarray) -> np.ndarray:
    """Curved modes are pieces of one smooth flow, if one polynomial serves around their border."""
    (firsts, lasts), count = stretches(labels), labels.max() + 1
    flat = evidence_for(data, labels, curved=False)
    curved, moves = [not mode.is_within(2) for mode in flat], [mode.moves for mode in flat]
    own, sizes, joined = labels[firsts], tuple(data.sizes[:3]), np.eye(count, dtype=bool)
    lengths, steps = np.minimum(lasts - firsts, _BORDER + data.piece // 4), inner(labels)
    meets = (firsts[1:] - lasts[:-1] <= 2) & (data.run[firsts[1:]] == data.run[lasts[:-1]])
    for a, b in combinations(range(count), 2):
        k = np.flatnonzero(meets & np.isin(own[1:], (a, b)) & (own[1:] + own[:-1] == a + b))
        near = np.zeros(len(labels), bool)
        near[ranges(lasts[k] - lengths[k], lengths[k])] = True
        near[ranges(firsts[k + 1], lengths[k + 1])] = True
        sides = [near & (steps == mode) for mode in (a, b)]
        if (
            (curved[a] or curved[b])
            and moves[a]
            and moves[b]
            and min(map(np.sum, sides)) > 3 * sizes[-1]
        ):
            one, other = (
                gather(data, side, data.effects[side, : sizes[-1]], sizes) for side in sides
            )
            loss = (one + other).cost - one.cost - other.cost
            joined[a, b] = loss < _SEAM * (one + other).steps
    return renumbered(np.append(connected_components(joined, directed=False)[1], NO_MODE)[labels])
