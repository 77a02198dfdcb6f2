"""A flow that is affine but for a few terms, and the sensors that read its state.

Every array may have further axes at its end, along which a learner tries many values at once.
Hence the products are written out as sums. A point is a state, the inputs and a one.
"""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

Values = Array | np.ndarray  # NumPy's while they are being learned

_HALVINGS, _ORDER = 4, 4  # of the matrix exponential
_LEAST_SOFTNESS = 1e-6


class Law(eqx.Module):
    """The velocity is `linear` in the point, plus a multiple of each term's `effect`.

    That is its factor times a cubic of its argument, with the coefficients `shapes` and no
    constant. Both are affine in the point, and level off at their `limits`: the argument's lower
    and upper, then the factor's. A limit that the motion reaches is a switch.
    """

    linear: Values  # (point, n)
    arguments: Values  # (point, terms)
    factors: Values  # (point, terms)
    shapes: Values  # (3, terms)
    limits: Values  # (4, terms)
    effects: Values  # (terms, n)

    def transition(self, dt: Any) -> Any:
        """(point, n): from a point to how far the linear part moves its state in `dt`."""
        size, small = self.linear.shape[1], self.linear * (dt / 2**_HALVINGS)

        def after(left: Any, right: Any) -> Any:
            return (left[:, :size, None] * right[None, :size]).sum(axis=1)

        move = small
        for power in range(_ORDER, 1, -1):
            move = small + after(move, small) / power
        for _ in range(_HALVINGS):
            move = 2 * move + after(move, move)
        return move

    def step(self, transition: Array, x: Array, dt: Array, u: Array) -> tuple[Array, Array]:
        """Half of the terms' effect comes on each side of the linear flow (Strang's splitting).

        The arguments at the end go with the state.
        """
        x = self._kicked(x, dt / 2, u)[0]
        return self._kicked(x + _at_point(transition, x, u), dt / 2, u)

    def _kicked(self, x: Array, dt: Array, u: Array) -> tuple[Array, Array]:
        """A term that drives its own argument back is taken at that one's mean over the step.

        So it is stable however stiff it is: a steep hinge is a stop, and a steep ramp is friction.
        """
        if not len(self.effects):
            return x, x[:0]
        (first, second, third), limits = self.shapes, self.limits
        factor = jnp.clip(_at_point(self.factors, x, u), limits[2], limits[3]) * dt
        back = -jnp.sum(self.arguments[: len(x)] * self.effects.swapaxes(0, 1), axis=0) * first
        decay, argument = jnp.maximum(back * factor, 0), _at_point(self.arguments, x, u)
        argument *= (2 + decay) / (2 + decay * (2 + decay))
        held = jnp.clip(argument, limits[0], limits[1])
        sizes = factor * held * (first + held * (second + held * third))
        return x + jnp.sum(self.effects * sizes[:, None], axis=0), argument


class Sensors(eqx.Module):
    """Each reads one of the first states, within its `ranges` (2, r).

    One that is `folded` reads the distance from its `centre`, rounded off by its `softness`.
    """

    folded: Values
    centre: Values
    softness: Values
    ranges: Values

    def __call__(self, x: Any) -> Any:
        """From those states alone, in a NumPy or JAX array."""
        xp = x.__array_namespace__()
        distance = xp.sqrt((x - self.centre) ** 2 + self.softness**2 + _LEAST_SOFTNESS**2)
        return xp.clip(xp.where(self.folded > 0, self.centre + distance, x), *self.ranges)


def _at_point(weights: Any, x: Array, u: Array) -> Array:
    return sum((weights[k] * entry for k, entry in enumerate([*x, *u])), weights[-1])
