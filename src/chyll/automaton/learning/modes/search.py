"""The order of the search for modes, and the tests that stop it early on data that have none."""

from typing import NamedTuple

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.learning.modes.assembly import assembled
from chyll.automaton.learning.modes.borders import Borders, straightened
from chyll.automaton.learning.modes.evidence import Evidence, evidence_for
from chyll.automaton.learning.modes.excerpt import NO_MODE, Excerpt, excerpt_of, inner
from chyll.automaton.learning.modes.labelled import Labelled, labelled
from chyll.automaton.learning.modes.labelling import (
    find_labels,
    join_seamless,
    lasting,
    realigned,
    split_by_planes,
    split_by_sides,
    split_by_switches,
    without_weakest,
)
from chyll.automaton.learning.modes.networks import with_networks
from chyll.automaton.learning.modes.pruning import PLAUSIBLE, pruned
from chyll.automaton.learning.modes.seams import with_seams
from chyll.automaton.learning.modes.shooting import (
    MOST_ROUNDS,
    Fit,
    cut_shots,
    descended,
    first_fit,
)
from chyll.automaton.learning.modes.ties import split_by_stops, split_by_ties
from chyll.automaton.learning.modes.transitions import sketched
from chyll.automaton.learning.regression import with_ones
from chyll.core.training.effort import Effort
from chyll.data.samples import Samples

_ROWS = 20_000  # at the default effort
_FEW_ROWS = 4000
_WIDEST = 12  # states and inputs
_CLOSER = 0.3  # the share of one polynomial's miss that modes may leave
_EXACT = 1e-3  # of a step
_NEARLY_ALL = 0.95
_NEARLY = 0.003  # of a step
_FEW_ROUNDS = 6
_AS_WELL = 1.01  # times the usual miss
_ASTRAY = 0.05  # of the shots


class Found(NamedTuple):
    """The simplest first. One that is `sure` needs no trial against an automaton of one mode."""

    automata: list[Automaton]
    sure: bool


def search_modes(samples: Samples, effort: Effort) -> Found | None:
    """An automaton with several modes or with sampled resets, if the data call for one."""
    if samples.wrap.any() or samples.recorded + samples.u.shape[1] > _WIDEST:
        return None
    data, few = (excerpt_of(samples, n) for n in (round(_ROWS * effort.level**0.5), _FEW_ROWS))
    one = _unflagged(data, samples)
    if np.sum(one == 0) < 20 * data.sizes[0]:
        return None
    (single,), labels = evidence_for(data, one, curved=True), one
    fit = (
        _as_named(data, np.where(one == 0, samples.labels[data.rows], NO_MODE))
        if samples.labels is not None
        else None
    )
    if fit is None:
        if _may_switch(data, one, single) or _switches_at_jumps(few, samples, single, effort):
            labels = find_labels(data, one == 0, effort.stream("modes"))
            labels = one if labels.max() == NO_MODE else labels
            labels = join_seamless(data, split_by_planes(data, labels))
            labels = split_by_switches(data, split_by_sides(data, labels))
            labels = (
                lasting(data, split_by_ties(data, split_by_stops(data, labels)))
                if labels.max() > 0
                else labels
            )
        if labels.max() < 1:
            return _sampled(few, data, samples) if samples.jump.any() and single.is_exact else None
        modes = evidence_for(data, labels, curved=True)
        closer = _pooled(modes) < _CLOSER**2 * _pooled([single])
        closer |= all(mode.is_within(1.5) for mode in modes) and not _is_one(modes, single)
        fit = _with_fewest(data, labels) if closer else None
    if fit is None:
        return None
    # Until the flows are pruned, they can bend to suit a seam that is not there.
    fit = with_seams(pruned(with_seams(fit, -(PLAUSIBLE**2))), PLAUSIBLE**2)
    automaton = assembled(fit.sketch, fit.shots.seen, samples)
    if _is_exact(fit):
        # Curved flows may be mere pieces of a smooth one.
        return Found([automaton], sure=automaton.modes[0].flow.terms is None)
    curved = with_networks(automaton, fit.shots.seen, samples, effort)
    return Found([automaton] if curved is automaton else [automaton, curved], sure=False)


def _unflagged(data: Excerpt, samples: Samples) -> np.ndarray:
    """The labels of a single mode."""
    return np.where(samples.smooth[data.rows] & data.whole, 0, NO_MODE)


def _as_named(data: Excerpt, given: np.ndarray) -> Fit | None:
    """With the user's labels. Those may be logged a few rows early or late, and are then moved."""
    if (labels := lasting(data, given)).max() < 1:
        return None
    fit = _simplest(data, split_by_planes(data, labels))
    if fit and _is_exact(fit):
        return fit
    return (
        _better(fit, _simplest(data, moved))
        if (moved := realigned(data, labels)).max() > 0
        else fit
    )


def _may_switch(data: Excerpt, labels: np.ndarray, flow: Evidence) -> bool:
    """Whether one flow's miss has kinks between the jumps, or noise that could hide them.

    Higher differences of those grow, while those of a smooth miss shrink.
    """
    miss = data.change - data.effects[:, : len(flow.weights)] @ flow.weights
    leaps = (np.diff(data.u, axis=0, prepend=0) != 0).any(axis=1)
    miss[(inner(labels) == NO_MODE) | (leaps & (leaps.mean() < 0.2))] = np.nan
    size, third, fifth = (np.nansum(np.diff(miss, k, axis=0) ** 2) for k in (0, 3, 5))
    return bool(fifth > third and size > len(miss) * (_EXACT * data.step) ** 2)


def _switches_at_jumps(few: Excerpt, samples: Samples, single: Evidence, effort: Effort) -> bool:
    """Whether several flows explain a `few` rows, which a `single` one does not."""
    if single.is_exact or not samples.jump[few.rows].any():
        return False
    labels = find_labels(few, _unflagged(few, samples) == 0, effort.stream("modes"))
    return labels.max() > 0 and all(mode.is_exact for mode in evidence_for(few, labels, True))


def _is_one(modes: list[Evidence], single: Evidence) -> bool:
    """Whether one flow will do, and the other modes only patch its rim."""
    return single.is_exact and max(mode.steps for mode in modes) > _NEARLY_ALL * single.steps


def _pooled(modes: list[Evidence]) -> float:
    return float(np.average([m.error.sum() for m in modes], weights=[m.steps for m in modes]))


def _sampled(few: Excerpt, data: Excerpt, samples: Samples) -> Found | None:
    """One mode whose resets act at samples. A `few` rows must favour those over located ones."""
    if not _lands_affinely(data, samples):
        return None
    seen = labelled(few, _unflagged(few, samples), True, {})
    fit = _fitted(seen, sampled=True, rounds=_FEW_ROUNDS)
    if not (fit and _is_exact(fit)):
        return None
    if _better(_fitted(seen, sampled=False, rounds=_FEW_ROUNDS), fit) is not fit:
        return None
    seen = labelled(data, _unflagged(data, samples), True, {})
    fit = pruned(_fitted(seen, sampled=True) or fit)
    return Found([assembled(fit.sketch, fit.shots.seen, samples)], sure=False)


def _lands_affinely(data: Excerpt, samples: Samples) -> bool:
    """Whether the row after a jump is affine in the row before. Not so if its time matters."""
    rows = np.flatnonzero(samples.jump[data.rows] & data.whole)
    points, changes = with_ones(np.hstack([data.x, data.u])[rows]), data.change[rows]
    misses = np.linalg.norm(changes - points @ np.linalg.lstsq(points, changes)[0], axis=1)
    allowed = 4 * np.linalg.norm(data.noise) + _NEARLY * data.step
    return bool(len(rows) and np.median(misses) < allowed)


def _with_fewest(data: Excerpt, labels: np.ndarray) -> Fit | None:
    """Under noise, short or slow visits to several modes may pass for one more."""
    best = fit = _simplest(data, labels)
    while labels.max() > 1 and (fit is best or (fit and _is_exact(fit))):
        labels = without_weakest(data, lasting(data, fit.shots.seen.labels) if fit else labels)
        if labels.max() > 0:
            fit = _simplest(data, labels)
            best = fit if _serves_as(fit, best) else _better(fit, best)
    return best


def _serves_as(fewer: Fit | None, more: Fit | None) -> bool:
    """By the usual miss. A needless mode lowers the cost too, by taking up a few stray shots."""
    return bool(
        fewer and more and _is_exact(fewer) and np.mean(fewer.deviation / more.deviation) < _AS_WELL
    )


def _simplest(data: Excerpt, labels: np.ndarray) -> Fit | None:
    """Affine or curved flows. If those miss, sampled guards, and resets too small to have shown."""
    straight, borders = straightened(data, labels)
    fit = _located(data, straight, borders)
    if borders and not (fit and _is_exact(fit)):
        fit = _better(fit, _located(data, labels, {}))
    if not (fit and _is_exact(fit)):
        curved = not fit or len(fit.sketch.factors) > data.sizes[0]
        other = _fitted(labelled(data, labels, curved, {}), sampled=True, rounds=_FEW_ROUNDS)
        fit = descended(other) if other and _better(fit, other) is other else fit
    if fit and not (_is_exact(fit) and fit.broken < _ASTRAY):
        fit = _better(fit, descended(first_fit(fit.sketch, fit.shots, all_reset=True), _FEW_ROUNDS))
    return fit


def _located(data: Excerpt, labels: np.ndarray, borders: Borders) -> Fit | None:
    seen = labelled(data, labels, True, borders)
    fit = _fitted(seen, sampled=False)
    flat = evidence_for(data, labels, curved=False)
    if len(seen.flows.factors) > data.sizes[0] and all(mode.is_within(3) for mode in flat):
        return _better(_fitted(labelled(data, labels, False, borders), sampled=False), fit)
    return fit


def _fitted(seen: Labelled, sampled: bool, rounds: int = MOST_ROUNDS) -> Fit | None:
    sketch = sketched(seen, sampled)
    return descended(first_fit(sketch, cut_shots(seen)), rounds) if sketch else None


def _better(plain: Fit | None, other: Fit | None) -> Fit | None:
    """By the Bayesian information criterion, for each row, since their shots may differ."""
    if not (plain and other):
        return plain or other
    scale, rows = np.minimum(plain.deviation, other.deviation), other.shots.counts.sum()
    price = max(other.basis.shape[1] - plain.basis.shape[1], 0) * np.log(rows) / len(scale)
    limit = plain.cost(scale) * rows / plain.shots.counts.sum()
    return other if 1.01 * other.cost(scale) + price < limit else plain


def _is_exact(fit: Fit) -> bool:
    """Whether nearly all its shots miss by little more than the noise."""
    data, misses = fit.shots.seen.data, fit.misses
    allowed = 1.15 * data.noise + _EXACT * data.step
    joints = misses.joints[:, : len(allowed)] * fit.shots.joined[:, None]
    # A shot's two worst samples may be glitches.
    worst = np.maximum(
        np.sort(np.abs(misses.samples), axis=1)[:, -3:][:, 0] / 4, np.abs(joints) / 2
    )
    return bool(
        (fit.deviation < allowed).all() and np.mean((worst > allowed).any(axis=1)) < _ASTRAY
    )
