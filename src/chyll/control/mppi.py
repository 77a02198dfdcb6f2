"""The planner as its user sees it: in their own units, with their mistakes named."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify

from chyll.control.planning import improve, new_search
from chyll.control.plant import Plant, plant_of
from chyll.core.batching import in_batches
from chyll.data.naming import in_order
from chyll.data.trajectory import Trajectory, finite_array
from chyll.errors import InputError, whole_number
from chyll.model.filtering import Estimate, internal_state
from chyll.model.model import Model, parts_of
from chyll.model.novelty import far_input

_COLD_ROUNDS = 4  # planning steps for the first command, which has no plan to start from
_MOST_STEPS = 2000
_MOST_SAMPLES = 100_000
_MOST_PARTS = 1000


class MPPI:
    """Model predictive path integral control of a model that was fitted with inputs.

    Args:
        model: From `chyll.fit` or `chyll.load`.
        cost: `cost(x, u)`, a scalar in jax.numpy, of an input and the state that it leads to.
            It gets any `params` of `command` as a third argument.
        u_min, u_max: The bounds: one number for all inputs, or one for each.
        horizon: How far to plan ahead, in seconds.
        dt: The seconds between commands; by default, those between the training samples.
        samples: The plans that are tried at each command.
        noise: The largest deviation of their noise; by default, half the span of the bounds.
        temperature: In units of the cost summed over the horizon. By default it is set anew at
            each command, so that the unit of the cost does not matter.
        seed: The same seed and states give the same commands.

    Attributes:
        effective_samples: How many plans the last command was in effect a mean of.
    """

    def __init__(
        self,
        model: Any,
        cost: Callable[..., Any],
        *,
        u_min: Any,
        u_max: Any,
        horizon: float,
        dt: float | None = None,
        samples: int = 256,
        noise: Any = None,
        temperature: float | None = None,
        seed: int = 0,
    ) -> None:
        if not callable(cost):
            raise InputError(f"cost={cost!r} is no function. Give one such as lambda x, u: x @ x.")
        if dt is None and isinstance(model, Model):
            dt = parts_of(model).settings["sample_step"]
        self._model, self._cost = model, cost
        self._plant = _plant(model, dt)
        steps = round(_positive(horizon, "horizon") / _positive(dt, "dt"))
        if not 1 <= steps <= _MOST_STEPS:
            raise InputError(
                f"horizon={horizon} s is {steps} steps of dt={dt} s. Give a horizon in seconds, "
                f"of 1 to {_MOST_STEPS} steps."
            )
        self._low, self._high = self._each(u_min, "u_min"), self._each(u_max, "u_max")
        if (self._low > self._high).any():
            raise InputError(f"u_min={u_min} is above u_max={u_max}. Swap them.")
        if isinstance(model, Model):
            bounds = parts_of(model).predictor.inputs(np.array([[self._low, self._high]]))
            if remark := far_input(parts_of(model).memory, bounds, model.input_names):
                warnings.warn(f"{remark} See u_min and u_max.", stacklevel=2)
        spread = (self._high - self._low) / 2 if noise is None else self._each(noise, "noise")
        if (spread < 0).any():
            raise InputError(f"noise={noise} is negative. Give a deviation in the inputs' units.")
        self._search = new_search(
            self._low,
            self._high,
            spread,
            whole_number(samples, "samples", 2, _MOST_SAMPLES),
            steps,
            0.0 if temperature is None else _positive(temperature, "temperature"),
        )
        self._seed = whole_number(seed, "seed", 0, 2**31 - 1)
        self._improve = jax.jit(partial(improve, cost))
        self._checked: set[Any] = set()
        self.reset()

    def reset(self) -> None:
        """Forget the plan and start the noise afresh, as for a new episode."""
        self._plan: np.ndarray | None = None
        self._key = jax.random.key(self._seed)
        self.effective_samples: float | None = None

    def command(self, x: Any, params: Any = None) -> np.ndarray:
        """The inputs (m,) to hold for the next `dt`, given the state `x` (n,) now.

        For a model with history, `x` is a Trajectory of the last rows, with their inputs. It
        may also be the estimate of a `Filter` of the same model.
        `params`, numbers or arrays in any nesting, can change with no new compilation.
        """
        if isinstance(x, Estimate):
            plant, start = replace(self._plant, remembers=True), internal_state(x, self._model)
        else:
            plant, start = self._plant, self._start(x)
        start, extra = start.astype(np.float32), self._extra(params)
        plan, key, rounds = self._plan, self._key, 1
        if plan is None:
            rest = np.clip(0, self._low, self._high)
            plan, rounds = np.tile(rest, (self._search.filters.shape[1], 1)), _COLD_ROUNDS
        for _ in range(rounds):
            arguments = plant, self._search, plan.astype(np.float32), key, start, extra
            outcome = self._improve(*arguments)
            if not outcome.any_finite:
                raise InputError(
                    f"All {len(self._search.noise)} rollouts have a non-finite cost or state. "
                    "Check the cost for NaN, or for an infinite penalty that no plan avoids."
                )
            plan, key = np.asarray(outcome.plan), outcome.key
        self._plan, self._key = np.vstack([plan[1:], plan[-1:]]), key
        self.effective_samples = float(outcome.effective_samples)
        return np.clip(plan[0], self._low, self._high)

    def _each(self, values: Any, name: str) -> np.ndarray:
        names, count = getattr(self._model, "input_names", []), self._plant.inputs.shape[1]
        array = finite_array(in_order(values, names, name), name)
        if array.shape not in ((), (1,), (count,)):
            raise InputError(f"{name} has shape {array.shape}. Give one number, or ({count},).")
        return np.broadcast_to(array, count)

    def _start(self, x: Any) -> np.ndarray:
        model, (mean, deviation) = self._model, np.asarray(self._plant.states)
        if isinstance(model, Model) and (model.history > 1 or isinstance(x, Trajectory)):
            return self._after(model, x)
        x = finite_array(in_order(x, getattr(model, "state_names", []), "x"), "x")
        if x.shape != mean.shape and (x.ndim or len(mean) > 1):
            raise InputError(f"x has shape {x.shape}. Give the model's states, {mean.shape}.")
        if isinstance(model, Model):
            return self._after(model, Trajectory(np.zeros(1), x.reshape(1, -1)))
        return (x - mean) / deviation

    def _after(self, model: Model, past: Trajectory) -> np.ndarray:
        fitted, dynamics = parts_of(model), self._plant.dynamics
        if not self._plant.remembers:
            return fitted.start(past)
        rows = fitted.predictor.past(*(part[None] for part in fitted.asking.recent(past)))
        starts = fitted.predictor.observe(rows)
        return in_batches(type(dynamics).init, dynamics, starts, rows, sizes=(1,))[0]

    def _extra(self, params: Any) -> tuple:
        """The cost's further arguments. It is tried out whenever their layout is new."""
        extra = () if params is None else (jax.tree.map(_as_array, params, is_leaf=_is_vector),)
        if (layout := jax.tree.structure(extra)) not in self._checked:
            sizes = self._plant.states.shape[1], self._plant.inputs.shape[1]
            _check_cost(self._cost, *(jnp.zeros(size, jnp.float32) for size in sizes), *extra)
            self._checked.add(layout)
        return extra


def _plant(model: Any, dt: Any) -> Plant:
    """The benchmarks hand in the plants of their rivals."""
    if isinstance(model, Plant):
        return model
    if not parts_of(model).input_names:
        raise InputError(
            "This model was fitted without inputs, so there is nothing to control. Fit it with "
            "u=, or read the data with inputs=."
        )
    plant = plant_of(parts_of(model).predictor, _positive(dt, "dt"))
    if plant.parts > _MOST_PARTS:
        step = parts_of(model).settings["sample_step"]
        raise InputError(
            f"dt={dt} s is far longer than the {step} s between the training "
            "samples. Is it in their unit?"
        )
    return plant


def _check_cost(cost: Callable[..., Any], *arguments: Any) -> None:
    try:
        inspect.signature(cost).bind(*arguments)
    except TypeError as error:
        call = "cost(x, u, params), since" if arguments[2:] else "cost(x, u), since no"
        raise InputError(f"The cost is called as {call} params were given: {error}.") from None
    except ValueError:
        pass  # no signature to check
    sizes = f"x has {len(arguments[0])} entries and u has {len(arguments[1])}"
    try:
        fault, result = jax.jit(checkify.checkify(cost, checkify.index_checks))(*arguments)
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
        raise InputError(
            "The cost cannot be compiled. Write it with jax.numpy instead of numpy or math, "
            "and with jnp.where instead of if."
        ) from error
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"The cost fails where {sizes}: {error}") from error
    if fault.get():  # JAX would silently take the last entry
        raise InputError(f"The cost indexes past the end of an array. Note that {sizes}.")
    if getattr(result, "size", None) != 1:
        raise InputError(
            f"The cost has shape {jax.tree.map(jnp.shape, result)}, not (). Sum its terms."
        )


def _is_vector(node: Any) -> bool:
    return type(node) in (list, tuple) and all(isinstance(item, Real) for item in node)


def _as_array(value: Any) -> np.ndarray:
    """Plain whole numbers become floats, so that a setpoint of 0 and then 0.5 compiles once."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise InputError(f"params holds {value!r}. Give numbers or arrays, in any nesting.")
    is_plain = not hasattr(value, "dtype") and array.dtype.kind == "i"
    return array.astype(float) if is_plain else array


def _positive(value: Any, name: str) -> float:
    array = finite_array(value, name)
    if array.ndim or array <= 0:
        raise InputError(f"{name}={value!r} is not one positive number.")
    return float(array)
