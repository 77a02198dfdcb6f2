"""The shape of a state space: columns that wrap or switch, and the guards at which it ends."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.core.maps import KernelMap, least, single
from chyll.data.samples import Samples


class Angle(eqx.Module):
    """A column that is known to wrap, and is kept in the interval `ends`."""

    column: int = eqx.field(static=True)
    ends: Float[Array, " 2"]

    def turns(self, x: Float[Array, " n"]) -> Float[Array, ""]:
        return (x[self.column] - self.ends[0]) / (self.ends[1] - self.ends[0])

    def wrap(self, x: Float[Array, " n"]) -> Float[Array, " n"]:
        whole = jnp.floor(self.turns(x)) * (self.ends[1] - self.ends[0])
        return with_entry(x, self.column, x[self.column] - whole)


class Levels(eqx.Module):
    """A column that switches between a few `values`."""

    column: int = eqx.field(static=True)
    values: Float[Array, " levels"]


class Guard(eqx.Module):
    """Where `surface` rises through zero, a jump happens. It lands at most `slack` past there."""

    surface: KernelMap
    slack: Float[Array, " 1"]

    def depth(self, point: Float[Array, "*batch n"]) -> Float[Array, "*batch"]:
        """How far past the guard a point is; negative before it."""
        return self.surface(point)[..., 0]

    def confine(self, x: Float[Array, " n"], u: Array, spare: Array | float = 0.0) -> Array:
        """A state that is deeper than the slack and `spare`, moved back by the excess."""
        depth, normal = jax.value_and_grad(lambda x: self.depth(jnp.concatenate([x, u])))(x)
        excess = jnp.maximum(depth - self.slack[0] - spare, 0)
        return x - excess / jnp.maximum(jnp.sum(normal**2), 1e-2) * normal


def with_entry(x: Float[Array, " n"], column: int, value: Array) -> Float[Array, " n"]:
    """By a mask, which compiles faster than a scatter."""
    return jnp.where(np.arange(len(x)) == column, value, x)


def snap(levels: Sequence[Levels], x: Float[Array, " n"]) -> Float[Array, " n"]:
    """Each column that lies near one of its levels is put on it."""
    for own in levels:
        distances = jnp.abs(x[own.column] - own.values)
        near = distances.min() <= jnp.diff(own.values).min() / 2
        x = with_entry(x, own.column, jnp.where(near, least(distances, own.values), x[own.column]))
    return x


def find_levels(samples: Samples) -> tuple[Levels, ...]:
    """Not columns that only differ between runs: those are parameters, and take any value."""
    rows = np.flatnonzero(samples.jump)
    switches = (samples.x[rows] != samples.x[rows + 1]).any(axis=0)
    return tuple(
        Levels(int(column), single(np.unique(samples.x[:, column])))
        for column in samples.modes
        if switches[column]
    )
