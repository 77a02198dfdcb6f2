"""The batches and loss terms that glue the state space and learn the flow on it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.core.maps import Network, joined, solve_definite, squared_distances
from chyll.core.training.batches import Table, Window, draw, window
from chyll.latent.latent import Embedding
from chyll.latent.rollouts import rolled_out

_PROBE = 0.05  # the length of the displacements on which stretching is measured
_CLOUD = 64
_TOUCHING = 3e-3  # a distance that is lost in the rounding of its square
_PUSH = 0.02
_LOST = 1.0  # a miss as large as the data's own deviation


class Batch(NamedTuple):
    """`cloud` holds states from all over the data, then a neighbour of each, `_PROBE` away.

    Any `push` moves the first starts of the first of the `windows` off the manifold.
    """

    windows: tuple[Window, ...]
    cloud: Any
    push: Any = None


def _cloud(table: Table, rng: np.random.Generator) -> np.ndarray:
    x = table.x[draw(table.smooth_rows, _CLOUD, rng)]
    direction = rng.standard_normal(x.shape)
    lengths = np.sqrt(np.einsum("ij,ij->i", direction, direction))
    return np.array([x, x + direction * (_PROBE / lengths)[:, None]])


def sample_pairs(smooth: int, jumps: int, table: Table, rng: np.random.Generator) -> Batch:
    rows = draw(table.smooth_rows, smooth, rng), draw(table.jump_rows, jumps, rng)
    return Batch(tuple(window(table, own, 1) for own in rows), _cloud(table, rng))


def sample_rollouts(
    count: int, steps: int, most_stride: int, code_size: int, table: Table, rng: np.random.Generator
) -> Batch:
    """Windows that run through jumps. Half of them start off the manifold."""
    rows, stride = draw(table.smooth_rows, count, rng), rng.integers(1, most_stride + 1, count)
    push = rng.normal(0, _PUSH, (count // 2, code_size))
    return Batch((window(table, rows, steps, stride),), _cloud(table, rng), push)


def _length(x: Array) -> Array:
    return jnp.sqrt(jnp.sum(x**2, axis=-1) + 1e-12)


class Coded(NamedTuple):
    """A batch, with the codes of the states in each of its windows and in its cloud."""

    batch: Batch
    paths: list[Array]
    cloud: Array


def coded(embedding: Embedding, batch: Batch) -> Coded:
    """One pass of the encoder for all the losses compiles and runs much faster than one each."""
    states = [*(own.x for own in batch.windows), batch.cloud]
    rows = [x.reshape(-1, x.shape[-1]) for x in states]
    codes = jnp.split(embedding.encoder(jnp.vstack(rows)), np.cumsum(list(map(len, rows[:-1]))))
    *paths, cloud = (z.reshape(*x.shape[:-1], -1) for z, x in zip(codes, states, strict=True))
    return Coded(batch, paths, cloud)


def _slope_error(embedding: Embedding, pairs: Window, z: Array) -> Float[Array, ""]:
    """|(z1 - z0) / h - V((z0 + z1) / 2, u)|^2"""
    velocity = embedding.field(joined((z[0] + z[1]) / 2, pairs.u[0]))
    return jnp.sum(((z[1] - z[0]) / pairs.dt[0] - velocity) ** 2, axis=-1).mean()


def dynamics_loss(embedding: Embedding, codes: Coded) -> Float[Array, ""]:
    return _slope_error(embedding, codes.batch.windows[0], codes.paths[0])


def gluing_loss(embedding: Embedding, codes: Coded) -> Float[Array, ""]:
    """A jump must be an ordinary step of the latent flow, which pulls its two ends together."""
    return _slope_error(embedding, codes.batch.windows[1], codes.paths[1])


def stretch_loss(_: Embedding, codes: Coded) -> Float[Array, ""]:
    """log(|E(x + d) - E(x)| / |d|)^2: the encoder keeps short distances."""
    return jnp.mean(jnp.log(_length(codes.cloud[1] - codes.cloud[0]) / _PROBE) ** 2)


def collapse_loss(_: Embedding, codes: Coded) -> Float[Array, ""]:
    """Two states stay at least half of min(|dx|, 1) apart, unless gluing overrules it."""
    clouds = codes.batch.cloud[0], codes.cloud[0]
    dx, dz = (jnp.sqrt(squared_distances(own, own).clip(_TOUCHING**2)) for own in clouds)
    return jnp.mean(jax.nn.relu(jnp.minimum(dx, 1) / 2 - dz) ** 2)


def rollout_loss(embedding: Embedding, codes: Coded) -> Float[Array, ""]:
    """The latent error at step k of K, weighted (k / K)^2, which leaves a push time to fade.

    Each window counts by its root, so that small errors keep shrinking beside a few large ones.
    It ends at the step where it gets lost. Gluing can leave the field unstable off the manifold,
    and the encoder would collapse to make the wild misses after that step smaller.
    """
    (own,), (z,), push = codes.batch.windows, codes.paths, codes.batch.push
    push = _normal_part(jax.lax.stop_gradient(embedding.encoder), own.x[0, : len(push)], push)
    path = rolled_out(embedding.field, z[0].at[: len(push)].add(push), own.dt, own.u)
    weights = (jnp.arange(1, len(path) + 1, dtype=z.dtype) / len(path))[:, None] ** 2
    errors = jnp.sum((path - z[1:]) ** 2, axis=-1) * jnp.sign(own.dt[..., 0])
    earlier = np.tri(len(path), k=-1, dtype=bool)[..., None]
    errors = jnp.where((earlier & (errors > _LOST**2)).any(axis=1), 0, errors)
    return jnp.sqrt(jnp.sum(weights * errors, axis=0) + 1e-6).mean()


def _normal_part(encoder: Network, x: Array, push: Array) -> Array:
    tangents = jax.vmap(jax.jacfwd(encoder))(x)
    gram = tangents.mT @ tangents + 1e-4 * jnp.eye(x.shape[-1], dtype=x.dtype)
    return push - (tangents @ solve_definite(gram, tangents.mT @ push[..., None]))[..., 0]


def sample_examples(count: int, examples: tuple, rng: np.random.Generator) -> list[np.ndarray]:
    """The `examples` are codes, and their states."""
    rows = rng.integers(len(examples[0]), size=count)
    return [values[rows] for values in examples]


def decoding_loss(decoder: Network, batch: list[Array]) -> Float[Array, ""]:
    """Unsquared, so that near a jump the network takes one side and not the middle."""
    return _length(decoder(batch[0]) - batch[1]).mean()
