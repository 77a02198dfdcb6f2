"""The ends between which a position goes to and fro, and by which a free run sheds its drift."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.core.maps import joined

_SHED = 0.98  # of a slight overshoot: the rest shows how far the flow alone has gone


class Stroke(eqx.Module):
    """Each of the first states has a lower and an upper of the `ends`, unless its `slack` is zero.

    To pass an end by less than the slack is taken for drift, and most of that travel is dropped.
    Over the next slack it is made up again, so a move that goes well beyond loses nothing.
    """

    ends: Float[Array, "2 read"]
    slack: Float[Array, " read"]

    def moved(self, start: Array, free: Array) -> Array:
        """Where a step from `start` ends, if the flow alone would take it to `free`."""
        read, slack = len(self.slack), self.slack
        here, there = start[:read], free[:read]
        side = jnp.where(there > here, 1.0, -1.0)
        beyond = side * (here - jnp.where(there > here, self.ends[1], self.ends[0]))
        dropped = jnp.minimum(beyond / (1 - _SHED), (2 * slack - beyond) / (1 + _SHED))
        dropped = _SHED * jnp.maximum(dropped, 0)
        travel = beyond + dropped + side * (there - here)
        due = _SHED * jnp.maximum(jnp.minimum(travel, 2 * slack - travel), 0)
        return joined(there - side * (due - dropped), free[read:])

    def adrift(self, elapsed: np.ndarray, path: np.ndarray) -> np.ndarray:
        """For how long the `path` (..., T, read) has drifted: since it last turned at both ends."""
        beyond = np.stack([self.ends[0] - path, path - self.ends[1]])
        slack, elapsed = np.asarray(self.slack), elapsed[..., None]
        turns = np.zeros(beyond.shape, bool)
        rising = np.diff(beyond, axis=-2) > 0
        turns[..., 1:-1, :] = rising[..., :-1, :] & ~rising[..., 1:, :]
        last = np.maximum.accumulate(elapsed * (turns & (np.abs(beyond) < slack)), axis=-2)
        return (elapsed - last).max(axis=(0, -1))
