"""Readings that are the positions of masses with friction. Small steps seldom lead there."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter1d, minimum_filter1d

from chyll.automaton.learning.hidden.draft import OPEN, Draft
from chyll.automaton.learning.hidden.pieces import Pieces
from chyll.automaton.learning.hidden.seeds import free_mass
from chyll.automaton.learning.hidden.terms import MOST_TERMS, with_term

_BLURS = (1, 3, 9)  # rows
_SLIPS = (0.15, 0.02)  # widths of the ramp of a friction, in deviations of the speed


def rubbing_masses(record: Pieces) -> Iterator[Draft]:
    """With dry friction, by regressing each acceleration on the speed, its sign and the inputs.

    Unlike a fit to the free run, that has no poor optimum. Both sides are blurred alike, by one of
    a few widths, since the noise may ask for any.
    """
    y, read = record.y, record.y.shape[2]
    steps = np.diff(y, axis=1) / record.dt
    unended = record.weights.sum(axis=2)[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
    for blur, slip in product(_BLURS, _SLIPS):
        inside = minimum_filter1d(unended, 6 * blur + 1, axis=1, mode="constant")[:, 1:-1]
        if not inside.any():
            return

        def blurred(values: np.ndarray, blur: int = blur) -> np.ndarray:
            return gaussian_filter1d(values, blur, axis=1, mode="nearest", truncate=3)

        draft, speeds = free_mass(record).copy(), blurred(steps)
        axes = np.eye(len(draft.values["linear"]))
        for column in range(min(read, MOST_TERMS)):
            own, speed = speeds[..., [column]], read + column
            width = slip * own[:, 1:][inside].std() + 1e-12
            ramp = np.clip(own / width + 0.5, 0, 1)
            causes = np.dstack([blurred(ramp), own, blurred(record.u), np.ones_like(own)])
            causes, effect = causes[:, 1:] + causes[:, :-1], 2 * np.diff(own, axis=1) / record.dt
            force, damping, *gains = np.linalg.lstsq(causes[inside], effect[inside, 0])[0]
            draft = with_term(draft, "ramp", axes[speed] / width + axes[-1] / 2, axes[-1])
            draft.put("effects", (column, speed), force, OPEN)
            draft.values["linear"][np.r_[speed, 2 * read : len(axes)], speed] = damping, *gains
            draft.values["starts"][speed] = own[:, 0, 0]
        yield draft
