"""Predictions that JAX can trace: the simulator, between conversions from and to users' units."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from chyll.core.dynamics import Dynamics
from chyll.core.simulator import FAR, advance_reversibly, simulate
from chyll.data.naming import in_order
from chyll.model.fitted import MOST_STEPS, Fitted, count_steps


def rollout(fitted: Fitted, x0: Any, t: Any, u: Any) -> Array:
    """Concrete arguments are checked and converted as in `predict`, in float64.

    Traced ones cannot raise an error, so values that `predict` would refuse give NaN.
    """
    x0, u = by_name(x0, fitted.state_names, "x0"), by_name(u, fitted.input_names, "u")
    given = [jnp.asarray(values, float) if is_traced(values) else values for values in (x0, t, u)]
    # The places of a traced array's entries stand in for it, and come back laid out for use.
    request = fitted.asking.from_states(*(_places(v) if is_traced(v) else v for v in given))
    times, rows, inputs = request.arrays
    x, t, u = (
        values.ravel()[laid_out.astype(int)] if is_traced(values) else laid_out
        for values, laid_out in zip(given, (rows[:, 0], times, inputs), strict=True)
    )
    predictor, seconds = fitted.predictor, t[:, 1:] - t[:, :-1]
    if not is_traced(t):
        count_steps(seconds.max(axis=0), fitted.finest_step)
    allowed = ((seconds > 0) & (seconds < MOST_STEPS * fitted.finest_step)).all(axis=1)
    allowed &= (abs(x) < np.inf).all(axis=1) & (abs(u) < np.inf).all(axis=(1, 2))
    starts = predictor.scaling.to_standard(predictor.angles.wrap(x)).clip(-FAR, FAR)
    intervals = jnp.where(allowed[:, None], seconds / predictor.scaling.time_unit, 0)
    later = predictor.to_user(_paths(predictor.driven, starts, intervals, predictor.inputs(u)))
    path = jnp.concatenate([x[:, None], jnp.where(fitted.constant, x[:, None], later)], axis=1)
    return request.answer(jnp.where(allowed[:, None, None], path, jnp.nan))


def is_traced(values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def by_name(values: Any, names: list[str], what: str) -> Any:
    """As `in_order`, also for a mapping or a named tuple of traced values."""
    return in_order(values, names, what, jnp.stack if is_traced(values) else np.stack)


def _places(values: Array) -> np.ndarray:
    return np.arange(values.size).reshape(values.shape)


@jax.jit
def _paths(dynamics: Dynamics, starts: Array, intervals: Array, inputs: Array) -> Array:
    def path(x: Array, dt: Array, u: Array) -> Array:
        states, _ = simulate(dynamics, dynamics.init(x), dt, u, advance_reversibly)
        return jax.vmap(dynamics.output)(states)

    return jax.vmap(path)(starts, intervals, inputs)
