"""The glued space embedded in a latent one, where a single continuous flow has no jumps."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from chyll.core.geometry import Guard, Levels, snap
from chyll.core.maps import Network, joined, least, product, rk4, solve_definite, squared_distances
from chyll.data.past import Past

_DAMPING = 1e-3
_LONGEST_REFINEMENT = 0.3
_OTHER_SIDE = 0.4  # anchors this far apart as states, yet close as codes, lie across a jump
_TRESPASS = 3.0  # the cost of lying past a guard, relative to that of missing the code
_APPROACH = 0.1
_BENEFIT_OF_DOUBT = 0.5
_STRAYING = 0.005  # likewise, of lying far from the anchor
_FRINGE = 0.01  # beyond the anchors by more, a state costs no more: it may be new, and right


class Embedding(eqx.Module):
    """The two networks that are trained together."""

    encoder: Network
    field: Network


class Latent(eqx.Module):
    """Its internal state is a code. Any `guards` tell the decoder where the states end.

    Decoding inverts the encoder by Levenberg-Marquardt `refinements` of two guesses, and keeps the
    better. One is the `decoder`'s, or the one of the `anchors` with the nearest of their `codes`.
    The other lies across a jump from it: the anchor whose code is nearest for how far its state is.
    Nothing is averaged, so jumps stay sharp.
    """

    route: ClassVar[str] = "latent"

    encoder: Network
    field: Network
    decoder: Network
    anchors: Float[Array, "anchors n"]
    codes: Float[Array, "anchors m"]
    refinements: int = eqx.field(static=True)
    guards: tuple[Guard, ...]
    levels: tuple[Levels, ...]
    largest_step: Float[Array, ""]

    def init(self, x: Array, past: Past | None = None) -> Array:
        return self.encoder(x)

    def step(self, state: Array, dt: Array, u: Array) -> tuple[Array, None]:
        return rk4(lambda z: self.field(joined(z, u)), state, dt), None

    def output(self, state: Array) -> Array:
        return snap(self.levels, self.decode(state))

    def decode(self, z: Float[Array, " m"]) -> Float[Array, " n"]:
        def misses(x: Array) -> Array:
            return jnp.linalg.norm(self.encoder(x) - z, axis=-1)

        guess = self.decoder(z)
        if not self.refinements:
            return guess
        if not len(self.anchors):
            x = refine(self.encoder, guess, z, self.refinements)
            return jnp.where(misses(x) < misses(guess), x, guess)
        distances = squared_distances(z, self.codes)
        nearest = least(distances, self.anchors)
        apart = squared_distances(nearest, self.anchors)
        folded = distances / jnp.maximum(apart, _OTHER_SIDE**2)
        across = least(jnp.where(apart < _OTHER_SIDE**2, jnp.inf, folded), self.anchors)
        closer = misses(guess) < distances.min().clip(0) ** 0.5
        trusted = closer & (jnp.linalg.norm(guess - nearest) < _OTHER_SIDE)
        guesses = jnp.stack([jnp.where(trusted, guess, nearest), across])
        x = jax.vmap(lambda x: refine(self.encoder, x, z, self.refinements))(guesses)
        cost = misses(x) + _STRAYING * jnp.linalg.norm(x - jnp.stack([nearest, across]), axis=-1)
        if self.guards:
            # Near a jump both sides fit the code. Until the guard is reached, its side is right.
            depth = jnp.stack([guard.depth(x) - guard.slack for guard in self.guards]).max(axis=0)
            cost *= jnp.where((depth > -_APPROACH) & (depth <= 0), _BENEFIT_OF_DOUBT, 1)
            # No guard marks the side where jumps land, but the anchors end there.
            outside = jnp.maximum(x - self.anchors.max(axis=0), self.anchors.min(axis=0) - x)
            cost += _TRESPASS * (jnp.maximum(depth, 0) + outside.max(axis=1).clip(0, _FRINGE))
        best = jnp.where(cost[1] < cost[0], x[1], x[0])
        for guard in self.guards:
            best = guard.confine(best, z[:0])
        return best


def refine(
    encoder: Network, x: Float[Array, " n"], z: Float[Array, " m"], steps: int
) -> Float[Array, " n"]:
    """Equation 6 of the paper: move `x` so as to shrink |E(x) - z|."""

    def step(_: Array, x: Array) -> Array:
        slopes = jax.jacfwd(encoder)(x)
        normal = product(slopes.T, slopes) + _DAMPING * jnp.eye(len(x), dtype=x.dtype)
        move = solve_definite(normal, product(slopes.T, (z - encoder(x))[:, None]))[:, 0]
        length = jnp.sqrt(jnp.sum(move**2) + 1e-20)
        return x + move * jnp.minimum(1, _LONGEST_REFINEMENT / length)

    return jax.lax.fori_loop(0, steps, step, x.astype(z.dtype))
