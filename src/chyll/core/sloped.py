"""A network of one hidden layer in the form that suits a kernel, with its Jacobian built in.

A kernel multiplies a vector by a matrix several times as fast as it does each row of a batch.
Tangents are such a batch, so the Jacobian is one more product of a vector instead.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float

from chyll.core.maps import Network, product


class Sloped(eqx.Module):
    """`paths` has the product of the two weights that link each input to each output, by unit."""

    first: Float[Array, "_ units"]
    last: Float[Array, "_ out"]
    paths: Float[Array, "units _"]

    def __call__(self, x: Float[Array, " n"]) -> Float[Array, " out"]:
        return _value(self, x)


def is_shallow(tree: Any) -> bool:
    """Whether all its networks can be `sloped`."""
    networks = filter(_is_network, jax.tree.leaves(tree, _is_network))
    return all(len(own.layers) == 2 and not own.relu for own in networks)


def sloped(tree: Any) -> Any:
    """With each of its networks replaced. Their weights must not be traced."""

    def replaced(part: Any) -> Any:
        if not _is_network(part):
            return part
        first, last = map(np.asarray, part.layers)
        paths = first[:-1].T[:, :, None] * last[:-1, None]
        return Sloped(*map(jnp.asarray, (first, last, paths.reshape(len(paths), -1))))

    return jax.tree.map(replaced, tree, is_leaf=_is_network)


def _is_network(part: Any) -> bool:
    return isinstance(part, Network)


@sequential_vmap
def _value_and_slopes(network: Sloped, x: Array) -> tuple[Array, Array]:
    drive = product(x, network.first[:-1]) + network.first[-1]
    gate = (1 + jnp.tanh(drive / 2)) / 2
    active = drive * gate
    slopes = product(gate + active * (1 - gate), network.paths)
    return product(active, network.last[:-1]) + network.last[-1], slopes.reshape(len(x), -1)


@jax.custom_jvp
def _value(network: Sloped, x: Array) -> Array:
    return _value_and_slopes(network, x)[0]


@_value.defjvp
def _(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    value, slopes = _value_and_slopes(*primals)
    return value, jnp.sum(tangents[1][:, None] * slopes, axis=0)
