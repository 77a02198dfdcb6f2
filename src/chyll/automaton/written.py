"""An automaton that follows its equations as they are written."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.automaton.automaton import MOST_JUMPS_PER_STEP, with_event
from chyll.automaton.equations.expressions import Arithmetic
from chyll.automaton.equations.parsing import parse
from chyll.automaton.equations.stepping import Stepper
from chyll.automaton.equations.system import Parameter, System
from chyll.automaton.flow import held_within
from chyll.automaton.origin import Origin
from chyll.core.dynamics import Events
from chyll.core.geometry import Angle, Levels, snap
from chyll.core.maps import affine, joined, looped_rk4
from chyll.core.simulator import FAR, simulate
from chyll.data.past import Past

_JAX = Arithmetic(jnp, jax.lax.stop_gradient)
_TINY = 1e-9
_WELL = 0.05  # in deviations

parsed = lru_cache(64)(parse)


class Written(eqx.Module):
    """The `text` has the equations, whose parameters have the `estimates`: values and 1 / errors.

    The internal state is the states, the number of the mode, the time until the next sample, and
    the rates of the `rated` among the `columns`. `units` hold a mean and a deviation for each
    state, `shown` for each column and rate, and `driven` for each input. One unit of time has so
    many `seconds`. Users know the modes by their `labels`.

    `walls` has, for each mode and each comparison in a guard, the least and the greatest depth
    that go with it, and a weight. A state that runs away outside any `bounds` is held back.
    """

    route: ClassVar[str] = "written"

    text: str = eqx.field(static=True)
    columns: tuple[str, ...] = eqx.field(static=True)
    rated: tuple[int, ...] = eqx.field(static=True)
    labels: tuple[str, ...] = eqx.field(static=True)
    estimates: Any  # float64, which JAX would round
    units: Float[Array, "2 size"]
    shown: Float[Array, "2 _"]
    driven: Float[Array, "2 _"]
    seconds: Float[Array, ""]
    origin: Origin
    walls: Float[Array, "3 _ _"]
    bounds: Float[Array, "2 size"] | None
    angles: tuple[Angle, ...]
    levels: tuple[Levels, ...]
    largest_step: Float[Array, ""]

    @property
    def size(self) -> int:
        return self.units.shape[1]

    @property
    def is_given(self) -> bool:
        """Whether the user wrote it. Only one that was learned is held back."""
        return self.bounds is None

    @property
    def system(self) -> System:
        values, certainties = np.asarray(self.estimates).tolist()
        fitted = map(Parameter, values, [1 / own if own else np.inf for own in certainties])
        form = parsed(self.text)
        return replace(form, parameters=dict(zip(form.parameters, fitted, strict=True)))

    def init(self, x: Array, past: Past | None = None) -> Array:
        """With no past, the mode is -1: the first step has the inputs by which to choose it."""
        read = len(self.columns)
        if past is None or len(past.t) == 1:
            start = self.reading(affine(self.origin.guess, x), x)
            return jnp.concatenate([start, jnp.array([-1, 0], x.dtype), x[read:]])

        bare, u = replace(self, rated=(), bounds=None), jnp.asarray(past.u)

        @jax.jit  # so that it is traced once
        def follow(start: Array, mode: Array) -> tuple[Array, Array]:
            first = joined(start, jnp.stack([mode, 0 * mode]))
            later = simulate(bare, first, jnp.diff(past.t), u)[0]
            misses = jax.vmap(bare.output)(jnp.vstack([first, later])) - past.x
            for angle in self.angles:
                period = angle.ends[1] - angle.ends[0]
                misses -= (np.arange(read) == angle.column) * period * jnp.round(misses / period)
            return misses, later[-1]

        anchors, modes = self.hypotheses()
        starts = jax.vmap(self.reading, (0, None))(anchors, jnp.asarray(past.x)[0])
        end = self.origin.best_run(follow, starts, modes)
        return joined(end, self._full(self._stepper(u[-1]), end[:-2], end[-2])[read:])

    def hypotheses(self) -> tuple[Array, Array]:
        """States that between them stand for any that a row may hide, each in every mode."""
        form, count = parsed(self.text), len(self.labels)
        hides = form.sensors or self.size > len(self.columns)
        anchors = self.origin.anchors[: None if hides else 1]
        modes = np.repeat(np.arange(count, dtype=np.float32), len(anchors))
        return jnp.tile(anchors, (count, 1)), jnp.asarray(modes)

    def reading(self, state: Array, x: Array) -> Array:
        """The `state`, with the entries that are plain columns as `x` has them."""
        form = parsed(self.text)
        plain = {name: k for k, name in enumerate(self.columns) if name not in form.sensors}
        own = enumerate(form.states)
        return jnp.stack([x[plain[name]] if name in plain else state[k] for k, name in own])

    def step(self, state: Array, dt: Array, u: Array) -> tuple[Array, Events]:
        def goes_on(carry: tuple) -> Array:
            return carry[0].due.any() & (carry[1] < MOST_JUMPS_PER_STEP)

        def jump(carry: tuple) -> tuple:
            leg, count, events = carry
            taken = stepper.jump(leg)
            after, speed = snap(self.levels, taken.after), jnp.linalg.norm(taken.velocity)
            sides = (
                self._full(stepper, taken.before, leg.mode),
                self._full(stepper, after, taken.mode),
            )
            event = Events(dt - taken.left / self.seconds, taken.edge, speed * self.seconds, *sides)
            leg = stepper.leg(after, taken.mode, taken.left, False)
            return leg, count + 1, with_event(events, count, event)

        stepper, x, shown = self._stepper(u), state[: self.size], self.output(state)
        mode, wait = state[self.size].astype(jnp.int32), state[self.size + 1]
        mode = jnp.where(mode < 0, self._suited(x, u), mode)
        tick = (wait < dt / 2) & (dt > 0)
        leg = stepper.leg(x, mode, dt * self.seconds, tick)
        blank = Events(jnp.nan * dt, jnp.int32(-1), dt, shown, shown)
        events = jax.tree.map(lambda v: jnp.stack([v] * MOST_JUMPS_PER_STEP), blank)
        if stepper.system.edges:
            leg, _, events = jax.lax.while_loop(goes_on, jump, (leg, jnp.int32(0), events))
        end = stepper.ending(leg)
        for angle in self.angles:
            end = angle.wrap(end)
        if self.bounds is not None:
            sides = jnp.stack([end, jnp.clip(end, *self.bounds)], axis=1)
            owed = jnp.diff(stepper.velocity(sides, leg.mode), axis=1) * self.seconds
            end = held_within(self.bounds, x, end, owed)
        if period := stepper.system.period:
            wait += jnp.where(tick, period / self.seconds, 0) - dt
        rates = self._full(stepper, end, leg.mode)[len(self.columns) :]
        return jnp.concatenate([end, jnp.stack([leg.mode.astype(x.dtype), wait]), rates]), events

    def output(self, state: Array) -> Array:
        return joined(self._read(state[: self.size]), state[self.size + 2 :])

    def first_mode(self, x: Array, u: Array) -> Array:
        return self._suited(self.init(x)[: self.size], u)

    def depths(self, x: Array, u: Array) -> Array:
        """Of a full state in each guard."""
        stepper = self._stepper(u)
        guards = (edge.guard for edge in stepper.system.edges)
        return stepper.evaluated(guards, self.init(x)[: self.size])

    def inside(self, x: Array, u: Array) -> Array:
        """For each mode, whether a full state lies well within its walls."""
        (low, high, weights), depths = (
            self.walls,
            self._stepper(u).planes(self.init(x)[: self.size]),
        )
        return (jnp.minimum(high - depths, depths - low) * weights > _WELL).all(axis=1)

    def trespass(self, x: Array, u: Array) -> Array:
        """For each mode, the squared distance by which the states `x` lie outside its walls."""
        if not self.walls[:, 1:].size:
            return jnp.zeros(len(self.labels), x.dtype)
        (low, high, weights), depths = self.walls, self._stepper(u).planes(x)
        return jnp.sum((jnp.maximum(depths - high, low - depths).clip(0) * weights) ** 2, axis=1)

    def _stepper(self, u: Any) -> Stepper:
        values, u = jnp.asarray(self.estimates[0], jnp.float32), u * self.driven[1] + self.driven[0]
        return Stepper(parsed(self.text), _JAX, looped_rk4, values, u, self.units)

    def _read(self, x: Array) -> Array:
        """A plain column has the units of its state."""
        if not parsed(self.text).sensors:
            return x[: len(self.columns)]
        mean, deviation = self.shown[:, : len(self.columns)]
        return (self._stepper(0).readings(self.columns, x) - mean) / deviation

    def _full(self, stepper: Stepper, x: Array, mode: Array) -> Array:
        if not self.rated:
            return self._read(x)
        read, slopes = jax.jvp(self._read, (x,), (stepper.velocity(x, mode),))
        rates = jnp.stack([slopes[k] * self.shown[1, k] for k in self.rated])
        return joined(read, (rates - self.shown[0, len(read) :]) / self.shown[1, len(read) :])

    def _suited(self, x: Array, u: Array) -> Array:
        """The mode whose walls best hold a state. Of equals, that with the most walls is taken."""
        if not self.walls[:, 1:].size:
            return jnp.int32(0)
        low, high, weights = self.walls
        walls = (low * weights > -FAR / 2) * _TINY + (high * weights < FAR / 2) * _TINY
        return jnp.argmin(self.trespass(x, u) - walls.sum(axis=1)).astype(jnp.int32)
