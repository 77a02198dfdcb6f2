"""The one simulator: `simulate` is pure JAX for one run, and `follow` feeds it arrays of runs."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.core.batching import batch_size, in_batches, padded
from chyll.core.dynamics import Dynamics, Events
from chyll.core.kernel import SOONER
from chyll.data.past import Past

Move = Callable[[Dynamics, Array, Array, Array], tuple[Array, Events | None]]

FAR = 1e6  # in deviations: a state that runs away stops here, short of overflow
_SLACK = 1.25  # an interval this much over the largest step is still taken whole
_INTERVALS_PER_CALL = 50
_BATCH_SIZES = (1, 64)


def step_counts(intervals: Any, largest_step: Any) -> Any:
    return intervals.__array_namespace__().ceil(intervals / (largest_step * _SLACK))


def take_step(dynamics: Dynamics, state: Array, dt: Array, u: Array) -> tuple[Array, Events | None]:
    """One step with its events, which leaves the state finite."""
    moved, events = dynamics.step(state, dt, u)
    return jnp.clip(jnp.where(jnp.isnan(moved), state, moved), -FAR, FAR), events


def advance(dynamics: Dynamics, state: Array, dt: Array, u: Array) -> tuple[Array, None]:
    """Across an interval of any length, in as many equal steps as it needs."""
    count = step_counts(dt, dynamics.largest_step)

    def one(_: Array, state: Array) -> Array:
        return take_step(dynamics, state, dt / jnp.maximum(count, 1), u)[0]

    return jax.lax.fori_loop(0, count.astype(jnp.int32), one, state), None


def advance_reversibly(dynamics: Dynamics, state: Array, dt: Array, u: Array) -> tuple[Array, None]:
    """As `advance`, and open to reverse-mode gradients in all but the `dynamics`."""

    def packed(dynamics: Dynamics, drive: Array) -> Array:
        return advance(dynamics, drive[:size], drive[size], drive[size + 1 :])[0]

    size = len(state)
    return _reversible(packed)(dynamics, jnp.concatenate([state, dt[None], u])), None


def _reversible(function: Callable[..., Array]) -> Callable[..., Array]:
    """Reverse mode fails on open-ended loops, but can transpose their forward-mode Jacobian."""
    wrapped = jax.custom_jvp(function)

    @wrapped.defjvp
    def _(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
        slopes = _reversible(jax.jacfwd(function, argnums=1))(*primals)
        return wrapped(*primals), jnp.sum(slopes * tangents[1], axis=-1)

    return wrapped


def simulate(
    dynamics: Dynamics,
    state: Float[Array, " size"],
    dt: Float[Array, " steps"],
    u: Float[Array, "steps m"],
    move: Move = advance,
) -> tuple[Float[Array, "steps size"], Events | None]:
    """The internal state after each interval `dt`, and the events in it if `move` gives any."""

    def interval(state: Array, drive: tuple[Array, Array]) -> tuple[Array, tuple]:
        state, events = move(dynamics, state, *drive)
        return state, (state, events)

    return jax.lax.scan(interval, state, (dt, u))[1]


def follow(
    dynamics: Dynamics,
    starts: np.ndarray,
    intervals: np.ndarray,
    inputs: np.ndarray,
    past: Past | None = None,
    *,
    shown: Callable[[Any, Array], Array] | None = None,
) -> np.ndarray:
    """The full states (N, T, n) after the `intervals` (N, T), with their `inputs`.

    Or else what is `shown` by a function of the dynamics and an internal state.
    """
    states = _initial(dynamics, starts, past)
    row = jax.eval_shape(shown, dynamics, states[0]) if shown else starts[0]
    path = np.empty((*intervals.shape, *row.shape), np.float32)
    for place, part, _ in _in_chunks(dynamics, states, intervals, inputs, advance):
        rows = in_batches(shown or type(dynamics).output, dynamics, np.concatenate(part))
        path[place] = rows.reshape(*part.shape[:2], -1)
    return path


def internal(_: Dynamics, state: Array) -> Array:
    return state


def follow_events(
    dynamics: Dynamics,
    starts: np.ndarray,
    intervals: np.ndarray,
    inputs: np.ndarray,
    past: Past | None = None,
) -> list[Any]:
    """The Events of each run, without unused slots, at their times since its start."""
    counts = step_counts(intervals.max(axis=0), float(dynamics.largest_step)).astype(int)
    steps, inputs = (np.repeat(values, counts, axis=1) for values in (intervals / counts, inputs))
    begins, found = np.cumsum(steps, axis=1) - steps, []
    states = _initial(dynamics, starts, past)
    for place, _, slots in _in_chunks(dynamics, states, steps, inputs, take_step):
        used = np.isfinite(slots.time)
        timed = slots._replace(time=begins[place][..., None] + slots.time)
        found.append((place[0].start + np.nonzero(used)[0], *(field[used] for field in timed)))
    run, *fields = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(run, kind="stable")
    owns = np.split(order, np.searchsorted(run[order], np.arange(1, len(starts))))
    return [Events._make(field[own] for field in fields) for own in owns]


def _initial(dynamics: Dynamics, starts: np.ndarray, past: Past | None) -> np.ndarray:
    """A start from a past is a search, which is costly to compile, and to run on padding."""
    return in_batches(type(dynamics).init, dynamics, starts, past, sizes=_BATCH_SIZES[1:])


def _in_chunks(
    dynamics: Dynamics, states: np.ndarray, intervals: np.ndarray, inputs: np.ndarray, move: Move
) -> Iterator[tuple[tuple[slice, slice], np.ndarray, Any]]:
    """Each chunk's runs and intervals, states and events. All have one shape, so compile once."""
    size = batch_size(len(states), _BATCH_SIZES)
    for first in range(0, len(states), size):
        state, runs = padded(states, first, size), slice(first, first + size)
        for done in range(0, intervals.shape[1], _INTERVALS_PER_CALL):
            place = runs, slice(done, done + _INTERVALS_PER_CALL)
            count, steps = intervals[place].shape
            dt = np.zeros((size, _INTERVALS_PER_CALL), np.float32)
            u = np.zeros((*dt.shape, inputs.shape[2]), np.float32)
            dt[:count, :steps], u[:count, :steps] = intervals[place], inputs[place]
            path, events = jax.device_get(_simulate_each(dynamics, state, dt, u, move))
            state = path[:, -1]
            slots = events and Events(*(field[:count, :steps] for field in events))
            yield place, path[:count, :steps], slots


@jax.jit(static_argnums=4, compiler_options=SOONER)
def _simulate_each(dynamics: Dynamics, states: Array, dt: Array, u: Array, move: Move) -> Any:
    return jax.vmap(partial(simulate, dynamics, move=move))(states, dt, u)
