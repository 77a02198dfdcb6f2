"""The user's own equations and terms, checked against their data."""

from dataclasses import replace
from typing import Any

import numpy as np

from chyll.automaton.equations.expressions import Expression, names_in
from chyll.automaton.equations.parsing import parse, parse_expression
from chyll.automaton.equations.public import system_of
from chyll.automaton.equations.system import System
from chyll.automaton.learning.equations.sums import Frame
from chyll.data.delays import MOST_DELAY
from chyll.data.trajectory import Dataset
from chyll.errors import InputError
from chyll.wording import flag, listing, quote

_MOST_TERMS = 12


def structure_for(structure: Any, data: Dataset) -> System:
    """With the recorded states first, in the order of their columns, and all the data's inputs."""
    system = parse(structure if isinstance(structure, str) else str_of(structure))
    columns, inputs = data.state_names, data.input_names
    if missing := [name for name in system.inputs if name not in inputs]:
        raise InputError(
            f"The structure has the input {quote(missing[0])}, but the data have "
            f"{listing(inputs) or 'none'}. Name it with {flag('inputs')}, or rename it in the text."
        )
    known = {*system.states, *system.sensors}
    if strays := [name for name in columns if name not in known]:
        raise InputError(
            f"The column {quote(strays[0])} is none of the structure's states, which are "
            f"{listing(system.states)}. Give a state its name, or list it under [sensors], or "
            f"leave it out with {flag('states')}."
        )
    taken = {*system.states, *system.parameters, *system.constants}
    if clash := [name for name in inputs if name in taken]:
        raise InputError(
            f"{quote(clash[0])} is an input of the data, but something else in the structure. "
            "List it under inputs there, or rename it."
        )
    states = sorted(system.states, key=[*columns, *system.states].index)
    return replace(
        system,
        states=tuple(states),
        inputs=tuple(inputs),
        modes={mode: {name: own[name] for name in states} for mode, own in system.modes.items()},
        sensors={name: tree for name, tree in system.sensors.items() if name in columns},
    )


def str_of(automaton: Any) -> str:
    """By way of its text, an automaton meets the same checks and limits."""
    system_of(automaton)
    return str(automaton)


def delays_in_rows(system: System, step: float) -> tuple[int, ...]:
    rows = tuple(round(system.delays.get(name, 0) / step) for name in system.inputs)
    if max(rows, default=0) > MOST_DELAY:
        raise InputError(
            f"A delay in the structure is {max(rows)} rows of {step:.3g} s, and the limit is "
            f"{MOST_DELAY}. Give it in seconds, or shift that column in the data."
        )
    return rows


def terms_for(terms: Any, frame: Frame) -> tuple[Expression, ...]:
    texts = [terms] if isinstance(terms, str) else terms
    if not isinstance(texts, list | tuple) or len(texts) > _MOST_TERMS:
        raise InputError(f"Give {flag('terms')} a list of at most {_MOST_TERMS}, as in ['sin(x)'].")
    trees = [parse_expression(text, frame.names, f"The term {quote(text)}") for text in texts]
    for text, tree in zip(texts, trees, strict=True):
        if not (names_in(tree) and (np.abs(frame.values([tree])) < 1e100).all()):
            raise InputError(
                f"The term {quote(text)} is constant, or has no finite value at some rows. "
                "Change it, or leave it out."
            )
    return tuple(dict.fromkeys(trees))
