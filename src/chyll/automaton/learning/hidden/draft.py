"""A candidate model while it is being fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from chyll.automaton.kinks import Law, Sensors
from chyll.core.simulator import FAR

Layout = tuple[tuple[str, tuple[int, ...]], ...]
Arrays = dict[str, np.ndarray]

# What may become of a value. One that is closed is zero, and one that is open may be closed.
FIXED, CLOSED, OPEN, FREE = range(4)

TERM_AXES = {"arguments": 1, "factors": 1, "shapes": 1, "limits": 1, "effects": 0}
_SLOTS = 3  # the terms are padded to a multiple of this, so that few shapes compile


@dataclass(frozen=True, eq=False)
class Draft:
    """`values` holds the fields of a Law and of its Sensors, then the `starts` (n, pieces).

    All but the starts have `roles`. `kinds` names each term in use, and `delays` are in samples.
    """

    values: Arrays
    roles: Arrays
    kinds: tuple[str, ...]
    delays: tuple[int, ...]

    @property
    def size(self) -> int:
        return self.values["linear"].shape[1]

    @property
    def hidden(self) -> int:
        return self.size - len(self.values["centre"])

    @property
    def moving(self) -> np.ndarray:
        """For each state, whether it is more than a constant of the run."""
        return self.roles["linear"][-1] != FIXED

    @property
    def layout(self) -> Layout:
        return tuple((name, own.shape) for name, own in self.values.items())

    @cached_property
    def vector(self) -> np.ndarray:
        return np.concatenate([own.ravel() for own in self.values.values()])

    @cached_property
    def role(self) -> np.ndarray:
        return np.concatenate([own.ravel() for own in self.roles.values()])

    @property
    def fitted(self) -> np.ndarray:
        """Places in the `vector`. The starts are always fitted too."""
        return np.flatnonzero(self.role >= OPEN)

    def at(self, vector: np.ndarray, role: np.ndarray | None = None) -> "Draft":
        roles = self.roles if role is None else unpacked(role, self.layout[:-1])
        return replace(self, values=unpacked(vector, self.layout), roles=roles)

    def copy(self) -> "Draft":
        """One whose arrays may be written to, until its `vector` or `role` is read."""
        return self.at(self.vector.copy(), self.role.copy())

    def put(self, name: str, place: Any, value: Any, role: Any) -> None:
        self.values[name][place], self.roles[name][place] = value, role

    def starting(self, starts: np.ndarray) -> "Draft":
        return replace(self, values=self.values | {"starts": starts})

    def keeping(self, terms: Sequence[int], spare: int = 0) -> "Draft":
        """A copy with only those terms, and slots for so many more."""
        own, unused = self.copy(), -(len(terms) + spare) % _SLOTS + spare
        as_it_is = len(terms) == len(self.kinds) and len(terms) + unused == len(
            own.roles["effects"]
        )
        for arrays in () if as_it_is else (own.values, own.roles):
            for name, axis in TERM_AXES.items():
                kept = arrays[name].take(np.array(terms, int), axis)
                arrays[name] = np.pad(kept, [(0, unused * (k == axis)) for k in (0, 1)])
        return replace(own, kinds=tuple(self.kinds[k] for k in terms))


def affine_draft(linear: np.ndarray, starts: np.ndarray, read: int, delays: tuple) -> Draft:
    point, size = linear.shape
    shapes = {"arguments": (point, 0), "factors": (point, 0), "shapes": (3, 0), "limits": (4, 0)}
    shapes |= {"effects": (0, size)}
    values = {"linear": linear} | {name: np.zeros(shape) for name, shape in shapes.items()}
    values |= {name: np.zeros(read) for name in ("folded", "centre", "softness")}
    values |= {"ranges": np.outer([-FAR, FAR], np.ones(read))}
    roles = {name: np.full(own.shape, FREE * (name == "linear")) for name, own in values.items()}
    return Draft(values | {"starts": starts}, roles, (), delays)


def unpacked(vector: Any, layout: Layout) -> dict:
    """Any further axes of the `vector` stay at the end."""
    arrays, first = {}, 0
    for name, shape in layout:
        part = vector[first : (first := first + prod(shape))]
        arrays[name] = part.reshape(shape + vector.shape[1:])
    return arrays


def parts(values: dict) -> tuple[Law, Sensors]:
    law, sensors = ([values[own.name] for own in fields(kind)] for kind in (Law, Sensors))
    return Law(*law), Sensors(*sensors)
