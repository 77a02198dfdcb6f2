"""Infer the modes of recorded rows, by Viterbi's algorithm with an automaton's flows and guards.

One hypothesis survives in each mode, with a running mean of its state. To stay in a mode costs
more the deeper its guards are, and to leave it costs less. No price is so high as to forbid a
switch, since a guard may be wrong.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from chyll.automaton.alike import for_each
from chyll.automaton.modes import Edge, Mode, Sampling, table, trespass, velocities
from chyll.core.maps import joined, looped_rk4, single
from chyll.core.simulator import FAR

_TOLERANCE = 0.005  # of a step
_FORESEEN, _UNFORESEEN = 2.0, 14.0  # minus twice the log of the chance of such a switch
_TAIL = 6.0  # a squared miss, in its usual deviations, beyond which the cost grows ever less
_LOST = 25.0  # and one after which the mean begins anew
_LONGEST_MEAN = 16  # rows
_LONGEST_STEP = (
    1.0  # in standard time, or else three samples: across a longer gap, flows say nothing
)
_SHORTEST_SCAN = 512

Parts = tuple[Sequence[Mode], Sequence[Edge], Sampling]


def modes_along(parts: Parts, dt: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
    """The number of the mode in which each row was reached."""
    spare = max(2 ** len(dt).bit_length(), _SHORTEST_SCAN) - len(dt)  # so that few lengths compile
    dt, readings, u = (np.pad(v, ((0, spare), (0, 0)), "edge") for v in (dt[:, None], x, u))
    *_, costs, parents = jax.device_get(
        jax.jit(track)(parts, *map(single, (dt[:, 0], readings, u)))
    )
    path = [costs[len(x) - 2].argmin()]
    for earlier in parents[: len(x) - 1][::-1]:
        path.append(earlier[path[-1]])
    return np.array(path[::-1])


def track(
    parts: Parts,
    dt: Float[Array, " steps"],
    readings: Float[Array, "rows recorded"],
    u: Float[Array, "steps m"],
) -> tuple[Array, Array, Float[Array, "steps modes"], Int[Array, "steps modes"]]:
    """The survivors' last states and ages, and in each step their costs and earlier modes."""
    modes, edges, sampling = parts
    read, same = len(sampling.noise), np.eye(len(modes), dtype=bool)
    variance = sampling.noise**2 + (_TOLERANCE * sampling.period) ** 2
    longest = jnp.minimum(variance.mean() / (_TOLERANCE * sampling.period) ** 2, _LONGEST_MEAN)

    longest_step = jnp.maximum(_LONGEST_STEP, 3 * sampling.period)

    def full(x: Array) -> Array:
        return jnp.pad(x, ((0, 0),) * (x.ndim - 1) + ((0, sampling.rates.shape[1]),))

    def cost(squares: Array) -> Array:
        return _TAIL * jnp.log1p(squares / _TAIL)

    def price(depths: Array) -> Array:
        return jnp.minimum(cost(depths.clip(0) ** 2 / variance.mean()), _UNFORESEEN)

    def absorb(carry: tuple, row: tuple) -> tuple[tuple, tuple]:
        (x, ages, costs, counts), (dt, reading, u) = carry, row

        def field(x: Array) -> Array:
            return jnp.diagonal(jax.vmap(velocities, (None, 0, None))(modes, x, u)).T

        end = looped_rk4(field, x, jnp.minimum(dt, longest_step))
        end = jnp.nan_to_num(end).clip(-FAR, FAR)
        depths, shifts = _due(edges, x, end, ages, dt, u)
        # The axes are the new mode and the old. A switch is timed to explain the miss best.
        own = velocities(modes, full(reading), u)[:, :read]
        gap, miss = own[:, None] - own, reading - (end + shifts)[..., :read]
        since = jnp.sum(gap * miss / variance, axis=2) / (jnp.sum(gap**2 / variance, axis=2) + 1e-9)
        since = since.clip(0, dt)
        miss -= since[..., None] * gap
        squares = jnp.sum(miss**2 / variance, axis=2) / (1 + 1 / counts)
        squares = jnp.where(dt > longest_step, _LOST + 1, squares)
        staying = price(jnp.where(same, -FAR, depths).max(axis=0))
        totals = costs + cost(squares) + jnp.where(same, staying, _FORESEEN + price(-depths))
        best = np.arange(len(modes)), totals.argmin(axis=1)
        counts = jnp.where(squares[best] > _LOST, 1, jnp.minimum(counts[best[1]] + 1, longest))
        x = full(reading - miss[best] * (1 - 1 / counts[:, None]))
        ages = jnp.where(same & (depths <= 0), ages + dt, since)[best]
        costs = totals[best] + outside(reading, u)
        return (x, ages, costs - costs.min(), counts), (costs, best[1])

    def outside(reading: Array, u: Array) -> Array:
        return cost(trespass(modes, full(reading), u) / variance.mean())

    zeros = jnp.zeros(len(modes), readings.dtype)
    start = zeros[:, None] + full(readings[0]), zeros, outside(readings[0], u[0]), zeros + 1
    (x, ages, _, _), (costs, parents) = jax.lax.scan(absorb, start, (dt, readings[1:], u))
    return x, ages, costs, parents


def _due(
    edges: Sequence[Edge], x: Array, end: Array, ages: Array, dt: Array, u: Array
) -> tuple[Array, Array]:
    """For each new mode and old one: the depth of the deepest guard between them, and its reset."""
    if not edges:
        return jnp.full((len(x), len(x)), -FAR), jnp.zeros((len(x), *x.shape), x.dtype)
    source, target, timed, sampled = (
        table(edges, field) for field in ("source", "target", "timed", "sampled")
    )

    def read(part: tuple) -> tuple[Array, ...]:
        guard, reset, mode, sampled = part
        points = jnp.stack([joined(x[mode], u), joined(end[mode], u)])
        before, after = guard.depth(points)
        share = (-before / jnp.maximum(after - before, 1e-9)).clip(0, 1 - sampled)
        return before, after, guard.slack[0], reset(points[0] + share * (points[1] - points[0]))

    parts = zip(edges, source, sampled, strict=True)
    before, after, slack, resets = for_each(read, [(e.guard, e.reset, *k) for e, *k in parts])
    depths = jnp.where(sampled, before, after) + timed * (ages[source] + dt * (1 - sampled))
    depths = jnp.where((before < slack) & ((after >= before) | (source != target)), depths, -FAR)
    numbers = np.arange(len(x))
    between = (target == numbers[:, None, None]) & (source == numbers[:, None])
    depths = jnp.where(between, depths, -FAR)
    deepest = depths.max(axis=2)
    # A switch that came a little before its guard still brings its reset.
    taken = between.any(axis=2) & ((deepest > 0) | (numbers != numbers[:, None]))
    return deepest, resets[depths.argmax(axis=2)] * taken[..., None]
