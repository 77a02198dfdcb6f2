"""Under noise, fit the affine parts of an automaton together, to stretches through their jumps.

The flow, guards and resets are first fitted apart, each to short pieces. Their small errors add up
from jump to jump. Gauss-Newton steps on long stretches see that sum, and remove most of it.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from chyll.automaton.automaton import Automaton
from chyll.automaton.learning.denoising import denoised
from chyll.core.batching import in_batches
from chyll.core.maps import single
from chyll.core.simulator import simulate
from chyll.data.samples import Samples

_STEPS = 200
_BATCH = 128
_ROUNDS = 4
_MOST_WEIGHTS = 100
_MOST_SLOPES = 8_000_000  # at the default effort
_STRAY = 4.0  # in deviations of the noise: a sample on the wrong side of a jump must not pull
_MISFIT = 0.2  # noise alone costs 0.06. Far more is a fault of form, which no weight can mend
_STEEPEST = 1e3  # slopes beyond it, as under chaos, hold for no useful step
_LEAST_NOISE = 1e-3
_STRIDE = 0.01, 0.1  # the expected size of a step in a weight, and in a start


def _matrices(automaton: Automaton) -> list:
    maps = [own for edge in automaton.edges for own in (edge.guard.surface, edge.reset)]
    return [mode.flow.linear for mode in automaton.modes] + [own.linear for own in maps]


def _free(automaton: Automaton, samples: Samples) -> np.ndarray:
    """The places of the weights that may move. Zeros stay, and so do the slopes that rates are."""
    masks = [np.asarray(matrix) != 0 for matrix in _matrices(automaton)]
    for flow in masks[: len(automaton.modes)]:
        flow[:, list(samples.rated)] = False
    return np.flatnonzero(np.concatenate([mask.ravel() for mask in masks]))


def _moved(automaton: Automaton, free: Array, change: Array) -> Automaton:
    flat, unravel = ravel_pytree(_matrices(automaton))
    moved = dict(
        zip(map(id, _matrices(automaton)), unravel(flat.at[free].add(change)), strict=True)
    )
    return jax.tree.map(lambda leaf: moved.get(id(leaf), leaf), automaton)


def _path_and_slopes(
    moving: tuple[Automaton, Array, Array],
    start: Float[Array, " n"],
    dt: Float[Array, " steps"],
    u: Float[Array, "steps m"],
) -> Float[Array, "steps n _"]:
    """Along the last axis: the state, its slopes in the free weights, and those in the start."""
    automaton, free, change = moving

    def path(nudge: Array) -> tuple[Array, Array]:
        own = _moved(automaton, free, change + nudge[: len(free)])
        x = jax.vmap(own.output)(simulate(own, own.init(start + nudge[len(free) :]), dt, u)[0])
        return x, x

    slopes, states = jax.jacfwd(path, has_aux=True)(jnp.zeros(len(free) + len(start), dt.dtype))
    return jnp.concatenate([states[..., None], slopes], axis=-1)


@dataclass(frozen=True)
class _Stretches:
    """`index` (stretches, steps + 1) holds their rows, and repeats the last of a short one."""

    automaton: Automaton
    free: np.ndarray
    samples: Samples
    index: np.ndarray

    def fit(self, change: np.ndarray, weights_too: bool) -> tuple[np.ndarray, float]:
        """The change in the weights, and the mean cost of a sample, from the best starts."""
        starts = denoised(
            self.automaton.modes[0].flow, self.samples, self.index[:, 0], from_past=False
        )
        own, theirs = slice(len(change)), slice(len(change), None)
        for _ in range(_ROUNDS):
            cost, curvature, pull = self._linearised(change, starts)
            prior = np.eye(starts.shape[1]) / _STRIDE[1] ** 2
            right = np.concatenate([pull[:, theirs, None], curvature[:, theirs, own]], axis=2)
            solved = np.linalg.solve(curvature[:, theirs, theirs] + prior, right)
            step = np.zeros(len(change))
            if weights_too:  # by the Schur complement, which leaves the starts out
                through = (curvature[:, own, theirs] @ solved).sum(axis=0)
                reduced = curvature[:, own, own].sum(axis=0) - through[:, 1:]
                reduced += np.eye(len(change)) / _STRIDE[0] ** 2
                step = np.linalg.solve(reduced, pull[:, own].sum(axis=0) - through[:, 0])
            change, starts = change + step, starts + solved[..., 0] - solved[..., 1:] @ step
        read = np.diff(self.index) * self.samples.readings[self.index[:, 1:]].mean(axis=2)
        return change, float(cost.sum() / max(read.sum(), 1))

    def _linearised(self, change: np.ndarray, starts: np.ndarray) -> tuple:
        """For each stretch, a robust cost and its normal equations in the weights and the start."""
        samples, read, counted = self.samples, self.samples.recorded, np.diff(self.index)
        moving = self.automaton, jax.device_put(self.free), single(change)
        drives = samples.dt[self.index[:, :-1]] * counted, samples.u[self.index[:, :-1]]
        table = in_batches(_path_and_slopes, moving, starts, *drives, sizes=(_BATCH,))
        noise = np.maximum(samples.noise[:read], _LEAST_NOISE)
        sound = (np.abs(table) < _STEEPEST).all(axis=(2, 3))
        table[~sound] = 0
        miss = samples.angles.shortest(samples.x[self.index[:, 1:]] - table[..., 0])[..., :read]
        known = samples.readings[self.index[:, 1:]]
        strays = np.mean((known * miss / noise / _STRAY) ** 2, axis=2)
        root = (counted * sound / (1 + strays))[..., None] * known / noise
        slopes = table[:, :, :read, 1:] * root[..., None]
        slopes = slopes.reshape(len(starts), -1, slopes.shape[3])
        cost = np.sum(counted * np.where(sound, strays / (1 + strays), 1), axis=1)
        pull = slopes.mT @ (miss * root).reshape(len(starts), -1, 1)
        return cost, slopes.mT @ slopes, pull[..., 0]


def polished(
    automaton: Automaton,
    samples: Samples,
    held_out: Samples,
    budget: float,
    rng: np.random.Generator,
) -> Automaton:
    """As it is, unless it is affine, small, nearly right and under noise, and new runs gain."""
    free, size = _free(automaton, samples), samples.x.shape[1]
    is_affine = all(mode.flow.correction is None for mode in automaton.modes)
    if not (samples.settling and is_affine and 0 < len(free) <= _MOST_WEIGHTS):
        return automaton
    steps = int(min(_STEPS, samples.steps_ahead(through_jumps=True).max()))
    most = max(_BATCH, round(_MOST_SLOPES * budget / (steps * size * (len(free) + size))))

    def stretches(samples: Samples, most: int) -> _Stretches:
        ahead = samples.steps_ahead(through_jumps=True)
        begins = np.roll(ahead == 0, 1) | (ahead % steps == 0)
        rows = rng.permutation(np.flatnonzero(begins & (ahead > 0)))[:most]
        length = (ahead[rows] - 1) % steps + 1
        index = rows[:, None] + np.minimum(np.arange(steps + 1), length[:, None])
        return _Stretches(automaton, free, samples, index)

    trials, none = stretches(held_out, _BATCH), np.zeros(len(free))
    if not len(trials.index):
        return automaton
    _, cost = trials.fit(none, weights_too=False)
    if cost > _MISFIT:
        return automaton
    change, _ = stretches(samples, most).fit(none, weights_too=True)
    if trials.fit(change, weights_too=False)[1] < cost:
        return _moved(automaton, jax.device_put(free), single(change))
    return automaton
