"""Estimate a state from noisy readings, with an extended Kalman filter on any Dynamics."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from chyll.core.dynamics import Dynamics
from chyll.core.maps import solve_definite


class Sensor(NamedTuple):
    """Reads the first columns of the full state, with noise of `variance`.

    `doubt` is the variance of a first guess at each entry of the internal state. The `dynamics`
    are taken to err by `flow_error` of each step.
    """

    dynamics: Dynamics
    variance: Array
    doubt: Array
    flow_error: Array


def kalman(
    sensor: Sensor,
    guess: Float[Array, " n"],
    readings: Float[Array, "steps read"],
    dt: Float[Array, " steps"],
    u: Float[Array, "steps m"],
) -> Float[Array, " n"]:
    """The full state at the last reading, from a guess at the start. A `dt` of zero is skipped.

    The Jacobian of a step includes the shift of any event in it, so the filter crosses jumps.
    """
    dynamics, read = sensor.dynamics, len(sensor.variance)

    def absorb(belief: tuple[Array, Array], step: tuple[Array, ...]) -> tuple[tuple, None]:
        (mean, covariance), (reading, dt, held) = belief, step
        transition, ahead = jax.jacfwd(
            lambda state: (dynamics.step(state, dt, held)[0],) * 2, has_aux=True
        )(mean)
        spread = transition @ covariance @ transition.T
        spread += jnp.diag((sensor.flow_error * (ahead - mean)) ** 2)
        slopes = jax.jacfwd(dynamics.output)(ahead)[:read]
        expected = slopes @ spread @ slopes.T + jnp.diag(sensor.variance)
        gain = jnp.sign(dt) ** 2 * solve_definite(expected, slopes @ spread).T
        surprise = reading - dynamics.output(ahead)[:read]
        return (ahead + gain @ surprise, spread - gain @ slopes @ spread), None

    with jax.default_matmul_precision("highest"):  # else rounding can leave negative variances
        start = dynamics.init(guess), jnp.diag(sensor.doubt)
        return dynamics.output(jax.lax.scan(absorb, start, (readings, dt, u))[0][0])
