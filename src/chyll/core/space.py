"""What a filter, or a search for cycles, must know of a route's internal state."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from chyll.core.dynamics import Dynamics


def _zero(state: Array, u: Array) -> Array:
    return jnp.zeros((), state.dtype)


def _unknown(states: Array, dt: Array, u: Array) -> Array:
    return jnp.zeros(len(states), bool)


@dataclass(frozen=True, eq=False, kw_only=True)
class Space:
    """The entries that are `free` are the continuous states. Those of `rates` follow from them.

    All others keep books, as a mode's number does. The `anchors` are the first entries of some
    internal states, around which the free ones lie with the covariance `doubt`.

    Users are `shown` the columns, any hidden states and any rates, whose `units` are a mean and a
    deviation each. The columns have `periods`: zero for all but angles. From a state and the inputs
    come the number of its `mode`, and the squared distance by which it is a `misfit` there. Any
    guards that are read only at samples have the period `clock`. Of some states near the first
    of them, those `are_clear` that cannot jump within a time under the inputs.
    """

    dynamics: Dynamics
    free: np.ndarray
    rates: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    anchors: np.ndarray
    doubt: np.ndarray
    shown: Callable[[Array], Array]
    units: np.ndarray
    periods: np.ndarray
    mode: Callable[[Array, Array], Array] = _zero
    misfit: Callable[[Array, Array], Array] = _zero
    are_clear: Callable[[Array, Array, Array], Array] = _unknown
    clock: float = 0.0

    @property
    def moving(self) -> np.ndarray:
        return np.r_[self.free, self.rates]

    def moved(self, state: Array, shift: Array) -> Array:
        """By a `shift` of the first `moving` entries."""
        places = np.eye(len(state), dtype=bool)[self.moving[: len(shift)]]
        return state + jnp.sum(jnp.where(places, shift[:, None], 0), axis=0)

    def shortest(self, difference: Any) -> Any:
        """Around the circle, in a NumPy or JAX array whose last axis begins with the columns."""
        if not self.periods.any():
            return difference
        size = difference.shape[-1]
        periods = np.pad(self.periods, (0, size))[:size].astype(np.float32)
        return difference - periods * (difference / np.where(periods, periods, np.inf)).round()
