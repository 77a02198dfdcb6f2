"""Training data on the device, and the samplers that draw batches from it."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.spatial import KDTree

from chyll.data.samples import Samples
from chyll.model.maps import single

_POOL = 2**17
_LANDMARKS = 2000


class Table(NamedTuple):
    """Samples, with pools of rows from which a uniform draw has the right weights."""

    x: Float[Array, "rows n"]
    dt: Float[Array, " rows"]
    smooth_ahead: Int[Array, " rows"]
    unbroken_ahead: Int[Array, " rows"]
    smooth_rows: Int[Array, " _"]
    jump_rows: Int[Array, " _"]
    tolerance: Float[Array, " n"]


class Window(NamedTuple):
    """Consecutive states. One that ends early repeats its last state, with `dt` zero."""

    x: Float[Array, "states batch n"]
    dt: Float[Array, "steps batch 1"]
    tolerance: Float[Array, " n"]


def to_table(samples: Samples, rng: np.random.Generator) -> Table:
    rows = np.flatnonzero(samples.smooth)
    if len(rows) > _POOL:
        rows = rng.choice(rows, _POOL, replace=False)
    steps = samples.x[rows + 1] - samples.x[rows]
    weights = rarity(samples.x[rows], rng)
    jumps = np.flatnonzero(samples.jump)
    usual = np.sqrt(np.mean(steps**2, axis=0))
    return Table(
        x=single(samples.x),
        dt=single(samples.dt),
        smooth_ahead=_rows(samples.steps_ahead()),
        unbroken_ahead=_rows(samples.steps_ahead(through_jumps=True)),
        smooth_rows=_rows(rng.choice(rows, _POOL, p=weights / weights.sum())),
        jump_rows=_rows(rng.choice(jumps if len(jumps) else rows, _POOL // 8)),
        tolerance=single(np.maximum(usual, 0.1 * usual.max() + 1e-6)),
    )


def rarity(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """More weight where samples are sparse: transients and fast phases, rather than rest."""
    landmarks = x[rng.choice(len(x), min(len(x), _LANDMARKS), replace=False)]
    tree = KDTree(landmarks)
    reach = tree.query(x, k=[min(len(x), 4)], eps=1.0)[0][:, 0]
    usual = reach.mean() + 1e-9
    return np.clip(reach / usual, 0.1, 10)


def _rows(values: np.ndarray) -> Array:
    return jnp.asarray(values.astype(np.int32))


def draw(pool: Array, key: Array, count: int) -> Array:
    return pool[jax.random.randint(key, (count,), 0, len(pool))]


def window(table: Table, rows: Array, ahead: Array, steps: int, stride: Array | int = 1) -> Window:
    """From each of the `rows`, `steps` steps of `stride` samples, as far as `ahead` allows."""
    reach = jnp.arange(steps + 1)[:, None] * stride
    index = rows + jnp.minimum(reach, ahead[rows])
    return Window(table.x[index], _durations(table.dt, index), table.tolerance)


MOST_STRIDE = 8


def _durations(dt: Array, index: Array) -> Array:
    """Summed step by step: a float32 clock would lose the small differences in a long run."""
    rows = index[:-1, :, None] + jnp.arange(MOST_STRIDE)
    return jnp.where(rows < index[1:, :, None], dt[rows], 0).sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class SmoothWindows:
    """Windows that stop before any jump."""

    count: int
    steps: int
    stride: int = 1

    def __call__(self, table: Table, key: Array) -> Window:
        rows = draw(table.smooth_rows, key, self.count)
        return window(table, rows, table.smooth_ahead, self.steps, self.stride)
