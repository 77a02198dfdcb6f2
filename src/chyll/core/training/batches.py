"""Draw training batches. This is done in NumPy, since JAX takes seconds to compile a draw."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float

from chyll.data.samples import Samples
from chyll.data.spread import rarity

_POOL = 2**15  # rows to draw from

_FEW_RUNS = 8


class Table(NamedTuple):
    """Samples, with pools of rows from which a uniform draw has the right weights."""

    x: np.ndarray
    clock: np.ndarray
    impulse: np.ndarray
    ahead: np.ndarray
    smooth_rows: np.ndarray
    jump_rows: np.ndarray


class Window(NamedTuple):
    """Consecutive states, and the mean inputs between them.

    One that ends early repeats its last state, with `dt` zero.
    """

    x: Float[Array, "states batch n"]
    dt: Float[Array, "steps batch 1"]
    u: Float[Array, "steps batch m"]


def to_table(samples: Samples, rng: np.random.Generator, pool: int = _POOL) -> Table:
    rows = np.flatnonzero(samples.smooth)
    if len(rows) > pool:
        rows = rng.choice(rows, pool, replace=False)
    jumps = np.flatnonzero(samples.jump)
    return Table(
        x=samples.x.astype(np.float32),
        clock=samples.clock,
        impulse=samples.impulse,
        ahead=samples.steps_ahead(through_jumps=True),
        smooth_rows=rng.choice(rows, 2 * pool, p=rarity(samples.x[rows], rng)),
        jump_rows=jumps if len(jumps) else rows,
    )


def draw(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """As `rng.choice`, whose checks take longer than the draw."""
    return rows[rng.integers(len(rows), size=count)]


def window(table: Table, rows: np.ndarray, steps: int, stride: Any = 1) -> Any:
    """From each of the `rows`, `steps` steps of `stride` samples, through any jumps."""
    index = rows + np.minimum(np.arange(steps + 1)[:, None] * stride, table.ahead[rows])
    clock, impulse = table.clock[index, None], table.impulse[index]
    dt = clock[1:] - clock[:-1]
    u = (impulse[1:] - impulse[:-1]) / np.maximum(dt, 1e-12)
    parts: Any = table.x.take(index, axis=0), dt, u
    return Window(*parts)


@dataclass(frozen=True)
class Rollouts:
    """Windows that run through jumps, drawn evenly from those that begin at `starts`."""

    starts: np.ndarray
    count: int
    steps: int
    stride: int

    def __call__(self, table: Table, rng: np.random.Generator) -> Window:
        return window(table, draw(self.starts, self.count, rng), self.steps, self.stride)


def rollouts(samples: Samples, count: int, horizon: int, stride: int = 1) -> Rollouts:
    """Over `horizon` samples, or all of a shorter run. A few runs are halved, for variety."""
    ahead, stride = samples.steps_ahead(through_jumps=True), samples.steady_steps(stride)
    begins = np.roll(ahead == 0, 1) & (ahead > 0)
    if begins.sum() < _FEW_RUNS:
        horizon = min(horizon, max(int(ahead.max()) // 2, 1))
    steps = -(-min(horizon, int(ahead.max())) // stride)
    return Rollouts(np.flatnonzero(begins | (ahead >= horizon)), count, steps, stride)
