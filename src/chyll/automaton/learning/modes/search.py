"""The order of the search for modes, and the tests that stop it early on data that have none."""

from typing import NamedTuple

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.learning.modes.assembly import assembled
from chyll.automaton.learning.modes.choice import (
    EXACT,
    FEW_ROUNDS,
    better,
    fitted,
    is_exact,
    is_nearly_affine,
    sharpened,
    simplest,
    with_fewest,
)
from chyll.automaton.learning.modes.evidence import Evidence, evidence_for
from chyll.automaton.learning.modes.excerpt import NO_MODE, Excerpt, excerpt_of, inner, stretches
from chyll.automaton.learning.modes.joining import are_roughly_affine, without_bends
from chyll.automaton.learning.modes.labelled import labelled
from chyll.automaton.learning.modes.labelling import find_labels, lasting, realigned
from chyll.automaton.learning.modes.networks import with_networks
from chyll.automaton.learning.modes.pruning import pruned
from chyll.automaton.learning.modes.shooting import Fit
from chyll.automaton.learning.modes.splitting import (
    has_switch,
    split_by_planes,
    split_by_sides,
    split_by_switches,
)
from chyll.automaton.learning.modes.ties import split_by_stops, split_by_ties
from chyll.automaton.learning.regression import with_ones
from chyll.core.training.effort import Effort
from chyll.data.samples import Samples

_ROWS = 20_000  # at the default effort
_FEW_ROWS = 4000
_ROWS_A_TERM = 20  # the fewest, for each of an affine flow's
_WIDEST = 12  # states and inputs
_CLOSER = 0.3  # the share of one polynomial's miss that modes may leave
_NEARLY_ALL = 0.95
_NEARLY = 0.003  # of a step


class Found(NamedTuple):
    """The simplest first. An `exact` one leaves nothing but noise.

    If affine flows would too, it is `sure`, and needs no trial against an automaton of one mode.
    """

    automata: list[Automaton]
    exact: bool = False
    sure: bool = False


def search_modes(samples: Samples, effort: Effort) -> Found | None:
    """An automaton with several modes or with sampled resets, if the data call for one."""
    if samples.wrap.any() or samples.recorded + samples.u.shape[1] > _WIDEST:
        return None
    data, few = (excerpt_of(samples, n) for n in (round(_ROWS * effort.level**0.5), _FEW_ROWS))
    one = _unflagged(data, samples)
    if np.sum(one == 0) < _ROWS_A_TERM * data.sizes[0]:
        return None
    (single,), labels = evidence_for(data, one, curved=True), one
    fit = (
        _as_named(data, np.where(one == 0, samples.labels[data.rows], NO_MODE))
        if samples.labels is not None
        else None
    )
    if fit is None:
        at_jumps = not single.is_exact and samples.jump[few.rows].any()
        if _may_switch(data, one, single) or (at_jumps and shows_modes(samples, effort)):
            labels = _found_labels(data, one, effort)
        if labels.max() < 1:
            return _sampled(few, data, samples) if samples.jump.any() and single.is_exact else None
        modes = evidence_for(data, labels, curved=True)
        closer = _pooled(modes) < _CLOSER**2 * _pooled([single])
        closer |= all(mode.is_within(1.5) for mode in modes) and not _is_one(modes, single)
        fit = _at_switches(data, with_fewest(data, labels)) if closer else None
    if fit is None:
        return None
    fit = sharpened(fit)
    automaton = assembled(fit.sketch, fit.shots.seen, samples)
    if is_exact(fit):
        sure = automaton.modes[0].flow.terms is None or is_nearly_affine(fit)
        return Found([automaton], exact=True, sure=sure)
    curved = with_networks(automaton, fit.shots.seen, samples, effort)
    return Found([automaton] if curved is automaton else [automaton, curved])


def _unflagged(data: Excerpt, samples: Samples) -> np.ndarray:
    """The labels of a single mode."""
    return np.where(samples.smooth[data.rows] & data.whole, 0, NO_MODE)


def _found_labels(data: Excerpt, one: np.ndarray, effort: Effort) -> np.ndarray:
    labels = find_labels(data, one == 0, effort.stream("modes"))
    labels = split_by_planes(data, one if labels.max() == NO_MODE else labels)
    if labels.max() > 0 and not are_roughly_affine(data, labels):
        labels = without_bends(data, labels)
    labels = split_by_switches(data, split_by_sides(data, labels))
    if labels.max() < 1:
        return labels
    return lasting(data, split_by_ties(data, split_by_stops(data, labels)))


def _at_switches(data: Excerpt, fit: Fit | None) -> Fit | None:
    """Curved flows can be exact in mere pieces of a smooth one, or with a faint kink misplaced."""
    if not (fit and len(fit.sketch.factors) > data.sizes[0] and is_exact(fit)):
        return fit
    if has_switch(data, before := fit.shots.seen.labels):
        return fit
    labels = without_bends(data, before)
    if labels.max() < before.max():
        return with_fewest(data, labels) if labels.max() > 0 else None
    moved = np.mean(labels == before) < _NEARLY_ALL
    return better(with_fewest(data, labels), fit) if moved else fit


def _as_named(data: Excerpt, given: np.ndarray) -> Fit | None:
    """With the user's labels. Those may be logged a few rows early or late, and are then moved."""
    if (labels := lasting(data, given)).max() < 1:
        return None
    fit = simplest(data, split_by_planes(data, labels))
    if fit and is_exact(fit):
        return fit
    return (
        better(fit, simplest(data, moved)) if (moved := realigned(data, labels)).max() > 0 else fit
    )


def _may_switch(data: Excerpt, labels: np.ndarray, flow: Evidence) -> bool:
    """Whether one flow's miss has kinks between the jumps, or noise that could hide them.

    Higher differences of those grow, while those of a smooth miss shrink.
    """
    miss = data.change - data.effects[:, : len(flow.weights)] @ flow.weights
    leaps = (np.diff(data.u, axis=0, prepend=0) != 0).any(axis=1)
    miss[(inner(labels) == NO_MODE) | (leaps & (leaps.mean() < 0.2))] = np.nan
    size, third, fifth = (np.nansum(np.diff(miss, k, axis=0) ** 2) for k in (0, 3, 5))
    return bool(fifth > third and size > len(miss) * (EXACT * data.step) ** 2)


def shows_modes(samples: Samples, effort: Effort) -> bool:
    """Whether several flows explain a few of the rows, down to their noise.

    They must recur: enough of them can tile any record.
    """
    few = excerpt_of(samples, _FEW_ROWS)
    if np.sum(smooth := _unflagged(few, samples) == 0) < _ROWS_A_TERM * few.sizes[0]:
        return False
    labels = find_labels(few, smooth, effort.stream("modes"))
    if labels.max() < 1 or len(stretches(labels)[0]) < (labels.max() + 1) ** 2:
        return False
    return all(mode.is_exact for mode in evidence_for(few, labels, curved=True))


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
    fit = fitted(seen, sampled=True, rounds=FEW_ROUNDS)
    if not (fit and is_exact(fit)):
        return None
    if better(fitted(seen, sampled=False, rounds=FEW_ROUNDS), fit) is not fit:
        return None
    seen = labelled(data, _unflagged(data, samples), True, {})
    fit = pruned(fitted(seen, sampled=True) or fit)
    return Found([assembled(fit.sketch, fit.shots.seen, samples)])


def _lands_affinely(data: Excerpt, samples: Samples) -> bool:
    """Whether the row after a jump is affine in the row before. Not so if its time matters."""
    rows = np.flatnonzero(samples.jump[data.rows] & data.whole)
    points, changes = with_ones(np.hstack([data.x, data.u])[rows]), data.change[rows]
    misses = np.linalg.norm(changes - points @ np.linalg.lstsq(points, changes)[0], axis=1)
    allowed = 4 * np.linalg.norm(data.noise) + _NEARLY * data.step
    return bool(len(rows) and np.median(misses) < allowed)
