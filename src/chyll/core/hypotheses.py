"""Follow a state through its jumps, with a Kalman filter for each of a few hypotheses.

A Gaussian that straddles a guard is not one any more after a step. So the best hypothesis is also
stepped from probes on all its sides, each of which extends its own branch of the motion back to
the mean. It may also take a reading for a glitch, and every row starts new hypotheses from the
reading alone. Each of these has a price, minus the log of its chance, and the cheapest survive.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.core.filter import carried, corrected, linearised
from chyll.core.simulator import FAR, advance
from chyll.core.space import Space

_SURVIVORS = 4
_BRANCH, _GLITCH = 3.0, 6.0  # prices
_UNLIKELY = 4.0  # a cost beyond which a hypothesis has no bearing on 90% bounds
_DEAD = 1e6
_PROBE = 3.0  # deviations
_WIDEST = 100.0  # a variance
_LOG_SQUARE = -1.27  # the mean log of a squared standard normal
_LOUDEST_ROW, _QUIETEST = 8.0, -1.5  # logs: of one row's square, and of the variance's factor


class Hypotheses(NamedTuple):
    """Internal states, the covariances of their moving entries, and their costs."""

    states: Array
    covariances: Array
    costs: Array


class Tuning(NamedTuple):
    """Readings have noise of `variance`, which the misses revise at the rate `learning`.

    The dynamics err by `move_error` of their move, and in a step of the `usual` length by
    `drift` times that length. Their guards may be off by `guard_error` such steps. To begin anew
    has the price `restart`.
    """

    variance: Array | np.ndarray
    learning: Array | float
    restart: Array | float
    usual: Array | float
    move_error: Array | float
    drift: Array | float
    guard_error: Array | float


class Belief(NamedTuple):
    """The best hypothesis comes first. `loudness` is the log of a factor on each variance."""

    hypotheses: Hypotheses
    loudness: Array
    tuning: Tuning


class Outcome(NamedTuple):
    """Of the best hypothesis. `squares` are the row's misses, and `cost` is its own."""

    shown: Any
    deviation: Any
    mode: Any
    squares: Any
    cost: Any
    state: Any


def ignorance(space: Space, state: np.ndarray, tuning: Tuning) -> Belief:
    """`state` is any internal one that has no past."""
    count, size = _SURVIVORS + len(space.anchors), len(space.moving)
    dead: tuple = np.tile(state, (count, 1)), np.zeros((count, size, size)), np.full(count, _DEAD)
    return jax.tree.map(np.float32, Belief(Hypotheses(*dead), 0 * tuning.variance, tuning))


def absorb(
    space: Space,
    belief: Belief,
    dt: Array,
    u: Float[Array, " m"],
    reading: Float[Array, " read"],
    each: Callable[..., Any],
) -> tuple[Belief, Outcome]:
    """The `reading` may hold NaN. It came `dt` after the last, under the inputs `u`.

    `each` maps a function over hypotheses, as `kernel.at_once` does.
    """
    tuning, fresh = belief.tuning, len(space.anchors)
    variance = tuning.variance * jnp.exp(belief.loudness)
    ahead = _predicted(space, belief.hypotheses, tuning, dt, u, each)
    before = _joined(ahead, _restarts(space, ahead.states[0], tuning.restart))

    def correct(state: Array, covariance: Array) -> tuple:
        slopes, shown = linearised(lambda d: space.shown(space.moved(state, d)), 0 * covariance[0])
        misses = space.shortest(reading - shown[: len(reading)])
        shift, narrowed, *scores = corrected(covariance, slopes[: len(reading)], misses, variance)
        return space.moved(state, shift), narrowed, *scores

    states, covariances, squares, spreads = jax.vmap(correct)(*before[:2])
    costs = jnp.nan_to_num(jnp.sum(squares + spreads, axis=1) / 2, nan=_DEAD)
    misfits = jax.vmap(space.misfit, (0, None))(states[-fresh:], u) / variance.mean()
    anew = costs[-fresh:] + jnp.log1p(misfits)
    costs = jnp.concatenate([costs[:-fresh], anew - anew.min()])
    glitch = (costs > _GLITCH) & (np.arange(len(costs)) == 0)
    after = Hypotheses(
        jnp.where(glitch[:, None], before.states, states),
        jnp.where(glitch[:, None, None], before.covariances, covariances),
        before.costs + jnp.where(glitch, _GLITCH, costs),
    )
    kept, cost = _survivors(space, after, u), after.costs.min()
    kept = kept._replace(costs=jnp.minimum(kept.costs - cost, _DEAD))
    unexplained = jnp.nanmin(2 * ahead.costs + jnp.sum(squares[:-fresh], axis=1))
    excess = jnp.clip(jnp.log(squares[0]) - _LOG_SQUARE, -_LOUDEST_ROW, _LOUDEST_ROW)
    loudness = belief.loudness + tuning.learning * jnp.nan_to_num(excess + 0 * reading)
    loudness = jnp.clip(loudness, _QUIETEST, -jnp.log(tuning.variance).clip(max=0))
    # What was gathered from earlier rows is as much less certain as they were noisier.
    kept = kept._replace(covariances=kept.covariances * jnp.exp(loudness - belief.loudness).mean())
    best = kept.states[0]
    outcome = Outcome(*_summary(space, kept), space.mode(best, u), unexplained, cost, best)
    return Belief(kept, loudness, tuning), outcome


def _predicted(
    space: Space, now: Hypotheses, tuning: Tuning, dt: Array, u: Array, each: Callable[..., Any]
) -> Hypotheses:
    """Each live hypothesis, and then the branches of the best, where it or a probe may jump."""
    count, free, moving = len(now.costs), len(space.free), space.moving
    sides = np.eye(free, len(moving), dtype=np.float32)
    sides = np.vstack([np.zeros((count, len(moving)), np.float32), sides, -sides])
    reach = _PROBE * jnp.sqrt(jnp.abs(jnp.diag(now.covariances[0])))
    reach += tuning.guard_error * tuning.usual
    parents = np.r_[np.arange(count), np.zeros(2 * free, int)]

    def step(state: Array, covariance: Array, probe: Array) -> tuple[Array, Array]:
        def ahead(shift: Array) -> Array:
            return advance(space.dynamics, space.moved(state, shift), dt, u)[0]

        slopes, end = linearised(ahead, probe[:free])
        slopes = jnp.clip(jnp.nan_to_num(slopes[moving]), -FAR, FAR)
        end = space.moved(end, -jnp.sum(slopes * probe[:free], axis=1))
        move = jnp.mean(space.shortest((end - state)[moving])[:free] ** 2)
        errors = tuning.move_error**2 * move + tuning.drift**2 * tuning.usual * dt
        spread = carried(covariance[:free, :free], slopes, errors)
        shrink = jax.lax.rsqrt(jnp.maximum(jnp.diag(spread) / _WIDEST, 1))
        return jnp.clip(end, -FAR, FAR), spread * shrink * shrink[:, None]

    states, covariances, costs = (own[parents] for own in now)
    prices = np.float32(_BRANCH) * sides.any(axis=1)
    probes = jax.vmap(space.moved, (None, 0))(states[0], reach * sides[count - 1 :])
    clear = space.are_clear(probes, dt, u)
    alive = (now.costs < _DEAD) | (np.arange(count) == 0)
    needed = jnp.concatenate([alive, ~(clear[0] & clear[1:])])
    states, covariances = each(step, needed, states, covariances, reach * sides)
    return Hypotheses(states, covariances, jnp.where(needed, costs + prices, 2 * _DEAD))


def _restarts(space: Space, best: Array, price: Array | float) -> Hypotheses:
    """What the anchors lack, such as inputs on their way, is as in the `best` state."""
    count, known = space.anchors.shape
    states = jnp.hstack([space.anchors.astype(np.float32), jnp.tile(best[known:], (count, 1))])
    doubt = np.eye(len(space.moving), dtype=np.float32)
    doubt[: len(space.free), : len(space.free)] = space.doubt
    return Hypotheses(states, jnp.tile(doubt, (count, 1, 1)), jnp.full(count, price, best.dtype))


def _joined(*parts: Hypotheses) -> Hypotheses:
    return Hypotheses(*map(jnp.concatenate, zip(*parts, strict=True)))


def _survivors(space: Space, all_: Hypotheses, u: Array) -> Hypotheses:
    """The cheapest that differ, and all the new ones: a single row cannot judge those."""
    states, covariances, costs = all_
    order = np.arange(len(costs))
    new = order >= len(costs) - len(space.anchors)

    def behind(costs: Array) -> Array:
        return (costs[:, None] > costs) | ((costs[:, None] == costs) & (order[:, None] > order))

    x, modes = states[:, space.moving], jax.vmap(space.mode, (0, None))(states, u)
    variances = jnp.diagonal(covariances, axis1=1, axis2=2)
    near = space.shortest(x[:, None] - x) ** 2 <= jnp.minimum(variances[:, None], variances)
    twin = (near.all(axis=2) & (modes[:, None] == modes) & behind(costs)).any(axis=1) & ~new
    costs = jnp.where(twin, 2 * _DEAD, costs)
    kept = new | (jnp.sum(behind(costs) & ~new, axis=1) < _SURVIVORS)
    ranks = jnp.where(kept, jnp.sum(behind(costs) & kept, axis=1), -1)
    places = np.arange(_SURVIVORS + len(space.anchors))[:, None]
    chosen = jnp.sum(jnp.where(ranks == places, order, 0), axis=1)
    return Hypotheses(states[chosen], covariances[chosen], costs[chosen])


def _summary(space: Space, kept: Hypotheses) -> tuple[Array, Array]:
    """The best state, since a mean across a jump is none. Its deviation allows for its rivals."""

    def show(state: Array, covariance: Array) -> tuple[Array, Array]:
        moved = partial(space.moved, state)
        slopes, shown = linearised(lambda shift: space.shown(moved(shift)), 0 * covariance[0])
        return shown, jnp.diag(carried(covariance, slopes))

    shown, variances = jax.vmap(show)(kept.states, kept.covariances)
    weights = jnp.where(kept.costs < _UNLIKELY, jnp.exp(-kept.costs), 0)[:, None]
    squares = jnp.abs(variances) + space.shortest(shown - shown[0]) ** 2
    return shown[0], jnp.sqrt(jnp.sum(weights * squares, axis=0) / weights.sum())
