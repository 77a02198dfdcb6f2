"""Run a function of one row over any number of rows, with few compilations and bounded memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from chyll.core.kernel import SOONER

_SIZES = (64, 1024)


def in_batches(
    function: Callable[..., Any], part: Any, *arrays: Any, sizes: tuple[int, ...] = _SIZES
) -> np.ndarray:
    """`function(part, *rows)` as float64, for each row of the `arrays` or trees of them."""
    count = len(jax.tree.leaves(arrays)[0])
    size = batch_size(count, sizes)
    results = []
    for first in range(0, max(count, 1), size):
        batch = jax.tree.map(partial(padded, first=first, size=size), arrays)
        results.append(_for_each(function, part, *batch))
    return np.concatenate(results, dtype=np.float64)[:count]


def batch_size(count: int, sizes: tuple[int, ...]) -> int:
    return next((size for size in sizes if size >= count), sizes[-1])


def padded(array: np.ndarray, first: int, size: int) -> Any:
    """So many rows in float32. The last one is repeated if they run out."""
    rows, batch = array[first : first + size], np.empty((size, *array.shape[1:]), np.float32)
    batch[: len(rows)], batch[len(rows) :] = rows, rows[-1] if len(rows) else 0
    return batch


@jax.jit(static_argnums=0, compiler_options=SOONER)
def _for_each(function: Callable[..., Any], part: Any, *arrays: Any) -> Any:
    return jax.vmap(partial(function, part))(*arrays)
