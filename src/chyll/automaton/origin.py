"""Find the start of a free run from a few recorded rows, hidden states and all."""

from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from chyll.core.maps import affine, joined, product, solve_definite

_DESCENTS = 10


class Origin(eqx.Module):
    """What is known of a state before the readings, which a free run will miss by about `misfit`.

    Usual states have a `whitened` image of unit size. The `anchors` are some of them, and `guess`
    is the affine map to a state from the columns and their rates.
    """

    whitened: Float[Array, "_ size"]
    anchors: Float[Array, "_ size"]
    guess: Float[Array, "_ size"]
    misfit: Float[Array, " recorded"]

    def best_run(self, follow: Callable[..., tuple], starts: Array, modes: Any = None) -> Any:
        """`follow` takes a start and its mode to the run's misses and a result. The best is kept.

        Gauss-Newton moves each of the `starts`, with a pull towards the usual states.
        """

        def misses(start: Array, mode: Any) -> tuple[Array, tuple]:
            unmet, result = follow(start, mode)
            miss = joined((unmet / self.misfit).ravel(), affine(self.whitened, start))
            return miss, (miss, result)

        def descend(carry: tuple, mode: Any) -> tuple:
            start, move, cost, result = carry
            slopes, (miss, found) = jax.jacfwd(misses, has_aux=True)(start + move, mode)
            normal = product(slopes.T, slopes)
            normal += 1e-6 * jnp.diag(jnp.diag(normal))
            newton = -solve_definite(normal, product(slopes.T, miss[:, None]))[:, 0]
            taken = start + move, newton, jnp.sum(miss**2), found
            pick = partial(jnp.where, taken[2] < cost)
            return jax.tree.map(pick, taken, (start, move / 3, cost, result))

        def best_from(start: Array, mode: Any) -> tuple:
            shapes = jax.eval_shape(follow, start, mode)[1]
            blank = jax.tree.map(lambda own: jnp.zeros(own.shape, own.dtype), shapes)
            carry = start, 0 * start, jnp.inf + start[0], blank
            return jax.lax.fori_loop(0, _DESCENTS, lambda _, own: descend(own, mode), carry)[2:]

        costs, results = jax.vmap(best_from)(starts, modes)
        return jax.tree.map(lambda own: own[jnp.argmin(costs)], results)
