"""The two kinds of learned function. Both act on the last axis of an array of any shape."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

States = TypeVar("States", np.ndarray, Array)

# For each stage of a Runge-Kutta step: how far along the last slope it looks, and its weight.
STAGES = np.array([[0, 1 / 6], [1 / 2, 1 / 3], [1 / 2, 1 / 3], [1, 1 / 6]], dtype=np.float32)


def product(left: Array, right: Array) -> Array:
    """In full single precision. A GPU would otherwise round both sides to three digits."""
    return jnp.matmul(left, right, precision="highest")


def affine(weights: Array, x: Array) -> Array:
    """The last row of `weights` is the bias. One product compiles sooner than two parts."""
    return product(joined(x, jnp.ones((*x.shape[:-1], 1), x.dtype)), weights)


def squared_distances(
    x: Float[Array, "*batch n"], y: Float[Array, "k n"]
) -> Float[Array, "*batch k"]:
    return jnp.sum(x**2, axis=-1, keepdims=True) - 2 * product(x, y.T) + jnp.sum(y**2, axis=-1)


def least(costs: Float[Array, " k"], rows: Any) -> Array:
    """The first of the `rows` with the least cost. XLA does not vectorise argmin on a CPU."""
    places = np.arange(len(costs), dtype=np.float32)
    first = jnp.where(costs == costs.min(), places, places[-1]).min()
    return product((places == first).astype(rows.dtype), rows)


def rk4(field: Callable[[States], States], x: States, dt: Any) -> States:
    """One classical Runge-Kutta step. `dt` broadcasts against `x`."""
    k1 = field(x)
    k2 = field(x + dt / 2 * k1)
    k3 = field(x + dt / 2 * k2)
    return x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + field(x + dt * k3))


def looped_rk4(field: Callable[[Array], Array], x: Array, dt: Array) -> Array:
    """As `rk4`, with the stages as a loop, so that the field is compiled once."""

    def stage(carry: tuple[Array, Array], shares: Array) -> tuple[tuple[Array, Array], None]:
        move = dt * field(x + shares[0] * carry[0])
        return (move, carry[1] + shares[1] * move), None

    return x + jax.lax.scan(stage, (jnp.zeros_like(x),) * 2, jnp.asarray(STAGES))[0][1]


def solve_definite(
    matrix: Float[Array, "*batch n n"], right: Float[Array, "*batch n k"]
) -> Float[Array, "*batch n k"]:
    """Gauss-Jordan elimination, which needs no pivoting for a positive definite `matrix`.

    On a CPU, a batched `jnp.linalg.solve` waits for the thread pool that it runs in. With as many
    of them under way as there are cores, the process hangs for good (jaxlib 0.10.1).
    """
    size = matrix.shape[-1]

    def eliminate(column: Array, table: Array) -> Array:
        own = np.arange(size)[:, None] == column
        entries = jnp.sum(table[..., :size] * own.T, axis=-1, keepdims=True)
        row = jnp.sum(table / jnp.where(own, entries, jnp.inf), axis=-2, keepdims=True)
        return jnp.where(own, row, table - entries * row)

    table = jnp.concatenate([matrix, right], axis=-1)
    return jax.lax.fori_loop(0, size, eliminate, table)[..., size:]


def joined(x: Float[Array, "*batch _n"], u: Float[Array, "*batch _m"]) -> Float[Array, "*batch _"]:
    return jnp.concatenate([x, u], axis=-1)


def single(values: Any) -> Array:
    """A float32 array, whatever JAX's default precision is set to."""
    return jax.device_put(np.array(values, dtype=np.float32))  # jnp.asarray compiles for each shape


class Network(eqx.Module):
    """A SiLU or `relu` perceptron. Gradient descent changes these parts of a model, no others."""

    layers: tuple[Array, ...]
    relu: bool = eqx.field(static=True, default=False)

    def __call__(self, x: Float[Array, "*batch _in"]) -> Float[Array, "*batch _out"]:
        for layer in self.layers[:-1]:
            x = (jax.nn.relu if self.relu else jax.nn.silu)(affine(layer, x))
        return affine(self.layers[-1], x)


def new_network(
    rng: np.random.Generator, sizes: Sequence[int], last_gain: float = 1.0, relu: bool = False
) -> Network:
    layers = []
    for fan_in, fan_out in pairwise(sizes):
        weights = rng.normal(0, np.sqrt(2 / fan_in), (fan_in, fan_out))
        layers.append(np.vstack([weights, rng.normal(0, 0.3, fan_out)]))
    layers[-1] *= last_gain
    return Network(tuple(map(single, layers)), relu)


class KernelMap(eqx.Module):
    """An affine map plus Gaussian bumps, of which there may be none."""

    linear: Float[Array, "_ out"]
    centres: Float[Array, "bumps n"]
    inverse_width: Float[Array, " n"]
    heights: Float[Array, "bumps out"]

    def __call__(self, x: Float[Array, "*batch n"]) -> Float[Array, "*batch out"]:
        y = affine(self.linear, x)
        if not len(self.centres):
            return y
        origin = self.centres[0]  # keeps the rounding small where the bumps are narrow
        distances = squared_distances(
            *((p - origin) * self.inverse_width for p in (x, self.centres))
        )
        return y + product(jnp.exp(-0.5 * distances), self.heights)
