"""The paper's losses, equations 3 to 5, and the adjoint method by which it differentiates them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.core.maps import Network, joined, rk4
from chyll.core.training.batches import Rollouts, Table, Window, draw, window
from chyll.latent.latent import Embedding


class Conformal(eqx.Module):
    """`scale` is theta_c of equation 3: a network without inputs, so a learned constant."""

    embedding: Embedding
    scale: Network


class Glued(NamedTuple):
    """`jumps` is 1 for the steps in the set C, and the conformal loss sees the states `probes`."""

    path: Window
    jumps: Float[Array, "steps batch"]
    probes: Float[Array, "points n"]


def sample_glued(
    drawn: Rollouts, is_jump: np.ndarray, thinning: int, table: Table, rng: np.random.Generator
) -> Glued:
    path = window(table, rows := draw(drawn.starts, drawn.count, rng), drawn.steps)
    steps = np.minimum(rows + np.arange(drawn.steps)[:, None], len(is_jump) - 1)
    jumps: Any = is_jump[steps] & (path.dt[..., 0] > 0)
    return Glued(path, jumps, path.x[::thinning].reshape(-1, path.x.shape[2]))


def _mse(difference: Array, counted: Array) -> Float[Array, ""]:
    return jnp.sum(counted * jnp.mean(difference**2, axis=-1)) / jnp.maximum(counted.sum(), 1)


def dynamics_loss(part: Conformal, batch: Glued) -> Float[Array, ""]:
    """MSE(E(x_k), z_k), where z_k is the flow from E(x_0)."""

    def step(z: Array, drive: tuple[Array, Array]) -> tuple[Array, Array]:
        z = adjoint_step(part.embedding.field, z, *drive)
        return z, z

    codes = part.embedding.encoder(batch.path.x)
    path = jax.lax.scan(step, codes[0], (batch.path.dt, batch.path.u))[1]
    return _mse(path - codes[1:], jnp.sign(batch.path.dt[..., 0]))


def gluing_loss(part: Conformal, batch: Glued) -> Float[Array, ""]:
    """MSE(E(x_k), E(x_k+1)) over the jumps."""
    return _mse(jnp.diff(part.embedding.encoder(batch.path.x), axis=0), batch.jumps)


def conformal_loss(part: Conformal, batch: Glued) -> Float[Array, ""]:
    """MSE(theta_c I - J^T J), where J is the encoder's Jacobian."""
    slopes = jax.vmap(jax.jacfwd(part.embedding.encoder))(batch.probes)
    scale = part.scale(jnp.zeros(0, slopes.dtype))
    return jnp.mean((scale * jnp.eye(slopes.shape[2], dtype=scale.dtype) - slopes.mT @ slopes) ** 2)


@dataclass(frozen=True)
class CollapseLoss:
    """The sum over the latent coordinates of ReLU(Lambda - their variance)."""

    least_variance: float

    def __call__(self, part: Conformal, batch: Glued) -> Float[Array, ""]:
        variance = part.embedding.encoder(batch.path.x).var(axis=(0, 1))
        return jax.nn.relu(self.least_variance - variance).sum()


def reconstruction_loss(
    coders: tuple[Network, Network], x: Float[Array, "batch n"]
) -> Float[Array, ""]:
    """MSE(D(E(x)), x), of which only the decoder learns."""
    encoder, decoder = coders
    return jnp.mean((decoder(jax.lax.stop_gradient(encoder(x))) - x) ** 2)


@jax.custom_vjp
def adjoint_step(field: Network, z: Array, dt: Array, u: Array) -> Array:
    """A Runge-Kutta step whose gradient comes from the adjoint equation (Chen et al., 2018)."""
    return rk4(lambda z: field(joined(z, u)), z, dt)


def _forward(field: Network, z: Array, dt: Array, u: Array) -> tuple[Array, tuple]:
    end = adjoint_step(field, z, dt, u)
    return end, (field, end, dt, u)


def _backward(saved: tuple, adjoint: Array) -> tuple:
    """Integrate z' = V, a' = -a dV/dz and g' = -a dV/dtheta back over the step, from its end."""
    field, end, dt, u = saved
    move, turn, to_start, slopes = jnp.zeros_like(end), jnp.zeros_like(end), adjoint, []
    for reach, weight in ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)):
        move, pull = jax.vjp(lambda f, z: dt * f(joined(z, u)), field, end - reach * move)
        slope, turn = pull(adjoint + reach * turn)
        to_start += weight * turn
        slopes.append(slope)
    to_field = jax.tree.map(lambda a, b, c, d: (a + 2 * b + 2 * c + d) / 6, *slopes)
    return to_field, to_start, None, None


adjoint_step.defvjp(_forward, _backward)
