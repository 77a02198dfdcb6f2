"""What an automaton is made of: modes, the edges between them, and how its state is recorded."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from chyll.automaton.flow import Flow
from chyll.core.geometry import Guard
from chyll.core.maps import KernelMap, affine, joined


class Mode(eqx.Module):
    """Its recorded points lie where each of the affine `walls` is negative."""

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
