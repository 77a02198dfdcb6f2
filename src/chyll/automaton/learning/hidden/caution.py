"""Try fits on inputs that the record lacks. No readings are needed to see them go astray."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from chyll.automaton.learning.hidden.descent import Fit
from chyll.automaton.learning.hidden.draft import Draft
from chyll.automaton.learning.hidden.runs import readings
from chyll.automaton.learning.hidden.terms import SWITCHES

_MARGIN = 0.5  # of the range that the free run covers
_WILD = 2  # times as far as the readings go, or the affine model does
_USUAL = 2  # times as much as on the record: how two sound fits may differ under other inputs
_WARINESS = 0.5


def covered(values: np.ndarray) -> np.ndarray:
    low, high = values.min(axis=0), values.max(axis=0)
    return np.array([low - _MARGIN * (high - low), high + _MARGIN * (high - low)])


def levelled(fit: Fit) -> Draft:
    """Smooth terms and factors level off a little way beyond what the free run covers."""
    draft = fit.draft.copy()
    limits, smooth = draft.values["limits"], np.flatnonzero(~np.isin(draft.kinds, [*SWITCHES]))
    limits[:2, smooth] = covered(fit.points @ draft.values["arguments"][:, smooth])
    limits[2:] = covered(fit.points @ draft.values["factors"])
    return draft


def trusted(fits: Sequence[Fit], affine: Fit, sound: Fit | None = None) -> list[Fit]:
    """Those that stay bounded, and differ from any `sound` one no more than their gain is worth.

    A record made in closed loop, or of one repeated cycle, ties the inputs to the states. A term
    can then gain a little on it, and be far off under any other input.
    """
    record, every = affine.record, [affine, sound or affine, *fits]
    requests = [(draft, draft.vector[None]) for draft in map(levelled, every)]
    paths = np.array([readings(requests, own) for own in (record, *record.variants)])[:, :, 0]
    reaches = np.abs(paths * (record.weights > 0)).max(axis=(0, 2, 3, 4))
    tame = reaches < _WILD * max(reaches[0], np.abs(record.y).max())
    apart = np.log(np.sum(record.weighed(paths - paths[:, [1]]) ** 2, axis=(2, 3, 4)) + 1e-12) / 2
    risks = _WARINESS * (apart[1:].mean(axis=0) - apart[0] - np.log(_USUAL))
    gains = every[1].loss - np.array([fit.loss for fit in every])
    kept = tame & ((risks < gains.clip(0)) | (sound is None))
    return list(compress(fits, kept[2:]))
