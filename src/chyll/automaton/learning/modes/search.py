"""The order of the search for modes, and the tests that stop it early on data that have none."""

from typing import NamedTuple

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.learning.modes.assembly import assembled
from chyll.automaton.learning.modes.evidence import Evidence, evidence_for
from chyll.automaton.learning.modes.excerpt import NO_MODE, Excerpt, excerpt_of, inner
from chyll.automaton.learning.modes.labelling import find_labels, split_by_planes, split_by_switches
from chyll.automaton.learning.modes.pruning import pruned
from chyll.automaton.learning.modes.shooting import Fit, cut_shots, descended, first_fit
from chyll.automaton.learning.modes.transitions import sketched
from chyll.automaton.learning.modes.labelled import labelled
from chyll.automaton.learning.regression import with_ones
from chyll.core.training.effort import Effort
from chyll.data.samples import Samples

_ROWS = 20_000  # at the default effort
_FEW_ROWS = 4000
_WIDEST = 12  # states and inputs
_SMOOTH = 0.01  # the share of a smooth flow's miss that is left in its third differences
_CLOSER = 0.3  # the share of one polynomial's miss that modes may leave
_EXACT = 1e-3  # of a step
_LEAP = 0.1  # in velocity, which is about one in standard units


class Found(NamedTuple):
    """One that is `sure` needs no trial against an automaton of one mode."""

    automaton: Automaton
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
    if _may_switch(data, one, single) or _switches_at_jumps(few, samples, single, effort):
        labels = find_labels(data, one == 0, effort.stream("modes"))
        labels = split_by_switches(data, split_by_planes(data, labels))
    if labels.max() < 1:
        return _sampled(few, data, samples) if samples.jump.any() and single.is_exact else None
    modes = evidence_for(data, labels, curved=True)
    if _pooled(modes) > _CLOSER**2 * _pooled([single]) and not all(m.is_exact for m in modes):
        return None
    fit = _fitted(data, labels, sampled=False)
    if not (fit and _is_exact(fit)) and (other := _fitted(data, labels, sampled=True)):
        scale = np.minimum(other.deviation, (fit or other).deviation)
        fit = fit if fit and fit.cost(scale) < 1.1 * other.cost(scale) else other
    if fit is None:
        return None
    fit = pruned(fit)
    return Found(assembled(fit.sketch, fit.shots.seen, samples), _is_exact(fit) and _is_sharp(fit))


def _unflagged(data: Excerpt, samples: Samples) -> np.ndarray:
    """The labels of a single mode."""
    return np.where(samples.smooth[data.rows] & data.whole, 0, NO_MODE)


def _may_switch(data: Excerpt, labels: np.ndarray, flow: Evidence) -> bool:
    """Whether one flow's miss has kinks between the jumps, or noise that could hide them."""
    miss = data.change - data.effects[:, : len(flow.weights)] @ flow.weights
    miss[inner(labels) == NO_MODE] = np.nan
    size, kinks = np.nansum(miss**2), np.nansum(np.diff(miss, 3, axis=0) ** 2)
    return bool(kinks > _SMOOTH**2 * size and size > len(miss) * (_EXACT * data.step) ** 2)


def _switches_at_jumps(few: Excerpt, samples: Samples, single: Evidence, effort: Effort) -> bool:
    """Whether several flows explain a `few` rows, which a `single` one does not."""
    if single.is_exact or not samples.jump[few.rows].any():
        return False
    labels = find_labels(few, _unflagged(few, samples) == 0, effort.stream("modes"))
    return labels.max() > 0 and all(mode.is_exact for mode in evidence_for(few, labels, True))


def _pooled(modes: list[Evidence]) -> float:
    return float(np.average([m.error.sum() for m in modes], weights=[m.steps for m in modes]))


def _sampled(few: Excerpt, data: Excerpt, samples: Samples) -> Found | None:
    """One mode whose resets act at samples. A `few` rows are tried first."""
    fit = _fitted(few, _unflagged(few, samples), sampled=True)
    if not (fit and _is_exact(fit)):
        return None
    fit = pruned(_fitted(data, _unflagged(data, samples), sampled=True) or fit)
    return Found(assembled(fit.sketch, fit.shots.seen, samples), sure=False)


def _fitted(data: Excerpt, labels: np.ndarray, sampled: bool) -> Fit | None:
    seen = labelled(data, labels)
    sketch = sketched(seen, sampled)
    return sketch and descended(first_fit(sketch, cut_shots(seen)))


def _is_exact(fit: Fit) -> bool:
    """Whether its simulations miss by little more than the noise, nearly everywhere."""
    data = fit.shots.seen.data
    allowed = 1.15 * data.noise + _EXACT * data.step
    misses = np.abs(fit.misses.samples / allowed).max(axis=2)
    strays = np.sum(misses > 5) + np.sum(np.abs(fit.joints / allowed).max(axis=1) > 5) * 10
    return bool((fit.deviation < allowed).all() and strays < 0.02 * fit.shots.counts.sum())


def _is_sharp(fit: Fit) -> bool:
    """Curved flows that join without a leap may be mere pieces of one smooth flow."""
    sketch = fit.sketch
    if not sketch.flows[:, fit.shots.seen.data.sizes[0] :].any():
        return True
    for *ends, points in zip(sketch.sources, sketch.targets, sketch.departures, strict=True):
        old, new = (sketch.velocity(with_ones(points), np.full(len(points), k)) for k in ends)
        if np.median(np.linalg.norm(new - old, axis=1)) > _LEAP:
            return True
    return False
