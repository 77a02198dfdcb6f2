"""What an automaton is made of: modes, the edges between them, and how its state is recorded."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.automaton.alike import for_each
from chyll.automaton.flow import Flow
from chyll.core.geometry import Guard
from chyll.core.maps import KernelMap, affine, joined

_PARALLEL = 0.95  # a cosine


class Mode(eqx.Module):
    """Its recorded points lie where all the affine `walls` are negative. A lone one needs none."""

    name: str = eqx.field(static=True)
    flow: Flow
    walls: Float[Array, "_ walls"] | None = None


class Edge(eqx.Module):
    """At its `guard`, the mode `source` gives way to `target`, and the state moves by `reset`.

    `departures` are points from which it was seen to be taken. If it is `timed`, the time spent in
    the mode adds to the guard's depth. If it is `sampled`, the guard is read only at samples.
    """

    source: int = eqx.field(static=True)
    target: int = eqx.field(static=True)
    guard: Guard
    reset: KernelMap
    departures: Float[Array, "examples point"]
    timed: bool = eqx.field(static=True, default=False)
    sampled: bool = eqx.field(static=True, default=False)

    def landing(self, x: Float[Array, " n"], u: Float[Array, " m"]) -> Float[Array, " n"]:
        return x + self.reset(joined(x, u))


class Sampling(eqx.Module):
    """The first columns are read once in each `period`, with this `noise`.

    Any others are their rates, which are no state of their own: `rates` maps a velocity to them.
    """

    period: Float[Array, ""]
    noise: Float[Array, " recorded"]
    rates: Float[Array, "_ rated"]

    def completed(self, x: Float[Array, " n"], velocity: Float[Array, " n"]) -> Float[Array, " n"]:
        if not self.rates.size:
            return x
        return jnp.concatenate([x[: len(self.noise)], affine(self.rates, velocity)])


def velocities(modes: Sequence[Mode], x: Array, u: Array) -> Float[Array, "modes n"]:
    return for_each(lambda flow: flow(x, u), [mode.flow for mode in modes])


def trespass(modes: Sequence[Mode], x: Array, u: Array) -> Float[Array, " modes"]:
    """The squared distance by which a point lies outside each mode's walls."""

    def beyond(walls: Array) -> Array:
        return jnp.sum(jnp.maximum(affine(walls, joined(x, u)), 0) ** 2)

    return for_each(beyond, [mode.walls for mode in modes])


def table(edges: Sequence[Edge], field: str) -> np.ndarray:
    """One of the fields that are no arrays, for each edge."""
    return np.array([getattr(edge, field) for edge in edges], np.int32)


def parallel(normals: Any) -> Any:
    """For each two planes, whether they face the same way. It takes NumPy and JAX arrays alike."""
    sizes = (normals**2).sum(axis=1) ** 0.5
    return (normals[:, None] * normals).sum(axis=2) >= _PARALLEL * sizes * sizes[:, None]
