"""A direct map from the present to the expected path, for motion that no flow can follow."""

from dataclasses import dataclass

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.data.angles import Angles
from chyll.model.batching import in_batches
from chyll.model.maps import Network
from chyll.model.observer import Past
from chyll.model.rollout import FAR

PIECES = 32  # straight ones, of which a predicted path consists


class Paths(eqx.Module):
    """The change of state at the end of each piece, from features that are kept within `bounds`."""

    linear: Network
    curved: Network
    bounds: Float[Array, "2 features"]
    deviation: Float[Array, " features"]

    def __call__(self, features: Float[Array, "batch features"]) -> Float[Array, "batch knots n"]:
        features = jnp.clip(features, *self.bounds) / self.deviation
        knots = self.linear(features) + self.curved(features)
        return knots.reshape(len(features), PIECES + 1, -1)


def features_of(states: np.ndarray, earlier: np.ndarray, angles: Angles) -> np.ndarray:
    """The states, with angles as points on a circle, and the changes since `earlier` samples."""
    turns = 2 * np.pi * states[:, angles.columns] / angles.period[angles.columns]
    changes = earlier.reshape(len(states), -1)
    return np.hstack([states[:, ~angles.wraps], np.sin(turns), np.cos(turns), changes])


def earlier_than(past: Past, lags: np.ndarray) -> np.ndarray:
    """The samples nearest to `lags` ago, less the last one."""
    rows = np.abs(past.t[:, None] + lags[:, None]).argmin(axis=2)
    return np.take_along_axis(past.x, rows[..., None], axis=1) - past.x[:, -1:]


@dataclass(frozen=True, eq=False)
class Direct:
    """The mean of its `members`. Past the `horizon` it starts again from its own prediction."""

    members: tuple[Paths, ...]
    horizon: float
    lags: np.ndarray
    angles: Angles

    def follow(self, states: np.ndarray, past: Past, intervals: np.ndarray) -> np.ndarray:
        """The states (N, T, n) after each of the `intervals` (N, T)."""
        places = np.cumsum(intervals, axis=1) / self.horizon * PIECES
        knot_times = np.tile(np.linspace(-self.horizon, 0, PIECES + 1), (len(states), 1))
        result = np.empty((*intervals.shape, states.shape[1]))
        for first in range(0, int(places.max(initial=0)) + 1, PIECES):
            features = features_of(states, earlier_than(past, self.lags), self.angles)
            knots = np.clip(
                states[:, None] + in_batches(mean_path, self.members, features), -FAR, FAR
            )
            if first:  # far from the data, the first knot can lie well off the state
                knots[:, 0] = states
            run, row = np.nonzero((places >= first) & (places < first + PIECES))
            piece, share = np.divmod(places[run, row] - first, 1)
            before, after = (knots[run, piece.astype(int) + offset] for offset in (0, 1))
            result[run, row] = before + share[:, None] * (after - before)
            states, past = knots[:, -1], Past(knot_times, knots[..., : past.x.shape[2]], past.u)
        return result


@eqx.filter_jit
def mean_path(members: tuple[Paths, ...], features: Array) -> Array:
    return jnp.stack([member(features) for member in members]).mean(axis=0)
