"""Any Dynamics, behind a line that holds its inputs back."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.core.dynamics import Dynamics, Events
from chyll.data.past import Past

_WHOLE = 0.81  # the simulator takes a step a quarter longer than the largest, and no more


class Delayed(eqx.Module):
    """Input k acts `delays[k]` samples late, each of one `period`.

    The internal state goes on with the inputs of the last samples, the latest first, whether those
    are known, and the time until the next. Unknown ones are taken to equal the first that is given.
    """

    inner: Dynamics
    delays: tuple[int, ...] = eqx.field(static=True)
    period: Float[Array, ""]

    @property
    def largest_step(self) -> Array:
        return jnp.minimum(self.inner.largest_step, _WHOLE * self.period)

    @property
    def _slots(self) -> int:
        return max(self.delays) + 1

    def init(self, x: Array, past: Past | None = None) -> Array:
        if past is None or len(past.t) == 1:
            unknown = jnp.zeros(self._slots * len(self.delays) + 2, x.dtype)
            return jnp.concatenate([self.inner.init(x), unknown])
        t, u = jnp.asarray(past.t), jnp.asarray(past.u)
        middles = (t[1:] + t[:-1]) / 2

        def given(times: Array) -> Array:
            return u[jnp.sum(times[:, None] >= t[1:-1], axis=1)]

        line = given(-(np.arange(self._slots, dtype=np.float32) + 0.5) * self.period)
        acting = [given(middles - rows * self.period)[:, k] for k, rows in enumerate(self.delays)]
        inner = self.inner.init(x, Past._make((t, past.x, jnp.stack(acting, axis=1))))
        return jnp.concatenate([inner, line.ravel(), jnp.array([1, 0], x.dtype)])

    def step(self, state: Array, dt: Array, u: Array) -> tuple[Array, Events | None]:
        inner, (known, wait) = self._inner(state), state[-2:]
        line = jnp.where(known > 0, state[len(inner) : -2].reshape(self._slots, -1), u)
        tick = (wait < dt / 2) & (dt > 0)
        line = jnp.where(tick, jnp.concatenate([u[None], line[:-1]]), line)
        acting = jnp.stack([line[rows, k] if rows else u[k] for k, rows in enumerate(self.delays)])
        inner, events = self.inner.step(inner, dt, acting)
        wait = jnp.maximum(wait + jnp.where(tick, self.period, 0) - dt, -self.period)
        known = jnp.where(dt > 0, 1, known)
        return jnp.concatenate([inner, line.ravel(), jnp.stack([known, wait])]), events

    def output(self, state: Array) -> Array:
        return self.inner.output(self._inner(state))

    def _inner(self, state: Array) -> Array:
        return state[: -self._slots * len(self.delays) - 2]
