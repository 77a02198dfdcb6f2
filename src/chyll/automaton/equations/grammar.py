"""One expression, from Python's syntax to a tree. Python parses it, and never runs it."""

import ast
import math
import re
import sys
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import Any
from unicodedata import normalize

from chyll.automaton.equations.expressions import FUNCTIONS, NETWORK, Expression, combined
from chyll.automaton.equations.limits import DEEPEST, DEEPEST_NESTING, LONGEST_EXPRESSION
from chyll.automaton.equations.names import choices, written
from chyll.errors import InputError
from chyll.wording import quote

_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
}
_COMPARISONS: dict[type, str] = {ast.Lt: "<", ast.LtE: "<", ast.Gt: ">", ast.GtE: ">"}
_SYNONYMS = {"ln": "log", "arctan": "atan", "sgn": "sign", "fabs": "abs"}
_CHAINS = ({"+", "-"}, {"*", "/"}, {"and"}, {"or"}, {"min"}, {"max"})
_EQUALITY = "A state is never seen at exactly one value: say which side with < or >, as in h < 0."
_REMEDIES: dict[type, str] = {
    ast.BitXor: "Write a power with **, not ^.",
    ast.BitAnd: "Write and, not &.",
    ast.BitOr: "Write or, not |.",
    ast.Eq: _EQUALITY,
    ast.NotEq: _EQUALITY,
    ast.Not: "Turn the comparison round instead of using not.",
    ast.IfExp: "Use two modes, or min, max and sign, instead of if.",
    ast.Tuple: "Give one expression, with a point for any decimal comma.",
    ast.Attribute: "Write functions and pi bare, as in sin(pi * x), and other names in quotes.",
    ast.Subscript: "Put a name with brackets in single quotes, as in 'x [m]'.",
}
_GRAMMAR = "Use numbers, names, + - * / **, brackets and functions."
_QUOTED_OR_BLANK = re.compile(r"""('(?:[^'\\\n]|\\.)*'?|"(?:[^"\\\n]|\\.)*"?)|#.*|\s""")


def tree_of(text: str, names: Collection[str], place: str, condition: bool = False) -> Expression:
    if len(text) > LONGEST_EXPRESSION:
        raise InputError(f"{place} has over {LONGEST_EXPRESSION:,} characters. Shorten it.")
    line = _QUOTED_OR_BLANK.sub(lambda found: found[1] or " ", text).strip()
    if not line:
        raise InputError(f"{place} is empty. Write an expression.")
    try:
        with warnings.catch_warnings(action="ignore"):
            node = ast.parse(line, mode="eval").body
    except (RecursionError, MemoryError):
        raise _too_deep(place) from None
    except (SyntaxError, ValueError) as error:
        raise _unreadable(line, names, place, error) from None
    reader = _Reader(line.encode(), names, place)
    tree = reader.condition(node, 0) if condition else reader.number(node, 0)
    _check_depth(tree, place)
    return tree


def finite(value: Any, place: str) -> float:
    if not abs(value) <= sys.float_info.max:
        raise InputError(f"{place} holds a number that is not finite. Give one below 1e308.")
    return float(value)


@dataclass(frozen=True)
class _Reader:
    line: bytes
    names: Collection[str]
    place: str

    def condition(self, node: ast.expr, depth: int) -> Expression:
        if depth > DEEPEST:
            raise _too_deep(self.place)
        match node:
            case ast.BoolOp(op, parts):
                word = "and" if isinstance(op, ast.And) else "or"
                return combined(word, [self.condition(part, depth + 1) for part in parts], 0.0)
            case ast.Compare(first, ops, others):
                if odd := [op for op in ops if type(op) not in _COMPARISONS]:
                    raise self.fault(node, _REMEDIES.get(type(odd[0]), "Compare with < or >."))
                sides = pairwise([self.number(side, depth + 1) for side in (first, *others)])
                signs = [_COMPARISONS[type(op)] for op in ops]
                return combined("and", [(s, *p) for s, p in zip(signs, sides, strict=True)], 0.0)
        self.number(node, depth)  # it may have a better message
        raise self.fault(node, "That is no condition. Compare it with < or >, as in h < 0.")

    def number(self, node: ast.expr, depth: int) -> Expression:
        if depth > DEEPEST:
            raise _too_deep(self.place)
        match node:
            case ast.Constant(str(name)):
                return self.name(name)
            case ast.Constant(value) if type(value) in (int, float):
                return finite(value, self.place)
            case ast.Name():
                return self.bare_name(self.typed(node))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.number(operand, depth + 1)
            case ast.UnaryOp(ast.USub(), operand):
                tree = self.number(operand, depth + 1)
                bare = operand.end_col_offset == node.end_col_offset
                return -tree if isinstance(tree, float) and bare else ("neg", tree)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                sides = self.number(left, depth + 1), self.number(right, depth + 1)
                return (_OPERATORS[type(op)], *sides)
            case ast.Call(ast.Name(name), operands, []):
                self.check_call(node, name, len(operands))
                trees = [self.number(operand, depth + 1) for operand in operands]
                return combined(name, trees, 0.0) if trees[1:] else (name, *trees)
            case ast.Call(function, _, []):
                kind = type(function)
                raise self.fault(node, _REMEDIES.get(kind, "Write a product with *."))
            case ast.Compare() | ast.BoolOp():
                raise self.fault(
                    node, "A condition can only be an edge's when. Here, use min, max or sign."
                )
        raise self.fault(node, _REMEDIES.get(type(getattr(node, "op", node)), _GRAMMAR))

    def check_call(self, node: ast.expr, name: str, count: int) -> None:
        if re.fullmatch(rf"{NETWORK}\d*", name):
            raise self.fault(node, "That stands for a learned network. Replace it by a formula.")
        if name not in FUNCTIONS and name in self.names:
            raise self.fault(node, "Write a product with *, and a name without (t).")
        if name not in FUNCTIONS:
            offer = choices(_SYNONYMS.get(name, name), FUNCTIONS)
            raise self.fault(node, f"There is no such function. {offer}")
        if min(count, 2) != FUNCTIONS[name]:
            wanted = "one argument" if FUNCTIONS[name] == 1 else "two or more arguments"
            raise self.fault(node, f"Give {name} {wanted}.")

    def bare_name(self, typed: str) -> Expression:
        if typed in self.names:
            return typed
        alike = [own for own in self.names if normalize("NFKC", own) == normalize("NFKC", typed)]
        if len(alike) == 1:
            return alike[0]
        return math.pi if typed == "pi" else self.name(typed)

    def name(self, name: str) -> str:
        if name in self.names:
            return name
        clock = " For the time, add a state whose rate is 1." * (name in ("t", "time"))
        raise InputError(
            f"{self.place} uses {quote(name)}, which is not defined. {choices(name, self.names)} "
            + (_in_quotes(self.line.decode(), self.names) or "Any other name must be declared.")
            + clock
        )

    def typed(self, node: ast.expr) -> str:
        return self.line[node.col_offset : node.end_col_offset].decode()

    def fault(self, node: ast.expr, remedy: str) -> InputError:
        typed = self.typed(node)
        remedy = _in_quotes(typed, self.names) or remedy
        return InputError(f"{self.place} cannot hold {quote(typed)}. {remedy}")


def _in_quotes(line: str, names: Collection[str]) -> str:
    """The remedy, if the `line` seems to hold a name that lacks the quotes it needs."""
    bare = _QUOTED_OR_BLANK.sub(" ", line)
    for name in names:
        odd = name and written(name) != name and name in bare
        if odd and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", bare):
            return f"Write the name {quote(name)} with those quotes."
    return ""


def _unreadable(line: str, names: Collection[str], place: str, error: Exception) -> InputError:
    reason = str(getattr(error, "msg", error)).split(". ")[0].split(";")[0]
    if "too many nested" in reason:
        return _too_deep(place)
    remedy = "Write every product with *, and close every bracket."
    if "invalid character" in reason:
        remedy = "Type signs as + - * / ** < >, and put unusual names in single quotes."
    elif re.search(r"&&|\|\|", line):
        remedy = "Join conditions with the words and, or."
    elif re.search(r"(?<![<>=!])=(?!=)", line):
        remedy = "Leave out the =: give a right-hand side alone, or compare with < or >."
    return InputError(
        f"{place} cannot be read: {reason[:80]} in {quote(line)}. "
        f"{_in_quotes(line, names) or remedy}"
    )


def _check_depth(tree: Expression, place: str) -> None:
    waiting = [(tree, 0, 0, "")]
    while waiting:
        part, depth, nesting, follows = waiting.pop()
        if isinstance(part, tuple):
            nesting += not any({part[0], follows} <= chain for chain in _CHAINS)
            if depth >= DEEPEST or nesting > DEEPEST_NESTING:
                raise _too_deep(place)
            waiting.append((part[1], depth + 1, nesting, part[0]))
            waiting += [(operand, depth + 1, nesting, "") for operand in part[2:]]


def _too_deep(place: str) -> InputError:
    return InputError(
        f"{place} is nested too deeply. Keep to {DEEPEST_NESTING} operations inside one another, "
        f"and split a row of over {DEEPEST} operations with brackets."
    )
