"""Fit the chart's flow to the steps between jumps."""

from collections.abc import Callable
from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.data.samples import Samples
from chyll.model.batching import in_batches
from chyll.model.chart import Flow
from chyll.model.maps import new_network, rk4, single
from chyll.training.batches import MOST_STRIDE, SmoothWindows, Table, Window
from chyll.training.loop import Stage, Term, train
from chyll.training.regression import least_squares, with_ones

_MOST_ROWS = 200_000
_EXACT = 1e-5  # residual velocity, in standard units, that leaves a network nothing to add
_MARGIN = 0.25  # of each column's range: how far outside the data the correction still varies


def affine_flow(samples: Samples, rng: np.random.Generator) -> Flow:
    """The affine field that fits most steps, whatever a few missed jumps and glitches say."""
    rows = np.flatnonzero(samples.smooth)
    if len(rows) > _MOST_ROWS:
        first = rng.integers(len(rows) - _MOST_ROWS)
        rows = rows[first : first + _MOST_ROWS]
    start, end, dt = samples.x[rows], samples.x[rows + 1], samples.dt[rows, None]
    moving = (start != end).any(axis=1)
    # Sensor noise in a step's midpoint is uncorrelated with that in its difference.
    middle = (start + end) / 2
    linear = np.zeros((start.shape[1] + 1, start.shape[1]))
    miss, keep = end - start, moving
    for _ in range(8 if moving.any() else 0):
        linear = least_squares(middle, with_ones(middle) @ linear + miss / dt, dt[:, 0] * keep)
        miss = end - rk4(lambda x, w=linear: x @ w[:-1] + w[-1], start, dt)
        size = np.linalg.norm(miss, axis=1)
        keep = moving & (size <= 5 * np.median(size[moving]) + _EXACT * dt[:, 0])
    low, high = samples.x.min(axis=0), samples.x.max(axis=0)
    margin = _MARGIN * (high - low)
    left_over = np.sqrt(np.sum(miss**2, axis=0) / np.sum(dt**2))
    return Flow(single(linear), None, single(left_over), single([low - margin, high + margin]))


def is_exact(flow: Flow) -> bool:
    return bool(np.max(flow.gain) < _EXACT)


def reflagged(flow: Flow, samples: Samples) -> Samples:
    """With a flow in hand, the jumps are the steps that it does not explain."""
    rows = np.flatnonzero(samples.smooth | samples.jump)
    start, end = samples.x[rows], samples.x[rows + 1]
    expected = flow_for(flow, start, samples.dt[rows])
    miss = np.linalg.norm(end - expected, axis=1)
    travel = np.linalg.norm(expected - start, axis=1)
    usual = max(0.3 * samples.usual_step, 3 * np.quantile(miss[samples.smooth[rows]], 0.9))
    # Changing a flag takes clear evidence, either way.
    limit = np.where(samples.jump[rows], np.maximum(0.5 * travel, usual), 2 * travel + 2 * usual)
    jump = np.zeros_like(samples.jump)
    jump[rows] = miss > limit
    return replace(samples, jump=jump, smooth=(samples.smooth | samples.jump) & ~jump)


def flow_stage(samples: Samples, updates: int) -> Stage:
    """Single steps are the cheapest. Under noise it takes longer windows to see the slope."""
    sampler = SmoothWindows(count=256, steps=1)
    if samples.is_noisy:
        stride = round(10 * np.linalg.norm(samples.noise) / samples.usual_step / 2)
        sampler = SmoothWindows(count=48, steps=6, stride=int(np.clip(stride, 1, MOST_STRIDE)))
    return Stage("flow", sampler, (Term(flow_loss),), updates, peak_rate=1e-2)


def corrected_flow(
    flow: Flow, stage: Stage, table: Table, rng: np.random.Generator, advance: Callable[[int], None]
) -> Flow:
    size = len(flow.gain)
    width = 48 if size <= 4 else 64
    correction = flow.correction or new_network(rng, (size, width, width, size), last_gain=0.0)
    return train(replace(flow, correction=correction), stage, table, rng, advance)


def window_errors(flow: Flow, batch: Window) -> Float[Array, " batch"]:
    """How far each window strays from the flow, less the offset that a noisy start explains."""

    def step(x: Array, dt: Array) -> tuple[Array, Array]:
        x = rk4(flow, x, dt)
        return x, x

    _, path = jax.lax.scan(step, batch.x[0], batch.dt)
    miss = jnp.concatenate([0 * path[:1], path - batch.x[1:]]) / batch.tolerance
    counted = jnp.concatenate([jnp.ones_like(batch.dt[:1]), jnp.sign(batch.dt)])
    miss -= jnp.sum(miss * counted, axis=0) / counted.sum(axis=0)
    return jnp.sqrt(jnp.sum(counted * miss**2, axis=(0, 2)) + 1e-8)


def flow_loss(flow: Flow, batch: Window) -> Float[Array, ""]:
    """Unsquared, so that a missed jump pulls no harder than any other window."""
    return window_errors(flow, batch).mean()


def flow_for(flow: Flow, x: np.ndarray, dt: np.ndarray) -> np.ndarray:
    """Each row of `x` after its own time `dt`, with no regard for guards."""
    return in_batches(_flow_for, flow, x, dt[:, None])


@eqx.filter_jit
def _flow_for(flow: Flow, x: Array, dt: Array) -> Array:
    return rk4(flow, x, dt)
