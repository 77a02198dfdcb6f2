"""Changes to a draft that no term can make: to its states, its sensors and its delays."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from chyll.automaton.learning.hidden.descent import GLANCE, Fit, descended, judged, ranked
from chyll.automaton.learning.hidden.draft import CLOSED, FIXED, FREE, OPEN, Draft
from chyll.automaton.learning.hidden.terms import MOST_TERMS, with_term
from chyll.data.delays import MOST_DELAY

_POINTED = ("linear", "arguments", "factors")
_PLATEAU, _FLAT = 0.01, 5e-4  # a share of the rows, and how little they differ if there is no noise
_YIELD = 0.4  # a first guess, in deviations of the reading
_STIFF = 6  # per step


def standardised(fit: Fit) -> Fit:
    """With the hidden states at zero mean and unit deviation, which changes no reading."""
    draft, read = fit.draft.copy(), fit.record.y.shape[2]
    seen = fit.points[:, : draft.size]
    mean, deviation = seen.mean(axis=0), np.maximum(seen.std(axis=0), 1e-3)
    mean[:read], deviation[:read], values = 0, 1, draft.values
    for name in _POINTED:
        values[name][-1] += mean @ values[name][: draft.size]
        values[name][: draft.size] *= deviation[:, None]
    values["linear"] /= deviation
    values["effects"] /= deviation
    values["starts"] = (values["starts"] - mean[:, None]) / deviation[:, None]
    return replace(fit, draft=draft)


def timed(fit: Fit) -> Fit:
    """With the delays moved, a row at a time, for as long as that pays."""
    price = fit.price
    while tried := descended(judged(_retimed(fit), fit.record), GLANCE):
        if (best := ranked(tried, price)[0]).score(price) > fit.score(price) - price / 2:
            break
        fit = best
    return fit


def _retimed(fit: Fit) -> Iterator[Draft]:
    delays, stride = fit.draft.delays, fit.record.stride
    for column, delay in enumerate(delays):
        for other in sorted({max(delay - stride, 0), min(delay + stride, MOST_DELAY)} - {delay}):
            yield replace(fit.draft, delays=(*delays[:column], other, *delays[column + 1 :]))


def clipped(fit: Fit) -> Iterator[Draft]:
    """With a sensor that saturates at an end of its range where the readings stand still."""
    record = fit.record
    for column, noise in enumerate(record.noise):
        y = record.column(column)
        for side, level in enumerate(np.quantile(y, [_PLATEAU, 1 - _PLATEAU]) if len(y) else ()):
            still = np.mean(np.abs(y - level) < 2 * noise + _FLAT) > 2 * _PLATEAU
            if still and fit.draft.roles["ranges"][side, column] == FIXED:
                own = fit.draft.copy()
                own.put("ranges", (side, column), level, FREE)
                yield own


def with_new_state(fit: Fit) -> Iterator[Draft]:
    """As yet it acts on nothing. It is a spring that yields, or a constant of each run."""
    draft, read = _widened(fit.draft), fit.record.y.shape[2]
    new, axes = draft.size - 1, np.eye(len(draft.values["linear"]))
    for column in range(read if len(draft.kinds) + 2 <= MOST_TERMS else 0):
        own = draft.copy()
        own.put("linear", np.s_[:, new], own.values["linear"][:, column], FIXED)
        own.roles["linear"][-1, new] = FREE
        own.roles["linear"][new, :new] = np.where(fit.draft.moving, OPEN, FIXED)
        for sign in (1, -1):
            own = with_term(own, "hinge", sign * axes[new] - _YIELD * axes[-1], axes[-1])
            own.put("effects", (len(own.kinds) - 1, new), -sign * _STIFF / fit.record.dt, FIXED)
        yield own
    if len(set(map(id, fit.record.stretches))) > 2:
        yield from _with_constant(draft)


def _with_constant(widened: Draft) -> Iterator[Draft]:
    """It adds to the rate of one state, or scales it."""
    new, axes = widened.size - 1, np.eye(len(widened.values["linear"]))
    for state in np.flatnonzero(widened.moving):
        if len(widened.kinds) < MOST_TERMS:
            own = with_term(widened, "product", axes[new], widened.values["linear"][:, state])
            k, used = len(widened.kinds), widened.values["linear"][:, state] != 0
            own.put("effects", (k, state), 1, FIXED)
            own.roles["factors"][used, k] = OPEN
            yield own
        own = widened.copy()
        own.put("linear", (new, state), 1, FIXED)
        yield own


def _widened(draft: Draft) -> Draft:
    """With a constant that nothing depends on."""
    own, size = draft.copy(), draft.size
    for arrays in (own.values, own.roles):
        arrays |= {name: np.insert(arrays[name], size, 0, axis=1) for name in ("linear", "effects")}
        arrays |= {name: np.insert(arrays[name], size, 0, axis=0) for name in _POINTED}
    own.roles["linear"][size, :size] = np.where(draft.moving, CLOSED, FIXED)
    return own.starting(np.insert(own.values["starts"], size, 0, axis=0))
