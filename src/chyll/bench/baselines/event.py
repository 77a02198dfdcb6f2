"""The event Neural ODE (Chen, Amos and Nickel, 2021): a learned flow, guard and reset."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.bench.baselines.smooth import relu_network
from chyll.core.maps import Network, joined, rk4
from chyll.core.training.batches import Table, Window, window
from chyll.data.past import Past

MOST_EVENTS = 2  # in one step


class EventODE(eqx.Module):
    """Where `guard` rises through zero, the state moves by `shift`.

    A code is the state, followed by the count of steps that wanted more than MOST_EVENTS.
    """

    field: Network
    guard: Network
    shift: Network
    largest_step: float = 1.0

    def init(self, x: Array, past: Past | None = None) -> Array:
        return joined(x, 0 * x[..., :1])

    def start(self, path: Float[Array, "states batch n"]) -> Float[Array, "batch z"]:
        return self.init(path[0])

    def flow(self, x: Array, dt: Array, u: Array) -> Array:
        return rk4(lambda x: self.field(joined(x, u)), x, dt)

    def step(self, z: Array, dt: Array, u: Array) -> tuple[Array, None]:
        """An event's time is the root of the guard's secant, so gradients pass through it."""
        x, left = z[..., :-1], dt
        end = self.flow(x, left, u)
        for _ in range(MOST_EVENTS):
            crosses, share = self._crossing(x, end, u)
            departure = x + share * (end - x)
            x = jnp.where(crosses, departure + self.shift(joined(departure, u)), end)
            left = jnp.where(crosses, (1 - share) * left, 0)
            end = x + left * self.field(joined(x, u))
        chatters = self._crossing(x, end, u)[0]
        return joined(jnp.where(chatters, x, end), z[..., -1:] + chatters), None

    def _crossing(self, x: Array, end: Array, u: Array) -> tuple[Array, Array]:
        before, after = (self.guard(joined(state, u)) for state in (x, end))
        crosses = after > jnp.maximum(before, 0)
        return crosses, jnp.clip(-before / jnp.where(crosses, after - before + 1e-6, 1), 0, 1)

    def output(self, z: Array) -> Array:
        return z[..., :-1]


def event_ode(rng: np.random.Generator, n: int, m: int) -> EventODE:
    """With the sizes of the paper's Table 4."""
    return EventODE(
        relu_network(rng, n + m, 64, 64, n, gain=0.05),
        relu_network(rng, n + m, 64, 64, 64, 1),
        relu_network(rng, n + m, 64, 64, 64, n),
    )


class Steps(NamedTuple):
    smooth: Window
    jumps: Window


def sample_steps(table: Table, rng: np.random.Generator) -> Steps:
    smooth, jumps = rng.choice(table.smooth_rows, 128), rng.choice(table.jump_rows, 64)
    return Steps(*(window(table, rows, 1) for rows in (smooth, jumps)))


def flagged_loss(model: EventODE, batch: Steps) -> Float[Array, ""]:
    """Fits each part to the steps that are flagged as its own.

    Rollouts alone give a random guard no gradient towards the jumps that it misses.
    """
    (start, end), dt, u = batch.smooth.x, batch.smooth.dt[0], batch.smooth.u[0]
    drift = _distance((model.flow(start, dt, u) - end) / dt.mean())
    quiet = jax.nn.softplus(model.guard(joined(end, u))).mean()

    (before, after), dt, u = batch.jumps.x, batch.jumps.dt[0], batch.jumps.u[0]
    past = jax.lax.stop_gradient(model.flow(before, dt, u))
    sides = [model.guard(joined(before, u)), model.guard(joined(after, u))]
    sharp = jax.nn.softplus(jnp.stack([*sides, -model.guard(joined(past, u))])).mean()
    middle = (before + past) / 2
    return drift + quiet + sharp + _distance(past + model.shift(joined(middle, u)) - after)


def _distance(miss: Array) -> Array:
    return jnp.sqrt(jnp.sum(miss**2, axis=-1) + 1e-8).mean()
