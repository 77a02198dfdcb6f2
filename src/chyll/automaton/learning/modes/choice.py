"""From labels to the simplest fit that explains them: of which flows, guards and modes."""

import numpy as np

from chyll.automaton.learning.modes.borders import Borders, straightened
from chyll.automaton.learning.modes.evidence import evidence_for
from chyll.automaton.learning.modes.excerpt import Excerpt
from chyll.automaton.learning.modes.labelled import Labelled, labelled
from chyll.automaton.learning.modes.labelling import without_weakest
from chyll.automaton.learning.modes.offsets import with_offsets
from chyll.automaton.learning.modes.pruning import PLAUSIBLE, pruned
from chyll.automaton.learning.modes.seams import with_seams
from chyll.automaton.learning.modes.shooting import (
    MOST_ROUNDS,
    Fit,
    cut_shots,
    descended,
    first_fit,
)
from chyll.automaton.learning.modes.transitions import sketched

EXACT = 1e-3  # of a step
FEW_ROUNDS = 6
_MOST_DROPS, _FEW_MODES = 3, 6
_AS_WELL = 1.01  # times the usual miss
_ASTRAY = 0.05  # of the shots


def with_fewest(data: Excerpt, labels: np.ndarray) -> Fit | None:
    """Under noise, short or slow visits to several modes may pass for one more."""
    best = fit = simplest(data, labels)
    hopeful = labels.max() < _FEW_MODES or (fit and is_exact(fit))
    for _ in range(_MOST_DROPS if hopeful else 0):
        if (fewer := without_weakest(data, fit.shots.seen.labels if fit else labels)) is None:
            break
        fit = simplest(data, fewer)
        best = fit if _serves_as(fit, best) else better(fit, best)
        if not (fit and (fit is best or is_exact(fit))):
            break
    return best


def _serves_as(fewer: Fit | None, more: Fit | None) -> bool:
    """By the usual miss. A needless mode lowers the cost too, by taking up a few stray shots."""
    return bool(
        fewer and more and is_exact(fewer) and np.mean(fewer.deviation / more.deviation) < _AS_WELL
    )


def sharpened(fit: Fit) -> Fit:
    """Until the flows are pruned, they can bend to suit a seam that is not there."""
    fit = with_seams(fit, -(PLAUSIBLE**2))
    return with_seams(pruned(fit), PLAUSIBLE**2)


def simplest(data: Excerpt, labels: np.ndarray) -> Fit | None:
    """Affine or curved flows. If those miss, sampled guards, and resets too small to have shown."""
    straight, borders = straightened(data, labels)
    fit = _located(data, straight, borders)
    # A plane passes through both switches of a relay's cycle. Only the transients refute it.
    if borders and not (fit and data.is_clean and is_exact(fit)):
        fit = better(fit, _located(data, labels, {}))
    if not (fit and is_exact(fit)):
        curved = not fit or len(fit.sketch.factors) > data.sizes[0]
        other = fitted(labelled(data, labels, curved, {}), sampled=True, rounds=FEW_ROUNDS)
        fit = descended(other) if other and better(fit, other) is other else fit
    fit = fit and with_offsets(fit)
    if fit and not (is_exact(fit) and fit.broken < _ASTRAY):
        fit = better(fit, descended(first_fit(fit.sketch, fit.shots, all_reset=True), FEW_ROUNDS))
    return fit


def _located(data: Excerpt, labels: np.ndarray, borders: Borders) -> Fit | None:
    seen = labelled(data, labels, True, borders)
    fit = fitted(seen, sampled=False)
    flat = evidence_for(data, labels, curved=False)
    if len(seen.flows.factors) > data.sizes[0] and all(mode.is_within(3) for mode in flat):
        return better(fitted(labelled(data, labels, False, borders), sampled=False), fit)
    return fit


def is_nearly_affine(fit: Fit) -> bool:
    """Whether affine flows in the same modes would be exact too."""
    data, labels, borders = fit.shots.seen.data, fit.shots.seen.labels, fit.shots.seen.borders
    if not all(mode.is_exact for mode in evidence_for(data, labels, curved=False)):
        return False
    flat = fitted(labelled(data, labels, False, borders), bool(fit.sketch.sampled.any()))
    return bool(flat and is_exact(flat))


def fitted(seen: Labelled, sampled: bool, rounds: int = MOST_ROUNDS) -> Fit | None:
    sketch = sketched(seen, sampled)
    return descended(first_fit(sketch, cut_shots(seen)), rounds) if sketch else None


def better(plain: Fit | None, other: Fit | None) -> Fit | None:
    """By the Bayesian information criterion, for each row, since their shots may differ."""
    if not (plain and other):
        return plain or other
    scale, rows = np.minimum(plain.deviation, other.deviation), other.shots.counts.sum()
    price = max(other.basis.shape[1] - plain.basis.shape[1], 0) * np.log(rows) / len(scale)
    limit = plain.cost(scale) * rows / plain.shots.counts.sum()
    return other if 1.01 * other.cost(scale) + price < limit else plain


def is_exact(fit: Fit) -> bool:
    """Whether nearly all its shots miss by little more than the noise."""
    data, misses = fit.shots.seen.data, fit.misses
    allowed = 1.15 * data.noise + EXACT * data.step
    joints = misses.joints[:, : len(allowed)] * fit.shots.joined[:, None]
    # A shot's two worst samples may be glitches.
    worst = np.maximum(
        np.sort(np.abs(misses.samples), axis=1)[:, -3:][:, 0] / 4, np.abs(joints) / 2
    )
    return bool(
        (fit.deviation < allowed).all() and np.mean((worst > allowed).any(axis=1)) < _ASTRAY
    )
