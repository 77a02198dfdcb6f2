"""Where inside a step a guard is met."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_PROBES = 8  # intervals of a step in which to look for the guard


class Arc(NamedTuple):
    """The cubic through both ends of a step, with the flow's slopes there."""

    start: Array
    start_slope: Array
    end: Array
    end_slope: Array

    def at(self, share: Array) -> Array:
        chord = self.end - self.start
        bulge = (1 - share) * (self.start_slope - chord) + share * (chord - self.end_slope)
        return self.start + share * (chord + (1 - share) * bulge)

    def meets(self, depth: Callable[[Array], Array]) -> Float[Array, ""]:
        """The share of the step at which a `depth` first rises while above zero.

        Probes bracket it. A Newton step then sharpens it, and by the implicit function theorem
        gives it the true derivative in the state, which carries gradients across the jump.
        """
        places = np.linspace(0, 1, _PROBES + 1, dtype=self.start.dtype)
        probes = jax.lax.stop_gradient(jax.vmap(depth)(jnp.asarray(places)))
        rises = probes[1:] > jnp.maximum(probes[:-1], 0)
        low = jnp.min(jnp.where(rises, places[:-1], 1))
        before, after = (jnp.sum(p * (places[:-1] == low)) for p in (probes[:-1], probes[1:]))
        guess = low + jnp.clip(-before / jnp.maximum(after - before, 1e-30), 0, 1) / _PROBES
        miss, slope = jax.jvp(depth, (guess,), (jnp.ones_like(guess),))
        share = guess - miss / jax.lax.stop_gradient(jnp.where(slope > 0, slope, jnp.inf))
        return jnp.where((share >= low) & (share <= low + 1 / _PROBES), share, guess)
