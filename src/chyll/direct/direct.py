"""A direct map from the present to the expected path, for motion that no flow can follow."""

from functools import partial
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.core.geometry import Angle
from chyll.core.maps import Network, least, product
from chyll.data.past import Past

PIECES = 32  # straight ones, of which a predicted path consists


class Paths(eqx.Module):
    """The change of state at the end of each piece, from features that are kept within `bounds`."""

    linear: Network
    curved: Network
    bounds: Float[Array, "2 features"]
    deviation: Float[Array, " features"]

    def __call__(self, features: Float[Array, "*batch features"]) -> Float[Array, "*batch knots n"]:
        features = jnp.clip(features, *self.bounds) / self.deviation
        knots = self.linear(features) + self.curved(features)
        return knots.reshape(*features.shape[:-1], PIECES + 1, -1)


class Direct(eqx.Module):
    """The mean of its `members`. Past the `horizon` it starts again from its own prediction.

    Its internal state is the number of pieces gone, then the knots of the present path. The
    members see the `recorded` columns as they were `lags` ago.
    """

    route: ClassVar[str] = "direct"

    members: tuple[Paths, ...]
    horizon: Float[Array, ""]
    lags: Float[Array, " lags"]
    recorded: int = eqx.field(static=True)
    angles: tuple[Angle, ...]

    @property
    def largest_step(self) -> Array:
        return self.horizon

    def init(self, x: Array, past: Past | None = None) -> Array:
        features = self.features(x, past)
        knots = x + jnp.stack([member(features) for member in self.members]).mean(axis=0)
        return jnp.append(jnp.zeros(1, x.dtype), knots)

    def step(self, state: Array, dt: Array, u: Array) -> tuple[Array, None]:
        moved = jnp.append(state[0] + dt / self.horizon * PIECES, state[1:])
        start_again = partial(Direct._start_again, self)  # a bound method cannot be hashed
        return jax.lax.while_loop(lambda state: state[0] >= PIECES, start_again, moved), None

    def output(self, state: Array) -> Array:
        weights = jnp.maximum(1 - jnp.abs(state[0] - np.arange(PIECES + 1, dtype=state.dtype)), 0)
        return product(weights, state[1:].reshape(PIECES + 1, -1))

    def features(self, x: Array, past: Past | None) -> Array:
        """The state, with its angles as points on a circle, and the changes since each lag."""
        phases = [2 * np.pi * angle.turns(x)[None] for angle in self.angles]
        plain = [x[k : k + 1] for k in range(len(x)) if k not in [a.column for a in self.angles]]
        earlier = [least(abs(past.t + lag), past.x) - past.x[-1] for lag in self.lags if past]
        return jnp.concatenate([*plain, *map(jnp.sin, phases), *map(jnp.cos, phases), *earlier])

    def _start_again(self, state: Array) -> Array:
        knots = state[1:].reshape(PIECES + 1, -1)
        times = self.horizon * np.linspace(-1, 0, PIECES + 1, dtype=state.dtype)
        fresh = self.init(knots[-1], Past._make((times, knots[:, : self.recorded], None)))
        # Far from the data, the first knot can lie well off the state.
        return jnp.concatenate([state[:1] - PIECES, knots[-1], fresh[1 + knots.shape[1] :]])
