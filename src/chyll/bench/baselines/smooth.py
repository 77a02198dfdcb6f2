"""The baselines that have one smooth flow: of the state itself, or of a code for it."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.core.maps import Network, joined, new_network, rk4
from chyll.data.past import Past

_MOST_SEEN = 4  # states that the recurrent encoder reads in training


class LatentODE(eqx.Module):
    """Without an `encoder`, the code is the state. Without a `decoder`, it begins with the state.

    If `bilinear`, the `field` also sees each product of a coordinate and an input.
    """

    encoder: Any
    field: Network
    decoder: Network | None
    bilinear: bool = eqx.field(static=True, default=False)
    largest_step: float = 1.0

    def init(self, x: Array, past: Past | None = None) -> Array:
        if self.encoder is None:
            return x
        return joined(x, self.encoder(x)) if self.decoder is None else self.encoder(x)

    def start(self, path: Float[Array, "states batch n"]) -> Float[Array, "batch z"]:
        """Most of a recurrent encoder's starts see one state, as those of a test do."""
        if not isinstance(self.encoder, GRU):
            return self.init(path[0])
        seen = (jnp.arange(path.shape[1]) % (2 * _MOST_SEEN) - _MOST_SEEN + 1).clip(1)
        return self.encoder.read(path[:_MOST_SEEN], seen[:, None])

    def step(self, z: Array, dt: Array, u: Array) -> tuple[Array, None]:
        def velocity(z: Array) -> Array:
            products = (z[..., None] * u[..., None, :]).reshape(*z.shape[:-1], -1)
            return self.field(joined(joined(z, u), products) if self.bilinear else joined(z, u))

        return rk4(velocity, z, dt), None

    def output(self, z: Array) -> Array:
        if self.decoder:
            return self.decoder(z)
        return z[..., : len(self.encoder.layers[0]) - 1] if self.encoder else z


class GRU(eqx.Module):
    gates: Network
    candidate: Network
    head: Network

    def __call__(self, x: Array) -> Array:
        return self.read(x[None], 1)

    def read(self, x: Float[Array, "states *batch n"], seen: Any) -> Float[Array, "*batch z"]:
        """A code for the first state, from reading the first `seen` states backwards."""

        def absorb(hidden: Array, row: tuple[Array, Array]) -> tuple[Array, None]:
            x, index = row
            reset, update = jnp.split(jax.nn.sigmoid(self.gates(joined(x, hidden))), 2, axis=-1)
            change = update * (jnp.tanh(self.candidate(joined(x, reset * hidden))) - hidden)
            return jnp.where(index < seen, hidden + change, hidden), None

        blank = jnp.zeros((*x.shape[1:-1], self.candidate.layers[0].shape[1]), x.dtype)
        return self.head(jax.lax.scan(absorb, blank, (x, jnp.arange(len(x))), reverse=True)[0])


def relu_network(rng: np.random.Generator, *sizes: int, gain: float = 0.3) -> Network:
    return new_network(rng, sizes, last_gain=gain, relu=True)


# With the sizes of the paper's Tables 5 and 6, for n states and m inputs.


def neural_ode(rng: np.random.Generator, n: int, m: int) -> LatentODE:
    return LatentODE(None, relu_network(rng, n + m, 128, 128, n, gain=0.05), None)


def autoencoder_ode(rng: np.random.Generator, n: int, m: int) -> LatentODE:
    return LatentODE(
        relu_network(rng, n, 64, 64, 64, 2 * n),
        relu_network(rng, 2 * n + m, 64, 64, 2 * n, gain=0.05),
        relu_network(rng, 2 * n, 64, 64, 64, n),
    )


def koopman(rng: np.random.Generator, n: int, m: int) -> LatentODE:
    return LatentODE(
        relu_network(rng, n, 64, 128, 256, 256),
        relu_network(rng, 256 + m, 256, gain=0.05),
        relu_network(rng, 256, 256, 128, 64, n),
    )


def recurrent_ode(rng: np.random.Generator, n: int, m: int) -> LatentODE:
    gru = GRU(*(new_network(rng, size) for size in ((n + 100, 200), (n + 100, 100), (100, 20))))
    field = relu_network(rng, 20 + m, 100, 100, 20, gain=0.05)
    return LatentODE(gru, field, relu_network(rng, 20, 100, 100, n))


# Small enough to plan with.


def planning_ode(rng: np.random.Generator, n: int, m: int, hidden: int = 64) -> LatentODE:
    return LatentODE(None, new_network(rng, (n + m, hidden, hidden, n), last_gain=0.05), None)


def planning_koopman(rng: np.random.Generator, n: int, m: int, size: int = 64) -> LatentODE:
    """z' = A z + (B + N z) u + c, for z = (x, features(x))."""
    features = new_network(rng, (n, 64, 64, size - n), last_gain=0.3)
    field = new_network(rng, (size + m + size * m, size), last_gain=0.05)
    return LatentODE(features, field, None, bilinear=True)
