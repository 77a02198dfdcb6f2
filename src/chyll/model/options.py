"""The options of a fit, checked before any work is done."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from chyll.core.training.effort import EFFORTS
from chyll.errors import InputError, whole_number
from chyll.latent.paper import PAPER_EFFORTS
from chyll.wording import flag

_ROUTES = ("auto", "automaton", "latent", "direct")
_MOST_HISTORY = 200
_MOST_MEMBERS = 32


@dataclass(frozen=True)
class Options:
    """`changes` replace fields of a latent recipe, for the benchmarks."""

    seed: int
    effort: str
    route: str
    recipe: str
    history: int
    ensemble: int
    changes: dict[str, Any]


def checked_options(
    driven: bool,
    seed: Any,
    effort: Any,
    route: Any = "auto",
    recipe: Any = "default",
    history: Any = None,
    ensemble: Any = 1,
    changes: dict[str, Any] | None = None,
) -> Options:
    """`driven` says whether the data have inputs."""
    seed = whole_number(seed, "seed", 0)
    ensemble = whole_number(ensemble, "ensemble", 1, _MOST_MEMBERS)
    check_effort(effort, recipe)
    _check_among(route, _ROUTES, "There is no route")
    history = 1 if history is None else history
    if isinstance(history, bool) or not isinstance(history, Integral):
        raise InputError(f"history={history!r} is not a number of rows. Try history=10.")
    if not 1 <= (history := int(history)) <= _MOST_HISTORY:
        raise InputError(f"{flag('history')} is {history}. Give 1 to {_MOST_HISTORY} rows.")
    if recipe == "paper" and history > 1:
        raise InputError(
            "The paper's recipe needs a full state. Leave out the history or the recipe."
        )
    if recipe == "paper" and route not in ("auto", "latent"):
        raise InputError(
            f"The paper's recipe learns only the latent route, but {flag('route')} is {route!r}. "
            "Leave out the route or the recipe."
        )
    if driven and route == "direct":
        raise InputError(
            f"The direct route takes no inputs, and these data have some. For {flag('route')}, "
            "choose auto, automaton or latent."
        )
    return Options(seed, effort, route, recipe, history, ensemble, changes or {})


def check_effort(effort: Any, recipe: Any = "default") -> None:
    known: dict[str, Iterable[str]] = {"default": EFFORTS, "paper": PAPER_EFFORTS}
    _check_among(recipe, known, "There is no recipe")
    _check_among(effort, known[recipe], f"The {recipe} recipe has no effort")


def _check_among(value: Any, choices: Iterable[str], fault: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{fault} {value!r}. Choose from {', '.join(choices)}.")
