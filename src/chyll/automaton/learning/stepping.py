"""Carry points along a flow with no regard for guards, and see which steps it explains.

This is NumPy: the batches come in all sizes, and most are too little work to be worth compiling.
"""

from dataclasses import replace

import jax
import numpy as np
from scipy.spatial.distance import cdist

from chyll.automaton.flow import Flow
from chyll.core.maps import KernelMap, rk4
from chyll.data.samples import Samples

_ROWS_AT_ONCE = 256  # their hidden units fit in the cache
MOST_PARTS = 4
_STEP_ERROR = 2e-5  # the integration error that is put up with, as a share of a step
_TRIALS = 2048


def flow_for(flow: Flow, x: np.ndarray, dt: np.ndarray, parts: int = MOST_PARTS) -> np.ndarray:
    """Each point of `x` after its own time `dt`, of about one sample."""
    for _ in range(parts):
        x = rk4(lambda x: velocities(flow, x), x, dt[:, None] / parts)
    return x


def velocities(flow: Flow, points: np.ndarray) -> np.ndarray:
    linear = np.asarray(flow.linear, np.float64)
    result = points @ linear[:-1] + linear[-1]
    if flow.terms is not None:
        held = points.clip(*np.asarray(flow.bounds))
        values = np.transpose([held[:, own].prod(axis=1) for own in flow.terms.products])
        result += values @ np.asarray(flow.terms.weights)
    if flow.correction is not None:
        (hidden, last), seen = map(np.asarray, flow.correction.layers), seen_by(flow, points)
        for first in range(0, len(points), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            result[rows] += activations(hidden, seen[rows]) @ last[:-1] + last[-1]
    return result


def through(function: KernelMap, x: np.ndarray) -> np.ndarray:
    """In NumPy, since most of these maps are used too little to be worth compiling."""
    linear, centres, inverse_width, heights = map(np.asarray, jax.tree.leaves(function))
    distances = cdist(x * inverse_width, centres * inverse_width, "sqeuclidean")
    return x @ linear[:-1] + linear[-1] + np.exp(-0.5 * distances) @ heights


def seen_by(flow: Flow, points: np.ndarray) -> np.ndarray:
    """As `Flow.seen`, followed by a one."""
    seen, cosines = points.clip(*np.asarray(flow.bounds)), []
    for angle in flow.angles:
        low, high = np.asarray(angle.ends)
        phase = 2 * np.pi * (points[:, angle.column] - low) / (high - low)
        seen[:, angle.column] = np.sin(phase)
        cosines.append(np.cos(phase))
    return np.column_stack([seen, *cosines, np.ones(len(seen))]).astype(np.float32)


def activations(layer: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """SiLU. In place, and by the exponential, which NumPy has twice as soon as a tanh."""
    minus = seen @ -layer
    with np.errstate(over="ignore"):
        active = np.exp(minus)
    return np.divide(minus, np.subtract(-1, active, out=active), out=active)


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
    return int(np.clip(np.ceil(np.nan_to_num(error / _STEP_ERROR) ** 0.25), 1, MOST_PARTS))


def reflagged(flow: Flow, samples: Samples) -> Samples:
    """With a flow in hand, the jumps are the steps that it does not explain."""
    if samples.certain:
        return samples
    rows = np.flatnonzero(samples.smooth | samples.jump)
    step, points = samples.x[rows + 1] - samples.x[rows], samples.points(rows)
    points[:, : step.shape[1]] += step / 2  # one slope there clears most of the steps
    miss = step - samples.dt[rows, None] * velocities(flow, points)[:, : step.shape[1]]
    close = 0.3 * samples.usual_step
    doubtful = np.linalg.norm(miss, axis=1) > close + 4 * np.linalg.norm(samples.noise)
    miss[doubtful] = misses(flow, samples, rows[doubtful], MOST_PARTS)
    size, travel = np.linalg.norm(miss, axis=1), np.linalg.norm(step - miss, axis=1)
    usual = max(close, 3 * np.quantile(size[samples.smooth[rows]], 0.9))
    # Changing a flag takes clear evidence, either way.
    limit = np.where(samples.jump[rows], np.maximum(0.5 * travel, usual), 2 * travel + 2 * usual)
    jump = samples.wrap.copy()
    jump[rows] |= (size > limit) | step[:, samples.modes].any(axis=1)
    # A filled value is no evidence, so a step that has one keeps its flag.
    read = samples.readings.all(axis=1)
    jump = np.where(read & np.roll(read, -1), jump, samples.jump)
    return replace(samples, jump=jump, smooth=(samples.smooth | samples.jump) & ~jump)
