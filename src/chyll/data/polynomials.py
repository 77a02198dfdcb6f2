"""Least-squares polynomials through many short windows at once."""

from typing import NamedTuple

import numpy as np

_MOST_NUMBERS = 4_000_000  # held at one time


class Local(NamedTuple):
    """The value and the slope at time zero, (windows, n), and the misses, (windows, rows, n)."""

    value: np.ndarray
    slope: np.ndarray
    misses: np.ndarray


def fit_polynomials(t: np.ndarray, x: np.ndarray, degree: int) -> Local:
    """Through the times `t` (windows, rows) and values `x` (windows, rows, n)."""
    span = np.abs(t).max(axis=1, keepdims=True) + 1e-300
    powers = np.polynomial.polynomial.polyvander(t / span, max(degree, 1))
    powers[..., degree + 1 :] = 0
    normal = powers.mT @ powers + 1e-13 * np.eye(powers.shape[-1])
    origin = x[:, :1]
    weights = np.linalg.solve(normal, powers.mT @ (x - origin))
    return Local(weights[:, 0] + origin[:, 0], weights[:, 1] / span, x - origin - powers @ weights)


def in_pieces(rows: np.ndarray, numbers_each: int) -> list[np.ndarray]:
    return np.array_split(rows, 1 + len(rows) * numbers_each // _MOST_NUMBERS)
