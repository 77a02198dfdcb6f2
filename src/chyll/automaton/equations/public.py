"""An automaton as its user sees it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from chyll.automaton.equations.expressions import Expression
from chyll.automaton.equations.latex import to_display
from chyll.automaton.equations.parsing import parse
from chyll.automaton.equations.printing import numbers_of, to_text
from chyll.automaton.equations.system import Parameter, System
from chyll.errors import InputError
from chyll.wording import counted


class Edge(NamedTuple):
    """The `guard` is a SymPy condition. The `reset` has SymPy for each state that changes."""

    source: str
    target: str
    guard: Any
    reset: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Automaton:
    """Modes, guards and resets as equations. Made by `Automaton.parse` or `model.automaton`.

    Expressions are SymPy with the numbers filled in, and `str` gives the editable text.
    """

    _system: Any

    def __post_init__(self) -> None:
        if not isinstance(self._system, System):
            raise InputError("To make an automaton from its text, call Automaton.parse(text).")

    @staticmethod
    def parse(text: Any) -> "Automaton":
        """The automaton that the `text` describes. No part of it is run as code."""
        return Automaton(parse(text))

    def __str__(self) -> str:
        return to_text(self._system)

    def __repr__(self) -> str:
        modes, edges = len(self._system.modes), len(self._system.edges)
        size = f"{counted(modes, 'mode')} and {counted(edges, 'edge')}"
        return f"<chyll automaton of {self.states}, with {size}>"

    def _repr_latex_(self) -> str:
        return to_display(self._system)

    @property
    def states(self) -> list[str]:
        return list(self._system.states)

    @property
    def inputs(self) -> list[str]:
        return list(self._system.inputs)

    @property
    def parameters(self) -> dict[str, Parameter]:
        """Each has a `value` and its standard `error`."""
        return dict(self._system.parameters)

    @property
    def delays(self) -> dict[str, float]:
        """The seconds after which inputs act, for those that act late."""
        return dict(self._system.delays)

    @property
    def modes(self) -> dict[str, dict[str, Any]]:
        """For each mode, the rate of each state."""
        return {name: self._each(rates) for name, rates in self._system.modes.items()}

    @property
    def edges(self) -> list[Edge]:
        return [
            Edge(
                edge.source,
                edge.target,
                self._symbolic(edge.guard),
                self._each({name: tree for name, tree in edge.reset.items() if tree != name}),
            )
            for edge in self._system.edges
        ]

    @property
    def sensors(self) -> dict[str, Any]:
        """What a column records, for those that are not simply the state of their name."""
        return self._each(self._system.sensors)

    def _each(self, table: dict[str, Expression]) -> dict[str, Any]:
        return {name: self._symbolic(tree) for name, tree in table.items()}

    def _symbolic(self, tree: Expression) -> Any:
        from chyll.automaton.equations.symbolic import to_sympy

        return to_sympy(tree, numbers_of(self._system))


def system_of(automaton: Any) -> System:
    """The one way into an Automaton for the rest of chyll."""
    if not isinstance(automaton, Automaton):
        kind = type(automaton).__name__
        raise InputError(f"The automaton is a {kind}. Give its text, or a chyll.Automaton.")
    return automaton._system
