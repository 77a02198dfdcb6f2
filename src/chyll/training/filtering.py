"""Estimate states from noisy samples, given the flow. Nothing is averaged across a jump."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.data.samples import Samples
from chyll.model.chart import Flow
from chyll.model.maps import rk4, single

_SAMPLES = 32
_FLOW_ERROR = 0.02  # assumed, as a share of each step
_BATCH = 512


def filtered(flow: Flow, samples: Samples, rows: np.ndarray, *, from_past: bool) -> np.ndarray:
    """The states at `rows`, judged by the smooth stretch before them, or else by that after."""
    if not samples.is_noisy:
        return samples.x[rows]
    room = (samples.steps_behind() if from_past else samples.steps_ahead())[rows]
    offsets = np.minimum(np.arange(_SAMPLES, -1, -1), room[:, None])
    index = rows[:, None] + (-offsets if from_past else offsets)
    dt = np.diff(index) * samples.dt[np.minimum(index[:, 1:], index[:, :-1])]
    variance = single(samples.noise**2 + 1e-8)
    estimates = [samples.x[:0]]
    for first in range(0, len(rows), _BATCH):
        batch = np.minimum(np.arange(first, first + _BATCH), len(rows) - 1)
        estimates.append(
            _kalman(flow, variance, single(samples.x[index[batch]]), single(dt[batch]))
        )
    result = np.concatenate(estimates)[: len(rows)]
    # Run backwards through a stiff sink, the filter can lose the state altogether.
    plausible = np.abs(result - samples.x[rows]) < 6 * samples.noise + 0.05
    return np.where(plausible.all(axis=1, keepdims=True), result, samples.x[rows])


@eqx.filter_jit
@eqx.filter_vmap(in_axes=(None, None, 0, 0))
def _kalman(
    flow: Flow,
    variance: Float[Array, " n"],
    x: Float[Array, "states n"],
    dt: Float[Array, " steps"],
) -> Float[Array, " n"]:
    """An extended Kalman filter, with the sensor's variances as the only measured setting."""
    sensor = jnp.diag(variance)

    def absorb(belief: tuple[Array, Array], step: tuple[Array, Array]) -> tuple[tuple, None]:
        (mean, covariance), (reading, dt) = belief, step
        ahead = rk4(flow, mean, dt)
        slope = jax.jacfwd(flow)(mean) * dt
        transition = jnp.eye(len(mean), dtype=dt.dtype) + slope + slope @ slope / 2
        spread = transition @ covariance @ transition.T
        spread += jnp.diag((_FLOW_ERROR * (ahead - mean)) ** 2)
        gain = jnp.sign(dt) ** 2 * jnp.linalg.solve(spread + sensor, spread).T
        return (ahead + gain @ (reading - ahead), spread - gain @ spread), None

    return jax.lax.scan(absorb, (x[0], sensor), (x[1:], dt))[0][0]
