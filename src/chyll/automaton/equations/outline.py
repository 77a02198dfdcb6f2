"""The order and the words in which LaTeX and HTML show an automaton."""

from collections.abc import Iterator
from math import floor, isfinite, isinf, log10
from typing import Literal, NamedTuple

from chyll.automaton.equations.expressions import Expression
from chyll.automaton.equations.notation import rounded
from chyll.automaton.equations.printing import UNDETERMINED
from chyll.automaton.equations.system import Parameter, System


class Line(NamedTuple):
    kind: Literal["rate", "guard", "reset", "sensor"]
    name: str
    tree: Expression


class Block(NamedTuple):
    """The `title` holds the user's names as they are."""

    title: str
    lines: list[Line]


class Estimate(NamedTuple):
    """Numbers as Python spells them. Without an `error`, there may be a `remark`."""

    name: str
    value: str
    error: str = ""
    remark: str = ""


def blocks(system: System) -> Iterator[Block]:
    for mode, rates in system.modes.items():
        yield Block(f"Mode {mode}", [Line("rate", *rate) for rate in rates.items()])
    for edge in system.edges:
        clock = f", read every {system.period:.6g} s" if edge.sampled else ""
        resets = [Line("reset", *reset) for reset in edge.reset.items()]
        title = f"From {edge.source} to {edge.target}{clock}"
        yield Block(title, [Line("guard", "", edge.guard), *resets])
    if system.sensors:
        yield Block("Sensors", [Line("sensor", *sensor) for sensor in system.sensors.items()])


def remarks(system: System) -> list[str]:
    late = [f"The input {name} acts after {s:.6g} s." for name, s in system.delays.items() if s]
    return [*system.notes, *late]


def estimates(system: System) -> list[Estimate]:
    fixed = [Estimate(k, rounded(value, 12), "", "fixed") for k, value in system.constants.items()]
    return [*(_estimate(name, own) for name, own in system.parameters.items()), *fixed]


def _estimate(name: str, parameter: Parameter) -> Estimate:
    """The error has two digits, and the value ends at the same place."""
    value, error = parameter
    if not (0 < error < float("inf") and isfinite(value)):
        return Estimate(name, rounded(value, 6), "", UNDETERMINED if isinf(error) else "")
    error = float(f"{error:.2g}")
    more = floor(log10(abs(value))) - floor(log10(error)) if value else 0
    return Estimate(name, _digits(value, min(max(more + 2, 1), 12)), _digits(error, 2))


def _digits(value: float, count: int) -> str:
    if 10**count <= abs(value) < 1e6:
        return rounded(value, count)
    return f"{value:#.{count}g}".replace(".e", "e").removesuffix(".")
