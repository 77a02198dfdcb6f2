"""JAX's array primitives as operators of ONNX opset 13. Values are names in the graph."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from jax.lax import RoundingMethod

from chyll.model.export.graph import Graph, Shape, integers
from chyll.model.export.tracing import Rule

_SAME = {
    **{name: name.title() for name in ("add", "sub", "mul", "div", "neg", "abs", "pow", "sqrt")},
    **{name: name.title() for name in ("exp", "log", "tanh", "ceil", "floor", "max", "min")},
    **{"and": "And", "or": "Or", "not": "Not", "eq": "Equal", "lt": "Less", "gt": "Greater"},
    **{"le": "LessOrEqual", "ge": "GreaterOrEqual", "xor": "Xor", "logistic": "Sigmoid"},
}


def where(graph: Graph, condition: str, yes: str, no: str, dtype: Any) -> str:
    if dtype != np.bool_:
        return graph.op("Where", condition, yes, no)
    # onnxruntime has no Where for booleans.
    otherwise = graph.op("And", graph.op("Not", condition), no)
    return graph.op("Or", graph.op("And", condition, yes), otherwise)


def any_along(graph: Graph, flags: str, axes: Shape) -> str:
    # The maximum of no rows is not zero, and would keep a loop going for ever.
    found = graph.op("ReduceSum", graph.cast(flags, np.int32), integers(axes), keepdims=0)
    return graph.cast(found, np.bool_)


def stacked(graph: Graph, parts: Sequence[str], axis: int) -> str:
    layers = [graph.op("Unsqueeze", part, integers([axis])) for part in parts]
    return graph.op("Concat", *layers, axis=axis)


def _same(kind: str) -> Rule:
    return lambda graph, _, *operands: graph.op(kind, *operands)


def _given(eqn: Any, operand: int = 0) -> Shape:
    return eqn.invars[operand].aval.shape


def _result(eqn: Any) -> Any:
    return eqn.outvars[0].aval


def _convert(graph: Graph, eqn: Any, x: str) -> str:
    dtype = _result(eqn).dtype
    return x if eqn.invars[0].aval.dtype == dtype else graph.cast(x, dtype)


def _circular(graph: Graph, eqn: Any, x: str) -> str:
    """onnxruntime lacks these for doubles. Only constants are doubles, and not so in `predict`."""
    kind, dtype = eqn.primitive.name.title(), _result(eqn).dtype
    if dtype == np.float32:
        return graph.op(kind, x)
    return graph.cast(graph.op(kind, graph.cast(x, np.float32)), dtype)


def _round(graph: Graph, eqn: Any, x: str) -> str:
    even = graph.op("Round", x)
    if eqn.params["rounding_method"] == RoundingMethod.TO_NEAREST_EVEN:
        return even
    half = np.array(0.5, _result(eqn).dtype)
    tie = graph.op("Equal", graph.op("Abs", graph.op("Sub", x, even)), half)
    return graph.op(
        "Where", tie, graph.op("Add", x, graph.op("Mul", graph.op("Sign", x), half)), even
    )


def _select(graph: Graph, eqn: Any, condition: str, no: str, yes: str) -> str:
    return where(graph, condition, yes, no, _result(eqn).dtype)


def _reshape(graph: Graph, eqn: Any, x: str, *_: str) -> str:
    x = graph.transpose(x, eqn.params["dimensions"] or ()) if eqn.primitive.name == "reshape" else x
    return graph.reshape(x, _given(eqn), _result(eqn).shape)


def _broadcast(graph: Graph, eqn: Any, x: str) -> str:
    shape = _result(eqn).shape
    sizes = dict(zip(eqn.params["broadcast_dimensions"], _given(eqn), strict=True))
    thin = [sizes.get(axis, 1) for axis in range(len(shape))]
    x = graph.reshape(x, _given(eqn), thin)
    repeats = [1 if have == size else size for have, size in zip(thin, shape, strict=True)]
    return x if thin == list(shape) else graph.op("Expand", x, graph.sizes(repeats))


def _iota(graph: Graph, eqn: Any) -> str:
    axis, result = eqn.params["dimension"], _result(eqn)
    return graph.named(np.indices(result.shape, result.dtype)[axis])


def _concatenate(graph: Graph, eqn: Any, *parts: str) -> str:
    filled = [part for index, part in enumerate(parts) if 0 not in _given(eqn, index)]
    return graph.op("Concat", *filled, axis=eqn.params["dimension"])


def _reverse(graph: Graph, eqn: Any, x: str) -> str:
    for axis in eqn.params["dimensions"]:
        x = graph.op("Gather", x, integers(range(_given(eqn)[axis]))[::-1], axis=axis)
    return x


def _slice(graph: Graph, eqn: Any, x: str) -> str:
    starts, stops = eqn.params["start_indices"], eqn.params["limit_indices"]
    steps = eqn.params["strides"] or [1] * len(starts)
    axes = [axis for axis, size in enumerate(_given(eqn)) if size != _result(eqn).shape[axis]]
    cuts = [(starts[axis], stops[axis], axis, steps[axis]) for axis in axes]
    return graph.op("Slice", x, *integers(cuts).T) if cuts else x


def _split(graph: Graph, eqn: Any, x: str) -> list[str]:
    parts = [graph.new_name() for _ in eqn.outvars]
    graph.add("Split", [x, integers(eqn.params["sizes"])], parts, axis=eqn.params["axis"])
    return parts


def _unstack(graph: Graph, eqn: Any, x: str) -> list[str]:
    places = range(len(eqn.outvars))
    return [graph.op("Gather", x, integers(place), axis=eqn.params["axis"]) for place in places]


def _sum(graph: Graph, eqn: Any, x: str) -> str:
    axes = integers(eqn.params["axes"])
    return graph.op("ReduceSum", x, axes, keepdims=0) if len(axes) else x


def _extreme(kind: str) -> Rule:
    return lambda graph, eqn, x: graph.op(kind, x, axes=list(eqn.params["axes"]), keepdims=0)


def _place(graph: Graph, eqn: Any, x: str) -> str:
    kind = "ArgMin" if eqn.primitive.name == "argmin" else "ArgMax"
    x = graph.cast(x, np.int32) if eqn.invars[0].aval.dtype == np.bool_ else x
    place = graph.op(kind, x, axis=eqn.params["axes"][0], keepdims=0)
    return graph.cast(place, _result(eqn).dtype)


def _dot(graph: Graph, eqn: Any, left: str, right: str) -> str:
    """Each side becomes a stack of matrices, with the summed axes next to each other."""
    summed, batched = eqn.params["dimension_numbers"]
    matrices, outer = [], []
    for side, x in enumerate((left, right)):
        shape, stack, inner = _given(eqn, side), batched[side], summed[side]
        free = [axis for axis in range(len(shape)) if axis not in (*stack, *inner)]
        rows, columns = (inner, free) if side else (free, inner)
        order = [*stack, *rows, *columns]
        sizes = [prod(shape[axis] for axis in axes) for axes in (stack, rows, columns)]
        flat = sizes if stack else sizes[1:]
        matrices.append(graph.reshape(graph.transpose(x, order), [shape[a] for a in order], flat))
        outer += flat[-1:] if side else flat[:-1]
    return graph.reshape(graph.op("MatMul", *matrices), outer, _result(eqn).shape)


RULES: dict[str, Rule] = {
    **{name: _same(kind) for name, kind in _SAME.items()},
    **dict.fromkeys(("sin", "cos", "tan", "atan"), _circular),
    "argmax": _place,
    "argmin": _place,
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "convert_element_type": _convert,
    "dot_general": _dot,
    "iota": _iota,
    "ne": lambda graph, _, x, y: graph.op("Not", graph.op("Equal", x, y)),
    "reduce_max": _extreme("ReduceMax"),
    "reduce_min": _extreme("ReduceMin"),
    "reduce_or": lambda graph, eqn, x: any_along(graph, x, eqn.params["axes"]),
    "reduce_sum": _sum,
    "reshape": _reshape,
    "rev": _reverse,
    "round": _round,
    "select_n": _select,
    "slice": _slice,
    "split": _split,
    "squeeze": _reshape,
    "stack": lambda graph, eqn, *parts: stacked(graph, parts, eqn.params["axis"]),
    "transpose": lambda graph, eqn, x: graph.transpose(x, eqn.params["permutation"]),
    "unstack": _unstack,
}
