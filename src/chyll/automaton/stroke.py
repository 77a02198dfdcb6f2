"""Positions that go to and fro between two ends, and so show a free run how far it has drifted.

A Kalman filter follows the drift, its rate and the ends. Its readings are the turns of the run
itself. Its clock is the distance travelled, so a position at rest is left where it is.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.core.dynamics import Dynamics, Events
from chyll.core.filter import carried, corrected
from chyll.core.maps import joined
from chyll.data.past import Past

# A rate that wanders at random differs in a new run by 12 times a fitted run's RMS drift, over its
# travel. Half as much again did better on runs that were left out.
_RATE = 18
_WANDER = 3  # times that variance is what such a rate gains over the run
_LOYAL = 0.99  # the chance that a turn does as the last did: keeps its end, or sets a new one
_BACK = 0.1  # of the stroke: once it has come back so far, the position has turned
_PACE = 0.25  # of each move: the most that is shed in it

_LOG_TAU = float(np.log(2 * np.pi))
_AXES = np.eye(4, dtype=np.float32)
_DRIFT, _SLOPE, _LOW, _HIGH = _AXES


class Belief(NamedTuple):
    """Of one position. The `mean` has the drift that is left, its rate, and the two ends.

    The next turn keeps its end with the chance `loyal`. The position is heading for one `side`,
    and has got as far as the `peak`.
    """

    mean: Float[Array, " 4"]
    covariance: Float[Array, "4 4"]
    loyal: Array
    side: Array
    peak: Array
    travel: Array

    @classmethod
    def of(cls, row: Array) -> "Belief":
        return cls(row[:4], row[4:20].reshape(4, 4), *row[20:])

    @property
    def row(self) -> Array:
        return jnp.concatenate([own.ravel() for own in self])


_ROW = 24  # numbers in a Belief


class Stroke(eqx.Module):
    """The state in this `column` turned at the same two `ends` all through the record.

    There, free runs of some `travel` each drifted by the RMS `scatter`.
    """

    column: int = eqx.field(static=True)
    ends: Float[Array, " 2"]
    scatter: Float[Array, ""]
    travel: Float[Array, ""]

    @property
    def rate(self) -> Array:
        """The deviation of a new run's drift, as a share of its travel."""
        return _RATE * self.scatter / self.travel

    def start(self, x: Array) -> Belief:
        mean, covariance = self.ends[0] * _LOW + self.ends[1] * _HIGH, np.diag(_SLOPE)
        return Belief(mean, self.rate**2 * covariance, 0 * x + 0.5, 0 * x + 1, x, 0 * x)

    def moved(self, belief: Belief, start: Array, free: Array) -> tuple[Belief, Array]:
        """Where a step from `start` ends, if the flow alone would take it to `free`."""
        travel = jnp.abs(free - start)
        ahead = travel * np.outer(_DRIFT, _SLOPE) + _AXES
        wander = _WANDER * self.rate**2 * travel / self.travel
        drift = belief.mean[0] + travel * belief.mean[1]
        shed = jnp.clip(drift, -_PACE * travel, _PACE * travel)
        x, peak = free - shed, belief.peak - shed
        belief = belief._replace(
            mean=joined((drift - shed)[None], belief.mean[1:]),
            covariance=carried(belief.covariance, ahead, wander * _SLOPE),
            peak=jnp.where(belief.side * (x - peak) > 0, x, peak),
            travel=belief.travel + travel,
        )
        gate, back = _BACK * (self.ends[1] - self.ends[0]), jnp.abs(belief.peak - x)
        # To set out downwards is not to turn.
        turned = _either(belief.travel > 2 * gate, self._read(belief, back), belief)
        return _either(back > gate, turned._replace(side=-belief.side, peak=x), belief), x

    def share(self, belief: Belief) -> Array:
        """What is left of the error that the run would have without its turns."""
        left = jnp.sqrt(belief.covariance[0, 0] + belief.mean[0] ** 2)
        return jnp.minimum((left + 1e-12) / (self.rate * belief.travel + 1e-12), 1)

    def _read(self, belief: Belief, back: Array) -> Belief:
        """After a turn, so far `back`, that either kept its end or set a new one."""
        end = jnp.where(belief.side > 0, _HIGH, _LOW)
        slopes = end + _DRIFT - back * _SLOPE
        miss, noise = belief.peak - jnp.sum(slopes * belief.mean), self.scatter**2
        old = corrected(belief.covariance, slopes[None], miss[None], noise[None])
        # A new end takes up the whole miss, and may lie anywhere in its half of the stroke.
        new = carried(belief.covariance, -end[:, None] * slopes + _AXES, noise * end)
        odds = belief.loyal / (1 - belief.loyal) * (self.ends[1] - self.ends[0]) / 2
        kept = jax.nn.sigmoid(jnp.log(odds) - (old.squares + old.spreads + _LOG_TAU)[0] / 2)
        apart = old.shift - miss * end
        return belief._replace(
            mean=belief.mean + miss * end + kept * apart,
            covariance=kept * old.covariance + (1 - kept) * (new + kept * apart * apart[:, None]),
            loyal=kept * _LOYAL + (1 - kept) * (1 - _LOYAL),
        )


class Shedding(eqx.Module):
    """Any Dynamics whose internal state begins with the columns. That goes on with the beliefs."""

    inner: Dynamics
    strokes: tuple[Stroke, ...]

    @property
    def largest_step(self) -> Array:
        return self.inner.largest_step

    def init(self, x: Array, past: Past | None = None) -> Array:
        inner = self.inner.init(x, past)
        return jnp.concatenate([inner, *(own.start(inner[own.column]).row for own in self.strokes)])

    def step(self, state: Array, dt: Array, u: Array) -> tuple[Array, Events | None]:
        (start, beliefs), rows = self._parts(state), []
        end, events = self.inner.step(start, dt, u)
        for stroke, belief in zip(self.strokes, beliefs, strict=True):
            belief, x = stroke.moved(belief, start[stroke.column], end[stroke.column])
            end = jnp.where(np.arange(len(end)) == stroke.column, x, end)
            rows.append(belief.row)
        return jnp.concatenate([end, *rows]), events

    def output(self, state: Array) -> Array:
        return self.inner.output(self._parts(state)[0])

    def share(self, state: Array) -> Array:
        """The largest of the strokes'."""
        return jnp.stack(list(map(Stroke.share, self.strokes, self._parts(state)[1]))).max()

    def _parts(self, state: Array) -> tuple[Array, list[Belief]]:
        size = len(state) - _ROW * len(self.strokes)
        return state[:size], list(map(Belief.of, state[size:].reshape(-1, _ROW)))


def _either(first: Array, one: Belief, other: Belief) -> Belief:
    return Belief._make(jnp.where(first, *pair) for pair in zip(one, other, strict=True))
