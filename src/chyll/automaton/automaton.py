"""Modes joined by edges, and the step that locates the jumps between them."""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.automaton.crossing import Arc
from chyll.automaton.flow import Flow
from chyll.core.dynamics import Events
from chyll.core.geometry import Guard, Levels, snap
from chyll.core.maps import KernelMap, joined, looped_rk4, squared_distances
from chyll.data.past import Past

MOST_JUMPS_PER_STEP = 4
_FAINT = 0.4  # of its slack: how far short of its guard a contact may begin, too gently to be seen


class Mode(eqx.Module):
    name: str = eqx.field(static=True)
    flow: Flow


class Edge(eqx.Module):
    """At its `guard`, the mode `source` gives way to `target`, and the state moves by `reset`.

    `departures` are points from which it was seen to be taken.
    """

    source: int = eqx.field(static=True)
    target: int = eqx.field(static=True)
    guard: Guard
    reset: KernelMap
    departures: Float[Array, "examples point"]

    def landing(self, x: Float[Array, " n"], u: Float[Array, " m"]) -> Float[Array, " n"]:
        return x + self.reset(joined(x, u))


class _Leg(NamedTuple):
    """What is left of a step: in `mode`, flowing from `x` for the time `left` leads to `end`."""

    x: Array
    mode: Array
    left: Array
    end: Array
    crossing: Array  # for each edge


class Automaton(eqx.Module):
    """Its internal state is the full state, then the number of the mode if there are several.

    A reset that lands near one of the `levels` lands on it. All flows have the same angles.
    """

    route: ClassVar[str] = "automaton"

    modes: tuple[Mode, ...]
    edges: tuple[Edge, ...]
    levels: tuple[Levels, ...]
    largest_step: Float[Array, ""]

    def init(self, x: Array, past: Past | None = None) -> Array:
        """In the first of the modes whose guards `x` is least far past. There are no inputs yet."""
        excess = [jnp.zeros((), x.dtype)] * len(self.modes)
        for edge in self.edges:
            point = joined(x, jnp.zeros(edge.departures.shape[1] - len(x), x.dtype))
            excess[edge.source] = jnp.maximum(excess[edge.source], edge.guard.depth(point))
        return self._state(x, jnp.argmin(jnp.stack(excess)))

    def step(self, state: Array, dt: Array, u: Array) -> tuple[Array, Events]:
        def goes_on(carry: tuple) -> Array:
            return carry[0].crossing.any() & (carry[1] < MOST_JUMPS_PER_STEP)

        def jump(carry: tuple) -> tuple:
            leg, count, last_edge, events = carry
            leg, event = self._jump(leg, last_edge, dt, u)
            slot = np.arange(MOST_JUMPS_PER_STEP) == count
            events = jax.tree.map(lambda new, old: _put(slot, new, old), event, events)
            return leg, count + 1, event.edge, events

        x, none = self.output(state), jnp.int32(-1)
        leg = self._leg(x, self._mode(state), dt, u)
        blank = Events(jnp.nan * dt, none, dt, x, x)
        events = jax.tree.map(lambda v: jnp.stack([v] * MOST_JUMPS_PER_STEP), blank)
        if self.edges:
            leg, _, _, events = jax.lax.while_loop(goes_on, jump, (leg, none + 1, none, events))
            # Jumps that never end, like a ball's last bounces, leave the state on the guard.
            leg = leg._replace(end=jnp.where(leg.crossing.any(), leg.x, leg.end))
        return self._state(self._wrap(leg.end), leg.mode), events

    def output(self, state: Array) -> Array:
        return state[:-1] if len(self.modes) > 1 else state

    def mid_jump(self, state: Array, end: Array, dt: Array, u: Array) -> Array:
        """The full state that a sensor would read where `step` led from `state` to `end`.

        A contact that takes time lands past its guard. Until it is out again, the real state is
        still on its way from the free motion to that after the reset.
        """
        x, mode, end = self.output(state), self._mode(state), self.output(end)
        free, seen = self._wrap(self._leg(x, mode, dt, u).end), end
        for edge in self.edges:
            before, reached = (edge.guard.depth(joined(side, u)) for side in (x, free))
            landed = jnp.where(reached > 0, end, edge.landing(free, u))
            depths = reached, edge.guard.depth(joined(landed, u))
            gone, left = (depth + _FAINT * edge.guard.slack[0] for depth in depths)
            inside = (mode == edge.source) & (gone > 0) & (left > 0) & (left < reached - before)
            seen = jnp.where(inside, landed + left / (gone + left) * (free - landed), seen)
        return seen

    def _state(self, x: Array, mode: Array) -> Array:
        return jnp.append(x, mode.astype(x.dtype)) if len(self.modes) > 1 else x

    def _mode(self, state: Array) -> Array:
        return state[-1].astype(jnp.int32) if len(self.modes) > 1 else jnp.int32(0)

    def _wrap(self, x: Array) -> Array:
        for angle in self.modes[0].flow.angles:
            x = angle.wrap(x)
        return x

    def _velocity(self, x: Array, mode: Array, u: Array) -> Array:
        return _pick(mode, [own.flow(x, u) for own in self.modes])

    def _leg(self, x: Array, mode: Array, left: Array, u: Array) -> _Leg:
        end = looped_rk4(lambda x: self._velocity(x, mode, u), x, left)
        crossing = [
            (mode == edge.source)
            & (edge.guard.depth(joined(end, u)) > jnp.maximum(edge.guard.depth(joined(x, u)), 0))
            for edge in self.edges
        ]
        return _Leg(x, mode, left, end, jnp.array(crossing, bool))

    def _jump(self, leg: _Leg, last_edge: Array, dt: Array, u: Array) -> tuple[_Leg, Events]:
        """Along the first edge whose guard is met, and on to the end of the step."""
        slopes = jax.vmap(lambda x: self._velocity(x, leg.mode, u))(jnp.stack([leg.x, leg.end]))
        arc = Arc(leg.x, slopes[0] * leg.left, leg.end, slopes[1] * leg.left)
        options, costs = [], []
        for number, edge in enumerate(self.edges):
            share = arc.meets(edge.guard, u)
            before = arc.at(share)
            after = edge.landing(before, u)
            if edge.source == edge.target:
                # A start past the guard may stay there, unless it keeps jumping on the spot.
                depth = jnp.maximum(edge.guard.depth(joined(before, u)), 0)
                after = edge.guard.confine(after, u, depth * (last_edge != number))
            options.append((share, before, after, jnp.int32(edge.target)))
            # Two edges may share one surface. The one that was seen nearby then goes first.
            nearest = squared_distances(joined(before, u), edge.departures).min()
            costs.append(share * jnp.linalg.norm(leg.end - leg.x) + nearest)
        first = jnp.int32(0)
        if len(self.edges) > 1:
            first = jnp.argmin(jnp.where(leg.crossing, jnp.stack(costs), jnp.inf)).astype(jnp.int32)
        share, before, after, target = _pick(first, options)
        after, left = snap(self.levels, after), leg.left * (1 - share)
        event = Events(dt - left, first, jnp.linalg.norm(slopes[0]), before, after)
        return self._leg(after, target, left, u), event


def _pick(index: Array, options: list) -> Any:
    picked = options[0]
    for number, option in enumerate(options[1:], 1):
        picked = jax.tree.map(lambda a, b, n=number: jnp.where(index == n, a, b), option, picked)
    return picked


def _put(slot: Array, new: Array, old: Array) -> Array:
    return jnp.where(slot.reshape(-1, *[1] * new.ndim), new, old)
