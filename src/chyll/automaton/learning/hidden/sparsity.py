"""Keep the values that pay their price, and no others.

A rig's equations are short. A model that is free in every value fits the record better, and other
inputs far worse.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from chyll.automaton.learning.hidden.descent import Fit, descended, judged, slopes_of
from chyll.automaton.learning.hidden.draft import CLOSED, OPEN, Draft

_MOST_CHANGES = 6
_TRIES, _STEPS = 2, 3


def tidied(fits: Sequence[Fit], price: float) -> list[Fit]:
    """Open or close one value at a time, while that lowers the score."""
    fits, going = list(fits), list(range(len(fits)))
    for _ in range(_MOST_CHANGES if fits else 0):
        drafts = [fits[k].draft for k in going]
        places = [np.r_[np.flatnonzero(own.role == CLOSED), own.fitted] for own in drafts]
        found = zip(going, slopes_of([fits[k] for k in going], places), strict=True)
        tries = [(k, own) for k, s in found for own in islice(_changes(fits[k], s, price), _TRIES)]
        tried, before = descended(judged((d for _, d in tries), fits[0].record), _STEPS), fits[:]
        for (k, _), fit in zip(tries, tried, strict=True):
            fits[k] = min(fits[k], fit, key=lambda own: own.score(price))
        going = [k for k in going if fits[k] is not before[k]]
    return fits


def gains(fit: Fit, new: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The share of the misses that each `new` slope explains, and the fit's own `slopes` do not."""
    rows, size = np.hstack([fit.scaled(fit.errors[None]), new]), fit.draft.size
    left = np.hstack(list(_less(np.hstack([rows, slopes[:, :-size]]), slopes[:, -size:])))
    left, sizes = _less(*np.split(left, [rows.shape[1]])), np.sum(rows**2, axis=(0, 2))
    explained = (left @ left[0]) ** 2 / (np.sum(left**2, axis=1) + 1e-7 * sizes + 1e-3)
    return explained[1:] / (sizes[0] + 1e-9)


def _less(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    others = others / (np.linalg.norm(others, axis=-1, keepdims=True) + 1e-6)
    normal = others @ others.mT + 1e-9 * np.eye(others.shape[-2])
    return rows - np.linalg.solve(normal, others @ rows.mT).mT @ others


def _changes(fit: Fit, slopes: np.ndarray, price: float) -> Iterator[Draft]:
    """Those that would pay if the free run were linear in the values, best first."""
    draft, fitted, closed = fit.draft, fit.draft.fitted, np.flatnonzero(fit.draft.role == CLOSED)
    new, slopes = np.hsplit(slopes, [len(closed)])
    shared = np.hstack(list(_less(*np.hsplit(slopes, [len(fitted)]))))
    scale = np.linalg.norm(shared, axis=1) + 1e-6
    normal = shared @ shared.T / scale / scale[:, None] + 1e-9 * np.eye(len(scale))
    spread = np.linalg.inv(normal) / scale / scale[:, None]
    costs = draft.vector[fitted] ** 2 / np.diag(spread) / fit.record.weights.sum()
    closing = np.where(draft.role[fitted] == OPEN, price - np.log1p(costs), 0)
    profits = np.r_[-np.log1p(-gains(fit, new, slopes).clip(0, 0.99)) - price, closing]
    for best in np.argsort(-profits)[: np.sum(profits > 0)]:
        vector, role = draft.vector.copy(), draft.role.copy()
        if (k := best - len(closed)) < 0:
            role[closed[best]] = OPEN
        else:
            vector[fitted] -= spread[k] * vector[fitted[k]] / spread[k, k]
            vector[fitted[k]], role[fitted[k]] = 0, CLOSED
        own = draft.at(vector, role)
        acting = (own.values["effects"].any(axis=1) | (k < 0))[: len(own.kinds)]
        yield own if acting.all() else own.keeping(np.flatnonzero(acting).tolist())
