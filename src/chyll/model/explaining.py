"""A model's equations, for those who read them. Only those that predictions follow are shown."""

from typing import Any, Literal

from chyll.automaton.equations.latex import to_display
from chyll.automaton.equations.markup import to_html
from chyll.automaton.equations.public import system_of
from chyll.automaton.equations.system import System
from chyll.errors import InputError

_OTHERS = {"latent": "the latent flow", "direct": "a direct fit of the path"}


def followed_system(model: Any) -> System:
    if model.route in _OTHERS:
        raise InputError(
            f"This model's predictions follow {_OTHERS[model.route]} (route {model.route!r}), "
            "which has no equations. For equations, fit with --route automaton (route='automaton')."
        )
    if (automaton := model.automaton) is None:
        raise InputError("This model holds no equations. Fit it again, with --route automaton.")
    return system_of(automaton)


def model_markup(model: Any, kind: Literal["html", "latex"] = "html") -> str | None:
    """For a notebook, which shows the model's `repr` if this is None."""
    try:
        system = followed_system(model)
    except InputError:
        return None
    return to_display(system) if kind == "latex" else to_html(system, [repr(model)])
