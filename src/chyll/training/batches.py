"""Draw training batches. This is done in NumPy, since JAX takes seconds to compile a draw."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float
from scipy.spatial import KDTree

from chyll.data.samples import Samples

MOST_STRIDE = 8
POOL = 2**16  # rows to draw from

_LANDMARKS = 2000
_FEW_RUNS = 8


class Table(NamedTuple):
    """Samples, with pools of rows from which a uniform draw has the right weights."""

    x: np.ndarray
    clock: np.ndarray
    impulse: np.ndarray
    smooth_ahead: np.ndarray
    unbroken_ahead: np.ndarray
    smooth_rows: np.ndarray
    jump_rows: np.ndarray
    tolerance: np.ndarray


class Window(NamedTuple):
    """Consecutive states, and the mean inputs between them.

    One that ends early repeats its last state, with `dt` zero.
    """

    x: Float[Array, "states batch n"]
    dt: Float[Array, "steps batch 1"]
    u: Float[Array, "steps batch m"]
    tolerance: Float[Array, " n"]


def to_table(samples: Samples, rng: np.random.Generator, pool: int = POOL) -> Table:
    rows = np.flatnonzero(samples.smooth)
    if len(rows) > pool:
        rows = rng.choice(rows, pool, replace=False)
    steps = samples.x[rows + 1] - samples.x[rows]
    weights = rarity(samples.x[rows], rng)
    jumps = np.flatnonzero(samples.jump)
    usual = np.sqrt(np.mean(steps**2, axis=0))
    return Table(
        x=samples.x,
        clock=samples.clock,
        impulse=samples.impulse,
        smooth_ahead=samples.steps_ahead(),
        unbroken_ahead=samples.steps_ahead(through_jumps=True),
        smooth_rows=rng.choice(rows, 2 * pool, p=weights / weights.sum()),
        jump_rows=jumps if len(jumps) else rows,
        tolerance=np.maximum(usual, 0.1 * usual.max() + 1e-6),
    )


def rarity(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """More weight where samples are sparse: transients and fast phases, rather than rest."""
    landmarks = x[rng.choice(len(x), min(len(x), _LANDMARKS), replace=False)]
    tree = KDTree(landmarks)
    reach = tree.query(x, k=[min(len(x), 4)], eps=1.0)[0][:, 0]
    usual = reach.mean() + 1e-9
    return np.clip(reach / usual, 0.1, 10)


def window(table: Table, rows: np.ndarray, ahead: np.ndarray, steps: int, stride: Any = 1) -> Any:
    """From each of the `rows`, `steps` steps of `stride` samples, as far as `ahead` allows."""
    index = rows + np.minimum(np.arange(steps + 1)[:, None] * stride, ahead[rows])
    dt = np.diff(table.clock[index], axis=0)[..., None]
    u = np.diff(table.impulse[index], axis=0) / dt.clip(1e-12)
    parts: Any = table.x[index], dt, u, table.tolerance
    return Window(*parts)


@dataclass(frozen=True)
class SmoothWindows:
    """Windows that stop before any jump."""

    count: int
    steps: int
    stride: int = 1

    def __call__(self, table: Table, rng: np.random.Generator) -> Window:
        rows = rng.choice(table.smooth_rows, self.count)
        return window(table, rows, table.smooth_ahead, self.steps, self.stride)


@dataclass(frozen=True)
class Rollouts:
    """Windows that run through jumps, drawn evenly from those that begin at `starts`."""

    starts: np.ndarray
    count: int
    steps: int
    stride: int

    def draw(self, table: Table, rng: np.random.Generator) -> tuple[np.ndarray, Window]:
        rows = rng.choice(self.starts, self.count)
        return rows, window(table, rows, table.unbroken_ahead, self.steps, self.stride)

    def __call__(self, table: Table, rng: np.random.Generator) -> Window:
        return self.draw(table, rng)[1]


def rollouts(samples: Samples, count: int, horizon: int, stride: int = 1) -> Rollouts:
    """Over `horizon` samples, or all of a shorter run. A few runs are halved, for variety."""
    ahead, stride = samples.steps_ahead(through_jumps=True), samples.steady_steps(stride)
    begins = np.roll(ahead == 0, 1) & (ahead > 0)
    if begins.sum() < _FEW_RUNS:
        horizon = min(horizon, max(int(ahead.max()) // 2, 1))
    steps = -(-min(horizon, int(ahead.max())) // stride)
    return Rollouts(np.flatnonzero(begins | (ahead >= horizon)), count, steps, stride)
