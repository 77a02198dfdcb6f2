"""C under construction: statements that work on whole arrays, less those that nothing needs."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from chyll.model.export.c.values import TYPES, Shape, Value, View, constant, literal, whole

_NAME = re.compile(r"\w+")


class Statement(NamedTuple):
    """It is needed only if something reads the name that it `sets`."""

    sets: str
    text: str


class Block(NamedTuple):
    """A loop. What its `head` reads is needed if anything in its `body` is."""

    head: str
    body: list


@dataclass(frozen=True)
class Code:
    """The `body` of a function or loop. All share the file's `tables` and `helpers`.

    Names at the level of the file begin with the `prefix`, so that models can be used together.
    """

    prefix: str
    body: list[Statement | Block] = field(default_factory=list)
    tables: dict[tuple, Statement] = field(default_factory=dict)
    helpers: dict[str, Statement] = field(default_factory=dict)
    scalars: set[str] = field(default_factory=set)
    numbers: Iterator[int] = field(default_factory=count)

    def apart(self) -> "Code":
        """For another function in the same file."""
        return replace(self, body=[])

    def loop(self, head: str) -> "Code":
        self.body.append(Block(head, (inner := self.apart()).body))
        return inner

    def new_name(self) -> str:
        return f"v{next(self.numbers)}"

    def variable(self, dtype: Any, shape: Shape, first: str = "") -> Value:
        """One with a single entry is no array, and may have a `first` value."""
        value = whole(name := self.new_name(), dtype, shape)
        if value.size == 1:
            self.scalars.add(name)
        rest = f"[{value.size}]" if value.size > 1 else first and f" = {first}"
        if value.size:
            self.body.append(Statement(name, f"{TYPES[value.dtype.name]} {name}{rest};"))
        return value

    def copy(self, value: Value) -> Value:
        if value.size == 1:
            return self.variable(value.dtype, value.shape, self.entry(value))
        self.assign(fresh := self.variable(value.dtype, value.shape), value)
        return fresh

    def stored(self, value: Value) -> Value:
        return value if value.is_plain else self.copy(value)

    def assign(self, target: Value, value: Value, row: str = "") -> None:
        """Entry by entry, in order. With the name of a `row`, only that one of the first axis."""
        if not target.size:
            return
        indices = [row if row and not axis else f"i{axis}" for axis in range(len(target.shape))]
        loops = [
            f"for (int {index} = 0; {index} < {size}; {index}++) "
            for index, size in zip(indices, target.shape, strict=True)
            if size > 1 and index != row
        ]
        text = f"{''.join(loops)}{self.entry(target, indices)} = {self.entry(value, indices)};"
        self.body.append(Statement(str(target.views[0].array), text))

    def entry(self, value: Value, indices: Sequence[str] = ()) -> str:
        return value.formula.format(*(self._read(view, indices) for view in value.views))

    def helper(self, name: str, definition: str) -> str:
        """A function, whose `definition` has `{name}` for the full name that is returned."""
        name = f"{self.prefix}_{name}"
        self.helpers[name] = Statement(name, f"static {definition.replace('{name}', name)}")
        return name

    def text(self, result: str) -> str:
        """The statements on which the variable `result` depends."""
        needed, size = {result}, 0
        while len(needed) > size:
            size, lines = len(needed), _lines(self.body, needed)
        return "\n".join(lines)

    def definitions(self, users: str) -> str:
        """The tables and helpers that the text of the `users` names."""
        needed = set(_NAME.findall(users))
        return "\n".join(_lines([*self.tables.values(), *self.helpers.values()], needed, ""))

    def _read(self, view: View, indices: Sequence[str]) -> str:
        array, places = view
        if isinstance(array, str):
            return array if array in self.scalars else f"{array}[{self._place(places, indices)}]"
        numbers = array[places.ravel()]
        if numbers.tobytes() == numbers[:1].tobytes() * len(numbers):
            text = literal(numbers[0])
            return f"({text})" if text.startswith("-") else text
        return f"{self._table(array)}[{self._place(places, indices)}]"

    def _place(self, places: np.ndarray, indices: Sequence[str]) -> str:
        """By strides if there are any, and else from a table."""
        first, terms = int(places.flat[0]), []
        for axis, index in enumerate(indices):
            steps = np.diff(places, axis=axis)
            if steps.size and np.ptp(steps):
                return self.entry(constant(places, np.int32), indices)
            if steps.any():
                terms.append(index if steps.flat[0] == 1 else f"{steps.flat[0]} * {index}")
        return " + ".join([*terms, str(first)] if first or not terms else terms)

    def _table(self, array: np.ndarray) -> str:
        key = array.dtype, array.tobytes()
        if key not in self.tables:
            name = f"{self.prefix}_k{len(self.tables)}"
            head = f"static const {TYPES[array.dtype.name]} {name}[{len(array)}] ="
            text = f"{head} {{{', '.join(map(literal, array))}}};"
            lines = textwrap.wrap(text, 100, subsequent_indent="    ", break_on_hyphens=False)
            self.tables[key] = Statement(name, "\n".join(lines))
        return self.tables[key].sets


def _lines(body: Sequence[Statement | Block], needed: set[str], indent: str = "    ") -> list[str]:
    """Those that set a `needed` name. What they read is added to the set."""
    lines: list[str] = []
    for part in reversed(body):
        if isinstance(part, Block):
            if inner := _lines(part.body, needed, indent + "    "):
                needed.update(_NAME.findall(part.head))
                lines += [indent + "}", *reversed(inner), f"{indent}{part.head} {{"]
        elif part.sets in needed:
            needed.update(_NAME.findall(part.text))
            lines.append(indent + part.text)
    return lines[::-1]
