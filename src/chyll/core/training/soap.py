"""SOAP (Vyas et al., 2024): Adam in the eigenbases of each weight matrix's gradient covariances.

Optax lacks it. Small networks on smooth targets gain much from its second-order steps.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

_MOMENTUM_DECAY = 0.95
_VARIANCE_DECAY = 0.99


class Optimiser(NamedTuple):
    """Optax's two functions, and one that NumPy applies to the state between calls of updates."""

    init: Callable[..., Any]
    update: Callable[..., Any]
    refresh: Callable[[Any], Any] = lambda state: state


class _Moments(NamedTuple):
    """In the coordinates of the `bases`, of which each matrix has a left and a right one.

    Those of all matrices lie end to end, since each sum over one of them would be compiled apart.
    """

    count: Any
    momentum: Any
    variance: Any
    covariances: Any
    bases: list[tuple[Any, Any]]


def _init(params: Any) -> _Moments:
    """For a tree in which every leaf is a matrix."""
    shapes = np.array([leaf.shape for leaf in jax.tree.leaves(params)])
    sizes = (), shapes.prod(axis=1).sum(), shapes.prod(axis=1).sum(), np.sum(shapes**2)
    bases = [(np.eye(rows), np.eye(columns)) for rows, columns in shapes]
    return jax.tree.map(np.float32, _Moments._make([*map(np.zeros, sizes), bases]))


def _update(grads: Any, old: _Moments) -> tuple[Any, _Moments]:
    """The gradient is first cut to a length of 1."""
    (leaves, structure), count = jax.tree.flatten(grads), old.count + 1
    rotated = [left.T @ grad @ right for grad, (left, right) in zip(leaves, old.bases, strict=True)]
    grad, squares = (
        _joined(rotated, jnp),
        _joined([s for g in rotated for s in (g @ g.T, g.T @ g)], jnp),
    )
    scale = jax.lax.rsqrt(jnp.maximum(grad @ grad, 1))
    momentum = _MOMENTUM_DECAY * old.momentum + (1 - _MOMENTUM_DECAY) * scale * grad
    variance = _VARIANCE_DECAY * old.variance + (1 - _VARIANCE_DECAY) * (scale * grad) ** 2
    covariances = _VARIANCE_DECAY * old.covariances + scale**2 * squares
    deviation = jnp.sqrt(variance / (1 - _VARIANCE_DECAY**count))
    # A fresh basis can pair a large mean with a variance left over from other directions.
    step = jnp.clip(momentum / (1 - _MOMENTUM_DECAY**count) / (deviation + 1e-12), -3, 3)
    parts = _apart(jax.lax.optimization_barrier(step), old.bases)
    steps = [left @ part @ right.T for part, (left, right) in zip(parts, old.bases, strict=True)]
    return structure.unflatten(steps), _Moments(count, momentum, variance, covariances, old.bases)


def _refresh(moments: _Moments) -> _Moments:
    """Turn the bases to the covariances' eigenvectors. So rare a step is not worth compiling."""
    old = jax.tree.map(np.asarray, moments)
    sides = [(basis, basis) for pair in old.bases for basis in pair]
    values, vectors = zip(*map(np.linalg.eigh, _apart(old.covariances, sides)), strict=True)
    turns = list(zip(vectors[::2], vectors[1::2], strict=True))

    def turned(flat: np.ndarray, power: int) -> np.ndarray:
        parts = zip(_apart(flat, turns), turns, strict=True)
        return _joined([left.T**power @ part @ right**power for part, (left, right) in parts], np)

    covariances = _joined(list(map(np.diag, values)), np)
    bases = jax.tree.map(np.matmul, old.bases, turns)
    return _Moments(old.count, turned(old.momentum, 1), turned(old.variance, 2), covariances, bases)


def _joined(matrices: list, library: Any) -> Any:
    return library.concatenate([matrix.ravel() for matrix in matrices])


def _apart(flat: Any, bases: list[tuple[Any, Any]]) -> list:
    shapes = [(len(left), len(right)) for left, right in bases]
    ends = np.cumsum([0, *map(np.prod, shapes)])
    return [flat[a:b].reshape(shape) for (a, b), shape in zip(pairwise(ends), shapes, strict=True)]


SOAP = Optimiser(_init, _update, _refresh)
