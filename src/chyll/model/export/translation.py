"""ONNX as a language for jaxprs: the rules for loops, joined to those for arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chyll.model.export.graph import Graph, declared, integers
from chyll.model.export.primitives import RULES, any_along, stacked, where
from chyll.model.export.tracing import Language, scan_parts, while_parts

_EMPTY = ""  # stands for an array without entries, which no operator ever reads


def _scan(graph: Graph, eqn: Any, *operands: str) -> list[str]:
    """Unrolled, since a model's are short."""
    fixed, carry, stacks, _ = scan_parts(eqn, operands)
    order, given = -1 if eqn.params["reverse"] else 1, []
    for turn in range(eqn.params["length"])[::order]:
        rows = [x and graph.op("Gather", x, integers(turn)) for x in stacks]
        results = ONNX.inline(graph, eqn.params["jaxpr"], [*fixed, *carry, *rows])
        carry = results[: len(carry)]
        given.append(results[len(carry) :])
    columns = zip(*given[::order], strict=True)
    return [*carry, *(rows[0] and stacked(graph, rows, 0) for rows in columns)]


def _while(graph: Graph, eqn: Any, *operands: str) -> list[str]:
    """Under vmap each row has its own condition, and keeps its values once that fails."""
    fixed, start, _, tested = while_parts(eqn, operands)
    condition = eqn.params["cond_jaxpr"]
    rows = condition.out_avals[0].shape
    kinds = {k: var.aval for k, var in enumerate(eqn.outvars) if start[k] != _EMPTY}

    def names() -> list[str]:
        return [x and graph.new_name() for x in start]

    def carried(graph: Graph, values: Sequence[str]) -> list[str]:
        """Whether any row goes on, which ones do, and the values."""
        (active,) = ONNX.inline(graph, condition, [*tested, *values])
        going = any_along(graph, active, range(len(rows))) if rows else active
        return [going, active, *filter(None, values)]

    body, old, results = graph.nested(), names(), names()
    counter, going, active = (graph.new_name() for _ in range(3))
    new = ONNX.inline(body, eqn.params["body_jaxpr"], [*fixed, *old])
    for index, kind in kinds.items() if rows else ():
        moves = body.reshape(active, rows, [*rows, *[1] * (kind.ndim - len(rows))])
        new[index] = where(body, moves, new[index], old[index], kind.dtype)
    dtypes = [np.bool_, np.bool_, *(kind.dtype for kind in kinds.values())]
    inputs = [declared(counter, np.int64, []), declared(going, np.bool_, [])]
    inputs += map(declared, [active, *filter(None, old)], dtypes[1:])
    loop = body.body(inputs, list(zip(carried(body, new), dtypes, strict=True)))
    outputs = [graph.new_name(), *filter(None, results)]
    graph.add("Loop", ["", *carried(graph, start)], outputs, body=loop)
    return results


ONNX = Language("ONNX", {**RULES, "scan": _scan, "while": _while}, Graph.named, lambda *_: _EMPTY)
