"""The terms that a draft may gain. Each begins with one argument, and acts on one state."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from chyll.automaton.learning.hidden.descent import NUDGE, Fit, errors_of, slopes_of
from chyll.automaton.learning.hidden.draft import CLOSED, FIXED, FREE, OPEN, Draft
from chyll.automaton.learning.hidden.sparsity import gains
from chyll.core.simulator import FAR

MOST_TERMS = 6
SWITCHES = {"hinge": (0, FAR), "ramp": (0, 1)}  # with the limits of their arguments

_POWERS = {"square": 2, "cube": 3}
_LEVELS = np.array([0.04, 0.15, 0.33, 0.5, 0.67, 0.85, 0.96])  # where a switch may lie
_STOP = 0.95  # the quantile at which a stop is tried
_RAMP = 0.3  # the width that one starts with, in deviations of its argument


def with_term(draft: Draft, kind: str, argument: np.ndarray, factor: np.ndarray) -> Draft:
    """It has no effect yet."""
    k = len(draft.kinds)
    own = replace(draft.keeping(range(k), 1), kinds=(*draft.kinds, kind))
    shape = np.arange(1, 4) == _POWERS.get(kind, 1)
    own.put("shapes", np.s_[:, k], shape, FIXED)
    own.roles["shapes"][1:, k] = np.where(shape[1:] | (kind == "product"), FIXED, CLOSED)
    own.put("limits", np.s_[:, k], [*SWITCHES.get(kind, (-FAR, FAR)), -FAR, FAR], FIXED)
    own.put("effects", k, 0, np.where(draft.moving, CLOSED, FIXED))
    for name, weights in (("arguments", argument), ("factors", factor)):
        own.put(name, np.s_[:, k], weights, np.where(weights == 0, CLOSED, FIXED))
    if kind == "ramp":
        own.roles["arguments"][argument != 0, k] = FREE
    if kind not in SWITCHES:
        own.roles["arguments"][:, k] = own.roles["factors"][:, k] = FIXED
    own.roles["arguments"][-1, k] = FREE if kind in SWITCHES else FIXED
    return own


def promising(fit: Fit, count: int) -> list[Draft]:
    """Those that would explain most, to first order, and differ in more than their level."""
    draft = fit.draft
    if len(draft.kinds) == MOST_TERMS:
        return []
    labels, drafts = zip(
        *_candidates(draft.keeping(range(len(draft.kinds)), 1), fit.points), strict=True
    )
    k, moving = len(draft.kinds), np.flatnonzero(draft.moving)
    marked = drafts[0].copy()
    marked.roles["effects"][k, moving] = -1
    nudges = NUDGE * (np.flatnonzero(marked.role < 0)[:, None] == np.arange(len(marked.vector)))
    vectors = np.vstack([own.vector + nudges for own in drafts])
    new = fit.scaled(errors_of([(marked, vectors)], fit.record)[0] - fit.errors) / NUDGE
    chosen: dict[tuple, Draft] = {}
    for place in np.argsort(-gains(fit, new, *slopes_of([fit], [draft.fitted]))):
        number, state = divmod(place, len(moving))
        label, kinds = labels[number], [kind for kind, *_ in chosen]
        if (
            label not in chosen
            and kinds.count(label[0]) < max(count // 3, 1)
            and len(kinds) < count
        ):
            chosen[label] = drafts[number].copy()
            chosen[label].roles["effects"][k, moving[state]] = OPEN
    return list(chosen.values())


def stops(fit: Fit) -> Iterator[Draft]:
    """With a state that can go no further. That is too sudden to be judged to first order."""
    draft, seen = fit.draft, fit.points
    one, k = np.eye(seen.shape[1])[-1], len(draft.kinds)
    for state in np.flatnonzero(draft.moving & (k < MOST_TERMS)):
        for sign in (1, -1):
            across = sign * np.eye(len(one))[state]
            own = with_term(draft, "hinge", across - np.quantile(seen @ across, _STOP) * one, one)
            own.put("effects", k, 0, np.where(draft.moving, OPEN, FIXED))
            own.put("effects", (k, state), -sign / fit.record.dt, FREE)
            yield own


def _candidates(draft: Draft, seen: np.ndarray) -> Iterator[tuple[tuple, Draft]]:
    one, deviations = np.eye(seen.shape[1])[-1], seen.std(axis=0)
    centred = np.eye(len(one)) - np.outer(seen.mean(axis=0), one)
    axes = {k: centred[k] / deviations[k] for k in np.flatnonzero(deviations > 1e-9)}
    for k, own in axes.items():
        for share, level in zip(_LEVELS, np.quantile(seen @ own, _LEVELS), strict=True):
            across = own - level * one
            for sign in {1 if share > 0.3 else -1, 1 if share > 0.7 else -1}:
                yield ("hinge", k), with_term(draft, "hinge", sign * across, one)
            yield ("ramp", k), with_term(draft, "ramp", across / _RAMP + one / 2, one)
        if k < len(draft.values["folded"]) and draft.values["folded"][k]:  # friction, at rest
            across = (np.eye(len(one))[k] - draft.values["centre"][k] * one) / deviations[k]
            yield ("ramp", k), with_term(draft, "ramp", across / _RAMP + one / 2, one)
        for kind in _POWERS:
            yield ("smooth", kind, k), with_term(draft, kind, own, one)
    for pair in combinations(axes, 2):
        yield ("smooth", *pair), with_term(draft, "product", axes[pair[0]], axes[pair[1]])
