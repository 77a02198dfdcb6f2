"""Weighted sums of terms in the user's units, and the parameters that their weights become."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count, product
from typing import NamedTuple

import numpy as np

from chyll.automaton.equations.expressions import (
    NETWORK,
    Expression,
    combined,
    names_in,
    parts_named,
    simplified,
    substituted,
    subtrees,
)
from chyll.automaton.equations.system import Parameter, System
from chyll.automaton.learning.equations.shots import NUMPY

Sum = dict[Expression, float]

_ROUNDING = 1e-6  # of the weights that add up to it: a weight that only single precision left
_DIGITS = 7


@dataclass(frozen=True, eq=False)
class Frame:
    """A learned map reads a point: the `names`, less their `mean`, in their `deviation`.

    The last are `inputs`. A unit of its time has so many `seconds`. `points` are recorded ones.
    """

    names: tuple[str, ...]
    inputs: int
    mean: np.ndarray
    deviation: np.ndarray
    seconds: float
    points: np.ndarray

    @property
    def states(self) -> tuple[str, ...]:
        return self.names[: len(self.names) - self.inputs]

    def values(self, terms: Iterable[Expression], points: np.ndarray | None = None) -> np.ndarray:
        """(points, terms). Like the result, the points have the terms' axis last."""
        x = (self.points if points is None else points) * self.deviation + self.mean
        scope = dict(zip(self.names, x.T, strict=True))
        with np.errstate(all="ignore"):
            # Frozen values would all be the first row's, so each row gets an axis of its own.
            scope = {name: own[:, None] for name, own in scope.items()}
            return np.hstack([NUMPY.value(term, scope) + 0 * x[:, :1] for term in terms])

    def monomial(self, columns: Iterable[int]) -> Expression:
        powers = sorted(Counter(columns).items())
        factors = [self.names[k] if n == 1 else ("**", self.names[k], float(n)) for k, n in powers]
        return combined("*", factors, 1.0)

    def expanded(self, polynomial: Iterable[tuple[tuple[int, ...], float]]) -> Sum:
        """Each weight comes with the entries of a point that it multiplies."""
        parts: dict[tuple[int, ...], list[float]] = {}
        for columns, weight in (own for own in polynomial if abs(own[1]) > _ROUNDING / 10):
            for kept in product((True, False), repeat=len(columns)):
                own = np.array(columns, int)
                share = np.prod(np.where(kept, 1, -self.mean[own]) / self.deviation[own])
                parts.setdefault(tuple(sorted(own[list(kept)].tolist())), []).append(
                    float(weight * share)
                )
        return {
            self.monomial(columns): sum(parts[columns])
            for columns in sorted(parts, key=lambda own: (len(own), own))
            if abs(sum(parts[columns])) > _ROUNDING * sum(map(abs, parts[columns]))
        }

    def affine(self, weights: np.ndarray) -> Sum:
        return self.expanded(polynomial_of(weights))


def polynomial_of(weights: np.ndarray) -> list[tuple[tuple[int, ...], float]]:
    """Of an affine map's slopes and bias."""
    return [((k,), own) for k, own in enumerate(weights[:-1])] + [((), weights[-1])]


def added(*parts: Sum) -> Sum:
    terms = dict.fromkeys(term for part in parts for term in part)
    return {term: sum(part.get(term, 0.0) for part in parts) for term in terms}


def scaled(terms: Sum, factor: float) -> Sum:
    return {term: float(weight * factor) for term, weight in terms.items()}


def unused(name: str, taken: Iterable[str]) -> str:
    """The `name`, with as many underscores as it needs to be new."""
    return name if name not in (taken := set(taken)) else unused(f"{name}_", taken)


class Role(NamedTuple):
    """A parameter weighs a `term`. Others at the same `place` in other modes or edges may equal it.

    A change by its `stride` is a large one.
    """

    place: tuple[Hashable, ...]
    term: Expression
    stride: float


@dataclass(eq=False)
class Scribe:
    """Turns weights into parameters, and notes their `roles`."""

    frame: Frame
    parameters: dict[str, Parameter] = field(default_factory=dict)
    roles: dict[str, Role] = field(default_factory=dict)

    def written(self, terms: Sum, place: tuple[Hashable, ...], unit: float) -> Expression:
        """The sum may change by a `unit` before that matters. A network has no weight."""
        trees: list[Expression] = []
        for term, weight in terms.items():
            if parts_named(term, NETWORK):
                trees.append(term)
                continue
            plain = names_in(term) <= set(self.frame.names)
            size = np.sqrt(np.mean(self.frame.values([term]) ** 2)) if plain else 0
            name = f"\0{len(self.parameters)}"
            self.parameters[name] = Parameter(float(weight))
            stride = abs(unit) / size if size > 0 else abs(weight)
            self.roles[name] = Role(place, term, float(stride))
            trees.append(("*", name, term))
        return combined("+", trees, 0.0)


def with_others(system: System, others: dict[str, Expression]) -> System:
    """With these in place of some parameters. Resets and parameters that then do nothing go."""
    system = system.rewritten(lambda tree: simplified(substituted(tree, others)))
    edges = [replace(e, reset={k: v for k, v in e.reset.items() if k != v}) for e in system.edges]
    used = names_in(*system.expressions())
    parameters = {name: own for name, own in system.parameters.items() if name in used}
    return replace(system, edges=tuple(edges), parameters=parameters)


def readable(system: System) -> System:
    """Parameters are positive, and named in the order of reading: a in flows, b on edges.

    One that the data cannot determine is a plain number, since any near it would do as well.
    """
    loose = {name: own.value for name, own in system.parameters.items() if own.error == np.inf}
    system = with_others(system, {name: float(f"{v:.{_DIGITS}g}") for name, v in loose.items()})
    in_flows = names_in(*(tree for rates in system.modes.values() for tree in rates.values()))
    taken, others, parameters = {*system.states, *system.inputs}, {}, {}
    fresh: dict[bool, Iterator[str]] = {
        True: (f"a{k}" for k in count(1)),
        False: (f"b{k}" for k in count(1)),
    }
    for part in (part for tree in system.expressions() for part in subtrees(tree)):
        if isinstance(part, str) and part in system.parameters and part not in others:
            name, (value, error) = (
                unused(next(fresh[part in in_flows]), taken),
                system.parameters[part],
            )
            others[part] = ("neg", name) if value < 0 else name
            value = float(f"{value:.{_DIGITS}g}") if np.isnan(error) else value
            parameters[name] = Parameter(abs(value), error)
    return with_others(replace(system, parameters=parameters), dict(others)).rewritten(_signed)


def _signed(tree: Expression) -> Expression:
    """A sign goes with the first factor of a product, where it needs no brackets."""
    match tree:
        case ("neg", ("*", first, second)):
            return ("*", _signed(("neg", first)), _signed(second))
        case (operation, *operands):
            return (operation, *map(_signed, operands))
    return tree
