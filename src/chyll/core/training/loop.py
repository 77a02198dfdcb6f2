"""The one training loop. What it trains, and on what, is a `Stage`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from chyll.core.kernel import ASIDE
from chyll.core.maps import Network, single
from chyll.core.training import soap
from chyll.core.training.devices import side_by_side
from chyll.core.training.monitor import Monitor
from chyll.errors import TrainingError

Part = TypeVar("Part")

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

    def weight_at(self, done: np.ndarray) -> np.ndarray:
        growth = (self.final_weight or self.weight) / self.weight
        return self.weight * growth ** np.minimum(done / self.ramp, 1)


@dataclass(frozen=True)
class Stage:
    """`sampler(data, rng)` draws the batch on which each of the `terms` is evaluated.

    If they have work in common, they get `shared(part, batch)` in its place.
    """

    name: str
    sampler: Callable[[Any, np.random.Generator], Any]
    terms: tuple[Term, ...]
    updates: int
    peak_rate: float
    optimiser: str = "soap"
    shared: Callable[[Any, Any], Any] | None = None


class _Standing(NamedTuple):
    """All that is needed to go on: each member's networks and moments, and the losses."""

    states: list[Any]
    losses: np.ndarray  # the mean of each call, and NaN for those to come
    recoveries: np.ndarray


def train(
    parts: Sequence[Part],
    stage: Stage,
    data: Sequence[Any],
    rng: np.random.Generator,
    monitor: Monitor,
) -> list[Part]:
    """Fit parts of like shapes side by side, each to its own `data`.

    Updates that end in non-finite numbers are undone, and retried at a lower rate.
    """
    seed = int(rng.integers(2**63))
    starts, rests = zip(*(_start(part, stage) for part in parts), strict=True)
    calls = max(1, round(stage.updates / UPDATES_PER_CALL))
    schedule = np.linspace(0, 1, calls * UPDATES_PER_CALL + 2)[1:-1].reshape(calls, -1)
    fresh = _Standing(list(starts), np.full(calls, np.nan), np.array(0))
    now = _recalled(monitor, f"{stage.name} {seed}", fresh)

    @lru_cache(1)
    def batches(call: int, recoveries: int) -> list[Any]:
        rng = np.random.default_rng([seed, call, recoveries])  # so that no stream need be saved
        return [_draw(stage, own, rng) for own in data]

    monitor.progress.advance(UPDATES_PER_CALL * int(np.isfinite(now.losses).sum()))
    while (call := int(np.isfinite(now.losses).sum())) < calls and not monitor.stop.is_set():
        recoveries = int(now.recoveries)
        members = list(zip(now.states, rests, batches(call, recoveries), strict=True))
        results = _updated(members, stage, schedule[call], 3.0**-recoveries)
        batches(call + 1, recoveries)  # while the updates run
        loss = np.mean([np.asarray(losses, np.float64) for _, losses in results])
        if np.isfinite(loss) and _is_finite(results):
            losses = np.where(np.arange(calls) == call, loss, now.losses)
            refresh = getattr(_optimiser(stage.optimiser), "refresh", lambda moments: moments)
            states = [(networks, refresh(moments)) for (networks, moments), _ in results]
            now = now._replace(states=states, losses=losses)
            monitor.progress.advance(UPDATES_PER_CALL)
        elif recoveries < _MOST_RECOVERIES:
            now = now._replace(recoveries=np.array(recoveries + 1))
        else:
            raise TrainingError(
                f"Training diverged in the stage {stage.name!r}, at lower rates too. "
                "Look for extreme outliers in the data, or try another seed."
            )
        if monitor.checkpoint:
            monitor.checkpoint.record(f"{stage.name} {seed}", jax.tree.leaves(now))
    monitor.curves.setdefault(stage.name, []).extend(float(f"{v:.4g}") for v in now.losses[:call])
    return [
        eqx.combine(jax.tree.map(single, networks), rest, is_leaf=_is_network)
        for (networks, _), rest in zip(now.states, rests, strict=True)
    ]


def compile_ahead(part: Any, stage: Stage, data: Any, monitor: Monitor) -> None:
    """Have `train` ready for parts and batches of these shapes, whatever their values."""
    if monitor.stop.is_set():
        return
    member = *_start(part, stage), _draw(stage, data, np.random.default_rng(0))
    _updated([member], stage, np.zeros(UPDATES_PER_CALL), 0.0)


def _recalled(monitor: Monitor, key: str, fresh: _Standing) -> _Standing:
    leaves, structure = jax.tree.flatten(fresh)
    saved = monitor.checkpoint.recall(key, len(leaves)) if monitor.checkpoint else None
    return fresh if saved is None else jax.tree.unflatten(structure, saved)


def _optimiser(name: str) -> Any:
    if name == "soap":
        return soap
    import optax  # slow to import, and no default fit uses it

    return optax.chain(optax.clip_by_global_norm(1), optax.scale_by_adam())


def _is_network(node: Any) -> bool:
    return isinstance(node, Network)


def _is_finite(tree: Any) -> bool:
    return all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(tree))


def _rates(done: np.ndarray, peak: float) -> np.ndarray:
    return peak * np.minimum(done / _WARM_UP, 1) * (1 + np.cos(np.pi * done)) / 2


def _start(part: Any, stage: Stage) -> tuple[Any, Any]:
    networks, rest = eqx.partition(part, _is_network, is_leaf=_is_network)
    return (networks, _optimiser(stage.optimiser).init(networks)), rest


def _draw(stage: Stage, data: Any, rng: np.random.Generator) -> Any:
    batches = [stage.sampler(data, rng) for _ in range(UPDATES_PER_CALL)]
    return jax.tree.map(lambda *parts: np.array(parts, np.float32), *batches)


def _updated(members: list[Any], stage: Stage, done: np.ndarray, caution: float) -> list[Any]:
    losses = tuple(term.loss for term in stage.terms)
    weights = single(np.transpose([term.weight_at(done) for term in stage.terms]))
    rates = single(_rates(done, caution * stage.peak_rate))
    return side_by_side(_run, members, losses, stage.shared, weights, rates, stage.optimiser)


# Unlike Equinox's, this jit returns before the work is done.
@jax.jit(static_argnums=(1, 2, 5), compiler_options=ASIDE)
def _run(
    member: Any, losses: tuple, shared: Any, weights: Array, rates: Array, optimiser: str
) -> tuple[Any, Array]:
    """The state after the updates, and the loss at each."""
    state, rest, batches = member

    def objective(networks: Any, batch: Any, weights: Array) -> Array:
        part = eqx.combine(networks, rest, is_leaf=_is_network)
        batch = shared(part, batch) if shared else batch
        return weights @ jnp.stack([loss(part, batch) for loss in losses])

    def update(state: Any, inputs: Any) -> tuple[Any, Array]:
        networks, moments = state
        batch, weights, rate = inputs
        loss, grads = jax.value_and_grad(objective)(networks, batch, weights)
        steps, moments = _optimiser(optimiser).update(grads, moments)
        return (jax.tree.map(lambda w, step: w - rate * step, networks, steps), moments), loss

    return jax.lax.scan(update, state, (batches, weights, rates))
