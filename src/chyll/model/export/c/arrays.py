"""The primitives that move, join or reduce the entries of arrays, as C."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chyll.model.export.c.code import Code
from chyll.model.export.c.entrywise import added, extreme, spread
from chyll.model.export.c.values import Shape, Value, applied, constant, product
from chyll.model.export.tracing import Rule


def _moving(move: Callable[..., Any]) -> Rule:
    """`move` takes an array and the primitive's parameters."""
    return lambda _, eqn, x: x.moved(lambda places: move(places, **eqn.params))


def _along(x: Value, axis: Any, index: int | slice) -> Value:
    return x.moved(lambda places: places[(*[slice(None)] * axis, index)])


def _aligned(x: Value, axes: Shape, rank: int) -> Value:
    """With its own axes at the places `axes`, and others of size one."""
    others = [axis for axis in range(rank) if axis not in axes]
    return x.moved(lambda places: np.expand_dims(places.transpose(np.argsort(axes)), others))


def _broadcast(code: Code, eqn: Any, x: Value) -> Value:
    shape = eqn.outvars[0].aval.shape
    return spread(code, _aligned(x, eqn.params["broadcast_dimensions"], len(shape)), shape)


def _slice(x: np.ndarray, start_indices: Any, limit_indices: Any, strides: Any) -> np.ndarray:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


def _pieces(x: Value, axis: Any, sizes: Shape) -> list[Value]:
    stops = np.cumsum(sizes).tolist()
    return [_along(x, axis, slice(stop - n, stop)) for n, stop in zip(sizes, stops, strict=True)]


def _unstack(_: Code, eqn: Any, x: Value) -> list[Value]:
    return [_along(x, eqn.params["axis"], place) for place in range(len(eqn.outvars))]


def _joined(code: Code, eqn: Any, parts: Sequence[Value], axis: Any) -> Value:
    parts = [part for part in parts if part.size]
    if len(parts) == 1:
        return parts[0]
    if len(known := [x for part in parts if (x := part.known) is not None]) == len(parts):
        return constant(np.concatenate(known, axis))
    result = code.variable(parts[0].dtype, eqn.outvars[0].aval.shape)
    targets = _pieces(result, axis, [part.shape[axis] for part in parts])
    for target, part in zip(targets, parts, strict=True):
        code.assign(target, part)
    return result


def _stack(code: Code, eqn: Any, *parts: Value) -> Value:
    axis = eqn.params["axis"]
    return _joined(code, eqn, [x.moved(lambda p: np.expand_dims(p, axis)) for x in parts], axis)


def _beside(total: Value, x: Value, axes: Shape) -> Value:
    """For each entry of `x`, that of the `total` over its `axes`."""
    return total.moved(lambda places: np.expand_dims(places, tuple(axes))).spread(x.shape)


def _summed(code: Code, eqn: Any, x: Value, axes: Shape) -> Value:
    """The sum of flags is whether any is set."""
    shape = eqn.outvars[0].aval.shape
    if x.size == np.prod(shape):
        return x.moved(lambda places: places.reshape(shape))
    if (known := x.known) is not None:
        return constant(known.sum(tuple(axes)), x.dtype)
    total = code.copy(constant(0, x.dtype).spread(shape))
    each = _beside(total, x, axes)
    code.assign(
        each, applied("({} || {})", bool, each, x) if x.dtype == bool else added(code, each, x)
    )
    return total


def _sum(code: Code, eqn: Any, x: Value) -> Value:
    return _summed(code, eqn, x, eqn.params["axes"])


def _dot(code: Code, eqn: Any, left: Value, right: Value) -> Value:
    """The loops run over the batch, the left's free axes, the summed ones, and the right's."""
    summed, batched = eqn.params["dimension_numbers"]
    rank = eqn.outvars[0].aval.ndim + len(summed[0])
    stack, stop = range(len(batched[0])), len(left.shape)
    inner, factors = range(stop - len(summed[0]), stop), []
    for side, x in enumerate((left, right)):
        places = dict(zip((*batched[side], *summed[side]), (*stack, *inner), strict=True))
        free = iter(range(stop if side else len(stack), rank))
        axes = [places[axis] if axis in places else next(free) for axis in range(len(x.shape))]
        factors.append(_aligned(x, axes, rank))
    shape = np.broadcast_shapes(*(x.shape for x in factors))
    left, right = (spread(code, x, shape) for x in factors)
    return _summed(code, eqn, product(left, right, eqn.outvars[0].aval.dtype), inner)


def _extreme(code: Code, eqn: Any, x: Value) -> Value:
    x, axes = code.stored(x), eqn.params["axes"]
    first = tuple(0 if axis in axes else slice(None) for axis in range(len(x.shape)))
    best = code.copy(x.moved(lambda places: places[first]))
    formula = extreme(code, eqn.primitive.name.removeprefix("reduce_"), x.dtype)
    code.assign(each := _beside(best, x, axes), applied(formula, x.dtype, each, x))
    return best


def _place(code: Code, eqn: Any, x: Value) -> Value:
    """The first of the least or greatest entries, or the first NaN."""
    x, axes, result = code.stored(x), eqn.params["axes"], eqn.outvars[0].aval
    best = code.copy(_along(x, axes[0], 0))
    place = code.copy(constant(0, result.dtype).spread(result.shape))
    formula = extreme(code, eqn.primitive.name.removeprefix("arg"), x.dtype)
    code.assign(each := _beside(best, x, axes), applied(formula, x.dtype, each, x))
    found = applied("({} == {})", bool, x, each)
    if x.dtype.kind == "f":
        found = applied("({} || {} != {})", bool, found, x, x)
    numbers = constant(np.indices(x.shape)[axes[0]], result.dtype)
    parts = found, numbers, _beside(place, x, axes)
    found, numbers, target = (_along(part, axes[0], slice(None, None, -1)) for part in parts)
    code.assign(target, applied("({} ? {} : {})", result.dtype, found, numbers, target))
    return place


def _iota(_: Code, eqn: Any) -> Value:
    result = eqn.outvars[0].aval
    return constant(np.indices(result.shape)[eqn.params["dimension"]], result.dtype)


RULES: dict[str, Rule] = {
    "argmax": _place,
    "argmin": _place,
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda code, eqn, *parts: _joined(code, eqn, parts, eqn.params["dimension"]),
    "dot_general": _dot,
    "iota": _iota,
    "reduce_max": _extreme,
    "reduce_min": _extreme,
    "reduce_or": _sum,
    "reduce_sum": _sum,
    "reshape": _moving(
        lambda x, new_sizes, dimensions, **_: x.transpose(dimensions or range(x.ndim)).reshape(
            new_sizes
        )
    ),
    "rev": _moving(lambda x, dimensions: np.flip(x, dimensions)),
    "slice": _moving(_slice),
    "split": lambda _, eqn, x: _pieces(x, eqn.params["axis"], eqn.params["sizes"]),
    "squeeze": _moving(lambda x, dimensions: x.squeeze(dimensions)),
    "stack": _stack,
    "transpose": _moving(lambda x, permutation: x.transpose(permutation)),
    "unstack": _unstack,
}
