"""Each route of `predict` as a start, a step and a reading, for one row in standard units.

What passes between them is float64. The learned parts run in float32, as they do in `predict`.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from chyll.model.chart import Chart
from chyll.model.direct import PIECES, Direct, earlier_than, mean_path
from chyll.model.dynamics import Embedding
from chyll.model.latent import Latent
from chyll.model.observer import Past
from chyll.model.predictor import Predictor
from chyll.model.rollout import FAR, SLACK, Advance, take_steps


@dataclass(frozen=True, eq=False)
class ChartRoute:
    chart: Chart
    largest_step: float

    def start(self, state: Array, changes: Array) -> Array:
        return state

    def step(self, code: Array, dt: Array, u: Array) -> Array:
        return _in_parts(Chart.advance, self.chart, self.largest_step, code, dt, u)

    def read(self, code: Array) -> Array:
        return code


@dataclass(frozen=True, eq=False)
class LatentRoute:
    chart: Chart
    embedding: Embedding
    largest_step: float

    def start(self, state: Array, changes: Array) -> Array:
        return _code(self.embedding.encode(_batch(state)))

    def step(self, code: Array, dt: Array, u: Array) -> Array:
        return _in_parts(Latent.advance, self.embedding.latent, self.largest_step, code, dt, u)

    def read(self, code: Array) -> Array:
        return _code(self.chart.snap(self.embedding.decode(_batch(code))))


@dataclass(frozen=True, eq=False)
class DirectRoute:
    """The code is the time so far, the pieces before the present path, and that path's knots."""

    direct: Direct
    recorded: int

    def start(self, state: Array, changes: Array) -> Array:
        angles = self.direct.angles
        turns = state[angles.columns] / angles.period[angles.columns]
        phases = _batch(2 * np.pi * (turns - jnp.floor(turns)))
        plain = _batch(state[np.flatnonzero(~angles.wraps)])
        features = jnp.hstack([plain, jnp.sin(phases), jnp.cos(phases), _batch(changes.ravel())])
        knots = jnp.clip(state + _code(mean_path(self.direct.members, features)), -FAR, FAR)
        return jnp.append(np.zeros(2), knots)

    def step(self, code: Array, dt: Array, u: Array) -> Array:
        return jax.lax.while_loop(
            lambda code: self._place(code) >= PIECES, self._start_again, code.at[0].add(dt)
        )

    def read(self, code: Array) -> Array:
        weights = jnp.maximum(1 - jnp.abs(self._place(code) - np.arange(PIECES + 1.0)), 0)
        return weights @ code[2:].reshape(PIECES + 1, -1)

    def _place(self, code: Array) -> Array:
        return code[0] / self.direct.horizon * PIECES - code[1]

    def _start_again(self, code: Array) -> Array:
        knots = code[2:].reshape(PIECES + 1, -1)
        times = np.linspace(-self.direct.horizon, 0, PIECES + 1)[None]
        # The changes are linear in the knots, so those of the identity are their matrix.
        matrix = earlier_than(Past(times, np.eye(PIECES + 1)[None], times), self.direct.lags)[0]
        fresh = self.start(knots[-1], matrix @ knots[:, : self.recorded])
        return jnp.hstack([code[0], code[1] + PIECES, knots[-1], fresh[2 + knots.shape[1] :]])


Route = ChartRoute | LatentRoute | DirectRoute


def route_of(predictor: Predictor) -> Route:
    dynamics = predictor.dynamics
    if predictor.direct:
        return DirectRoute(predictor.direct, len(predictor.angles.period))
    if dynamics.route == "chart" or dynamics.embedding is None:
        return ChartRoute(dynamics.chart, dynamics.chart_step)
    return LatentRoute(dynamics.chart, dynamics.embedding, dynamics.latent_step)


def _in_parts(
    advance: Advance, part: Chart | Latent, largest_step: float, code: Array, dt: Array, u: Array
) -> Array:
    """As `roll_out` over one interval, except that a `dt` of zero takes no step."""
    parts = jnp.ceil(dt / (largest_step * SLACK))
    drive = _batch((dt / parts).reshape(1, 1)), _batch(u[None])

    def one(_: Array, state: Array) -> Array:
        return take_steps(advance, part, state, *drive)[0]

    return _code(jax.lax.fori_loop(0, parts.astype(jnp.int64), one, _batch(code)))


def _batch(row: Array) -> Array:
    return row[None].astype(jnp.float32)


def _code(batch: Array) -> Array:
    return batch[0].astype(jnp.float64)
