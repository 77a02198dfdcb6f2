"""An automaton with hidden states. Its modes are the regions between its switching planes."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.automaton.kinks import Law, Sensors
from chyll.automaton.origin import Origin
from chyll.automaton.stroke import Stroke
from chyll.core.dynamics import Events
from chyll.core.maps import affine, joined, product
from chyll.core.simulator import FAR
from chyll.data.past import Past


class Piecewise(eqx.Module):
    """Its states are those that the `sensors` read, then the hidden ones.

    The internal state goes on with the rates of the `rated` readings, which `kinematics` relate to
    their slopes, and the terms' arguments. Each mode has a row of `regions`: for every term, -1, 0
    or 1 as its argument is below, between or above its `walls`. Outside its `bounds`, a state
    moves away no faster than its `top_speed`. Predictions shed the drift of positions that
    keep to a `stroke`, which is no part of the plant.
    """

    route: ClassVar[str] = "piecewise"

    law: Law
    sensors: Sensors
    origin: Origin
    rated: tuple[int, ...] = eqx.field(static=True)
    kinematics: Float[Array, "2 _"]
    walls: Float[Array, "2 terms"]
    regions: Float[Array, "modes terms"]
    bounds: Float[Array, "2 size"]
    top_speed: Float[Array, " size"]
    largest_step: Float[Array, ""]
    stroke: Stroke | None = None

    @property
    def size(self) -> int:
        return len(self.top_speed)

    @property
    def hidden(self) -> int:
        """How many states it has beyond the columns and their rates."""
        return max(self.size - len(self.sensors.centre) - len(self.rated), 0)

    def init(self, x: Array, past: Past | None = None) -> Array:
        """With no past, the hidden states are only guessed, and the arguments unknown."""
        if past is not None and len(past.t) > 1:
            path, arguments = self.traced(past)
            return jnp.concatenate([path[-1], x[len(self.sensors.centre) :], arguments[-1]])
        state = self._reading(affine(self.origin.guess, x), x)
        unknown = jnp.full(len(self.law.effects), FAR, x.dtype)
        return jnp.concatenate([state, x[len(self.sensors.centre) :], unknown])

    def step(self, state: Array, dt: Array, u: Array) -> tuple[Array, Events]:
        x, _, arguments = self._parts(state)
        end, later = self._moved(self.law.transition(dt), x, dt, u)
        rated, moves = np.array(self.rated, int), dt > 0
        change = self._read(end) - self._read(x)
        slopes = product(jnp.asarray(np.eye(len(change), dtype=np.float32)[rated]), change)
        slopes /= jnp.where(moves, dt, 1)
        moved = jnp.concatenate([end, (slopes - self.kinematics[1]) / self.kinematics[0], later])
        moved = jnp.where(moves, moved, state)
        # A switch is timed by the first argument to pass a wall.
        arguments = jnp.where(arguments >= FAR, later, arguments)
        shares = (self.walls - arguments) / jnp.where(later == arguments, 1, later - arguments)
        passed = (arguments > self.walls) != (later > self.walls)
        share = jnp.min(jnp.append(jnp.where(passed, shares, 1).ravel(), 1 + 0 * dt))
        source, target = self.mode(arguments), self.mode(later)
        place = self.output(state) + share * (self.output(moved) - self.output(state))
        time = jnp.where((source != target) & moves, share * dt, jnp.nan)
        event = Events(time, source * len(self.regions) + target, 0 * dt, place, place)
        return moved, jax.tree.map(lambda own: own[None], event)

    def output(self, state: Array) -> Array:
        x, rates, _ = self._parts(state)
        return joined(self._read(x), rates)

    def mode(self, arguments: Array) -> Array:
        """A region that the data never reached counts as the nearest that they did."""
        region = jnp.sum((arguments > self.walls).astype(arguments.dtype), axis=0) - 1
        return jnp.argmin(jnp.sum(jnp.abs(self.regions - region), axis=1)).astype(jnp.int32)

    def traced(self, past: Past) -> tuple[Array, Array]:
        """The states and arguments along the free run that best suits the rows."""
        dt = jnp.diff(past.t)
        drive = jax.vmap(self.law.transition)(dt), dt, past.u

        def step(x: Array, row: tuple) -> tuple[Array, tuple]:
            x, arguments = self._moved(row[0], x, *row[1:])
            return x, (x, arguments)

        def follow(start: Array, _: None) -> tuple[Array, tuple]:
            later, arguments = jax.lax.scan(step, start, drive)[1]
            path = jnp.concatenate([start[None], later])
            return self._read(path) - past.x, (path, jnp.concatenate([arguments[:1], arguments]))

        starts = jax.vmap(self._reading, (0, None))(self.origin.anchors, past.x[0])
        return self.origin.best_run(follow, starts)

    def _read(self, x: Array) -> Array:
        return self.sensors(x[..., : len(self.sensors.centre)])

    def _parts(self, state: Array) -> tuple[Array, Array, Array]:
        last = self.size + len(self.rated)
        return state[: self.size], state[self.size : last], state[last:]

    def _moved(self, transition: Array, x: Array, dt: Array, u: Array) -> tuple[Array, Array]:
        end, arguments = self.law.step(transition, x, dt, u)
        low, high = jnp.minimum(x, self.bounds[0]), jnp.maximum(x, self.bounds[1])
        return jnp.clip(end, low - self.top_speed * dt, high + self.top_speed * dt), arguments

    def _reading(self, state: Array, x: Array) -> Array:
        """The nearest state to read as `x`. A folded one keeps its side."""
        centre, read = self.sensors.centre, len(self.sensors.centre)
        flipped = (self.sensors.folded > 0) & (state[:read] < centre)
        return joined(jnp.where(flipped, 2 * centre - x[:read], x[:read]), state[read:])
