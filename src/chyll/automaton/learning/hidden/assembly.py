"""From a fit to the automaton that predicts."""

import numpy as np

from chyll.automaton.learning.hidden.caution import covered, levelled
from chyll.automaton.learning.hidden.descent import Fit
from chyll.automaton.learning.hidden.draft import TERM_AXES, parts
from chyll.automaton.learning.hidden.pieces import stretches_of
from chyll.automaton.learning.hidden.strokes import stroke_of
from chyll.automaton.learning.hidden.terms import SWITCHES
from chyll.automaton.learning.origins import origin_of
from chyll.automaton.origin import Origin
from chyll.automaton.piecewise import Piecewise
from chyll.core.maps import single
from chyll.core.simulator import FAR
from chyll.data.samples import Samples

_HASTE = 2  # times the fastest that a state moved in it


def assembled(fit: Fit, samples: Samples) -> Piecewise:
    draft, record, count = levelled(fit), fit.record, len(fit.draft.kinds)
    values = draft.values | {
        name: draft.values[name].take(np.arange(count), axis) for name, axis in TERM_AXES.items()
    }
    walls = np.where(np.isin(draft.kinds, [*SWITCHES]), values["limits"][:2], [[-FAR], [FAR]])
    regions = np.sum((fit.points @ values["arguments"])[:, None] > walls, axis=1) - 1
    regions, counts = np.unique(regions, axis=0, return_counts=True)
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
        single(_HASTE * record.moves(fit.path).max(axis=(0, 1)) / record.dt),
        single(record.dt),
        stroke_of(fit, stretches_of(samples)),
    )


def _origin(fit: Fit, samples: Samples) -> Origin:
    record, y, (gain, offset) = fit.record, fit.readings, samples.kinematics
    slopes = np.diff(y, axis=1)[..., list(samples.rated)] / record.dt
    full, present = np.dstack([y[:, 1:], (slopes - offset) / gain]), record.weights[:, 1:].any(2)
    misfit = np.sqrt(np.sum(fit.errors**2, axis=(0, 1)) / record.counts + 1e-10)
    return origin_of(fit.path[:, 1:][present], full[present], misfit)
