"""SOAP (Vyas et al., 2024): Adam in the eigenbases of each weight matrix's gradient covariances.

Optax lacks it. Small networks on smooth targets gain much from its second-order steps.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from chyll.model.maps import single

_MOMENTUM_DECAY = 0.95
_VARIANCE_DECAY = 0.99
_REFRESH_EVERY = 20


class _Moments(NamedTuple):
    momentum: Array
    variance: Array  # in the rotated coordinates
    covariances: tuple[Array, Array]
    bases: tuple[Array, Array]


def scale_by_soap() -> optax.GradientTransformation:
    """For a tree in which every leaf is a matrix."""

    def init(params: Any) -> tuple[Array, list[_Moments]]:
        return jnp.int32(0), [_no_moments(leaf) for leaf in jax.tree.leaves(params)]

    def update(grads: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        count, moments = state
        leaves, structure = jax.tree.flatten(grads)
        moments = list(map(_accumulate, moments, leaves))
        bases = jax.lax.cond(
            count % _REFRESH_EVERY == 0,
            lambda: [tuple(map(_eigenbasis, m.covariances)) for m in moments],
            lambda: [m.bases for m in moments],
        )
        steps = [
            _rotated_adam(m._replace(bases=basis), grad, (count + 1).astype(grad.dtype))
            for m, basis, grad in zip(moments, bases, leaves, strict=True)
        ]
        return jax.tree.unflatten(structure, [step for step, _ in steps]), (
            count + 1,
            [m for _, m in steps],
        )

    return optax.GradientTransformation(init, update)


def _no_moments(weights: Array) -> _Moments:
    left, right = map(np.eye, weights.shape)
    zeros = single(np.zeros(weights.shape))
    return _Moments(
        zeros, zeros, (single(0 * left), single(0 * right)), (single(left), single(right))
    )


def _accumulate(m: _Moments, grad: Array) -> _Moments:
    left, right = (
        _VARIANCE_DECAY * old + (1 - _VARIANCE_DECAY) * new
        for old, new in zip(m.covariances, (grad @ grad.T, grad.T @ grad), strict=True)
    )
    momentum = _MOMENTUM_DECAY * m.momentum + (1 - _MOMENTUM_DECAY) * grad
    return m._replace(momentum=momentum, covariances=(left, right))


def _eigenbasis(covariance: Array) -> Array:
    return jnp.linalg.eigh(covariance, symmetrize_input=False)[1]


def _rotated_adam(m: _Moments, grad: Array, count: Array) -> tuple[Array, _Moments]:
    left, right = m.bases
    variance = _VARIANCE_DECAY * m.variance + (1 - _VARIANCE_DECAY) * (left.T @ grad @ right) ** 2
    mean = left.T @ m.momentum @ right / (1 - _MOMENTUM_DECAY**count)
    deviation = jnp.sqrt(variance / (1 - _VARIANCE_DECAY**count))
    # A fresh basis can pair a large mean with a variance left over from another direction.
    step = jnp.clip(mean / (deviation + 1e-12), -3, 3)
    return left @ step @ right.T, m._replace(variance=variance)
