"""How large the text of an automaton may be."""

from collections.abc import Mapping
from math import isfinite

import numpy as np

from chyll.automaton.equations.expressions import Arithmetic, Expression
from chyll.errors import InputError

MOST = {"states": 32, "inputs": 64, "modes": 32, "edges": 200, "parameters": 300}
LONGEST_TEXT = 500_000
LONGEST_EXPRESSION = 20_000
MOST_NODES = 20_000
# Of a tree. Each term of a sum adds to its depth, but not to its nesting.
DEEPEST = 128
DEEPEST_NESTING = 24
HIGHEST_POWER = 32

_ARITHMETIC = Arithmetic(np, lambda value: value)


def computed(operation: str, *operands: float) -> float:
    """As the simulator has it. An overflow is infinite."""
    with np.errstate(all="ignore"):
        return float(_ARITHMETIC.value((operation, *operands), {}))


def check_magnitude(tree: Expression, numbers: Mapping[str, float], place: str) -> None:
    """Refuse high powers, and parts that are not finite once the `numbers` are filled in."""

    def measured(part: Expression) -> tuple[float | None, float]:
        """Its value, if that is fixed, and the highest power that it raises anything to."""
        if not isinstance(part, tuple):
            return (numbers.get(part) if isinstance(part, str) else part), 1.0
        values, powers = zip(*map(measured, part[1:]), strict=True)
        power = max(powers)
        if part[0] == "**" and values[1] is not None:
            power = powers[0] * max(abs(values[1]), 1.0)
        if power > HIGHEST_POWER:
            raise InputError(
                f"{place} raises to the power {power:g}, and the limit is {HIGHEST_POWER}; powers "
                "of powers multiply. Use a lower one, and write large numbers as in 1e40."
            )
        value = None if None in values else computed(part[0], *values)
        if (value is not None and not isfinite(value)) or (part[0] == "/" and values[1] == 0):
            raise InputError(
                f"{place} has no finite value at {part[0]!r}. Change the numbers, or the guesses, "
                "that it uses."
            )
        return value, power

    measured(tree)
