"""Encoding, a step and decoding for one row, in the user's units and in float64.

A code is the internal state of the model's route, then the columns that `predict` keeps as they
were given. The route itself runs in float32, as it does in `predict`. An export cannot raise an
error, so what `predict` would refuse gives NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from chyll.core.geometry import with_entry
from chyll.core.simulator import FAR, advance
from chyll.data.past import Past
from chyll.model.export.layout import lags_of
from chyll.model.fitted import MOST_STEPS, Fitted


@dataclass(frozen=True, eq=False)
class Stages:
    fitted: Fitted

    def encode(self, x: Array, changes: Array) -> Array:
        predictor = self.fitted.predictor
        state = predictor.scaling.to_standard(predictor.angles.wrap(x)).clip(-FAR, FAR)
        relative = changes / predictor.scaling.deviation[: changes.shape[1]]
        rows = jnp.vstack([relative, np.zeros(changes.shape[1])])
        past = Past._make((_single(np.r_[-lags_of(predictor), 0]), _single(rows), None))
        z = jnp.hstack([predictor.driven.init(_single(state), past), *(x[k] for k in self._kept)])
        return jnp.where(_faulty(x, changes.ravel()), jnp.nan, z.astype(x.dtype))

    def step(self, z: Array, dt: Array, u: Array) -> Array:
        predictor, faulty = self.fitted.predictor, _faulty(z, u)
        allowed = (dt[0] >= 0) & (dt[0] <= MOST_STEPS * self.fitted.finest_step)
        state, kept = self._parts(jnp.where(faulty, 0, z))
        interval = jnp.where(allowed, dt[0], 0) / predictor.scaling.time_unit
        moved, _ = advance(predictor.driven, *map(_single, (state, interval, predictor.inputs(u))))
        return jnp.where(faulty | ~allowed, jnp.nan, jnp.concatenate([moved, kept]))

    def decode(self, z: Array) -> Array:
        predictor, (state, kept) = self.fitted.predictor, self._parts(z)
        standard = predictor.driven.output(_single(state)).astype(z.dtype)
        x = predictor.angles.wrap(predictor.scaling.to_user(standard))
        for index, column in enumerate(self._kept):
            x = with_entry(x, column, kept[index])
        return jnp.where(_faulty(z), jnp.nan, x)

    def code_size(self, states: int, changes: Sequence[int]) -> int:
        with jax.enable_x64(True):
            return jax.eval_shape(self.encode, np.zeros(states), np.zeros(changes)).size

    @property
    def _kept(self) -> list[int]:
        return np.flatnonzero(self.fitted.constant).tolist()

    def _parts(self, z: Array) -> tuple[Array, Array]:
        size = len(z) - len(self._kept)
        return z[:size], z[size:]


def _single(values: ArrayLike) -> Array:
    return jnp.asarray(values, jnp.float32)


def _faulty(*rows: Array) -> Array:
    return jnp.any(~(jnp.abs(jnp.concatenate(rows)) < jnp.inf))
