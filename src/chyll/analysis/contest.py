"""The model's error against the rivals', horizon by horizon, as the plot of errors shows them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from chyll.analysis.trust import Growth
from chyll.data.jumps import spans

_PRECISE = 0.01  # deviations: no rival is clearly better than an error so small


@dataclass(frozen=True)
class Lead:
    """From `start` to `stop` seconds ahead, no rival is clearly better than the model.

    For most of that time the model clearly beats all but its `ties`. Outside it, the `winners` are
    clearly better somewhere. If the model never leads, `stop` is 0.
    """

    start: float
    stop: float
    ties: list[str]
    winners: list[str]


def find_lead(own: Growth, rivals: Mapping[str, Growth], clearly: float) -> Lead:
    """The span with the most wins. An error is clearly lower under this share of another."""
    names, theirs = np.array(list(rivals)), np.array([other.worst for other in rivals.values()])
    wins = _lasting(own.worst < clearly * theirs)
    losses = _lasting((theirs < clearly * own.worst) & (own.worst > _PRECISE))
    winners, unbeaten = names[losses.any(axis=1)].tolist(), spans(losses.sum(axis=0) == 0)
    if not len(unbeaten):
        return Lead(0, 0, [], winners)
    start, stop = max(unbeaten, key=lambda span: wins[:, span[0] : span[1]].sum())
    ties = names[wins[:, start:stop].mean(axis=1) < 0.5].tolist()
    times = [0.0, *own.ends.tolist()]
    return Lead(times[start], times[stop], ties, winners)


def _lasting(flags: np.ndarray) -> np.ndarray:
    """One stretch that differs from those beside it may be chance."""
    return median_filter(flags, (1, 3), mode="mirror")
