"""Drop the terms that the data do not support, and join the weights that they cannot tell apart.

Each such claim is tested against its standard error. Every one that holds sharpens the rest.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import combinations, islice, permutations
from typing import NamedTuple

import numpy as np

from chyll.automaton.equations.expressions import (
    Expression,
    names_in,
    simplified,
    substituted,
    subtrees,
)
from chyll.automaton.learning.equations.descent import descended
from chyll.automaton.learning.equations.errors import covariance_of
from chyll.automaton.learning.equations.fit import Fit, Scales
from chyll.automaton.learning.equations.sums import Role, with_others

_PLAUSIBLE = 4.0  # standard errors
_LEAST_NOISE = 1e-4  # in deviations: a term that does less than this is not worth reading
_VAGUE = 0.05  # in strides: a weight that is known no better is not said to be a number or another
_LATER = 100  # added to the rank of a claim that waits for the others
_ROUNDS = 8
_LENIENT, _STRICT = 1.1, 1.002  # times the cost
_MOST_TILTS = 4


class _Claim(NamedTuple):
    """One parameter is a `factor` times the `other`. The last of all is a constant one.

    Its error must be under the `limit`. The lowest `rank` goes first.
    """

    one: int
    other: int
    factor: float
    limit: float
    rank: float


def pruned(fit: Fit, roles: dict[str, Role], given: Collection[Expression]) -> Fit:
    """Of two terms that serve alike, the simpler stays, or one that the user has `given`."""
    names = list(fit.system.parameters)
    if not (claims := _claims([roles[name] for name in names], fit.values, given)):
        return fit
    one, other, factors, limits, ranks = map(np.array, zip(*claims, strict=True))
    first = covariance_of(fit, _LEAST_NOISE)
    values, covariance = np.append(fit.values, 1), np.pad(first, (0, 1))
    least = 1e-10 * (covariance[one, one] + factors**2 * covariance[other, other]) + 1e-300
    trees: list[Expression] = [*names, 1.0]
    steps = []
    for _ in names:
        variance = covariance[one, one] + factors**2 * covariance[other, other]
        variance -= 2 * factors * covariance[one, other]
        gaps = values[one] - factors * values[other]
        scores = gaps**2 / np.maximum(variance, least)
        open_ = (variance > least) & (variance < limits**2) & (scores < _PLAUSIBLE**2)
        if not open_.any():
            break
        k = int(np.where(open_, scores + ranks, np.inf).argmin())
        gain = (covariance[one[k]] - factors[k] * covariance[other[k]]) / variance[k]
        values, covariance = (
            values - gain * gaps[k],
            covariance - np.outer(gain, gain * variance[k]),
        )
        trees = _joined(trees, trees[one[k]], simplified(("*", float(factors[k]), trees[other[k]])))
        steps.append((values[:-1], dict(zip(names, trees, strict=False))))
    # The tests hold for small changes only. If the whole fails, its surest half is tried.
    for count in filter(None, (len(steps), len(steps) // 2)):
        if simple := _tried(fit, *steps[count - 1], _LENIENT):
            return simple
    trials = islice(_untilted(fit, roles, first), _MOST_TILTS)
    return next(filter(None, (_tried(fit, x, others, _STRICT) for x, others in trials)), fit)


def _untilted(fit: Fit, roles: dict[str, Role], covariance: np.ndarray) -> Iterator[tuple]:
    """A guard without a slope, or at the level of another.

    Where a flow hardly changes at a guard, the cost is no parabola, and the tests miss these. The
    release of a state that sticks keeps its slopes: they are those of the force that frees it.
    """
    names, modes = list(fit.system.parameters), fit.system.modes
    edges = (edge for edge in fit.system.edges if 0.0 not in modes[edge.source].values())
    guards = [sorted(names_in(edge.guard) & {*names}) for edge in edges]
    levels = [name for name in names if roles[name].place[0] == "guard" and roles[name].term == 1]
    for own in guards:
        for k in (names.index(name) for name in own if name not in levels):
            values = fit.values - covariance[k] * fit.values[k] / covariance[k, k]
            for level, other in permutations(levels, 2):
                if level in own and roles[level].place == roles[other].place:
                    yield values, {names[k]: 0.0, level: other}
            yield values, {names[k]: 0.0}


def _tried(fit: Fit, values: np.ndarray, others: dict[str, Expression], share: float) -> Fit | None:
    """With these `others` for some parameters, if that costs little more than the `share`."""
    names, moved = list(fit.system.parameters), fit.moved((values - fit.values) / fit.strides)
    system = with_others(moved.system, others)
    strides = fit.strides[[names.index(name) for name in system.parameters]]
    simple = descended(replace(moved, system=system, strides=strides), _ROUNDS)
    columns, joints, stray = fit.scales
    scales = Scales(columns + _LEAST_NOISE / 3, joints + fit.slack * _LEAST_NOISE / 3, stray)
    allowed = share * fit.cost(scales) + _PLAUSIBLE**2 * (len(names) - len(strides))
    return simple if simple.cost(scales) < allowed else None


def _joined(trees: list[Expression], one: Expression, other: Expression) -> list[Expression]:
    """All are numbers, names or negated names. Afterwards these two are the same."""
    if isinstance(one, float):
        one, other = other, one
    if isinstance(one, tuple):
        one, other = one[1], ("neg", other)
    return [simplified(substituted(tree, {str(one): other})) for tree in trees]


def _claims(roles: list[Role], values: np.ndarray, given: Collection[Expression]) -> list[_Claim]:
    """A weight is zero, or one if its term is a plain name, or the same as in another place."""
    claims = []
    for k, (place, term, stride) in enumerate(roles):
        # A guard that no slope can place is not thereby at zero.
        limit = np.inf if place[0] in ("rate", "reset") else _VAGUE * stride
        claims.append(_Claim(k, -1, 0, limit, _LATER * (term in given) - len([*subtrees(term)])))
        if isinstance(term, str):
            claims.append(_Claim(k, -1, 1 if values[k] > 0 else -1, _VAGUE, 2 * _LATER))
    for (k, one), (j, other) in combinations(enumerate(roles), 2):
        if one[:2] == other[:2]:
            limit = _VAGUE * min(one.stride, abs(values[k]))
            claims.append(_Claim(k, j, 1 if values[k] * values[j] > 0 else -1, limit, 2 * _LATER))
    return claims
