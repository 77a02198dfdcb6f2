"""Follow a stepping rule to any increasing times, in steps no longer than those it learned from."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.model.maps import single

Advance = Callable[[Any, Array, Array, Array], Array]

FAR = 1e6  # in deviations: a state that runs away stops here, short of overflow
_STEPS_PER_CALL = 50
_BATCH_SIZES = (1, 16, 208)
SLACK = 1.25  # an interval this much over the largest step is still taken whole


def step_counts(intervals: np.ndarray, largest_step: float) -> np.ndarray:
    return np.maximum(np.ceil(intervals / (largest_step * SLACK)), 1)


def roll_out(
    advance: Advance,
    part: Any,
    start: np.ndarray,
    intervals: np.ndarray,
    inputs: np.ndarray,
    largest_step: float,
) -> np.ndarray:
    """The states (N, T, n) after each of the `intervals` (N, T), with their `inputs` (N, T, m).

    `advance(part, state, dt, u)` takes one step.
    """
    size = next((size for size in _BATCH_SIZES if size >= len(start)), _BATCH_SIZES[-1])
    counts = step_counts(intervals.max(axis=0, initial=0), largest_step).astype(np.int64)
    ends = np.cumsum(counts)
    result = np.empty((*intervals.shape, start.shape[1]), dtype=np.float32)
    for first in range(0, len(start), size):
        rows = np.minimum(np.arange(first, first + size), len(start) - 1)
        state = single(start[rows])
        for done in range(0, counts.sum(), _STEPS_PER_CALL):
            steps = np.arange(done, done + _STEPS_PER_CALL)
            interval = np.minimum(np.searchsorted(ends, steps, side="right"), len(ends) - 1)
            dt = intervals[np.ix_(rows, interval)] / counts[interval] * (steps < ends[-1])
            u = inputs[np.ix_(rows, interval)].swapaxes(0, 1)
            state, path = take_steps(advance, part, state, single(dt.T[..., None]), single(u))
            asked = steps + 1 == ends[interval]
            result[np.ix_(rows, interval[asked])] = np.asarray(path)[asked].swapaxes(0, 1)
    return result


@eqx.filter_jit
def take_steps(
    advance: Advance,
    part: Any,
    state: Float[Array, "batch n"],
    dt: Float[Array, "steps batch 1"],
    u: Float[Array, "steps batch m"],
) -> tuple[Float[Array, "batch n"], Float[Array, "steps batch n"]]:
    def step(state: Array, drive: tuple[Array, Array]) -> tuple[Array, Array]:
        moved = advance(part, state, *drive)
        state = jnp.clip(jnp.where(jnp.isnan(moved), state, moved), -FAR, FAR)
        return state, state

    return jax.lax.scan(step, state, (dt, u))
