"""From a `System` to its text, which parses back to the same."""

import re
from collections.abc import Iterable, Iterator
from math import isinf, isnan
from textwrap import wrap

from chyll.automaton.equations.expressions import Expression, names_in
from chyll.automaton.equations.names import escaped
from chyll.automaton.equations.notation import Notation, Rounded, exact, filled, rounded
from chyll.automaton.equations.system import Parameter, System, Transition

UNDETERMINED = "the data cannot determine it"
_WIDTH = 100
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}


def to_text(system: System) -> str:
    writer = _Writer(system)
    parameters = [
        _remarked(f"{_key(name)} = {exact(own.value)}", _error(own))
        for name, own in system.parameters.items()
    ]
    blocks = [
        [f"# {line}" for note in system.notes for line in wrap(escaped(note), _WIDTH - 2)],
        _head(system),
        _table("parameters", parameters),
        _table("constants", _numbers(system.constants)),
        _table("delays", _numbers(system.delays)),
        *(_table(f"modes.{_key(k)}", writer.lines(rates)) for k, rates in system.modes.items()),
        *(_table("[edges]", writer.edge(edge)) for edge in system.edges),
        _table("sensors", writer.lines(system.sensors)),
    ]
    return "\n\n".join(text for block in blocks if (text := "\n".join(block))) + "\n"


def numbers_of(system: System) -> dict[str, float]:
    values = {name: own.value for name, own in system.parameters.items()} | system.constants
    return {name: float(value) for name, value in values.items()}


class _Writer:
    def __init__(self, system: System):
        self.fitted, self.numbers = set(system.parameters), numbers_of(system)
        self.notation = Notation(has_pi="pi" in (*system.states, *system.inputs, *self.numbers))

    def lines(self, table: dict[str, Expression]) -> Iterator[str]:
        for name, tree in table.items():
            yield _remarked(self.pair(name, tree), self.worked(tree))

    def edge(self, edge: Transition) -> Iterator[str]:
        yield f"from = {_string(edge.source)}"
        yield f"to = {_string(edge.target)}"
        yield from self.lines({"when": edge.guard})
        if edge.sampled:
            yield "sampled = true"
        if len(edge.reset) == 1:
            [(name, tree)] = edge.reset.items()
            yield _remarked(f"reset = {{ {self.pair(name, tree)} }}", self.worked(tree))
        else:
            for name, tree in edge.reset.items():
                yield _remarked(f"reset.{self.pair(name, tree)}", self.worked(tree))

    def pair(self, name: str, tree: Expression) -> str:
        return f"{_key(name)} = {_string(self.notation.formula(tree))}"

    def worked(self, tree: Expression) -> str:
        return Rounded().formula(filled(tree, self.numbers)) if names_in(tree) & self.fitted else ""


def _head(system: System) -> Iterator[str]:
    for key, names in (("states", system.states), ("inputs", system.inputs)):
        if names:
            yield f"{key} = [{', '.join(map(_string, names))}]"
    if system.period is not None:
        yield f"period = {exact(system.period)}"


def _table(heading: str, lines: Iterable[str]) -> list[str]:
    return [f"[{heading}]", *body] if (body := list(lines)) else []


def _numbers(table: dict[str, float]) -> list[str]:
    return [f"{_key(name)} = {exact(value)}" for name, value in table.items()]


def _error(parameter: Parameter) -> str:
    if isnan(parameter.error):
        return ""
    return UNDETERMINED if isinf(parameter.error) else f"± {rounded(parameter.error, 2)}"


def _remarked(line: str, remark: str) -> str:
    if not remark:
        return line
    beside = f"{line}  # {remark}"
    return beside if len(beside) <= _WIDTH else f"# {remark}\n{line}"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _string(name)


def _string(text: str) -> str:
    return f'"{"".join(map(_character, text))}"'


def _character(c: str) -> str:
    if c in _ESCAPES or c.isprintable():
        return _ESCAPES.get(c, c)
    return f"\\u{ord(c):04x}" if ord(c) < 0x10000 else f"\\U{ord(c):08x}"
