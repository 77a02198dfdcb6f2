"""Expressions as plain trees, so that nothing is ever run as code and SymPy need not load.

A tree is a float, a name, or a tuple of an operation and its operands.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from operator import add, mul, neg, sub
from typing import Any, NamedTuple

Expression = float | str | tuple

# With the number of operands that each takes.
ARITHMETIC = {"+": 2, "-": 2, "*": 2, "/": 2, "**": 2, "neg": 1}
CONDITIONS = {"<": 2, ">": 2, "and": 2, "or": 2}
_SMOOTH = ("sin", "cos", "tan", "atan", "tanh", "exp", "log")
FUNCTIONS = dict.fromkeys((*_SMOOTH, "sqrt", "abs", "sign"), 1) | {"min": 2, "max": 2}
# Its operands are a number that tells it from others, and the names that it reads. It stands for a
# learned function that has no formula, and cannot be evaluated.
NETWORK = "network"

_TINY = 1e-30
_LOW_POWERS = range(3, 10)  # for these, NumPy's power takes many times as long as the products
_EXACT: dict[str, Callable] = {"+": add, "-": sub, "*": mul, "neg": neg}


class Arithmetic(NamedTuple):
    """`xp` is NumPy or JAX's. A value that is `frozen` has no slope.

    For JAX, that is `stop_gradient`. Finite differences take their nudged copies along the last
    axis, and to freeze is to give them all the first one's value. Whatever chooses a branch is
    frozen, so that no nudge leads down another.
    """

    xp: Any
    frozen: Callable[[Any], Any]

    def value(self, tree: Expression, scope: Mapping[str, Any]) -> Any:
        """That of a condition is its depth, which is positive where it holds."""
        if not isinstance(tree, tuple):
            return scope[tree] if isinstance(tree, str) else tree
        xp, name, a = self.xp, tree[0], self.value(tree[1], scope)
        b = [self.value(operand, scope) for operand in tree[2:]]
        if name in _EXACT:
            return _EXACT[name](a, *b)
        match name:
            case "/":
                return a / b[0] if isinstance(b[0], float) and b[0] else xp.divide(a, *b)
            case "**" if isinstance(b[0], float) and b[0] in _LOW_POWERS:
                return reduce(mul, [xp.multiply(a, 1.0)] * int(b[0]))
            case "**" if isinstance(b[0], float) and b[0].is_integer():
                return xp.multiply(a, 1.0) ** int(b[0])
            case "**":
                return xp.power(xp.maximum(a, _TINY), *b)
            case "sqrt":
                return xp.sqrt(xp.maximum(a, _TINY))
            case "<" | ">":
                return b[0] - a if name == "<" else a - b[0]
            case "and" | "min":
                return xp.where(self.frozen(a < b[0]), a, *b)
            case "or" | "max":
                return xp.where(self.frozen(a > b[0]), a, *b)
            case "sign":
                return xp.sign(self.frozen(a))
        return getattr(xp, name)(a)


def subtrees(tree: Expression) -> Iterator[Expression]:
    yield tree
    for operand in tree[1:] if isinstance(tree, tuple) else ():
        yield from subtrees(operand)


def names_in(*trees: Expression) -> set[str]:
    return {part for tree in trees for part in subtrees(tree) if isinstance(part, str)}


def parts_named(tree: Expression, *operations: str) -> list[tuple]:
    return [own for own in subtrees(tree) if isinstance(own, tuple) and own[0] in operations]


def substituted(tree: Expression, others: Mapping[str, Expression]) -> Expression:
    if isinstance(tree, tuple):
        return (tree[0], *(substituted(operand, others) for operand in tree[1:]))
    return others.get(tree, tree) if isinstance(tree, str) else tree


def combined(operation: str, trees: Sequence[Expression], empty: float) -> Expression:
    return reduce(lambda left, right: (operation, left, right), trees) if trees else empty


def simplified(tree: Expression) -> Expression:
    """Without terms that are zero and factors that are one, and with signs drawn outwards."""
    if not isinstance(tree, tuple):
        return tree
    match (tree[0], *map(simplified, tree[1:])):
        case ("neg", float(a)):
            return 0.0 - a
        case ("*", 0.0, _) | ("*", _, 0.0):
            return 0.0
        case ("neg", ("neg", a)) | ("*", 1.0, a) | ("*", a, 1.0) | ("+", 0.0, a) | ("+", a, 0.0):
            return a
        case ("*", ("neg", a), b) | ("*", a, ("neg", b)):
            return simplified(("neg", ("*", a, b)))
        case ("*", float(a), b) if a < 0:
            return simplified(("neg", ("*", -a, b)))
        case ("*", a, ("*", b, c)):
            return simplified(("*", ("*", a, b), c))
        case ("+", a, ("+" | "-" as operation, b, c)):
            return simplified((operation, ("+", a, b), c))
        case ("+", a, ("neg", b)):
            return ("-", a, b)
        case ("+", a, float(b)) if b < 0:
            return ("-", a, -b)
        case ("-", a, b) if b == 0 or a == 0 or (isinstance(b, tuple) and b[0] == "neg"):
            return simplified(("+", a, ("neg", b)))
        case other:
            return other
