"""Estimate training states from noisy samples. Nothing is averaged across a jump."""

import numpy as np

from chyll.automaton.flow import Flow
from chyll.core.batching import in_batches
from chyll.core.filter import Sensor, kalman
from chyll.core.maps import single
from chyll.data.samples import Samples

_MOST_SAMPLES = 32
_FLOW_ERROR = 0.02
_BATCH = (256,)


def denoised(flow: Flow, samples: Samples, rows: np.ndarray, *, from_past: bool) -> np.ndarray:
    """The states at `rows`, judged by the smooth stretch before them, or else by that after."""
    if not (count := min(samples.settling, _MOST_SAMPLES)):
        return samples.x[rows]
    room = (samples.steps_behind() if from_past else samples.steps_ahead())[rows]
    offsets = np.minimum(np.arange(count, -1, -1), room[:, None])
    index = rows[:, None] + (-offsets if from_past else offsets)
    steps = np.minimum(index[:, 1:], index[:, :-1])
    dt, u = np.diff(index) * samples.dt[steps], samples.u[steps]
    variance = samples.noise**2 + 1e-8
    sensor = Sensor(flow, *map(single, (variance, variance, _FLOW_ERROR)))
    x = samples.x[index]
    result = in_batches(kalman, sensor, x[:, 0], x[:, 1:], dt, u, sizes=_BATCH)
    # Run backwards through a stiff sink, the filter can lose the state altogether.
    plausible = np.abs(result - samples.x[rows]) < 6 * samples.noise + 0.05
    return np.where(plausible.all(axis=1, keepdims=True), result, samples.x[rows])
