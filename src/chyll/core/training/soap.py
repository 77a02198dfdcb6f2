"""SOAP (Vyas et al., 2024): Adam in the eigenbases of each weight matrix's gradient covariances.

Optax lacks it. Small networks on smooth targets gain much from its second-order steps.
`init` and `update` are as in Optax, and `refresh` belongs between calls of updates.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_MOMENTUM_DECAY = 0.95
_VARIANCE_DECAY = 0.99


class _Moments(NamedTuple):
    """In the coordinates of the `bases`, of which each matrix has a left and a right one.

    Those of all matrices lie end to end, since each sum over one of them would be compiled apart.
    """

    count: Any
    momentum: Any
    variance: Any
    covariances: Any
    bases: list[tuple[Any, Any]]


def init(params: Any) -> _Moments:
    """For a tree in which every leaf is a matrix."""
    shapes = np.array([leaf.shape for leaf in jax.tree.leaves(params)])
    sizes = (), shapes.prod(axis=1).sum(), shapes.prod(axis=1).sum(), np.sum(shapes**2)
    bases = [(np.eye(rows), np.eye(columns)) for rows, columns in shapes]
    return jax.tree.map(np.float32, _Moments._make([*map(np.zeros, sizes), bases]))


def update(grads: Any, old: _Moments) -> tuple[Any, _Moments]:
    """The gradient is first cut to a length of 1."""
    (leaves, structure), count = jax.tree.flatten(grads), old.count + 1
    rotated = [left.T @ grad @ right for grad, (left, right) in zip(leaves, old.bases, strict=True)]
    grad = _joined(rotated, jnp)
    squares = _joined([square for g in rotated for square in (g @ g.T, g.T @ g)], jnp)
    scale = jax.lax.rsqrt(jnp.maximum(grad @ grad, 1))
    momentum = _MOMENTUM_DECAY * old.momentum + (1 - _MOMENTUM_DECAY) * scale * grad
    variance = _VARIANCE_DECAY * old.variance + (1 - _VARIANCE_DECAY) * (scale * grad) ** 2
    covariances = _VARIANCE_DECAY * old.covariances + (1 - _VARIANCE_DECAY) * scale**2 * squares
    moments = momentum, variance, covariances
    deviation = jnp.sqrt(variance / (1 - _VARIANCE_DECAY**count))
    # A fresh basis can pair a large mean with a variance left over from other directions.
    step = jnp.clip(momentum / (1 - _MOMENTUM_DECAY**count) / (deviation + 1e-12), -3, 3)
    parts = _apart(jax.lax.optimization_barrier(step), old.bases)
    steps = [left @ part @ right.T for part, (left, right) in zip(parts, old.bases, strict=True)]
    return jax.tree.unflatten(structure, steps), _Moments._make((count, *moments, old.bases))


def refresh(moments: _Moments) -> _Moments:
    """Turn the bases to the covariances' eigenvectors. So rare a step is not worth compiling."""
    old, turned = jax.tree.map(np.asarray, moments), []
    sides = iter(_apart(old.covariances, [(basis, basis) for pair in old.bases for basis in pair]))
    for momentum, variance in zip(*(_apart(v, old.bases) for v in old[1:3]), strict=True):
        (rows, left), (columns, right) = np.linalg.eigh(next(sides)), np.linalg.eigh(next(sides))
        variance = left.T**2 @ variance @ right**2
        # That overrates the faint directions. The eigenvalues give each row's and column's sum.
        for axis, sums in ((1, np.abs(rows)[:, None]), (0, np.abs(columns))):
            variance = variance / (variance.sum(axis, keepdims=True) + 1e-37) * sums
        covariances = np.r_[np.diag(rows).ravel(), np.diag(columns).ravel()]
        turned.append((left.T @ momentum @ right, variance, covariances, (left, right)))
    *parts, turns = map(list, zip(*turned, strict=True))
    bases = jax.tree.map(np.matmul, old.bases, turns)
    return _Moments._make((old.count, *(_joined(own, np) for own in parts), bases))


def _joined(matrices: list, library: Any) -> Any:
    return library.concatenate([matrix.ravel() for matrix in matrices])


def _apart(flat: Any, bases: list[tuple[Any, Any]]) -> list:
    shapes = [(len(left), len(right)) for left, right in bases]
    ends = np.cumsum([0, *map(np.prod, shapes)])
    return [flat[a:b].reshape(shape) for (a, b), shape in zip(pairwise(ends), shapes, strict=True)]
