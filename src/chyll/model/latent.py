"""The glued space embedded in a latent one, where a single continuous flow has no jumps."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from chyll.model.chart import Seam
from chyll.model.maps import Network, joined, product, rk4, solve_definite, squared_distances

_REFINEMENTS = 2
_DAMPING = 1e-3
_LONGEST_REFINEMENT = 0.3
_OTHER_SIDE = 0.4  # anchors this far apart as states, yet close as codes, lie across a seam
_TRESPASS = 3.0  # the cost of lying past a guard, relative to that of missing the code
_APPROACH = 0.1
_BENEFIT_OF_DOUBT = 0.2
_STRAYING = 0.005  # likewise, of lying far from the anchor


class Latent(eqx.Module):
    encoder: Network
    field: Network

    def advance(self, z: Float[Array, "*batch m"], dt: Array, u: Array) -> Float[Array, "*batch m"]:
        return rk4(lambda z: self.field(joined(z, u)), z, dt)


class Decoder(eqx.Module):
    """Inverts the encoder by Levenberg-Marquardt steps from three guesses, keeping the best.

    The guesses are the stored state with the nearest code, the nearest across a seam from that
    one, and a network's. Nothing is averaged, so jumps stay sharp. With no stored states or no
    `refinements`, the network's guess is the only one.
    """

    direct: Network
    anchors: Float[Array, "anchors n"]
    codes: Float[Array, "anchors m"]
    refinements: int = eqx.field(static=True, default=_REFINEMENTS)

    def __call__(
        self, encoder: Network, seams: tuple[Seam, ...], z: Float[Array, "batch m"]
    ) -> Float[Array, "batch n"]:
        direct = self.direct(z)
        if not (self.refinements and len(self.anchors)):
            x = refine(encoder, direct, z, self.refinements)
            closer = _misses(encoder, x, z) < _misses(encoder, direct, z)
            return jnp.where(closer[:, None], x, direct)
        distances = squared_distances(z, self.codes)
        nearest = self.anchors[_first_minimum(distances)]
        same_side = squared_distances(nearest, self.anchors) < _OTHER_SIDE**2
        across = self.anchors[_first_minimum(jnp.where(same_side, jnp.inf, distances))]
        anchors = jnp.stack([nearest, across])
        closer = _misses(encoder, direct, z) < distances.min(axis=-1).clip(0) ** 0.5
        trusted = closer & (jnp.linalg.norm(direct - nearest, axis=-1) < _OTHER_SIDE)
        guesses = anchors.at[0].set(jnp.where(trusted[:, None], direct, nearest))
        x = jax.vmap(lambda guess: refine(encoder, guess, z, self.refinements))(guesses)
        cost = _misses(encoder, x, z) + _STRAYING * jnp.linalg.norm(x - anchors, axis=-1)
        if seams:
            # Near a seam both sides fit the code. Until the guard is reached, its side is right.
            depth = jnp.stack([seam.depth(x) - seam.slack for seam in seams]).max(axis=0)
            cost *= jnp.where((depth > -_APPROACH) & (depth <= 0), _BENEFIT_OF_DOUBT, 1)
            cost += _TRESPASS * jnp.maximum(depth, 0)
        best = x[jnp.argmin(cost, axis=0), jnp.arange(len(z))]
        for seam in seams:
            best = seam.onto_guard(best, seam.slack)
        return best


def _misses(encoder: Network, x: Array, z: Array) -> Array:
    return jnp.linalg.norm(encoder(x) - z, axis=-1)


def _first_minimum(values: Float[Array, "batch k"]) -> Array:
    """As argmin, which XLA does not vectorise on a CPU."""
    least = values.min(axis=-1, keepdims=True)
    count = values.shape[-1]
    return jnp.where(values == least, jnp.arange(count, dtype=jnp.int32), count - 1).min(axis=-1)


def refine(
    encoder: Network,
    x: Float[Array, "batch n"],
    z: Float[Array, "batch m"],
    steps: int = _REFINEMENTS,
) -> Float[Array, "batch n"]:
    """Equation 6 of the paper: move `x` so as to shrink |E(x) - z|."""

    def step(_: Array, x: Array) -> Array:
        slopes = jax.vmap(jax.jacfwd(encoder))(x)
        normal = product(slopes.mT, slopes) + _DAMPING * jnp.eye(x.shape[-1], dtype=x.dtype)
        move = solve_definite(normal, product(slopes.mT, (z - encoder(x))[..., None]))[..., 0]
        length = jnp.sqrt(jnp.sum(move**2, axis=-1, keepdims=True) + 1e-20)
        return x + move * jnp.minimum(1, _LONGEST_REFINEMENT / length)

    return jax.lax.fori_loop(0, steps, step, x)
