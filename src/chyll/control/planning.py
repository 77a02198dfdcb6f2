"""One step of model predictive path integral control (Williams et al., 2017), in pure JAX."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from chyll.control.plant import Plant
from chyll.core.maps import single

_MEMORIES = (0.0, 0.1, 0.5)  # of the horizon: how long the noise of a third of the plans persists
_RIVALS = 0.1  # the share of the plans that an automatic temperature keeps in the running
_FALL = 6.0  # in log weight, from the best of those to the last


class Search(NamedTuple):
    """Where to look for plans. A `temperature` of zero stands for the automatic one."""

    low: Float[Array, " m"]
    high: Float[Array, " m"]
    noise: Float[Array, "plans m"]
    filters: Float[Array, "memories steps steps"]
    temperature: Float[Array, ""]


class Outcome(NamedTuple):
    plan: Float[Array, "steps m"]
    key: Array
    effective_samples: Float[Array, ""]
    any_finite: Bool[Array, ""]


def new_search(
    low: np.ndarray,
    high: np.ndarray,
    noise: np.ndarray,
    samples: int,
    steps: int,
    temperature: float,
) -> Search:
    """Noise of many sizes both explores and refines. The first plan has none, and is kept as is."""
    sizes = np.linspace(0, 1, samples)
    apart = np.abs(np.arange(steps)[:, None] - np.arange(steps))
    filters = [np.linalg.cholesky(np.exp(-apart / (m * steps + 1e-9))) for m in _MEMORIES]
    return Search(*map(single, (low, high, sizes[:, None] * noise, filters, temperature)))


def improve(
    cost: Callable[..., Any],
    plant: Plant,
    search: Search,
    plan: Float[Array, "steps m"],
    key: Array,
    start: Float[Array, " full"],
    params: tuple,
) -> Outcome:
    """The mean of perturbed plans, each weighted by exp(-cost / temperature)."""
    key, draw = jax.random.split(key)
    plans = jnp.clip(plan[:, None] + _perturbations(search, draw), search.low, search.high)

    def total(plans: Array) -> Array:
        states = plant(start, plans)
        each = jax.vmap(jax.vmap(lambda x, u: jnp.sum(cost(x, u, *params))))(states, plans)
        costs = each.astype(plan.dtype).sum(axis=0)
        finite = jnp.isfinite(costs) & jnp.isfinite(states).all(axis=(0, 2))
        return jnp.where(finite, costs, jnp.inf)

    costs = total(plans)
    weights, finite = plan_weights(costs, search.temperature), jnp.isfinite(costs)
    mean = jnp.einsum("p,spm->sm", weights, plans)
    # The mean of plans that pass either side of a forbidden region may lead into it.
    allowed = jax.lax.cond(
        finite.all(), lambda: True, lambda: jnp.isfinite(total(mean[:, None])[0])
    )
    chosen = jnp.where(allowed, mean, plans[:, jnp.argmin(costs)])
    return Outcome(chosen, key, jnp.where(allowed, 1 / jnp.sum(weights**2), 1), finite.any())


def _perturbations(search: Search, key: Array) -> Float[Array, "steps plans m"]:
    memories, steps, _ = search.filters.shape
    plans, inputs = search.noise.shape
    white = jax.random.normal(key, (steps, -(-plans // memories), memories, inputs), jnp.float32)
    coloured = jnp.einsum("kst,tpkm->spkm", search.filters, white)
    return coloured.reshape(steps, -1, inputs)[:, :plans] * search.noise


def plan_weights(costs: Float[Array, " plans"], temperature: Array) -> Float[Array, " plans"]:
    """The automatic temperature follows the spread of the best costs, whatever their unit."""
    excess = costs - costs.min()
    rivals = -jax.lax.top_k(-excess, max(round(_RIVALS * len(costs)), 2))[0]
    automatic = jnp.max(jnp.where(jnp.isfinite(rivals), rivals, 0)) / _FALL + 1e-30
    return jax.nn.softmax(-excess / jnp.where(temperature > 0, temperature, automatic))
