"""The batches and loss terms that glue the state space and learn the flow on it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.core.maps import Network, joined, solve_definite
from chyll.core.training.batches import Table, Window, draw, window
from chyll.core.training.integration import integrate
from chyll.latent.latent import Embedding

_PROBE = 0.05  # the length of the displacements on which stretching is measured
_CLOUD = 64


class Cloud(NamedTuple):
    """States from all over the data, each with a neighbour at the distance `_PROBE`."""

    x: Float[Array, "points n"]
    beside: Float[Array, "points n"]


class Pairs(NamedTuple):
    smooth: Window
    jumps: Window
    cloud: Cloud


class Windows(NamedTuple):
    """`push` moves the start of each window off the manifold."""

    path: Window
    push: Float[Array, "batch m"]
    cloud: Cloud


def _cloud(table: Table, rng: np.random.Generator) -> Cloud:
    x: Any = table.x[draw(table.smooth_rows, _CLOUD, rng)]
    direction = rng.standard_normal(x.shape)
    lengths = np.sqrt(np.einsum("ij,ij->i", direction, direction))
    return Cloud(x, x + direction * (_PROBE / lengths)[:, None])


@dataclass(frozen=True)
class PairSampler:
    smooth: int
    jumps: int

    def __call__(self, table: Table, rng: np.random.Generator) -> Pairs:
        return Pairs(
            window(table, draw(table.smooth_rows, self.smooth, rng), 1),
            window(table, draw(table.jump_rows, self.jumps, rng), 1),
            _cloud(table, rng),
        )


@dataclass(frozen=True)
class WindowSampler:
    """Windows that run through jumps. Half of them start off the manifold."""

    count: int
    steps: int
    most_stride: int
    latent_size: int
    push: float = 0.02

    def __call__(self, table: Table, rng: np.random.Generator) -> Windows:
        rows = draw(table.smooth_rows, self.count, rng)
        stride = rng.integers(1, self.most_stride + 1, self.count)
        push: Any = rng.normal(0, self.push, (self.count // 2, self.latent_size))
        path = window(table, rows, self.steps, stride)
        return Windows(path, push, _cloud(table, rng))


def _length(x: Array) -> Array:
    return jnp.sqrt(jnp.sum(x**2, axis=-1) + 1e-12)


class Coded(NamedTuple):
    """A batch, with the codes of the states in each of its windows and in its cloud."""

    batch: Any
    paths: list[Array]
    x: Float[Array, "points m"]
    beside: Float[Array, "points m"]


def coded(embedding: Embedding, batch: Pairs | Windows) -> Coded:
    """One pass of the encoder for all the losses compiles and runs much faster than one each."""
    states = [*(part.x for part in batch if isinstance(part, Window)), *batch.cloud]
    rows = [x.reshape(-1, x.shape[-1]) for x in states]
    codes = jnp.split(
        embedding.encoder(jnp.concatenate(rows)), np.cumsum(list(map(len, rows[:-1])))
    )
    *paths, x, beside = (z.reshape(*x.shape[:-1], -1) for z, x in zip(codes, states, strict=True))
    return Coded(batch, paths, x, beside)


def _slope_error(embedding: Embedding, pairs: Window, z: Array) -> Float[Array, ""]:
    """|(z1 - z0) / h - V((z0 + z1) / 2, u)|^2"""
    velocity = embedding.field(joined((z[0] + z[1]) / 2, pairs.u[0]))
    return jnp.sum(((z[1] - z[0]) / pairs.dt[0] - velocity) ** 2, axis=-1).mean()


def dynamics_loss(embedding: Embedding, codes: Coded) -> Float[Array, ""]:
    return _slope_error(embedding, codes.batch.smooth, codes.paths[0])


def gluing_loss(embedding: Embedding, codes: Coded) -> Float[Array, ""]:
    """A jump must be an ordinary step of the latent flow, which pulls its two ends together."""
    return _slope_error(embedding, codes.batch.jumps, codes.paths[1])


def stretch_loss(_: Embedding, codes: Coded) -> Float[Array, ""]:
    """log(|E(x + d) - E(x)| / |d|)^2: the encoder keeps short distances."""
    return jnp.mean(jnp.log(_length(codes.beside - codes.x) / _PROBE) ** 2)


def collapse_loss(_: Embedding, codes: Coded) -> Float[Array, ""]:
    """Two states stay at least half of min(|dx|, 1) apart, unless gluing overrules it."""
    x, z = codes.batch.cloud.x, codes.x
    wanted = jnp.minimum(_length(x[:, None] - x), 1) / 2
    return jnp.mean(jax.nn.relu(wanted - _length(z[:, None] - z)) ** 2)


def rollout_loss(embedding: Embedding, codes: Coded) -> Float[Array, ""]:
    """The latent error at step k of K, weighted (k / K)^2, which leaves a push time to fade.

    Each window counts by its root, so that small errors keep shrinking beside a few large ones.
    """
    batch, z = codes.batch, codes.paths[0]
    pushed = len(batch.push)
    push = _normal_part(
        jax.lax.stop_gradient(embedding.encoder), batch.path.x[0, :pushed], batch.push
    )
    start = z[0].at[:pushed].add(push)
    path = integrate(lambda z, u: embedding.field(joined(z, u)), start, batch.path)
    weights = (jnp.arange(1, len(path) + 1, dtype=z.dtype) / len(path))[:, None] ** 2
    errors = jnp.sum((path - z[1:]) ** 2, axis=-1) * jnp.sign(batch.path.dt[..., 0])
    return jnp.sqrt(jnp.sum(weights * errors, axis=0) + 1e-6).mean()


def _normal_part(encoder: Network, x: Array, push: Array) -> Array:
    tangents = jax.vmap(jax.jacfwd(encoder))(x)
    gram = tangents.mT @ tangents + 1e-4 * jnp.eye(x.shape[-1], dtype=x.dtype)
    return push - (tangents @ solve_definite(gram, tangents.mT @ push[..., None]))[..., 0]


class Examples(NamedTuple):
    z: Float[Array, "rows m"]
    x: Float[Array, "rows n"]


def sample_examples(count: int, examples: Examples, rng: np.random.Generator) -> Examples:
    rows = rng.integers(len(examples.x), size=count)
    return Examples(examples.z[rows], examples.x[rows])


def decoding_loss(decoder: Network, batch: Examples) -> Float[Array, ""]:
    """Unsquared, so that near a jump the network takes one side and not the middle."""
    return _length(decoder(batch.z) - batch.x).mean()
