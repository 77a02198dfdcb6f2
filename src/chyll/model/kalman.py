"""Estimate a state from noisy readings, given the flow."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from chyll.model.chart import Flow
from chyll.model.maps import rk4, solve_definite


class Sensor(eqx.Module):
    """The first columns of the state are read, with noise of `variance`.

    `doubt` is the variance of a first guess. The flow is taken to err by `flow_error` of each step.
    """

    flow: Flow
    variance: Float[Array, " read"]
    doubt: Float[Array, " n"]
    flow_error: Float[Array, ""]


@eqx.filter_jit
@eqx.filter_vmap(in_axes=(None, 0, 0, 0, 0))
def kalman(
    sensor: Sensor,
    guess: Float[Array, " n"],
    readings: Float[Array, "steps read"],
    dt: Float[Array, " steps"],
    u: Float[Array, "steps m"],
) -> Float[Array, " n"]:
    """An extended Kalman filter, from a guess at the start. A step with `dt` zero is skipped."""
    read = len(sensor.variance)

    def absorb(belief: tuple[Array, Array], step: tuple[Array, ...]) -> tuple[tuple, None]:
        (mean, covariance), (reading, dt, held) = belief, step
        flow = sensor.flow.under(held)
        ahead = rk4(flow, mean, dt)
        slope = jax.jacfwd(flow)(mean) * dt
        transition = jnp.eye(len(mean), dtype=dt.dtype) + slope + slope @ slope / 2
        spread = transition @ covariance @ transition.T
        spread += jnp.diag((sensor.flow_error * (ahead - mean)) ** 2)
        expected = spread[:read, :read] + jnp.diag(sensor.variance)
        gain = jnp.sign(dt) ** 2 * solve_definite(expected, spread[:read]).T
        return (ahead + gain @ (reading - ahead[:read]), spread - gain @ spread[:read]), None

    with jax.default_matmul_precision("highest"):  # else rounding can leave negative variances
        return jax.lax.scan(absorb, (guess, jnp.diag(sensor.doubt)), (readings, dt, u))[0][0]
