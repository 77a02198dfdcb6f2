"""A model as a planner needs it: many short rollouts, cheaply, inside one compiled function."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.data.scaling import Scaling
from chyll.model.chart import Chart
from chyll.model.maps import Network, single
from chyll.model.predictor import Predictor
from chyll.model.rollout import step_counts

_COARSER = 2  # a plan is soon replaced, so it may take longer steps than a prediction does


class Plant(eqx.Module):
    """`dynamics.advance` steps standard states, or their codes if there is an `encoder`.

    Without a `decoder`, a code begins with the state.
    `states` and `inputs` hold a mean and a deviation for each of the user's columns. A control
    step is `parts` steps of `step`, in standard time.
    """

    dynamics: Any
    encoder: Callable[[Array], Array] | None
    decoder: Network | None
    states: Float[Array, "2 n"]
    inputs: Float[Array, "2 m"]
    step: Float[Array, ""]
    parts: int = eqx.field(static=True)

    def __call__(
        self, start: Float[Array, " full"], u: Float[Array, "steps plans m"]
    ) -> Float[Array, "steps plans n"]:
        """The states after each step of each plan. Only `start` is in standard units."""
        dt = jnp.full((u.shape[1], 1), self.step)

        def control_step(z: Array, u: Array) -> tuple[Array, Array]:
            def part(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
                return ends[1], self.dynamics.advance(ends[1], dt, u)

            last, z = jax.lax.fori_loop(0, self.parts, part, (z, z))
            is_chart = isinstance(self.dynamics, Chart)
            return z, self.dynamics.mid_jump(last, z, dt, u) if is_chart else z

        z = start if self.encoder is None else self.encoder(start)
        held = (u - self.inputs[0]) / self.inputs[1]
        path = jax.lax.scan(control_step, jnp.tile(z, (u.shape[1], 1)), held)[1]
        x = path if self.decoder is None else self.decoder(path)
        return x[..., : self.states.shape[1]] * self.states[1] + self.states[0]


def new_plant(
    dynamics: Any,
    scaling: Scaling,
    dt: float,
    largest_step: float,
    *,
    encoder: Callable[[Array], Array] | None = None,
    decoder: Network | None = None,
    columns: int | None = None,
) -> Plant:
    """`dt` is in seconds, `largest_step` in standard time. Costs see the first `columns`."""
    interval = dt / scaling.time_unit
    parts = int(step_counts(np.array([interval]), largest_step)[0])
    states = single([scaling.mean[:columns], scaling.deviation[:columns]])
    inputs = single([scaling.input_mean, scaling.input_deviation])
    return Plant(dynamics, encoder, decoder, states, inputs, single(interval / parts), parts)


def plant_of(predictor: Predictor, dt: float) -> Plant:
    """Along the predictor's own route. Codes are decoded by the network alone, with no search."""
    learned, scaling, columns = predictor.dynamics, predictor.scaling, len(predictor.angles.period)
    if learned.route == "chart" or learned.embedding is None:
        return new_plant(learned.chart, scaling, dt, _COARSER * learned.chart_step, columns=columns)
    latent, decoder = learned.embedding.latent, learned.embedding.decoder.direct
    coders: dict[str, Any] = {"encoder": latent.encoder, "decoder": decoder}
    return new_plant(latent, scaling, dt, learned.latent_step, columns=columns, **coders)
