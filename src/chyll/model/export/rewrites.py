"""Primitives in terms of simpler ones, so that no language needs a rule for them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

# What a sum or a test gives over no entries, such as the inputs of a model that has none.
_OF_NOTHING = {"dot_general": 0, "reduce_sum": 0, "reduce_or": False, "reduce_and": True}


def rewritten(eqn: Any) -> Callable[..., Array] | None:
    """A function of the equation's operands, or None if it has to be translated as it is."""
    name, result = eqn.primitive.name, eqn.outvars[0].aval
    if name in _OF_NOTHING and 0 in eqn.invars[0].aval.shape:
        return lambda *_: jnp.full(result.shape, _OF_NOTHING[name], result.dtype)
    return partial(_SIMPLER[name], **eqn.params) if name in _SIMPLER else None


def _power(x: Array, y: int) -> Array:
    """By squaring, which rounds as XLA does."""
    if y <= 0:
        return 1 / _power(x, -y) if y else jnp.ones_like(x)
    if y == 1:
        return x
    return x * _power(x * x, y // 2) if y % 2 else _power(x * x, y // 2)


def _pad(x: Array, filler: Array, padding_config: Any) -> Array:
    for axis, (before, after, between) in enumerate(padding_config):
        if before or after or between:
            blank = jnp.full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), filler)
            rows = jnp.split(x, x.shape[axis], axis) if between else [x]
            spaced = [part for row in rows for part in (*[blank] * between, row)][between:]
            x = jnp.concatenate([*[blank] * before, *spaced, *[blank] * after], axis)
            x = lax.slice_in_dim(x, max(-before, 0), x.shape[axis] + min(after, 0), axis=axis)
    return x


_SIMPLER: dict[str, Callable[..., Array]] = {
    "add_any": lax.add,
    "clamp": lambda low, x, high: lax.min(lax.max(x, low), high),
    "integer_pow": _power,
    "is_finite": lambda x: lax.abs(x) < jnp.inf,
    "one_minus_square": lambda x, **_: (1 + x) * (1 - x),
    "pad": _pad,
    "reduce_and": lambda x, axes, **_: ~jnp.any(~x, axes),
    "rsqrt": lambda x, **_: 1 / lax.sqrt(x),
    "sign": lambda x: lax.select(x > 0, jnp.ones_like(x), jnp.where(x < 0, -1, x)),
    "square": lambda x: x * x,
}
