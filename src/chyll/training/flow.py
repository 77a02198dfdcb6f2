"""Fit the chart's flow to the steps between jumps."""

from collections.abc import Callable
from dataclasses import dataclass, replace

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

MOST_PARTS = 4
_STEP_ERROR = 2e-5  # the integration error that is put up with, as a share of a step
_STRETCH = 24  # steps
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


def parts_needed(flow: Flow, samples: Samples, rng: np.random.Generator) -> int:
    """Into how many Runge-Kutta steps a sample must be cut to follow the fastest phases."""
    rows = rng.choice(np.flatnonzero(samples.smooth | samples.jump), 4096)
    x, dt = samples.x[rows], samples.dt[rows]
    coarse = in_batches(_flow_for, flow, x, dt[:, None])
    error = np.linalg.norm(coarse - flow_for(flow, x, dt), axis=1).mean() / samples.usual_step
    return int(np.clip(np.ceil((error / _STEP_ERROR) ** 0.25), 1, MOST_PARTS))


def stray_distances(flow: Flow, samples: Samples) -> np.ndarray:
    """How far the flow ends from the recording, over stretches that share no steps."""
    ahead = samples.steps_ahead()
    rows = np.flatnonzero((samples.steps_behind() % _STRETCH == 0) & (ahead > 0))[:2048]
    steps = np.minimum(ahead[rows], _STRETCH)
    x = samples.x[rows]
    for step in range(_STRETCH):
        x = flow_for(flow, x, samples.dt[rows + np.minimum(step, steps)] * (step < steps))
    return np.nan_to_num(np.linalg.norm(x - samples.x[rows + steps], axis=1), nan=1e6, posinf=1e6)


def window_errors(flow: Flow, batch: Window, parts: int) -> Float[Array, " batch"]:
    """How far each window strays from the flow, less the offset that a noisy start explains."""

    def step(x: Array, dt: Array) -> tuple[Array, Array]:
        x = _in_parts(flow, x, dt, parts)
        return x, x

    _, path = jax.lax.scan(step, batch.x[0], batch.dt)
    miss = jnp.concatenate([0 * path[:1], path - batch.x[1:]]) / batch.tolerance
    counted = jnp.concatenate([jnp.ones_like(batch.dt[:1]), jnp.sign(batch.dt)])
    miss -= jnp.sum(miss * counted, axis=0) / counted.sum(axis=0)
    return jnp.sqrt(jnp.sum(counted * miss**2, axis=(0, 2)) + 1e-8)


@dataclass(frozen=True)
class FlowLoss:
    """Unsquared, so that a missed jump pulls no harder than any other window."""

    parts: int

    def __call__(self, flow: Flow, batch: Window) -> Float[Array, ""]:
        return window_errors(flow, batch, self.parts).mean()


def flow_for(flow: Flow, x: np.ndarray, dt: np.ndarray) -> np.ndarray:
    """Each row of `x` after its own time `dt`, of about one sample, with no regard for guards."""
    for _ in range(MOST_PARTS):
        x = in_batches(_flow_for, flow, x, dt[:, None] / MOST_PARTS)
    return x


@eqx.filter_jit
def _flow_for(flow: Flow, x: Array, dt: Array) -> Array:
    return rk4(flow, x, dt)


def _in_parts(flow: Flow, x: Array, dt: Array, parts: int) -> Array:
    return jax.lax.fori_loop(0, parts, lambda _, x: rk4(flow, x, dt / parts), x)
