"""The extended Kalman filter on any Dynamics: its two halves, and a plain run of them."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.core.dynamics import Dynamics


class Sensor(NamedTuple):
    """Reads the first columns of the full state, with noise of `variance`.

    `doubt` is the variance of a first guess at each entry of the internal state. The `dynamics`
    are taken to err by `flow_error` of each step.
    """

    dynamics: Dynamics
    variance: Array
    doubt: Array
    flow_error: Array


class Correction(NamedTuple):
    """For each reading: its squared miss in its own deviations, and the log of its variance."""

    shift: Array
    covariance: Array
    squares: Array
    spreads: Array


def linearised(function: Callable[[Array], Array], x: Array) -> tuple[Array, Array]:
    """The Jacobian and the value. That of a step includes the shift of any event in it."""
    return jax.jacfwd(lambda x: (function(x),) * 2, has_aux=True)(x)


def carried(
    covariance: Float[Array, "n n"], slopes: Float[Array, "k n"], added: Array | float = 0.0
) -> Float[Array, "k k"]:
    """Through a linear map that has errors of its own, of the variances `added`."""
    half = jnp.sum(slopes[:, :, None] * covariance, axis=1)
    return jnp.sum(half[:, None] * slopes, axis=2) + np.eye(len(slopes), dtype=np.float32) * added


def corrected(
    covariance: Float[Array, "n n"],
    slopes: Float[Array, "read n"],
    misses: Float[Array, " read"],
    variances: Float[Array, " read"],
) -> Correction:
    """By one reading after another. One whose miss is NaN is left out.

    Joseph's form keeps the variances positive in single precision.
    """

    def absorb(belief: tuple[Array, Array], reading: tuple[Array, ...]) -> tuple[tuple, tuple]:
        (shift, covariance), (slope, miss, variance) = belief, reading
        known, link = ~jnp.isnan(miss), jnp.sum(covariance * slope, axis=1)
        spread = jnp.maximum(jnp.sum(slope * link), 0) + variance
        gain, miss = known * link / spread, jnp.where(known, miss - jnp.sum(slope * shift), 0)
        kept = covariance - gain[:, None] * link
        kept -= (jnp.sum(kept * slope, axis=1) - variance * gain)[:, None] * gain
        return (shift + gain * miss, (kept + kept.T) / 2), (
            miss**2 / spread,
            known * jnp.log(spread),
        )

    start = jnp.zeros_like(covariance[0]), covariance
    belief, scores = jax.lax.scan(absorb, start, (slopes, misses, variances))
    return Correction(*belief, *scores)


def kalman(
    sensor: Sensor,
    guess: Float[Array, " n"],
    readings: Float[Array, "steps read"],
    dt: Float[Array, " steps"],
    u: Float[Array, "steps m"],
) -> Float[Array, " n"]:
    """The full state at the last reading, from a guess at the start. A `dt` of zero is skipped."""
    dynamics, read = sensor.dynamics, len(sensor.variance)

    def absorb(belief: tuple[Array, Array], step: tuple[Array, ...]) -> tuple[tuple, None]:
        (mean, covariance), (reading, dt, held) = belief, step
        transition, ahead = linearised(lambda state: dynamics.step(state, dt, held)[0], mean)
        spread = carried(covariance, transition, (sensor.flow_error * (ahead - mean)) ** 2)
        slopes, expected = linearised(lambda state: dynamics.output(state)[:read], ahead)
        misses = jnp.where(dt == 0, jnp.nan, reading - expected)
        shift, covariance, *_ = corrected(spread, slopes, misses, sensor.variance)
        return (ahead + shift, covariance), None

    start = dynamics.init(guess), jnp.diag(sensor.doubt)
    return dynamics.output(jax.lax.scan(absorb, start, (readings, dt, u))[0][0])
