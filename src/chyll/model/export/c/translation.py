"""C as a language for jaxprs: the rules for loops, joined to the others."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from chyll.model.export.c import arrays, entrywise
from chyll.model.export.c.code import Code
from chyll.model.export.c.values import Value, applied, constant
from chyll.model.export.tracing import Language, scan_parts, while_parts


def _update(code: Code, carry: Sequence[Value], results: Sequence[Value]) -> None:
    """A result that reads the carry is set aside before any of that changes."""
    names = {x.views[0].array for x in carry}

    def safe(x: Value) -> Value:
        reads = any(isinstance(array, str) and array in names for array, _ in x.views)
        return code.copy(x) if reads else x

    changes = [(old, safe(new)) for old, new in zip(carry, results, strict=True) if new is not old]
    for old, new in changes:
        code.assign(old, new)


def _scan(code: Code, eqn: Any, *operands: Value) -> list[Value]:
    fixed, start, stacks, _ = scan_parts(eqn, operands)
    fixed, carry, length = (
        [*map(code.stored, fixed)],
        [*map(code.copy, start)],
        eqn.params["length"],
    )
    given = [code.variable(var.aval.dtype, var.aval.shape) for var in eqn.outvars[len(carry) :]]
    turn, order = code.new_name(), -1 if eqn.params["reverse"] else 1
    body = code.loop(f"for (int {turn} = 0; {turn} < {length}; {turn}++)")

    def ordered(stack: Value) -> Value:
        return stack.moved(lambda places: places[::order])

    rows = [body.variable(stack.dtype, stack.shape[1:]) for stack in stacks]
    for row, stack in zip(rows, stacks, strict=True):
        body.assign(row.spread(stack.shape), ordered(stack), turn)
    results = C.inline(body, eqn.params["jaxpr"], [*fixed, *carry, *rows])
    for stack, row in zip(given, results[len(carry) :], strict=True):
        body.assign(ordered(stack), row.spread(stack.shape), turn)
    _update(body, carry, results[: len(carry)])
    return [*carry, *given]


def _while(code: Code, eqn: Any, *operands: Value) -> list[Value]:
    """Under vmap each row has its own condition, and keeps its values once that fails."""
    fixed, start, _, tested = while_parts(eqn, operands)
    fixed, tested = ([*map(code.stored, values)] for values in (fixed, tested))
    carry = [*map(code.copy, start)]

    def test(code: Code) -> Value:
        return C.inline(code, eqn.params["cond_jaxpr"], [*tested, *carry])[0]

    active = code.copy(test(code))
    flags = (code.entry(active.moved(itemgetter(row))) for row in np.ndindex(active.shape))
    body = code.loop(f"while ({' || '.join(flags)})")
    results = C.inline(body, eqn.params["body_jaxpr"], [*fixed, *carry])
    if active.shape:
        results = [_where(active, new, old) for new, old in zip(results, carry, strict=True)]
    _update(body, carry, results)
    body.assign(active, test(body))
    return carry


def _where(active: Value, new: Value, old: Value) -> Value:
    further = tuple(range(len(active.shape), len(old.shape)))
    moves = active.moved(lambda places: np.expand_dims(places, further)).spread(old.shape)
    return applied("({} ? {} : {})", old.dtype, moves, new, old)


C = Language(
    "C",
    {**entrywise.RULES, **arrays.RULES, "scan": _scan, "while": _while},
    constant=lambda _, numbers: constant(numbers),
    empty=lambda _, kind: constant(np.zeros(kind.shape, kind.dtype)),
    reused=Code.stored,
)
