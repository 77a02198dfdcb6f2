"""What the text of an automaton says."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import nan
from typing import NamedTuple

from chyll.automaton.equations.expressions import NETWORK, Expression, names_in, parts_named


class Parameter(NamedTuple):
    """The standard `error` is NaN for a guess, and infinite if the data cannot determine it."""

    value: float
    error: float = nan


@dataclass(frozen=True)
class Transition:
    """From the mode `source` to `target`, once the `guard` holds. The `reset` sets some states.

    If it is `sampled`, the guard is read only once in each period.
    """

    source: str
    target: str
    guard: Expression
    reset: dict[str, Expression] = field(default_factory=dict)
    sampled: bool = False

    @cached_property
    def leaves_its_guard(self) -> bool:
        anew = {name for name, tree in self.reset.items() if name not in names_in(tree)}
        return self.source != self.target or bool(anew & names_in(self.guard))


@dataclass(frozen=True)
class System:
    """Each of the `modes` has a rate for every state, in their order.

    A recorded column is the state of its name, unless it is among the `sensors`. Inputs act after
    their `delays`. Those and the `period` are in seconds. The `notes` are for the reader alone.
    """

    states: tuple[str, ...]
    inputs: tuple[str, ...]
    modes: dict[str, dict[str, Expression]]
    edges: tuple[Transition, ...] = ()
    parameters: dict[str, Parameter] = field(default_factory=dict)
    constants: dict[str, float] = field(default_factory=dict)
    sensors: dict[str, Expression] = field(default_factory=dict)
    delays: dict[str, float] = field(default_factory=dict)
    period: float | None = None
    notes: tuple[str, ...] = ()

    def expressions(self) -> Iterator[Expression]:
        for rates in self.modes.values():
            yield from rates.values()
        for edge in self.edges:
            yield from (edge.guard, *edge.reset.values())
        yield from self.sensors.values()

    @property
    def has_networks(self) -> bool:
        return any(parts_named(tree, NETWORK) for tree in self.expressions())

    def rewritten(self, change: Callable[[Expression], Expression]) -> "System":
        def each(table: dict[str, Expression]) -> dict[str, Expression]:
            return {name: change(tree) for name, tree in table.items()}

        return replace(
            self,
            modes={name: each(rates) for name, rates in self.modes.items()},
            edges=tuple(replace(e, guard=change(e.guard), reset=each(e.reset)) for e in self.edges),
            sensors=each(self.sensors),
        )


def clocks(system: System) -> list[str]:
    """The states that hold the time since an edge last set them to zero."""
    return [
        name
        for name in system.states
        if all(rates[name] == 1 for rates in system.modes.values())
        and any(edge.reset.get(name) == 0 and edge.source != edge.target for edge in system.edges)
    ]
