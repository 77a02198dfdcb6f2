"""What every route is. Predictions, events, plans, filters and exports use nothing else.

Each method is pure JAX, takes one row in standard units, and is batched by `jax.vmap`.
"""

from typing import NamedTuple, Protocol, runtime_checkable

from jaxtyping import Array

from chyll.data.past import Past


class Events(NamedTuple):
    """A slot for each jump that a step may make. The `time` into the step is NaN in unused ones.

    `edge` numbers the edge that was taken, and `speed` is that of the flow on the way to it.
    """

    time: Array
    edge: Array
    speed: Array
    before: Array
    after: Array


@runtime_checkable
class Dynamics(Protocol):
    """An Equinox module whose internal state is one vector of floats."""

    @property
    def largest_step(self) -> Array:
        """The longest `dt` that `step` is meant for."""

    def init(self, x: Array, past: Past | None = None) -> Array:
        """The internal state for the full state `x`, which any one `past` led up to."""

    def step(self, state: Array, dt: Array, u: Array) -> tuple[Array, Events | None]:
        """The internal state after `dt` under the inputs `u`. A smooth route has no events."""

    def output(self, state: Array) -> Array:
        """The full state."""
