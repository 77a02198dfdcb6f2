"""The vector field of one mode. It acts on points: a state, followed by any inputs."""

from functools import reduce
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.core.geometry import Angle, with_entry
from chyll.core.maps import Network, affine, joined, looped_rk4, product
from chyll.data.past import Past

LEEWAY = 1.0  # widths of its bounds by which any column may pass them
_MOST_OWED = 2.0  # in RMS speeds of the data; for a jump, in deviations


class Terms(eqx.Module):
    """A polynomial. Each of the `products` lists the columns that it multiplies."""

    products: tuple[tuple[int, ...], ...] = eqx.field(static=True)
    weights: Float[Array, "terms point"]

    def __call__(self, point: Float[Array, " point"]) -> Float[Array, " point"]:
        degree = max(map(len, self.products))
        places = np.transpose([[*own, *[-1] * (degree - len(own))] for own in self.products])
        picks = jnp.asarray(np.eye(len(point) + 1, dtype=np.float32)[places].mT)
        return product(
            reduce(jnp.multiply, [affine(picks[k], point) for k in range(degree)]), self.weights
        )


class Flow(eqx.Module):
    """Affine, with optional `terms` and a correction, which level off outside `bounds`.

    Inputs stay still. The correction sees each of the `angles` as a sine and a cosine. As Dynamics,
    a flow is free motion for a sample or so, forwards or backwards, with no guards or wrapping.
    """

    largest_step: ClassVar[Any] = None

    linear: Float[Array, "_ point"]
    correction: Network | None
    bounds: Float[Array, "2 point"]
    angles: tuple[Angle, ...] = ()
    terms: Terms | None = None

    def __call__(self, x: Float[Array, " n"], u: Float[Array, " m"]) -> Float[Array, " n"]:
        point = joined(x, u)
        velocity = affine(self.linear, point)
        if self.terms is not None:
            velocity += self.terms(jnp.clip(point, *self.bounds))
        if self.correction is not None:
            velocity += self.correction(self.seen(point))
        return velocity[: len(x)]

    def seen(self, point: Float[Array, " point"]) -> Array:
        seen = jnp.clip(point, *self.bounds)
        for angle in self.angles:
            phase = 2 * jnp.pi * angle.turns(point)
            seen = jnp.append(with_entry(seen, angle.column, jnp.sin(phase)), jnp.cos(phase))
        return seen

    def held_back(self, start: Array, end: Array, reset: Array | float) -> Array:
        """As `held_within`. `reset` has the slopes of any jump on the way."""
        low, high = bounds = self.bounds[:, : len(end)]
        slopes = self.linear[: len(end), : len(end)] + reset
        owed = jnp.sum(jnp.where((end < low) | (end > high), end, 0)[:, None] * slopes, axis=0)
        return held_within(bounds, start, end, owed)

    def init(self, x: Array, past: Past | None = None) -> Array:
        return x

    def step(self, state: Array, dt: Array, u: Array) -> tuple[Array, None]:
        """Its Jacobian, which only a filter needs, is a series from one slope of the flow."""
        start = jax.lax.stop_gradient(state)
        slope, nudge = jax.jacfwd(lambda x: self(x, u))(start) * dt, state - start
        nudge += product(slope, nudge + product(slope, nudge) / 2)
        return looped_rk4(lambda x: self(x, u), start, dt) + nudge, None

    def output(self, state: Array) -> Array:
        return state


def held_within(bounds: Array, start: Array, end: Array, owed: Array) -> Array:
    """The `end` of a step, unless it runs away.

    It does if much of its velocity is `owed` to the columns that have left the `bounds`. Each
    column then stops at its leeway, or where it was if that is farther out. A drift goes on, since
    the flow hardly depends on how far it has come.
    """
    low, high = bounds
    leeway = LEEWAY * (high - low)
    held = jnp.clip(end, jnp.minimum(low - leeway, start), jnp.maximum(high + leeway, start))
    return jnp.where((jnp.abs(owed).max() < _MOST_OWED) | (end == held), end, held)
