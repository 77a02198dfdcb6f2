"""Positions that go to and fro between two ends, and so show a free run how far it has drifted.

Kalman filters follow the drift, its rate and the ends. Their readings are the turns of the run
itself. Their clock is the distance travelled, so a position at rest is left where it is.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.core.dynamics import Dynamics, Events
from chyll.core.filter import carried, corrected
from chyll.core.maps import single
from chyll.data.past import Past

# A rate that wanders at random differs in a new run by 12 times a fitted run's RMS drift, over its
# travel. Half as much again did better on runs that were left out.
_RATE = 18
_WANDER = 3  # times that variance is what such a rate gains over the run
_MOST = 4  # deviations of the rate: turns that creep faster are meant to
_BACK = 0.1  # of the stroke: once it has come back so far, the position has turned
_PACE = 0.25  # of each move: the most that is shed in it
# A turn keeps its end or sets a new one, and mostly does as the last on its side did.
_FIRST = np.array([0.4, 0.1, 0.1, 0.4], np.float32)
_NEXT = np.array([[0.99, 0.01], [0.01, 0.99]], np.float32)
_LEAST_CHANCE = 1e-12

_AXES = np.eye(4, dtype=np.float32)
_DRIFT, _SLOPE, _LOW, _HIGH = _AXES


class Belief(NamedTuple):
    """Of one position, which is heading for one `side` and has got as far as the `peak`.

    There are four cases, as the last turn on that side, and that on the other, kept their ends or
    not. So later turns can still show that one lay near an end by chance. The mean of each case has
    the drift that is left, its rate, and the two ends.
    """

    chances: Float[Array, " 4"]
    means: Float[Array, "4 4"]
    covariances: Float[Array, "4 4 4"]
    side: Array
    peak: Array
    travel: Array

    @classmethod
    def of(cls, row: Array) -> "Belief":
        return cls(row[:4], row[4:20].reshape(4, 4), row[20:84].reshape(4, 4, 4), *row[84:])

    @property
    def row(self) -> Array:
        return jnp.concatenate([own.ravel() for own in self])


_ROW = 87  # numbers in a Belief


class Stroke(eqx.Module):
    """The states in these `columns` each turned at the same two `ends` all through the record.

    There, free runs of some `travel` drifted by the RMS `scatter`. The methods are for one
    position, and are mapped over all.
    """

    columns: tuple[int, ...] = eqx.field(static=True)
    ends: Float[Array, "*columns 2"]
    scatter: Float[Array, " *columns"]
    travel: Float[Array, " *columns"]

    @property
    def rate(self) -> Array:
        """The deviation of a new run's drift, as a share of its travel."""
        return _RATE * self.scatter / self.travel

    @property
    def greatest_rate(self) -> Array:
        return _MOST * self.rate

    def start(self, x: Array) -> Array:
        means = jnp.stack([self.ends[0] * _LOW + self.ends[1] * _HIGH] * 4)
        covariances = jnp.stack([self.rate**2 * np.diag(_SLOPE)] * 4)
        return Belief(single(_FIRST), means, covariances, 0 * x + 1, x, 0 * x).row

    def moved(self, row: Array, start: Array, free: Array) -> tuple[Array, Array]:
        """Where a step from `start` ends, if the flow alone would take it to `free`."""
        belief, travel = Belief.of(row), jnp.abs(free - start)
        ahead = travel * np.outer(_DRIFT, _SLOPE) + _AXES
        wander = _WANDER * self.rate**2 * travel / self.travel * _SLOPE
        means = belief.means + travel * belief.means[:, 1:2] * _DRIFT
        shed = jnp.clip(jnp.sum(belief.chances * means[:, 0]), -_PACE * travel, _PACE * travel)
        x, peak = free - shed, belief.peak - shed
        belief = belief._replace(
            means=means - shed * _DRIFT,
            covariances=jax.vmap(lambda own: carried(own, ahead, wander))(belief.covariances),
            peak=jnp.where(belief.side * (x - peak) > 0, x, peak),
            travel=belief.travel + travel,
        )
        gate, back = _BACK * (self.ends[1] - self.ends[0]), jnp.abs(belief.peak - x)
        read, unread = (
            own._replace(side=-belief.side, peak=x).row for own in (self._read(belief), belief)
        )
        turned = jnp.where(belief.travel > 2 * gate, read, unread)  # to set out is not to turn
        return jnp.where(back > gate, turned, belief.row), x

    def share(self, row: Array) -> Array:
        """What is left of the error that the run would have without its turns."""
        belief = Belief.of(row)
        squares = belief.covariances[:, 0, 0] + belief.means[:, 0] ** 2
        left = jnp.sqrt(jnp.sum(belief.chances * jnp.maximum(squares, 0)))
        return jnp.minimum((left + 1e-12) / (self.rate * belief.travel + 1e-12), 1)

    def _read(self, belief: Belief) -> Belief:
        """After a turn at the peak. It splits each case in two, and the one before is forgotten."""
        end, length = jnp.where(belief.side > 0, _HIGH, _LOW), self.ends[1] - self.ends[0]
        slopes, noise = end + _DRIFT - _BACK * length * _SLOPE, self.scatter**2

        def split(mean: Array, covariance: Array) -> tuple[Array, Array, Array]:
            miss = belief.peak - jnp.sum(slopes * mean)
            kept = corrected(covariance, slopes[None], miss[None], noise[None])
            density = jnp.exp(-(kept.squares + kept.spreads)[0] / 2) / (2 * np.pi) ** 0.5
            density *= jnp.abs(mean[1] + kept.shift[1]) < self.greatest_rate
            # A new end takes up the whole miss, and may lie anywhere in its half of the stroke.
            new = carried(covariance, -end[:, None] * slopes + _AXES, noise * end)
            shifts = jnp.stack([kept.shift, miss * end])
            return (
                jnp.stack([density, 2 / length]),
                mean + shifts,
                jnp.stack([kept.covariance, new]),
            )

        densities, means, covariances = jax.vmap(split)(belief.means, belief.covariances)
        chances = belief.chances[:, None] * densities * _NEXT.repeat(2, axis=0)
        chances = (chances / chances.sum() + _LEAST_CHANCE).reshape(2, 4)
        shares, means = (chances / chances.sum(axis=0))[..., None], means.reshape(2, 4, 4)
        apart = means - (mean := jnp.sum(shares * means, axis=0))
        spreads = covariances.reshape(2, 4, 4, 4) + apart[..., None] * apart[..., None, :]
        return belief._replace(
            chances=chances.sum(axis=0),
            means=mean,
            covariances=jnp.sum(shares[..., None] * spreads, axis=0),
        )


class Shedding(eqx.Module):
    """Any Dynamics whose internal state begins with the columns. That goes on with the beliefs."""

    inner: Dynamics
    stroke: Stroke

    @property
    def largest_step(self) -> Array:
        return self.inner.largest_step

    def init(self, x: Array, past: Past | None = None) -> Array:
        inner = self.inner.init(x, past)
        rows = jax.vmap(Stroke.start)(self.stroke, self._positions(inner))
        return jnp.concatenate([inner, rows.ravel()])

    def step(self, state: Array, dt: Array, u: Array) -> tuple[Array, Events | None]:
        start, rows = self._parts(state)
        end, events = self.inner.step(start, dt, u)
        rows, x = jax.vmap(Stroke.moved)(self.stroke, rows, *map(self._positions, (start, end)))
        for column, own in zip(self.stroke.columns, x, strict=True):
            end = jnp.where(np.arange(len(end)) == column, own, end)
        return jnp.concatenate([end, rows.ravel()]), events

    def output(self, state: Array) -> Array:
        return self.inner.output(self._parts(state)[0])

    def shares(self, state: Array) -> Array:
        return jax.vmap(Stroke.share)(self.stroke, self._parts(state)[1])

    def _positions(self, inner: Array) -> Array:
        return jnp.stack([inner[column] for column in self.stroke.columns])

    def _parts(self, state: Array) -> tuple[Array, Array]:
        size = len(state) - _ROW * len(self.stroke.columns)
        return state[:size], state[size:].reshape(-1, _ROW)
