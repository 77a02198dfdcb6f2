"""The vector field of one mode. It acts on points: a state, followed by any inputs."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from chyll.core.dynamics import Recent
from chyll.core.geometry import Angle, with_entry
from chyll.core.maps import Network, affine, joined, looped_rk4


class Flow(eqx.Module):
    """Affine, with an optional correction that levels off outside `bounds`. Inputs stay still.

    The correction sees each of the `angles` as a sine and a cosine.
    """

    linear: Float[Array, "_ point"]
    correction: Network | None
    gain: Float[Array, " point"]
    bounds: Float[Array, "2 point"]
    angles: tuple[Angle, ...] = ()

    def __call__(self, x: Float[Array, " n"], u: Float[Array, " m"]) -> Float[Array, " n"]:
        point = joined(x, u)
        velocity = affine(self.linear, point)
        if self.correction is not None:
            velocity += self.gain * self.correction(self.seen(point))
        return velocity[: len(x)]

    def seen(self, point: Float[Array, " point"]) -> Array:
        seen = jnp.clip(point, *self.bounds)
        for angle in self.angles:
            phase = 2 * jnp.pi * angle.turns(point)
            seen = jnp.append(with_entry(seen, angle.column, jnp.sin(phase)), jnp.cos(phase))
        return seen


class FreeMotion(eqx.Module):
    """A flow as Dynamics of its own, forwards or backwards, with no guards and no wrapping."""

    flow: Flow
    largest_step: Float[Array, ""]

    def init(self, x: Array, recent: Recent | None = None) -> Array:
        return x

    def step(self, state: Array, dt: Array, u: Array) -> tuple[Array, None]:
        return looped_rk4(lambda x: self.flow(x, u), state, dt), None

    def output(self, state: Array) -> Array:
        return state
