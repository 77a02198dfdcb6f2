"""Carry points along a flow with no regard for guards, and see which steps it explains."""

from dataclasses import replace

import numpy as np
from jaxtyping import Array

from chyll.automaton.flow import Flow
from chyll.core.batching import in_batches
from chyll.core.maps import looped_rk4, rk4
from chyll.data.samples import Samples

_MOST_PARTS = 4
_STEP_ERROR = 2e-5  # the integration error that is put up with, as a share of a step
_TRIALS = 4096


def flow_for(flow: Flow, x: np.ndarray, dt: np.ndarray, parts: int = _MOST_PARTS) -> np.ndarray:
    """Each point of `x` after its own time `dt`, of about one sample."""
    linear = np.asarray(flow.linear, np.float64)
    for _ in range(parts):
        if flow.correction is None:  # too little work to be worth compiling
            x = rk4(lambda x: x @ linear[:-1] + linear[-1], x, dt[:, None] / parts)
        else:
            x = x + in_batches(_change, flow, x, dt / parts, sizes=(1024,))
    return x


def _change(flow: Flow, point: Array, dt: Array) -> Array:
    """Counted from zero, so that single precision rounds the change and not the point."""
    return looped_rk4(lambda change: flow(point + change, point[:0]), 0 * point, dt)


def misses(flow: Flow, samples: Samples, rows: np.ndarray, parts: int) -> np.ndarray:
    """From where the flow leads to where the step from each of the `rows` really ends."""
    expected = flow_for(flow, samples.points(rows), samples.dt[rows], parts)
    return samples.x[rows + 1] - expected[:, : samples.x.shape[1]]


def parts_needed(flow: Flow, samples: Samples) -> int:
    """Into how many Runge-Kutta steps a sample must be cut to follow the fastest phases."""
    rows = np.flatnonzero(samples.smooth | samples.jump)
    rows = rows[:: 1 + len(rows) // _TRIALS]
    apart = misses(flow, samples, rows, 1) - misses(flow, samples, rows, 2)
    error = np.linalg.norm(apart, axis=1).mean() / samples.usual_step
    return int(np.clip(np.ceil(np.nan_to_num(error / _STEP_ERROR) ** 0.25), 1, _MOST_PARTS))


def reflagged(flow: Flow, samples: Samples) -> Samples:
    """With a flow in hand, the jumps are the steps that it does not explain."""
    if samples.certain:
        return samples
    rows = np.flatnonzero(samples.smooth | samples.jump)
    step, miss = samples.x[rows + 1] - samples.x[rows], misses(flow, samples, rows, 1)
    close = 0.3 * samples.usual_step
    doubtful = np.linalg.norm(miss, axis=1) > close + 4 * np.linalg.norm(samples.noise)
    miss[doubtful] = misses(flow, samples, rows[doubtful], _MOST_PARTS)
    size, travel = np.linalg.norm(miss, axis=1), np.linalg.norm(step - miss, axis=1)
    usual = max(close, 3 * np.quantile(size[samples.smooth[rows]], 0.9))
    # Changing a flag takes clear evidence, either way.
    limit = np.where(samples.jump[rows], np.maximum(0.5 * travel, usual), 2 * travel + 2 * usual)
    jump = samples.wrap.copy()
    jump[rows] |= (size > limit) | step[:, samples.modes].any(axis=1)
    return replace(samples, jump=jump, smooth=(samples.smooth | samples.jump) & ~jump)
