"""XLA's gather and scatter, restated as the coordinates of every element that they touch.

Those are what ONNX's GatherND and ScatterND take. The indices are trusted to be in bounds.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from chyll.model.export.graph import Shape


class Windows(NamedTuple):
    """The fields of a gather's dimension numbers, which a scatter has under other names."""

    axes: tuple[int, ...]  # of the elements taken, that run along a window
    collapsed: tuple[int, ...]  # of the operand, along which a window is one element
    indexed: tuple[int, ...]  # of the operand, one for each entry of an index
    paired: dict[int, int]  # axes of the operand that go in step with one of the indices


def gathered(numbers: Any) -> Windows:
    pairs = zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)
    return Windows(
        numbers.offset_dims, numbers.collapsed_slice_dims, numbers.start_index_map, dict(pairs)
    )


def scattered(numbers: Any) -> Windows:
    pairs = zip(numbers.operand_batching_dims, numbers.scatter_indices_batching_dims, strict=True)
    indexed = numbers.scatter_dims_to_operand_dims
    return Windows(numbers.update_window_dims, numbers.inserted_window_dims, indexed, dict(pairs))


def coordinates(windows: Windows, rank: int, shape: Shape, indices: Array) -> Array:
    """(*shape, rank): where in an operand of that `rank` each element of `shape` lies."""
    across = [axis for axis in range(len(shape)) if axis not in windows.axes]
    spanned = [a for a in range(rank) if a not in windows.collapsed and a not in windows.paired]
    runs_with = dict(zip(spanned, windows.axes, strict=True))
    runs_with |= {axis: across[partner] for axis, partner in windows.paired.items()}

    def along(axis: int) -> Array:
        terms = []
        if axis in runs_with:
            terms.append(lax.broadcasted_iota(jnp.int64, shape, runs_with[axis]))
        if axis in windows.indexed:
            start = indices[..., windows.indexed.index(axis)].astype(jnp.int64)
            terms.append(lax.broadcast_in_dim(start, shape, across))
        return sum(terms[1:], terms[0]) if terms else jnp.zeros(shape, jnp.int64)

    return jnp.stack([along(axis) for axis in range(rank)], axis=-1)
