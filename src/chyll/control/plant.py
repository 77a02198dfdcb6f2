"""A model as a planner needs it: many short rollouts, cheaply, inside one compiled function."""

from dataclasses import replace

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from chyll.automaton.automaton import Automaton
from chyll.automaton.piecewise import Piecewise
from chyll.automaton.written import Written
from chyll.core.delay import Delayed
from chyll.core.dynamics import Dynamics
from chyll.core.maps import single
from chyll.core.simulator import step_counts
from chyll.data.scaling import Scaling
from chyll.latent.latent import Latent
from chyll.model.predictor import Predictor

_COARSER = 2  # a plan is soon replaced, so it may take longer steps than a prediction does


class Plant(eqx.Module):
    """`states` and `inputs` hold a mean and a deviation for each of the user's columns.

    A control step is `parts` steps of `step`, in standard time. One that `remembers` the past
    starts from an internal state, and not from the full one.
    """

    dynamics: Dynamics
    states: Float[Array, "2 n"]
    inputs: Float[Array, "2 m"]
    step: Float[Array, ""]
    parts: int = eqx.field(static=True)
    remembers: bool = eqx.field(static=True, default=False)

    def __call__(
        self, start: Float[Array, " full"], u: Float[Array, "steps plans m"]
    ) -> Float[Array, "steps plans n"]:
        """The states after each step of each plan. Only `start` is in standard units."""
        dynamics = self.dynamics
        first = start if self.remembers else dynamics.init(start)

        def control_step(state: Array, u: Array) -> tuple[Array, Array]:
            def part(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
                return ends[1], dynamics.step(ends[1], self.step, u)[0]

            last, state = jax.lax.fori_loop(0, self.parts, part, (state, state))
            if isinstance(dynamics, Automaton):
                return state, dynamics.mid_jump(last, state, self.step, u)
            return state, dynamics.output(state)

        def path(plan: Array) -> Array:
            return jax.lax.scan(control_step, first, plan)[1]

        x = jax.vmap(path, 1, 1)((u - self.inputs[0]) / self.inputs[1])
        return x[..., : self.states.shape[1]] * self.states[1] + self.states[0]


def new_plant(dynamics: Dynamics, scaling: Scaling, dt: float, columns: int | None = None) -> Plant:
    """`dt` is in seconds. Costs see the first `columns`."""
    interval = dt / scaling.time_unit
    parts = int(step_counts(np.array(interval), float(dynamics.largest_step)))
    states = single([scaling.mean[:columns], scaling.deviation[:columns]])
    inputs = single([scaling.input_mean, scaling.input_deviation])
    return Plant(dynamics, states, inputs, single(interval / parts), parts)


def plant_of(predictor: Predictor, dt: float) -> Plant:
    """Along the predictor's own route. Codes are decoded by the network alone, with no search."""
    dynamics = predictor.dynamics
    if isinstance(dynamics, Latent):
        dynamics = replace(dynamics, refinements=0)
    elif isinstance(dynamics, Automaton | Written):
        dynamics = replace(dynamics, largest_step=single(_COARSER * float(dynamics.largest_step)))
    plant = new_plant(
        predictor.delaying(dynamics), predictor.scaling, dt, len(predictor.angles.period)
    )
    return replace(plant, remembers=isinstance(plant.dynamics, Piecewise | Written | Delayed))
