"""The options of a fit, checked before any work is done."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from chyll.core.training.effort import EFFORTS
from chyll.errors import InputError, whole_number
from chyll.latent.paper import PAPER_EFFORTS
from chyll.wording import flag

MOST_HIDDEN = 4

_ROUTES = ("auto", "automaton", "latent", "direct")
_MOST_HISTORY = 200
_MOST_MEMBERS = 32


@dataclass
class Options:
    """`driven` says whether the data have inputs. `changes` replace fields of a latent recipe."""

    driven: bool
    seed: int
    effort: str
    route: str = "auto"
    recipe: str = "default"
    history: Any = None
    hidden: int | None = None
    terms: Any = None
    structure: Any = None
    ensemble: int = 1
    changes: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.seed = whole_number(self.seed, "seed", 0)
        self.ensemble = whole_number(self.ensemble, "ensemble", 1, _MOST_MEMBERS)
        check_effort(self.effort, self.recipe)
        _check_among(self.route, _ROUTES, "There is no route")
        rows = 1 if self.history is None else self.history
        if isinstance(rows, bool) or not isinstance(rows, Integral):
            raise InputError(f"history={rows!r} is not a number of rows. Try history=10.")
        self.history = int(rows)
        if not 1 <= self.history <= _MOST_HISTORY:
            raise InputError(f"{flag('history')} is {rows}. Give 1 to {_MOST_HISTORY} rows.")
        if self.recipe == "paper" and (self.history > 1 or self.route in ("automaton", "direct")):
            raise InputError(
                "The paper's recipe needs a full state, and learns only the latent route. "
                "Leave out the recipe, or else any history and route."
            )
        if self.hidden is not None:
            self.hidden = whole_number(self.hidden, "hidden", 0, MOST_HIDDEN)
        if self.hidden and self.history <= self.hidden:
            raise InputError(
                f"Hidden states are inferred from the past, so {flag('hidden')} needs "
                f"{flag('history')} of {self.hidden + 1} rows or more. Try 20."
            )
        if self.hidden and self.route in ("latent", "direct"):
            raise InputError(
                f"Only the automaton has hidden states. Leave out {flag('hidden')} or the route."
            )
        own = "structure" if self.structure is not None else "terms" * (self.terms is not None)
        if own and (self.recipe == "paper" or self.route in ("latent", "direct")):
            raise InputError(
                f"Only the automaton has equations. Leave out {flag(own)}, or the route and recipe."
            )
        if self.structure is not None and (self.terms is not None or self.hidden is not None):
            raise InputError(
                f"A structure has all its own states and terms. Leave out {flag('hidden')} and "
                f"{flag('terms')}."
            )
        if self.driven and self.route == "direct":
            raise InputError(f"The direct route takes no inputs. Choose another {flag('route')}.")


def check_effort(effort: Any, recipe: Any = "default") -> None:
    known: dict[str, Iterable[str]] = {"default": EFFORTS, "paper": PAPER_EFFORTS}
    _check_among(recipe, known, "There is no recipe")
    _check_among(effort, known[recipe], f"The {recipe} recipe has no effort")


def _check_among(value: Any, choices: Iterable[str], fault: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{fault} {value!r}. Choose from {', '.join(choices)}.")
