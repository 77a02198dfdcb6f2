"""From a tree to SymPy, node by node."""

from collections.abc import Mapping
from math import isinf
from typing import Any

import sympy

from chyll.automaton.equations.expressions import FUNCTIONS, NETWORK, Expression, names_in
from chyll.automaton.equations.limits import computed

_ARITHMETIC = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "/": lambda a, b: a / b,
    "**": lambda a, b: a**b,
    "neg": lambda a: -a,
    "sqrt": sympy.sqrt,
    "and": sympy.And,
    "or": sympy.Or,
}
# SymPy's attempts to simplify these can take minutes, so they stay as they are written.
_AS_WRITTEN = {
    "<": sympy.Lt,
    ">": sympy.Gt,
    "abs": sympy.Abs,
    "min": sympy.Min,
    "max": sympy.Max,
}
_AS_WRITTEN |= {name: getattr(sympy, name) for name in FUNCTIONS.keys() - {*_AS_WRITTEN, "sqrt"}}
_LARGEST_INTEGER = 10**6


def to_sympy(tree: Expression, numbers: Mapping[str, float]) -> Any:
    """With the `numbers` in place of their names. Whole ones become Integers."""
    return _symbolic(_built(tree, numbers))


def _built(tree: Expression, numbers: Mapping[str, float]) -> Any:
    """A fixed part stays a float, which overflows at once where SymPy would work it out."""
    if isinstance(tree, str):
        return float(numbers[tree]) if tree in numbers else sympy.Symbol(tree)
    if not isinstance(tree, tuple):
        return float(tree)
    name, operands = tree[0], [_built(operand, numbers) for operand in tree[1:]]
    if name == NETWORK:
        return sympy.Function(f"{NETWORK}{operands[0]:.0f}")(*map(_symbolic, operands[1:]))
    if name not in ("<", ">") and all(isinstance(operand, float) for operand in operands):
        return computed(name, *operands)
    exact = [_symbolic(operand) for operand in operands]
    if name in ("exp", "**"):
        exact = [_in_range(operand) for operand in exact]
    # An exponent that is a number only because its names cancel has passed no limit.
    if name == "**" and exact[1].is_Integer and names_in(tree[2]) - numbers.keys():
        exact[1] = sympy.Float(exact[1])
    if name in _AS_WRITTEN:
        return _AS_WRITTEN[name](*exact, evaluate=False)
    result = _ARITHMETIC[name](*exact)
    return float(result) if result.is_Number else result


def _in_range(value: Any) -> Any:
    """SymPy's floats have no largest, and the exponential of a vast one never ends."""
    vast = {own: _symbolic(float(own)) for own in value.atoms(sympy.Float) if isinf(own)}
    return value.xreplace(vast)


def _symbolic(value: Any) -> Any:
    if not isinstance(value, float):
        return value
    whole = value.is_integer() and abs(value) <= _LARGEST_INTEGER
    return sympy.Integer(int(value)) if whole else sympy.Float(value)
