"""Learn the direct route: regress the path ahead on the present."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.core.batching import in_batches
from chyll.core.geometry import Angle
from chyll.core.maps import new_network, single
from chyll.core.training.effort import Effort, hidden_size
from chyll.core.training.loop import Stage, Term, train
from chyll.data.holdout import HORIZON
from chyll.data.past import Past, pasts
from chyll.data.samples import Samples
from chyll.direct.direct import PIECES, Direct, Paths
from chyll.direct.glitches import with_more_glitches

_MEMBERS = 3
_EXAMPLES = 20_000
_TIMES = 24  # at which each example's future is compared
_BATCH = 64
_LAGS = 4
_RATE_WEIGHT = 0.2  # rates are needed only to start again at the horizon
_MARGIN = 0.1
_FIRST_ROWS = 0.25  # their weight together, against that of all rows
_GLITCHES = 3  # the weight of a past that has one
_CLEARLY = 0.99  # of the error: what a second round must stay under


class Futures(NamedTuple):
    """`change` is the change of state at `place`, counted in pieces of the path."""

    features: Float[Array, "batch features"]
    place: Float[Array, "batch times"]
    change: Float[Array, "batch times n"]
    counted: Float[Array, "batch times"]
    weights: Float[Array, " n"]


def learn_direct(
    samples: Samples,
    history: int,
    observe: Callable[[Past], np.ndarray],
    judge: Callable[[Direct], float],
    effort: Effort,
) -> Direct:
    """`observe` gives the full state at the end of each past, and `judge` the error to expect."""
    rng = effort.stream("direct")
    behind, ahead = samples.room()
    usable = np.flatnonzero((behind >= history - 1) & (ahead > 0))
    # A forecast may start in a glitch. The networks learn to see through those, but not their size.
    glitchy = np.convolve(~(samples.smooth | samples.jump), np.ones(history))[: len(ahead)] > 0
    steps = int(min(HORIZON, ahead.max() - history + 1))
    # Starts late in a run show only a little of their future.
    seen = np.minimum(ahead[usable], steps) ** 2.0 * np.where(glitchy[usable], _GLITCHES, 1)
    # The beginning of a run is one row among many, yet most predictions start from such a state.
    early = behind[usable] <= history
    seen[early] *= 1 + _FIRST_ROWS * seen.sum() / max(seen[early].sum(), 1)
    rows = rng.choice(usable, _EXAMPLES, p=seen / seen.sum())
    past, glitchy = with_more_glitches(pasts(samples, rows, history), glitchy[rows], rng)
    states = observe(past)
    lags = np.unique(np.round(np.linspace(0, history - 1, _LAGS + 1)))[1:] * samples.usual_step
    horizon, period = steps * samples.usual_step, samples.angles.period
    angles = tuple(Angle(int(k), single([0, period[k]])) for k in samples.angles.columns)
    direct = Direct((), single(horizon), single(lags), samples.recorded, angles)
    features = in_batches(Direct.features, direct, states, past)
    futures = _futures(samples, rows, states, features, horizon, rng)

    features = features if glitchy.all() else features[~glitchy]
    low, high = np.quantile(features, [0.001, 0.999], axis=0)
    bounds = single([low - _MARGIN * (high - low), high + _MARGIN * (high - low)])
    deviation = single(np.where(high > low, features.std(axis=0), 1))
    inputs, outputs = features.shape[1], (PIECES + 1) * states.shape[1]
    terms = (Term(path_loss), Term(bend_loss, 3.0), Term(size_loss, 1e-4))
    updates = max(effort.updates(2000), 500)  # with fewer, the far end of a path stays as it began
    stage = Stage("direct", partial(_sample, _BATCH * effort.batch), terms, updates, 1e-2)
    members, hidden = [], hidden_size(states.shape[1])
    for _ in range(_MEMBERS):
        linear = new_network(rng, (inputs, outputs), last_gain=0.0)
        curved = new_network(rng, (inputs, hidden, hidden, outputs), last_gain=0.02)
        members.append(Paths(linear, curved, bounds, deviation))

    def trained(start: Direct, stage: Stage) -> Direct:
        members = train(start.members, stage, [futures] * _MEMBERS, rng, effort.monitor)
        return replace(start, members=tuple(members))

    more = updates // 2 * (effort.level >= 1)
    effort.monitor.progress.begin(stage.name, updates + more)
    first = trained(replace(direct, members=tuple(members)), stage)
    if not more or effort.monitor.stop.is_set():
        return first
    # Smooth paths gain from a second round, and erratic ones are only learned by heart.
    second = trained(first, replace(stage, updates=more))
    return second if judge(second) < _CLEARLY * judge(first) else first


def _futures(
    samples: Samples,
    rows: np.ndarray,
    states: np.ndarray,
    features: np.ndarray,
    horizon: float,
    rng: np.random.Generator,
) -> Futures:
    clock = samples.clock
    shares = (np.arange(_TIMES) + rng.random((len(rows), _TIMES))) / _TIMES
    times, last = clock[rows, None] + shares * horizon, (rows + samples.room()[1][rows])[:, None]
    before = np.clip(np.searchsorted(clock, times) - 1, rows[:, None], last - 1)
    part = np.minimum((times - clock[before]) / samples.dt[before], 1)[..., None]
    x = samples.angles.unwrap(samples.x)
    offset = samples.angles.shortest(samples.x[rows] - states)
    change = (1 - part) * x[before] + part * x[before + 1] - (x[rows] - offset)[:, None]
    weights = np.where(np.arange(x.shape[1]) < samples.recorded, 1, _RATE_WEIGHT)
    parts: Any = features, shares * PIECES, change, times <= clock[last], weights
    return Futures(*parts)


def _sample(count: int, futures: Futures, rng: np.random.Generator) -> Futures:
    rows = rng.integers(len(futures.place), size=count)
    features, place, change, counted, weights = futures
    return Futures(features[rows], place[rows], change[rows], counted[rows], weights)


def path_loss(paths: Paths, batch: Futures) -> Float[Array, ""]:
    """Each path counts by its RMS error, not its square, so that a faulty run pulls little.

    Each column counts by the logarithm, or the least predictable ones would crowd out the rest.
    """
    nearness = 1 - jnp.abs(batch.place[..., None] - jnp.arange(PIECES + 1, dtype=jnp.float32))
    miss = jax.nn.relu(nearness) @ paths(batch.features) - batch.change
    rms = jnp.sqrt(jnp.mean(miss**2 * batch.counted[..., None], axis=1) + 1e-4)
    return jnp.average(jnp.log(rms.mean(axis=0)), weights=batch.weights)


def bend_loss(paths: Paths, batch: Futures) -> Float[Array, ""]:
    """Unsquared, so that a path keeps its corners, and goes straight on where few runs reach."""
    return jnp.sqrt(jnp.diff(paths(batch.features), n=2, axis=1) ** 2 + 1e-4).mean()


def size_loss(paths: Paths, _: Futures) -> Float[Array, ""]:
    return jnp.stack([jnp.sum(layer**2) for layer in paths.curved.layers]).sum()
