"""The one training loop. What it trains, and on what, is a `Stage`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from chyll.errors import TrainingError
from chyll.model.maps import Network, single
from chyll.training.soap import scale_by_soap

Part = TypeVar("Part")

UPDATES_PER_CALL = 50
_WARM_UP = 0.03
_MOST_RECOVERIES = 4
_OPTIMISERS = {"soap": scale_by_soap, "adam": optax.scale_by_adam}


@dataclass(frozen=True)
class Term:
    """A loss. Its weight moves geometrically to `final_weight` in the first `ramp` of a stage."""

    loss: Callable[[Any, Any], Array]
    weight: float = 1.0
    final_weight: float | None = None
    ramp: float = 1.0

    def weight_at(self, done: np.ndarray) -> np.ndarray:
        growth = (self.final_weight or self.weight) / self.weight
        return self.weight * growth ** np.minimum(done / self.ramp, 1)


@dataclass(frozen=True)
class Stage:
    """`sampler(data, rng)` draws the batch on which each of the `terms` is evaluated."""

    name: str
    sampler: Callable[[Any, np.random.Generator], Any]
    terms: tuple[Term, ...]
    updates: int
    peak_rate: float
    optimiser: str = "soap"


def train(
    part: Part, stage: Stage, data: Any, rng: np.random.Generator, advance: Callable[[int], None]
) -> Part:
    """Fit the networks inside `part`, telling `advance` of the updates made.

    Updates that end in non-finite numbers are undone, and retried at a lower rate.
    """
    state, rest = _start(part, stage)
    calls = max(1, round(stage.updates / UPDATES_PER_CALL))
    schedule = np.linspace(0, 1, calls * UPDATES_PER_CALL + 2)[1:-1]
    batches, recoveries = _draw(stage, data, rng), 0
    for done in schedule.reshape(calls, -1):
        while True:
            trial, finite = _updated(state, rest, stage, batches, done, 3.0**-recoveries)
            batches = _draw(stage, data, rng)  # while the updates run
            if finite:
                break
            recoveries += 1
            if recoveries > _MOST_RECOVERIES:
                raise TrainingError(
                    f"Training diverged in the stage {stage.name!r}, at lower rates too. "
                    "Look for extreme outliers in the data, or try another seed."
                )
        state = trial
        advance(UPDATES_PER_CALL)
    return eqx.combine(state[0], rest, is_leaf=_is_network)


def compile_ahead(part: Any, stage: Stage, data: Any) -> None:
    """Have `train` ready for parts and batches of these shapes, whatever their values."""
    batches = _draw(stage, data, np.random.default_rng(0))
    _updated(*_start(part, stage), stage, batches, np.zeros(UPDATES_PER_CALL), 0.0)


def _is_network(node: Any) -> bool:
    return isinstance(node, Network)


def _optimiser(name: str) -> optax.GradientTransformation:
    return optax.chain(optax.clip_by_global_norm(1.0), _OPTIMISERS[name]())


def _rates(done: np.ndarray, peak: float) -> np.ndarray:
    return peak * np.minimum(done / _WARM_UP, 1) * (1 + np.cos(np.pi * done)) / 2


def _start(part: Any, stage: Stage) -> tuple[Any, Any]:
    networks, rest = eqx.partition(part, _is_network, is_leaf=_is_network)
    return (networks, _optimiser(stage.optimiser).init(networks)), rest


def _draw(stage: Stage, data: Any, rng: np.random.Generator) -> Any:
    batches = [stage.sampler(data, rng) for _ in range(UPDATES_PER_CALL)]
    return jax.tree.map(lambda *parts: single(parts), *batches)


def _updated(
    state: Any, rest: Any, stage: Stage, batches: Any, done: np.ndarray, caution: float
) -> tuple[Any, Array]:
    losses = tuple(term.loss for term in stage.terms)
    weights = single(np.transpose([term.weight_at(done) for term in stage.terms]))
    rates = single(_rates(done, caution * stage.peak_rate))
    return _run(state, rest, batches, losses, weights, rates, stage.optimiser)


@eqx.filter_jit
def _run(
    state: Any, rest: Any, batches: Any, losses: tuple, weights: Array, rates: Array, optimiser: str
) -> tuple[Any, Array]:
    def objective(networks: Any, batch: Any, weights: Array) -> Array:
        part = eqx.combine(networks, rest, is_leaf=_is_network)
        return weights @ jnp.stack([loss(part, batch) for loss in losses])

    def update(state: Any, inputs: Any) -> tuple[Any, Array]:
        networks, moments = state
        batch, weights, rate = inputs
        loss, grads = jax.value_and_grad(objective)(networks, batch, weights)
        steps, moments = _optimiser(optimiser).update(grads, moments)
        return (jax.tree.map(lambda w, step: w - rate * step, networks, steps), moments), loss

    state, values = jax.lax.scan(update, state, (batches, weights, rates))
    sums = [leaf.sum() for leaf in (values, *jax.tree.leaves(state[0]))]
    return state, jnp.isfinite(jnp.stack(sums)).all()
