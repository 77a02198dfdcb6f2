"""Fit the last layer of a latent field to the ends of long rollouts, by Gauss-Newton steps.

Gradient descent sees a few steps at a time, and leaves a slight bias that adds up over many. Long
rollouts show it plainly, and the field is linear in that layer. This is NumPy, since it takes less
time to run than it would to compile.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from threading import Event

import numpy as np

from chyll.core.maps import Network, rk4, single
from chyll.core.training.batches import Table, draw, window
from chyll.latent.latent import Embedding
from chyll.latent.rollouts import ASTRAY

_STEPS = 60
_FITTED, _CHECKED = 2560, 1024  # rollouts, times the size of a code
_MOST_WEIGHTS = 1400  # the work grows with their cube
_RIDGE, _RIDGES = 1e-4, (0.1, 1, 10)  # the first, and the multiples of the last that are tried
_STEEPEST = 30  # slopes beyond it, as under chaos, hold for no useful step

Layers = Sequence[np.ndarray]


def polished(
    embedding: Embedding,
    table: Table,
    stride: int,
    rounds: int,
    rng: np.random.Generator,
    stop: Event,
) -> Embedding:
    """A step is kept only if other rollouts gain by it. Theirs take up to `stride` samples."""
    encoder, field = (
        list(map(np.asarray, own.layers)) for own in (embedding.encoder, embedding.field)
    )
    if not rounds or field[-1].size > _MOST_WEIGHTS:
        return embedding

    def rollouts(values: int) -> _Rollouts:
        count = values // field[-1].shape[1]
        rows, strides = draw(table.smooth_rows, count, rng), rng.integers(1, stride + 1, count)
        x, dt, u = (own.astype(np.float32) for own in window(table, rows, _STEPS, strides))
        return _Rollouts(_output(encoder, x[0]), _output(encoder, x[-1]), dt, u)

    checks, ridge = rollouts(_CHECKED), _RIDGE
    least = checks.cost(field)
    for _ in range(rounds):
        if stop.is_set():
            break
        gram, pull = rollouts(_FITTED).normal_equations(field)
        unit, ridges = np.eye(len(gram)) * (gram.diagonal().mean() + 1e-30), ridge * np.r_[_RIDGES]
        steps = (np.linalg.solve(gram + own * unit, pull) for own in ridges)
        tried = [[*field[:-1], field[-1] + np.float32(s.reshape(field[-1].shape))] for s in steps]
        costs = list(map(checks.cost, tried))
        if costs[best := int(np.argmin(costs))] < least:
            least, field, ridge = costs[best], tried[best], ridges[best]
        else:
            ridge *= max(_RIDGES) ** 2
    return replace(embedding, field=Network(tuple(map(single, field))))


@dataclass(frozen=True)
class _Rollouts:
    """From the codes `starts`, the steps `dt` under the inputs `u` should lead to the `goals`."""

    starts: np.ndarray
    goals: np.ndarray
    dt: np.ndarray
    u: np.ndarray

    def path(self, field: Layers) -> list[np.ndarray]:
        path = [self.starts]
        for dt, u in zip(self.dt, self.u, strict=True):

            def velocity(z: np.ndarray, u: np.ndarray = u) -> np.ndarray:
                return _output(field, np.hstack([z, u]))

            path.append(rk4(velocity, path[-1], dt).clip(-ASTRAY, ASTRAY))
        return path

    def cost(self, field: Layers) -> float:
        """By their roots, so that a few wild misses do not hide the gain on the rest."""
        return float(np.sqrt(np.linalg.norm(self.goals - self.path(field)[-1], axis=1)).mean())

    def normal_equations(self, field: Layers) -> tuple[np.ndarray, np.ndarray]:
        """Large misses count unsquared. The slopes follow the midpoint rule, which is enough."""
        path = self.path(field)
        misses, unit = self.goals - path[-1], np.eye(len(field[-1].T), dtype=np.float32)
        sizes = np.linalg.norm(misses, axis=1) + 1e-12
        roots = np.maximum(sizes / sizes.mean(), 1)[:, None] ** -0.5
        # How each end moves with the code at a step, from the last step back.
        reach, pushes, features = roots[..., None] * unit, [], []
        for k in reversed(range(len(self.dt))):
            middle, dt = np.hstack([(path[k] + path[k + 1]) / 2, self.u[k]]), self.dt[k, :, None]
            active, slopes = _linearised(field, middle)
            half = dt / 2 * slopes[..., : len(unit)]
            half = unit + half + half @ half / 2
            pushes.append(dt * (reach := (reach @ half).clip(-_STEEPEST, _STEEPEST)))
            features.append(np.hstack([active, np.ones_like(self.dt[k])]))
            reach = reach @ half
        slopes = np.stack(features, axis=2)[:, None] @ np.stack(pushes, axis=2)
        slopes = slopes.reshape(misses.size, -1)
        return (slopes.T @ slopes).astype(np.float64), slopes.T @ (roots * misses).ravel()


def _gated(layer: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The SiLU units of a `layer`, and their sigmoids."""
    x = x @ layer[:-1] + layer[-1]
    with np.errstate(over="ignore"):
        gate = 1 / (1 + np.exp(-x))
    return x * gate, gate


def _output(layers: Layers, x: np.ndarray) -> np.ndarray:
    for layer in layers[:-1]:
        x = _gated(layer, x)[0]
    return x @ layers[-1][:-1] + layers[-1][-1]


def _linearised(layers: Layers, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last hidden units, and the network's slopes (rows, outputs, inputs)."""
    bends = []
    for layer in layers[:-1]:
        x, gate = _gated(layer, x)
        bends.append(gate + x * (1 - gate))
    slopes = layers[-1][:-1].T[:, None]
    for layer, bend in zip(layers[-2::-1], bends[::-1], strict=True):
        slopes = (slopes * bend) @ layer[:-1].T
    return x, slopes.swapaxes(0, 1)
