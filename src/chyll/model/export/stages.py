"""Encoding, a step and decoding for one row, in the user's units and in float64.

A code is the state of the model's route, then the columns that `predict` keeps as they were given.
A graph cannot raise an error, so what `predict` would refuse gives NaN.
"""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from chyll.data.angles import Angles
from chyll.data.scaling import Scaling
from chyll.model.export.routes import Route, route_of
from chyll.model.model import MOST_STEPS, Model
from chyll.model.rollout import FAR


@dataclass(frozen=True, eq=False)
class Stages:
    route: Route
    scaling: Scaling
    angles: Angles
    constant: np.ndarray  # the numbers of the columns
    longest: float  # dt, in seconds

    def encode(self, x: Array, changes: Array) -> Array:
        state = self._standard(self._wrap(x), self.scaling.mean, self.scaling.deviation)
        relative = changes / self.scaling.deviation[: changes.shape[1]]
        z = jnp.concatenate([self.route.start(state, relative), x[self.constant]])
        return jnp.where(_faulty(x, changes.ravel()), jnp.nan, z)

    def step(self, z: Array, dt: Array, u: Array) -> Array:
        allowed, faulty = (dt[0] >= 0) & (dt[0] <= self.longest), _faulty(z, u)
        code, kept = self._parts(jnp.where(faulty, 0, z))
        interval = jnp.where(allowed, dt[0], 0) / self.scaling.time_unit
        held = self._standard(u, self.scaling.input_mean, self.scaling.input_deviation)
        moved = jnp.concatenate([self.route.step(code, interval, held), kept])
        return jnp.where(faulty | ~allowed, jnp.nan, moved)

    def decode(self, z: Array) -> Array:
        code, kept = self._parts(z)
        x = self._wrap(self.route.read(code) * self.scaling.deviation + self.scaling.mean)
        for index, column in enumerate(self.constant.tolist()):
            x = x.at[column].set(kept[index])
        return jnp.where(_faulty(z), jnp.nan, x)

    def _parts(self, z: Array) -> tuple[Array, Array]:
        size = len(z) - len(self.constant)
        return z[:size], z[size:]

    def _standard(self, values: Array, mean: np.ndarray, deviation: np.ndarray) -> Array:
        return jnp.clip((values - mean) / deviation, -FAR, FAR)

    def _wrap(self, x: Array) -> Array:
        for column in self.angles.columns.tolist():
            low, period = self.angles.low[column], self.angles.period[column]
            x = x.at[column].add(-jnp.floor((x[column] - low) / period) * period)
        return x


def stages_of(model: Model) -> Stages:
    predictor = model._predictor
    longest = MOST_STEPS * predictor.dynamics.chart_step * predictor.scaling.time_unit
    return Stages(
        route_of(predictor), predictor.scaling, predictor.angles, model._constant, longest
    )


def _faulty(*rows: Array) -> Array:
    return jnp.any(~(jnp.abs(jnp.concatenate(rows)) < jnp.inf))
