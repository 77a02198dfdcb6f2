"""Apply a function to many modes or edges, in a time to compile that does not grow with them."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array


def for_each(function: Callable[..., Any], parts: Sequence[Any]) -> Any:
    """The results, stacked. Parts whose arrays have the same shapes go as one batch."""
    groups: dict[Any, list[int]] = {}
    for number, part in enumerate(parts):
        leaves, structure = jax.tree.flatten(part)
        groups.setdefault((structure, *map(np.shape, leaves)), []).append(number)
    results = {}
    for numbers in groups.values():
        if len(numbers) == 1:
            results[numbers[0]] = function(parts[numbers[0]])
            continue
        batch = jax.vmap(function)(_stacked([parts[number] for number in numbers]))
        if len(groups) == 1:
            return batch
        results |= {k: jax.tree.map(lambda v, i=i: v[i], batch) for i, k in enumerate(numbers)}
    return _stacked([results[number] for number in range(len(parts))])


def chosen(index: Array, stack: Any) -> Any:
    """The entry at `index` of each array. A mask does it, which ONNX can express."""

    def entry(values: Array | np.ndarray) -> Array:
        if len(values) == 1:
            return jnp.asarray(values[0])
        mask = (np.arange(len(values)) == index).reshape(-1, *[1] * (values.ndim - 1))
        return jnp.sum(jnp.where(mask, values, 0), axis=0, dtype=values.dtype)

    return jax.tree.map(entry, stack)


def _stacked(parts: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *parts)
