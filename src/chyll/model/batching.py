"""Run a compiled function over any number of rows, with few compilations and bounded memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

_SIZES = (16, 256, 1024)


def in_batches(
    function: Callable[..., Any], part: Any, *arrays: np.ndarray, sizes: tuple[int, ...] = _SIZES
) -> np.ndarray:
    """`function(part, *arrays)` as float64, where each row is independent of the others."""
    count = len(arrays[0])
    size = next((size for size in sizes if size >= count), sizes[-1])
    results = []
    for first in range(0, max(count, 1), size):
        batch = [_padded(array[first : first + size], size) for array in arrays]
        results.append(np.asarray(function(part, *batch), dtype=np.float64))
    return np.concatenate(results)[:count]


def _padded(array: np.ndarray, size: int) -> Any:
    padded = np.empty((size, *array.shape[1:]), np.float32)
    padded[: len(array)], padded[len(array) :] = array, array[-1] if len(array) else 0
    return padded
