"""Correct the flows of modes that a few terms do not explain."""

from dataclasses import replace

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.learning.flows import curved_flow
from chyll.automaton.learning.modes.evidence import FINE, evidence_for
from chyll.automaton.learning.modes.excerpt import inner
from chyll.automaton.learning.modes.labelled import Labelled
from chyll.automaton.learning.segments import cut_segments
from chyll.core.training.effort import Effort
from chyll.data.samples import Samples

_EQUATIONS = 6000
_UNITS = 200
_USEFUL = 0.7  # the share of the miss that a correction may leave


def with_networks(
    automaton: Automaton, seen: Labelled, samples: Samples, effort: Effort
) -> Automaton:
    """They neither read the rates, which follow from the flow, nor move a column that is tied."""
    labels, modes, read = inner(seen.labels), [], samples.recorded
    blind = samples.x * (np.arange(samples.x.shape[1]) < read)
    polynomials = evidence_for(seen.data, seen.labels, True, FINE)
    for number, mode in enumerate(automaton.modes):
        own = np.zeros(len(samples.x), bool)
        own[seen.data.rows[labels == number]] = True
        columns = np.flatnonzero(~seen.tied[number, :read])
        if len(columns) and own.sum() > _UNITS and not polynomials[number].is_exact:
            rng = effort.stream(f"units of {mode.name}")
            segments = cut_segments(replace(samples, x=blind, smooth=own), _EQUATIONS, rng)
            bounds = mode.flow.bounds.at[:, read : samples.x.shape[1]].set(0)
            flow, left, _ = curved_flow(
                replace(mode.flow, bounds=bounds), columns, segments, _UNITS, rng
            )
            mode = replace(mode, flow=flow) if left < _USEFUL else mode
        modes.append(mode)
    changed = any(mode.flow.correction is not None for mode in modes)
    return replace(automaton, modes=tuple(modes)) if changed else automaton
