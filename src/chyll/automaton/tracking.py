"""Infer the modes of recorded rows, by Viterbi's algorithm with the automaton's own guards.

One hypothesis survives in each mode, with a running mean of its state. It follows the automaton,
and may also be moved to another mode at a price, where the guards were wrong or the start unknown.
"""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from chyll.automaton.modes import Sampling
from chyll.core.maps import single
from chyll.core.simulator import advance

if TYPE_CHECKING:
    from chyll.automaton.automaton import Automaton

_TOLERANCE = 0.005  # of a step
_UNFORESEEN = 14.0  # minus twice the log of the chance of a switch that no guard calls for
_TAIL = 6.0  # a squared miss, in its usual deviations, beyond which the cost grows ever less
_LOST = 25.0  # and one after which the mean begins anew
_LONGEST_MEAN = 16  # rows
_SHORTEST_SCAN = 512


def modes_along(automaton: "Automaton", dt: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
    """The number of the mode in which each row was reached."""
    if len(automaton.modes) == 1:
        return np.zeros(len(x), int)
    spare = max(2 ** len(dt).bit_length(), _SHORTEST_SCAN) - len(dt)  # so that few lengths compile
    dt, readings, u = (np.pad(v, ((0, spare), (0, 0)), "edge") for v in (dt[:, None], x, u))
    dt[-spare:] = 0
    arrays = map(single, (dt[:, 0], readings, u))
    _, costs, parents = jax.device_get(jax.jit(track)(automaton, automaton.sampling, *arrays))
    path = [costs[len(x) - 2].argmin()]
    for earlier in parents[: len(x) - 1][::-1]:
        path.append(earlier[path[-1]])
    return np.array(path[::-1])


def track(
    automaton: "Automaton",
    sampling: Sampling,
    dt: Float[Array, " steps"],
    readings: Float[Array, "rows recorded"],
    u: Float[Array, "steps m"],
) -> tuple[Float[Array, "modes size"], Float[Array, "steps modes"], Int[Array, "steps modes"]]:
    """The survivors' internal states at the end, and in each step their costs and earlier modes."""
    modes, read = np.arange(len(automaton.modes)), len(sampling.noise)
    size = read + sampling.rates.shape[1]
    variance = sampling.noise**2 + (_TOLERANCE * sampling.period) ** 2
    longest = jnp.minimum(variance.mean() / (_TOLERANCE * sampling.period) ** 2, _LONGEST_MEAN)

    def cost(squares: Array) -> Array:
        return _TAIL * jnp.log1p(squares / _TAIL)

    def outside(x: Array, u: Array) -> Array:
        return cost(automaton.trespass(x, u) / variance.mean())

    def absorb(carry: tuple, row: tuple) -> tuple[tuple, tuple]:
        (states, costs, counts), (dt, reading, u) = carry, row
        moved = jax.vmap(lambda state: advance(automaton, state, dt, u)[0])(states)
        x, landed = jnp.pad(reading, (0, size - read)), moved[:, size].astype(jnp.int32)
        velocities = automaton.velocities(x, u)[:, :read]
        # The axes are now the new mode and the old. A switch is timed to explain the miss best.
        gap, miss = velocities[:, None] - velocities[landed], reading - moved[:, :read]
        ages = jnp.sum(gap * miss / variance, axis=2) / (jnp.sum(gap**2 / variance, axis=2) + 1e-9)
        ages, stays = ages.clip(0, dt), landed == modes[:, None]
        misses = miss - ages[..., None] * gap
        squares = jnp.sum(misses**2 / variance, axis=2) / (1 + 1 / counts)
        totals = costs + cost(squares) + jnp.where(stays, 0, _UNFORESEEN)
        parents = totals.argmin(axis=1)
        own = modes, parents
        counts = jnp.where(squares[own] > _LOST, 1, jnp.minimum(counts[parents] + 1, longest))
        states = moved[parents].at[:, :read].set(reading - misses[own] * (1 - 1 / counts[:, None]))
        age = jnp.where(stays[own], states[:, size + 1], ages[own])
        states = states.at[:, size].set(modes).at[:, size + 1].set(age)
        costs = totals[own] + outside(x, u)
        return (states, costs - costs.min(), counts), (costs, parents)

    first = jnp.pad(readings[0], (0, size + 3 - read))
    states = jnp.tile(first, (len(modes), 1)).at[:, size].set(modes)
    start = states, outside(first[:size], u[0]), jnp.ones(len(modes), first.dtype)
    (states, _, _), (costs, parents) = jax.lax.scan(absorb, start, (dt, readings[1:], u))
    return states, costs, parents
