"""Modes joined by edges, and the step that locates the jumps between them."""

from dataclasses import replace
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.automaton.alike import chosen, for_each
from chyll.automaton.crossing import Arc
from chyll.automaton.modes import Edge, Mode, Sampling, parallel, table, trespass, velocities
from chyll.automaton.tracking import track
from chyll.core.dynamics import Events
from chyll.core.geometry import Levels, snap
from chyll.core.maps import joined, looped_rk4, squared_distances
from chyll.core.simulator import FAR
from chyll.data.past import Past

MOST_JUMPS_PER_STEP = 4
_TINY = 1e-9
_FAINT = 0.4  # of its slack: how far short of its guard a contact may begin, too gently to be seen


class _Leg(NamedTuple):
    """What is left of a step: in `mode`, flowing from `x` for the time `left` leads to `end`."""

    x: Array
    mode: Array
    age: Array
    left: Array
    end: Array
    crossing: Array  # for each edge


class Automaton(eqx.Module):
    """Its internal state is the full state, if it has one mode and no `sampling`.

    Otherwise the number of the mode follows, then its age, and the time until the next sample.
    A reset that lands near one of the `levels` lands on it. All flows have the same angles.
    """

    route: ClassVar[str] = "automaton"

    modes: tuple[Mode, ...]
    edges: tuple[Edge, ...]
    levels: tuple[Levels, ...]
    largest_step: Float[Array, ""]
    sampling: Sampling | None = None

    def init(self, x: Array, past: Past | None = None) -> Array:
        """With no past, the mode is -1: the first step has the inputs by which to choose it."""
        if self.sampling is None:
            return x
        if past is None or len(past.t) == 1 or len(self.modes) == 1:
            return joined(x, jnp.array([-1, 0, 0], x.dtype))
        parts = self.modes, self.edges, self.sampling
        states, ages, costs, _ = track(parts, jnp.diff(past.t), *map(jnp.asarray, past[1:]))
        mode = jnp.argmin(costs[-1])
        return joined(states[mode], jnp.array([mode, ages[mode], 0], x.dtype))

    def step(self, state: Array, dt: Array, u: Array) -> tuple[Array, Events]:
        def goes_on(carry: tuple) -> Array:
            return carry[0].crossing.any() & (carry[1] < MOST_JUMPS_PER_STEP)

        def jump(carry: tuple) -> tuple:
            leg, count, last_edge, events = carry
            (x, mode, left), event = self._jump(leg, last_edge, dt, u)
            leg = self._leg(x, mode, 0 * left, left, u, event.edge, tick & (event.time == 0))
            return leg, count + 1, event.edge, with_event(events, count, event)

        x, none = self.output(state), jnp.int32(-1)
        mode, age, wait = jnp.int32(0), 0 * dt, dt
        if self.sampling:
            mode, age, wait = state[-3].astype(jnp.int32), state[-2], state[-1]
            mode = jnp.where(mode < 0, self._suited(self.sampling, x, u), mode)
        tick = (wait < dt / 2) & (dt > 0)
        leg = self._leg(x, mode, age, dt, u, none, tick)
        blank = Events(jnp.nan * dt, none, dt, x, x)
        events = jax.tree.map(lambda v: jnp.stack([v] * MOST_JUMPS_PER_STEP), blank)
        last = none
        if self.edges:
            leg, _, last, events = jax.lax.while_loop(goes_on, jump, (leg, none + 1, none, events))
            # Jumps that never end, like a ball's last bounces, leave the state on the guard.
            leg = leg._replace(end=jnp.where((leg.crossing & self._loops).any(), leg.x, leg.end))
        x = self._completed(self._held_back(x, self._wrap(leg.end), leg.mode, last), leg.mode, u)
        if self.sampling:
            wait += jnp.where(tick, self.sampling.period, 0) - dt
            x = joined(x, jnp.stack([leg.mode.astype(x.dtype), leg.age + leg.left, wait]))
        return x, events

    def output(self, state: Array) -> Array:
        return state[:-3] if self.sampling else state

    def mid_jump(self, state: Array, end: Array, dt: Array, u: Array) -> Array:
        """The full state that a sensor would read where `step` led from `state` to `end`.

        A contact that takes time lands past its guard. Until it is out again, the real state is
        still on its way from the free motion to that after the reset. With a `sampling`, such a
        contact is a mode of its own.
        """
        if self.sampling:
            return self.output(end)
        free, seen = self._wrap(looped_rk4(lambda x: self.modes[0].flow(x, u), state, dt)), end
        for edge in self.edges:
            before, reached = (edge.guard.depth(joined(side, u)) for side in (state, free))
            landed = jnp.where(reached > 0, end, edge.landing(free, u))
            depths = reached, edge.guard.depth(joined(landed, u))
            gone, left = (depth + _FAINT * edge.guard.slack[0] for depth in depths)
            inside = (gone > 0) & (left > 0) & (left < reached - before)
            seen = jnp.where(inside, landed + left / (gone + left) * (free - landed), seen)
        return seen

    def _suited(self, sampling: Sampling, x: Array, u: Array) -> Array:
        """The mode that best suits a state, by its walls and by any rates.

        Of equals, that with the most walls is taken: a state that sticks is on the edge of others.
        """
        if len(self.modes) == 1:
            return jnp.int32(0)
        own = jax.vmap(sampling.completed, (None, 0))(x, velocities(self.modes, x, u))
        misfits = trespass(self.modes, x, u) + jnp.sum((own - x) ** 2, axis=1)
        walls = for_each(lambda own: jnp.sum(own[-1] != 0), [mode.walls for mode in self.modes])
        return jnp.argmin(misfits - _TINY * walls).astype(jnp.int32)

    def _table(self, field: str) -> np.ndarray:
        return table(self.edges, field)

    @property
    def _loops(self) -> np.ndarray:
        return self._table("source") == self._table("target")

    def _wrap(self, x: Array) -> Array:
        for angle in self.modes[0].flow.angles:
            x = angle.wrap(x)
        return x

    def _held_back(self, start: Array, end: Array, mode: Array, last: Array) -> Array:
        """By the flow of the `mode`, and the reset of the `last` edge if one was taken."""
        resets = [edge.reset.linear[: len(end)] for edge in self.edges]
        reset = jnp.where(last < 0, 0, chosen(last, jnp.stack(resets))) if resets else 0.0
        flows = [own.flow for own in self.modes]
        return chosen(mode, for_each(lambda flow: flow.held_back(start, end, reset), flows))

    def _velocity(self, x: Array, mode: Array, u: Array) -> Array:
        return chosen(mode, velocities(self.modes, x, u))

    def _completed(self, x: Array, mode: Array, u: Array) -> Array:
        return self.sampling.completed(x, self._velocity(x, mode, u)) if self.sampling else x

    def _leg(
        self, x: Array, mode: Array, age: Array, left: Array, u: Array, last: Array, tick: Array
    ) -> _Leg:
        """No switch leads straight back along the `last` edge, so none chatters.

        An edge that returns to its own mode is taken only on the way deeper into its guard.
        With a `sampling`, a guard ends at its slack, since the mode may go on beyond there.
        """
        end = looped_rk4(lambda x: self._velocity(x, mode, u), x, left)
        if not self.edges:
            return _Leg(x, mode, age, left, end, jnp.zeros(0, bool))
        points, guards = jnp.stack([joined(x, u), joined(end, u)]), [e.guard for e in self.edges]
        before, after = for_each(lambda guard: guard.depth(points), guards).T
        if self.sampling is None:
            return _Leg(x, mode, age, left, end, after > jnp.maximum(before, 0))
        source, target, timed, sampled = map(self._table, ("source", "target", "timed", "sampled"))
        before, after = before + timed * age, after + timed * (age + left)
        due = ((sampled > 0) & (before > 0) & tick) | ((sampled == 0) & (after > 0))
        back = (target == chosen(last, source)) & (last >= 0) & ((sampled > 0) | ~self._loops)
        due &= (source == mode) & ~back & ((after >= before) | ~self._loops)
        due &= before < jnp.concatenate([guard.slack for guard in guards])
        return _Leg(x, mode, age, left, end, due)

    def _jump(self, leg: _Leg, last_edge: Array, dt: Array, u: Array) -> tuple[tuple, Events]:
        """Along the first edge whose guard is met, to the next state, mode and time left."""
        slopes = jax.vmap(lambda x: self._velocity(x, leg.mode, u))(jnp.stack([leg.x, leg.end]))
        arc = Arc(leg.x, slopes[0] * leg.left, leg.end, slopes[1] * leg.left)

        def option(part: tuple) -> tuple:
            edge, number, loops, timed, sampled = part

            def depth(share: Array) -> Array:
                age = leg.age + share * leg.left
                return edge.guard.depth(joined(arc.at(share), u)) + jnp.where(timed, age, 0)

            share = arc.meets(depth)
            if self.sampling:
                share = jnp.where(sampled | (~loops & (depth(0 * share) > 0)), 0, share)
            before = arc.at(share)
            after = edge.landing(before, u)
            if self.sampling is None:
                # A start past the guard may stay there, unless it keeps jumping on the spot.
                spare = jnp.maximum(depth(share), 0) * (last_edge != number)
                after = edge.guard.confine(after, u, spare)
            nearest = squared_distances(joined(before, u), edge.departures).min()
            return nearest, edge.guard.surface.linear[:-1, 0], share, before, after

        parts = [
            (_bare(edge), np.int32(k), *map(np.bool_, (self._loops[k], edge.timed, edge.sampled)))
            for k, edge in enumerate(self.edges)
        ]
        (distances, normals, *options), first = for_each(option, parts), jnp.int32(0)
        if len(self.edges) > 1:
            # Two edges may share one surface. The one that was seen nearby then goes first.
            costs = jnp.where(leg.crossing, distances, jnp.inf)
            if self.sampling:
                costs -= jnp.where(parallel(normals), costs, FAR).min(axis=1)
            costs += options[0] * jnp.linalg.norm(leg.end - leg.x)
            first = jnp.argmin(costs).astype(jnp.int32)
        share, before, after, target = chosen(first, [*options, self._table("target")])
        after, left = snap(self.levels, after), leg.left * (1 - share)
        sides = self._completed(before, leg.mode, u), self._completed(after, target, u)
        event = Events(dt - left, first, jnp.linalg.norm(slopes[0]), *sides)
        return (after, target, left), event


def _bare(edge: Edge) -> Edge:
    """With its arrays alone, so that it can be stacked with others."""
    return replace(edge, source=0, target=0, timed=False, sampled=False)


def with_event(events: Events, place: Array, event: Events) -> Events:
    slot = np.arange(MOST_JUMPS_PER_STEP) == place
    return jax.tree.map(
        lambda new, old: jnp.where(slot.reshape(-1, *[1] * new.ndim), new, old), event, events
    )
