"""Follow a window's steps inside a loss."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.core.training.batches import Window

# For each stage of a Runge-Kutta step: how far along the last slope it looks, and its weight.
_STAGES = np.array([[0, 1 / 6], [1 / 2, 1 / 3], [1 / 2, 1 / 3], [1, 1 / 6]], dtype=np.float32)


def integrate(
    field: Callable[[Array, Array], Array],
    start: Float[Array, "batch n"],
    window: Window,
) -> Float[Array, "steps batch n"]:
    """The states after each step of `field(x, u)`.

    The four Runge-Kutta stages are a loop, so that the field and its gradient are compiled once.
    """
    each = len(_STAGES)

    def stage(carry: tuple[Array, ...], drive: tuple) -> tuple[tuple, Array]:
        (x, slope, end), ((reach, weight), dt, u) = carry, drive
        x = jnp.where(reach == 0, end, x)
        slope = field(x + reach * dt * slope, u)
        end = end + weight * dt * slope
        return (x, slope, end), end

    stages = np.tile(_STAGES, (len(window.dt), 1))
    dt, u = (jnp.repeat(values, each, axis=0) for values in (window.dt, window.u))
    return jax.lax.scan(stage, (start, 0 * start, start), (stages, dt, u))[1][each - 1 :: each]
