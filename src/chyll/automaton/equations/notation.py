"""From a tree to a formula, with no more brackets than it needs."""

import math
from collections.abc import Mapping

from chyll.automaton.equations.expressions import NETWORK, Expression, substituted
from chyll.automaton.equations.names import written

# How tightly each operation binds.
_RANKS = {"or": 1, "and": 2, "<": 3, ">": 3, "+": 4, "-": 4, "*": 5, "/": 5, "neg": 6, "**": 7}
ATOM = 8


class Notation:
    """The text's own, which parses back to the same tree. Others override its parts."""

    def __init__(self, has_pi: bool = False):
        self.has_pi = has_pi

    def formula(self, tree: Expression, least: int = 0) -> str:
        """In brackets if its rank is below the `least`."""
        if isinstance(tree, tuple):
            text = self.operation(*tree)
        else:
            text = self.name(tree) if isinstance(tree, str) else self.number(float(tree))
        return self.bracketed(text) if self.rank(tree) < least else text

    def rank(self, tree: Expression) -> int:
        if isinstance(tree, tuple):
            return _RANKS.get(tree[0], ATOM)
        return ATOM if isinstance(tree, str) or math.copysign(1, tree) > 0 else _RANKS["neg"]

    def operation(self, name: str, *operands: Expression) -> str:
        if name == NETWORK:
            return self.call(f"{NETWORK}{operands[0]:.0f}", operands[1:])
        if name not in _RANKS:
            return self.call(name, operands)
        if name == "neg":
            return self.negative(*operands)
        if name == "**":
            return self.power(*operands)
        left, right = operands
        rank = _RANKS[name]
        return self.infix(self.formula(left, rank), name, self.formula(right, rank + 1))

    def name(self, name: str) -> str:
        return written(name)

    def number(self, value: float) -> str:
        if abs(value) == math.pi and not self.has_pi:
            return "pi" if value > 0 else "-pi"
        return exact(value)

    def bracketed(self, text: str) -> str:
        return f"({text})"

    def infix(self, left: str, sign: str, right: str) -> str:
        return f"{left} {sign} {right}"

    def negative(self, tree: Expression) -> str:
        # Without brackets, the sign would become part of a number.
        return "-" + self.formula(tree, _RANKS["**"] if isinstance(tree, str | tuple) else ATOM + 1)

    def power(self, base: Expression, exponent: Expression) -> str:
        return f"{self.formula(base, ATOM)}**{self.formula(exponent, _RANKS['neg'])}"

    def call(self, name: str, operands: tuple[Expression, ...]) -> str:
        return f"{name}({', '.join(map(self.formula, operands))})"


class Rounded(Notation):
    def number(self, value: float) -> str:
        return rounded(value)


class Typeset(Notation):
    """For the eye. A number may be set as a product, with a power of ten."""

    digits = 6

    def rank(self, tree: Expression) -> int:
        if isinstance(tree, float) and "e" in rounded(tree, self.digits):
            return _RANKS["*"]
        return super().rank(tree)

    def number(self, value: float) -> str:
        text = super().number(value)
        return self.numeral(text if "pi" in text else rounded(value, self.digits))

    def numeral(self, text: str) -> str:
        return text


def exact(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def rounded(value: float, digits: int = 4) -> str:
    return exact(float(f"{value:.{digits}g}"))


def filled(tree: Expression, numbers: Mapping[str, float]) -> Expression:
    """With the `numbers` in place of their names, and signs gathered as a reader expects."""
    return _tidied(substituted(tree, numbers))


def _tidied(tree: Expression) -> Expression:
    if not isinstance(tree, tuple):
        return tree
    name, *operands = tree[0], *map(_tidied, tree[1:])
    positive = _without_sign(operands[-1])
    if name == "neg" and isinstance(operands[0], float):
        return -operands[0]
    if name == "neg" and positive is not None:
        return positive
    if name in ("+", "-") and positive is not None:
        return ("-" if name == "+" else "+", operands[0], positive)
    return (name, *operands)


def _without_sign(tree: Expression) -> Expression | None:
    """The opposite of a term that begins with a minus."""
    match tree:
        case float() if tree < 0:
            return -tree
        case ("neg", operand):
            return operand
        case ("*" | "/" as name, left, right) if (positive := _without_sign(left)) is not None:
            return (name, positive, right)
    return None
