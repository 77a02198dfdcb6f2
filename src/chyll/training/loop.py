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

Part = TypeVar("Part", bound=eqx.Module)

UPDATES_PER_CALL = 50
_WARM_UP = 0.03
_MOST_RECOVERIES = 4


@dataclass(frozen=True)
class Term:
    """A loss. Its weight moves geometrically to `final_weight` in the first `ramp` of a stage."""

    loss: Callable[[Any, Any], Array]
    weight: float = 1.0
    final_weight: float | None = None
    ramp: float = 1.0

    def weight_at(self, done: Array) -> Array | float:
        if self.final_weight is None:
            return self.weight
        return self.weight * (self.final_weight / self.weight) ** jnp.minimum(done / self.ramp, 1)


@dataclass(frozen=True)
class Stage:
    """`sampler(data, key)` draws the batch on which each of the `terms` is evaluated."""

    name: str
    sampler: Callable[[Any, Array], Any]
    terms: tuple[Term, ...]
    updates: int
    peak_rate: float


def train(
    part: Part, stage: Stage, data: Any, rng: np.random.Generator, advance: Callable[[int], None]
) -> Part:
    """Fit the networks inside `part`, telling `advance` of the updates made.

    Updates that end in non-finite numbers are undone, and retried at a lower rate.
    """
    networks, rest = eqx.partition(part, _is_network, is_leaf=_is_network)
    state = (networks, eqx.filter_jit(_optimiser().init)(networks))
    calls = max(1, round(stage.updates / UPDATES_PER_CALL))
    schedule = np.linspace(0, 1, calls * UPDATES_PER_CALL + 2, dtype=np.float32)[1:-1]
    recoveries = 0
    for done in schedule.reshape(calls, -1):
        while True:
            rates = _rates(done, stage.peak_rate / 3**recoveries)
            seed = jnp.int32(rng.integers(2**31))
            batches = _draw(stage.sampler, data, seed)
            trial, finite = _run(state, rest, batches, stage.terms, single(done), single(rates))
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


def _is_network(node: Any) -> bool:
    return isinstance(node, Network)


def _optimiser() -> optax.GradientTransformation:
    return optax.chain(optax.clip_by_global_norm(1.0), scale_by_soap())


def _rates(done: np.ndarray, peak: float) -> np.ndarray:
    return peak * np.minimum(done / _WARM_UP, 1) * (1 + np.cos(np.pi * done)) / 2


@eqx.filter_jit
def _draw(sampler: Callable[[Any, Array], Any], data: Any, seed: Array) -> Any:
    """Compiled apart from the updates, whose compilation then serves data of any length."""
    keys = jax.random.split(jax.random.key(seed), UPDATES_PER_CALL)
    return jax.vmap(sampler, in_axes=(None, 0))(data, keys)


@eqx.filter_jit
def _run(
    state: Any, rest: Any, batches: Any, terms: tuple[Term, ...], done: Array, rates: Array
) -> tuple[Any, Array]:
    def objective(networks: Any, batch: Any, done: Array) -> Array:
        part = eqx.combine(networks, rest, is_leaf=_is_network)
        return jnp.stack([term.weight_at(done) * term.loss(part, batch) for term in terms]).sum()

    def update(state: Any, inputs: Any) -> tuple[Any, Array]:
        networks, moments = state
        batch, done, rate = inputs
        loss, grads = jax.value_and_grad(objective)(networks, batch, done)
        steps, moments = _optimiser().update(grads, moments)
        return (jax.tree.map(lambda w, step: w - rate * step, networks, steps), moments), loss

    state, losses = jax.lax.scan(update, state, (batches, done, rates))
    sums = [leaf.sum() for leaf in (losses, *jax.tree.leaves(state[0]))]
    return state, jnp.isfinite(jnp.stack(sums)).all()
