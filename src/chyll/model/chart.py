"""The glued space in the user's own coordinates: a flow, and the seams at which it is glued.

The flow and the seams act on points: a state, followed by any inputs. Neither moves the inputs.
"""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from chyll.model.maps import KernelMap, Network, affine, joined, rk4, squared_distances

MOST_JUMPS_PER_STEP = 4
_FAINT = 0.4  # of its slack: how far short of its guard a contact may begin, too gently to be seen
_PROBES = 8  # intervals of a step in which to look for the guard


class Angle(eqx.Module):
    """A column that is known to wrap, and is kept in the interval `ends`."""

    column: int = eqx.field(static=True)
    ends: Float[Array, " 2"]

    def turns(self, x: Float[Array, "*batch n"]) -> Float[Array, "*batch"]:
        return (x[..., self.column] - self.ends[0]) / (self.ends[1] - self.ends[0])

    def wrap(self, x: Float[Array, "batch n"]) -> Float[Array, "batch n"]:
        return x.at[:, self.column].add(-jnp.floor(self.turns(x)) * (self.ends[1] - self.ends[0]))


class Flow(eqx.Module):
    """An affine vector field with an optional correction, which levels off outside `bounds`.

    The correction sees each of the `angles` as a sine and a cosine.
    """

    linear: Float[Array, "_ n"]
    correction: Network | None
    gain: Float[Array, " n"]
    bounds: Float[Array, "2 n"]
    angles: tuple[Angle, ...] = ()

    def __call__(self, x: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
        velocity = affine(self.linear, x)
        if self.correction is None:
            return velocity
        seen = jnp.clip(x, *self.bounds)
        for angle in self.angles:
            phase = 2 * jnp.pi * angle.turns(x)
            seen = seen.at[..., angle.column].set(jnp.sin(phase))
            seen = jnp.concatenate([seen, jnp.cos(phase)[..., None]], axis=-1)
        return velocity + self.gain * self.correction(seen)

    def under(self, u: Array) -> Callable[[Array], Array]:
        """The field of the states alone, while the inputs `u` hold."""
        return lambda x: self(joined(x, u))[..., : x.shape[-1]]


class Seam(eqx.Module):
    """One kind of jump. Where `guard` rises through zero, the state moves by `shift`.

    `departures` are states from which it was seen, and it lands at most `slack` past its guard.
    """

    guard: KernelMap
    shift: KernelMap
    departures: Float[Array, "examples n"]
    slack: Float[Array, " 1"]

    def depth(self, x: Float[Array, "*batch n"]) -> Float[Array, "*batch"]:
        """How far past the guard a state is; negative before it."""
        return self.guard(x)[..., 0]

    def reset(self, x: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
        shift = self.shift(x)
        return x.at[..., : shift.shape[-1]].add(shift)

    def onto_guard(
        self, x: Float[Array, "batch n"], allowed: Float[Array, " #batch"]
    ) -> Float[Array, "batch n"]:
        """States that are past the guard by more than `allowed`, moved back by the excess."""
        depth, normal = jax.vmap(jax.value_and_grad(self.depth))(x)
        normal = normal.at[:, self.shift.linear.shape[1] :].set(0)
        excess = jnp.maximum(depth - allowed, 0)
        return x - (excess / jnp.maximum(jnp.sum(normal**2, axis=-1), 1e-2))[:, None] * normal


class Mode(eqx.Module):
    """A column that switches between `levels`. A reset that lands near one lands on it."""

    column: int = eqx.field(static=True)
    levels: Float[Array, " levels"]

    def snap(self, x: Float[Array, "batch n"]) -> Float[Array, "batch n"]:
        value = x[:, self.column]
        level = self.levels[jnp.argmin(jnp.abs(value[:, None] - self.levels), axis=1)]
        near = jnp.abs(value - level) <= jnp.diff(self.levels).min() / 2
        return x.at[:, self.column].set(jnp.where(near, level, value))


class _Progress(NamedTuple):
    """What is left of a step: from `x`, flowing for the time `left` leads to `end`."""

    x: Float[Array, "batch n"]
    left: Float[Array, "batch 1"]
    end: Float[Array, "batch n"]
    crossing: Bool[Array, "seams batch"]
    last_seam: Int[Array, " batch"]
    jumps: Int[Array, ""]


class Chart(eqx.Module):
    flow: Flow
    seams: tuple[Seam, ...]
    modes: tuple[Mode, ...]

    def snap(self, x: Float[Array, "batch n"]) -> Float[Array, "batch n"]:
        for mode in self.modes:
            x = mode.snap(x)
        return x

    def advance(
        self, x: Float[Array, "batch n"], dt: Float[Array, "batch 1"], u: Float[Array, "batch m"]
    ) -> Float[Array, "batch n"]:
        """The states after a step, of about one sample, with its jumps located inside it."""
        point = joined(x, u)
        point = self._through_seams(point, dt) if self.seams else rk4(self.flow, point, dt)
        x = point[:, : x.shape[1]]
        for angle in self.flow.angles:
            x = angle.wrap(x)
        return x

    def jumps(
        self, x: Float[Array, "batch n"], dt: Float[Array, "batch 1"], u: Float[Array, "batch m"]
    ) -> Float[Array, "batch jumps _"]:
        """Those that `advance` makes: the time or NaN, the flow's speed, and both ends of each."""

        def jump(p: _Progress, _: None) -> tuple[_Progress, Array]:
            landed = self._jump(p)
            departure = rk4(self.flow, p.x, p.left - landed.left)
            when = jnp.where(p.crossing.any(axis=0)[:, None], dt - landed.left, jnp.nan)
            speed = jnp.linalg.norm(self.flow(departure), axis=1, keepdims=True)
            return landed, jnp.hstack([when, speed, departure[:, :size], landed.x[:, :size]])

        size = x.shape[1]
        start = self._flow_on(joined(x, u), dt, jnp.full(len(x), -1, jnp.int32), jnp.int32(0))
        return jax.lax.scan(jump, start, length=MOST_JUMPS_PER_STEP)[1].swapaxes(0, 1)

    def mid_jump(self, x: Array, end: Array, dt: Array, u: Array) -> Float[Array, "batch n"]:
        """What a sensor would read where `advance` led from `x` to `end`.

        A contact that takes time lands past its guard. Until it is out again, the real state is
        still on its way from the free motion to that after the reset.
        """
        free, seen = joined(Chart(self.flow, (), ()).advance(x, dt, u), u), end
        for seam in self.seams:
            before, reached = seam.depth(joined(x, u))[:, None], seam.depth(free)[:, None]
            landed = jnp.where(reached > 0, joined(end, u), seam.reset(free))
            gone, left = (d + _FAINT * seam.slack for d in (reached, seam.depth(landed)[:, None]))
            inside = (gone > 0) & (left > 0) & (left < reached - before)
            between = landed + left / (gone + left) * (free - landed)
            seen = jnp.where(inside, between[:, : x.shape[1]], seen)
        return seen

    def _through_seams(self, x: Array, dt: Array) -> Array:
        progress = jax.lax.while_loop(
            lambda p: p.crossing.any() & (p.jumps < MOST_JUMPS_PER_STEP),
            lambda p: self._jump(p),
            self._flow_on(x, dt, jnp.full(len(x), -1, jnp.int32), jnp.int32(0)),
        )
        # Jumps that never end, like a ball's last bounces, leave the state resting on the guard.
        return jnp.where(progress.crossing.any(axis=0)[:, None], progress.x, progress.end)

    def _flow_on(self, x: Array, left: Array, last_seam: Array, jumps: Array) -> _Progress:
        end = rk4(self.flow, x, left)
        crossing = jnp.stack([s.depth(end) > jnp.maximum(s.depth(x), 0) for s in self.seams])
        return _Progress(x, left, end, crossing, last_seam, jumps)

    def _jump(self, p: _Progress) -> _Progress:
        """Take the states that cross a guard through the first seam that they meet."""
        path = _Path(p.x, self.flow(p.x) * p.left, p.end, self.flow(p.end) * p.left)
        probes = path.at(jnp.linspace(0, 1, _PROBES + 1, dtype=p.x.dtype)[:, None, None])
        travel = jnp.linalg.norm(p.end - p.x, axis=-1)
        shares, landings, costs = [], [], []
        for index, seam in enumerate(self.seams):
            share = first_rise(seam.depth(probes))
            departure = path.at(share[:, None])
            # A start past the guard may stay there, unless it keeps jumping on the spot.
            allowed = seam.slack + jnp.maximum(seam.depth(departure), 0) * (p.last_seam != index)
            shares.append(share)
            landings.append(seam.onto_guard(seam.reset(departure), allowed))
            costs.append(share * travel)
            if len(self.seams) > 1:
                # Two seams may share one surface. The one that was seen nearby then goes first.
                costs[-1] += squared_distances(departure, seam.departures).min(axis=-1)
        first = jnp.argmin(jnp.where(p.crossing, jnp.stack(costs), jnp.inf), axis=0)
        rows = jnp.arange(len(p.x))
        jumps = p.crossing.any(axis=0)[:, None]
        return self._flow_on(
            jnp.where(jumps, self.snap(jnp.stack(landings)[first, rows]), p.end),
            jnp.where(jumps, p.left * (1 - jnp.stack(shares)[first, rows, None]), 0),
            first.astype(jnp.int32),
            p.jumps + 1,
        )


class _Path(NamedTuple):
    """The cubic through both ends of a step, with the flow's slopes there."""

    start: Array
    start_slope: Array
    end: Array
    end_slope: Array

    def at(self, share: Array) -> Array:
        chord = self.end - self.start
        bulge = (1 - share) * (self.start_slope - chord) + share * (chord - self.end_slope)
        return self.start + share * (chord + (1 - share) * bulge)


def first_rise(depth: Float[Array, "probes batch"]) -> Float[Array, " batch"]:
    """Where, from 0 to 1 along evenly spaced probes, `depth` first rises while above zero."""
    rises = depth[1:] > jnp.maximum(depth[:-1], 0)
    interval = jnp.argmax(rises, axis=0)
    rows = jnp.arange(depth.shape[1])
    before, after = depth[interval, rows], depth[interval + 1, rows]
    inside = jnp.clip(-before / jnp.maximum(after - before, 1e-30), 0, 1)
    return jnp.where(rises.any(axis=0), (interval.astype(depth.dtype) + inside) / len(rises), 1)
