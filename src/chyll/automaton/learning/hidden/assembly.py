"""From a fit to the automaton that predicts."""

import numpy as np

from chyll.automaton.learning.hidden.caution import covered, levelled
from chyll.automaton.learning.hidden.descent import Fit
from chyll.automaton.learning.hidden.draft import TERM_AXES, parts
from chyll.automaton.learning.hidden.terms import SWITCHES
from chyll.automaton.learning.regression import with_ones
from chyll.automaton.piecewise import Origin, Piecewise
from chyll.core.maps import single
from chyll.core.simulator import FAR
from chyll.data.samples import Samples

_ANCHORS = 6
_FAR_OFF = 0.9  # a quantile
_HASTE = 2  # times the fastest that a state moved in it


def assembled(fit: Fit, samples: Samples) -> Piecewise:
    draft, record, count = levelled(fit), fit.record, len(fit.draft.kinds)
    values = draft.values | {
        name: draft.values[name].take(np.arange(count), axis) for name, axis in TERM_AXES.items()
    }
    walls = np.where(np.isin(draft.kinds, [*SWITCHES]), values["limits"][:2], [[-FAR], [FAR]])
    regions = np.sum((fit.points @ values["arguments"])[:, None] > walls, axis=1) - 1
    regions, counts = np.unique(regions, axis=0, return_counts=True)
    moves = np.abs(np.diff(fit.path, axis=1)) * record.weights[:, 1:].any(axis=2, keepdims=True)
    law, sensors = parts({name: single(own) for name, own in values.items()})
    return Piecewise(
        law,
        sensors,
        _origin(fit, samples),
        samples.rated,
        single(samples.kinematics),
        single(walls),
        single(regions[np.argsort(-counts)]),
        single(covered(fit.points[:, : draft.size])),
        single(_HASTE * moves.max(axis=(0, 1)) / record.dt),
        single(record.dt),
    )


def _origin(fit: Fit, samples: Samples) -> Origin:
    """The first anchor is the most usual state, and each other lies far from those before it."""
    record, x = fit.record, fit.points[:, : fit.draft.size]
    strengths, axes = np.linalg.eigh(np.atleast_2d(np.cov(x.T)))
    whitened = axes / np.sqrt(strengths.clip(0) + 1e-6)
    white = (x - x.mean(axis=0)) @ whitened
    anchors = [np.linalg.norm(white, axis=1).argmin()]
    for _ in range(_ANCHORS - 1):
        apart = np.linalg.norm(white[:, None] - white[anchors], axis=2).min(axis=1)
        anchors.append(np.argsort(apart)[int(_FAR_OFF * len(apart))])
    y, (gain, offset) = fit.readings, samples.kinematics
    slopes = np.diff(y, axis=1)[..., list(samples.rated)] / record.dt
    full, present = np.dstack([y[:, 1:], (slopes - offset) / gain]), record.weights[:, 1:].any(2)
    return Origin(
        single(np.vstack([whitened, -x.mean(axis=0) @ whitened])),
        single(x[anchors]),
        single(np.linalg.lstsq(with_ones(full[present]), fit.path[:, 1:][present])[0]),
        single(np.sqrt(np.sum(fit.errors**2, axis=(0, 1)) / record.counts + 1e-10)),
    )
