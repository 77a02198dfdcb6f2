"""The best affine model of each size, from many starts, with its delays and any folded sensor."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from chyll.automaton.learning.hidden.descent import GLANCE, LOOK, Fit, descended, judged, ranked
from chyll.automaton.learning.hidden.draft import FIXED, FREE, Draft
from chyll.automaton.learning.hidden.growth import timed
from chyll.automaton.learning.hidden.pieces import Pieces
from chyll.automaton.learning.hidden.seeds import random_seed, subspace_seed, turning_signs

_HORIZONS = (3, 12, 40)  # rows
_WORTH_A_STATE = 0.4  # of the loss
_NEAR_ZERO = 0.05  # of the range
_TURNS = (0.03, 0.06, 0.1, 0.15)  # of the range: lows under these are tried as changes of sign
_RANDOM_SEEDS = 12
_SOFTNESS = 0.1
_OTHER_SIDE = 0.02  # of the rows


def affine_fits(
    record: Pieces, hidden: range, zeros: np.ndarray, rng: np.random.Generator
) -> list[Fit]:
    """Sizes grow while they pay. The `zeros` are the readings at which a sensor may be folded."""
    found: list[Fit] = []
    prompt = record.delayed((0,) * len(record.delays))
    for count in hidden:
        size, delays = record.y.shape[2] + count, [fit.draft.delays for fit in found[-1:]]
        records = list(map(record.delayed, dict.fromkeys([prompt.delays, record.delays, *delays])))
        drafts = [subspace_seed(own, own.y, size, rows) for own in records for rows in _HORIZONS]
        drafts += [random_seed(prompt, size, rng) for _ in range(_RANDOM_SEEDS // 3)]
        top = ranked(_best(drafts, record, 2), 0)[0]
        if folded := list(_folded(record, size, zeros, found[-1:], rng)):
            first = _best(folded, record, 3)
            again = _best(list(_folded(record, size, zeros, first)), record, 2)
            tops = [fit for fit in first + again if _needs_its_folds(fit, top)]
            top = ranked([top, *tops], 0)[0]
        # A delay may only stand in for what a term will explain.
        if any((top := timed(top)).draft.delays):
            found += descended(judged([replace(top.draft, delays=prompt.delays)], record), LOOK)
        found.append(top)
        best = min(found, key=lambda fit: fit.loss + _WORTH_A_STATE * fit.draft.size)
        if count >= 2 and best.draft.size < size:
            break
    # A term may do what a further state did, but seldom what two did.
    near = [fit for fit in found if abs(fit.draft.size - best.draft.size) <= 1]
    return near + [fit for fit in found if fit.draft.hidden == 1 and fit not in near]


def _best(drafts: list[Draft], record: Pieces, count: int) -> list[Fit]:
    return descended(ranked(descended(judged(drafts, record), GLANCE), 0)[:count], LOOK)


def _folded(
    record: Pieces,
    size: int,
    zeros: np.ndarray,
    guides: list[Fit],
    rng: np.random.Generator | None = None,
) -> Iterator[Draft]:
    """Readings that come down to zero and no further may have lost their sign.

    The `guides` lend them theirs. With an `rng`, there are blind guesses too.
    """
    for column, zero in enumerate(zeros):
        y = record.column(column)
        if not len(y) or abs(y.min() - zero) > _NEAR_ZERO * np.ptp(y):
            continue
        signs = [np.sign(fit.path[..., column] - zero) for fit in guides]
        signs += [turning_signs(record.y[..., column] - zero, k * np.ptp(y)) for k in _TURNS if rng]
        drafts = [random_seed(record, size, rng) for _ in range(_RANDOM_SEEDS) if rng]
        for sign, rows in product(signs, _HORIZONS[:2]):
            signed = record.y.copy()
            signed[..., column] = zero + sign * (record.y[..., column] - zero)
            drafts.append(subspace_seed(record, signed, size, rows))
        for own in drafts:
            own.put("folded", column, 1, FIXED)
            own.put("centre", column, zero, FREE)
            own.put("softness", column, _SOFTNESS, FREE)
            yield own


def _needs_its_folds(fit: Fit, plain: Fit) -> bool:
    """A state that keeps to one side of its fold only borrows the fold's curve."""
    values = fit.draft.values
    sides = fit.points[:, : len(values["centre"])] < values["centre"]
    shares = sides.mean(axis=0)[values["folded"] > 0]
    crosses = (np.minimum(shares, 1 - shares) > _OTHER_SIDE).all()
    return bool(crosses and fit.loss < plain.loss - _WORTH_A_STATE)
