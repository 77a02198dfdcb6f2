"""Runge-Kutta steps of a latent field, with a gradient that is quick on small batches.

Left to itself, JAX adds to each weight's gradient at each stage of each step, by many tiny
products. Here the loop only keeps what each layer saw and what it owes, for one product after it.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.core.maps import STAGES, Network, joined, product

ASTRAY = 100.0  # where a stiff field makes a long step unstable, the code stops short of overflow


@jax.custom_vjp
def rolled_out(
    field: Network,
    start: Float[Array, "batch m"],
    dt: Float[Array, "steps batch 1"],
    u: Float[Array, "steps batch inputs"],
) -> Float[Array, "steps batch m"]:
    """The code after each step of a SiLU `field`. No gradient reaches `dt` or `u`."""
    return _forward(field, start, dt, u)[0]


def _stages(dt: Array) -> tuple[Array, np.ndarray, np.ndarray, np.ndarray]:
    """For each stage of each step: the step's length, the two shares, and 1 if it ends the step."""
    reach, weight = np.tile(STAGES, (len(dt), 1)).T
    return dt.repeat(len(STAGES), axis=0), reach, weight, np.roll(reach == 0, -1).astype(dt.dtype)


def _forward(field: Network, start: Array, dt: Array, u: Array) -> tuple[Array, Any]:
    def stage(carry: tuple, given: tuple) -> tuple[tuple, tuple]:
        (z, move, end), (u, dt, reach, weight, last) = carry, given
        ones = jnp.ones_like(dt)
        seen, slopes = [jnp.hstack([z + reach * move, u, ones])], []
        for layer in field.layers[:-1]:
            gate = jax.nn.sigmoid(x := product(seen[-1], layer))
            seen.append(joined(x * gate, ones))
            slopes.append(gate + x * gate * (1 - gate))
        move = dt * product(seen[-1], field.layers[-1])
        end = (end + weight * move).clip(-ASTRAY, ASTRAY)
        return (jnp.where(last, end, z), move, end), (end, seen, slopes)

    given = u.repeat(len(STAGES), axis=0), *_stages(dt)
    ends, seen, slopes = jax.lax.scan(stage, (start, 0 * start, start), given)[1]
    return ends[len(STAGES) - 1 :: len(STAGES)], (field, dt, ends, seen, slopes)


def _backward(kept: Any, pulls: Array) -> tuple[Network, Array, None, None]:
    field, dt, ends, seen, slopes = kept
    back = [layer[:-1].T for layer in field.layers]

    def stage(carry: tuple, given: tuple) -> tuple[tuple, list]:
        (z, move, end), (pull, free, slopes, dt, reach, weight, last) = carry, given
        end = (end + last * (z + pull)) * free
        owed = [dt * (move + weight * end)]
        for layer, slope in zip(back[:0:-1], slopes[::-1], strict=True):
            owed.append(product(owed[-1], layer) * slope)
        point = product(owed[-1], back[0][:, : z.shape[1]])
        return ((1 - last) * z + point, reach * point, end), owed[::-1]

    given = pulls.repeat(len(STAGES), axis=0), jnp.abs(ends) < ASTRAY, slopes, *_stages(dt)
    (z, _, end), owed = jax.lax.scan(stage, (0 * pulls[0],) * 3, given, reverse=True)
    layers = [
        product(jax.lax.collapse(x, 0, 2).T, jax.lax.collapse(y, 0, 2))
        for x, y in zip(seen, owed, strict=True)
    ]
    return jax.tree.unflatten(jax.tree.structure(field), layers), z + end, None, None


rolled_out.defvjp(_forward, _backward)
