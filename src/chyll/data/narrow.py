"""Reductions that are taken for every run or jump, where NumPy's own are several times slower."""

import numpy as np


def largest(values: np.ndarray) -> np.ndarray:
    """The largest absolute value in each row, of which there are many more than columns."""
    return np.abs(values.T, order="C").max(axis=0)


def median(values: np.ndarray) -> np.ndarray:
    """Along the first axis, which is not empty."""
    ordered = np.sort(values, axis=0)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2
