"""A fitted model as its user sees it: in their own units, with their mistakes named."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from chyll.automaton.equations.public import Automaton
from chyll.core.batching import in_batches
from chyll.core.simulator import FAR
from chyll.data.arrays import as_dataset, with_columns
from chyll.data.hints import label_of
from chyll.data.inputs import check_given
from chyll.data.trajectory import Trajectory, finite_array
from chyll.errors import InputError
from chyll.latent.latent import Latent
from chyll.model.equations import system_in
from chyll.model.explaining import model_markup
from chyll.model.file import read_model, write_model
from chyll.model.fitted import Fitted, count_steps
from chyll.model.modes import mode_names, mode_numbers
from chyll.model.rollout import by_name, is_traced, rollout
from chyll.model.scores import score
from chyll.scoring.evaluation import Evaluation
from chyll.scoring.forecasting import long_enough


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Made by `chyll.fit` or `chyll.load`."""

    _fitted: Fitted

    def __repr__(self) -> str:
        driven = f" driven by {self.input_names}" if self.input_names else ""
        return f"<chyll model of {self.state_names}{driven}, held-out MSE {self.held_out.mse:.3g}>"

    @property
    def state_names(self) -> list[str]:
        return self._fitted.state_names

    @property
    def input_names(self) -> list[str]:
        return self._fitted.input_names

    @property
    def held_out(self) -> Evaluation:
        """The scores on runs that it was not trained on."""
        return self._fitted.held_out

    @property
    def history(self) -> int:
        """The number of rows that a forecast needs."""
        return self._fitted.predictor.history

    @property
    def route(self) -> str:
        """The one that predictions follow: "automaton", "latent" or "direct"."""
        return self._fitted.predictor.route

    @cached_property
    def automaton(self) -> Automaton | None:
        """Its modes, guards and resets as equations, if it has learned any."""
        system = system_in(self._fitted)
        return Automaton(system) if system else None

    def _repr_html_(self) -> str | None:
        return model_markup(self)

    def predict(self, x0: Any, t: Any, u: Any = None, *, refine: bool = True) -> np.ndarray:
        """The states at the increasing times `t`, given the state `x0` at `t[0]`.

        A start (n,) gives (T, n), and starts (N, n) give (N, T, n). With several starts, `t` is
        one vector for all or a row for each. Row k of the inputs `u`, (T, m) or (T - 1, m), holds
        from `t[k]` to `t[k + 1]`; several starts share one table or have one each.
        `refine` is as in `decode`, and matters only if predictions follow the latent flow.
        """
        fitted, request = self._fitted, self._fitted.asking.from_states(x0, t, u)
        if self.route == "latent" and not refine:
            fitted = fitted.following(replace(fitted.latent, refinements=0))
        return request.answer(fitted.forecast(*request.arrays))

    def rollout(self, x0: Any, t: Any, u: Any = None) -> Array:
        """As `predict`, in pure JAX: open to `jit`, `vmap`, and gradients through the jumps.

        It gives no warnings, and NaN for traced values that `predict` would refuse.
        """
        return rollout(self._fitted, x0, t, u)

    def forecast(self, past: Any, t: Any, u: Any = None) -> np.ndarray:
        """The columns (T, n) at the increasing times `t`, from the last `history` rows of `past`.

        `past` is a Trajectory that ends at `t[0]`, with its own inputs. `u` is as in `predict`.
        """
        return self._fitted.forecast(*self._fitted.asking.from_past(past, t, u).arrays)[0]

    def predict_interval(
        self, x0: Any, t: Any, u: Any = None, *, level: float = 0.9
    ) -> tuple[np.ndarray, np.ndarray]:
        """The bounds (low, high) between which the share `level` of recorded values should lie.

        The arguments and shapes are those of `predict`, or of `forecast` if `x0` is a past.
        """
        level, request = _checked_level(level), self._fitted.asking.from_either(x0, t, u)
        path = self._fitted.forecast(*request.arrays)
        low, high = self._fitted.intervals(level, path, *request.arrays)
        return request.answer(low), request.answer(high)

    def predict_events(self, x0: Any, t: Any, u: Any = None, *, level: float = 0.9) -> Any:
        """The jumps and switches in `t`, as a list of Events; for several starts, a list each.

        The arguments are those of `predict_interval`, and `level` is that of the times' bounds.
        """
        level, request = _checked_level(level), self._fitted.asking.from_either(x0, t, u)
        self._fitted.forecast(*request.arrays)  # for its checks and warnings
        events = self._fitted.timing.events(level, request.start, *request.arrays)
        return request.answer(events)

    def find_modes(self, run: Any) -> np.ndarray:
        """The name of the mode (T,) at each row of a recorded run, judged by all its rows."""
        fitted = self._fitted
        if not (names := mode_names(fitted.predictor)):
            raise InputError(
                f"This model was fitted with route={self.route!r}, so it has no modes. "
                "Fit it with route='auto' or route='automaton' (--route)."
            )
        run = fitted.asking.checked_run(run)
        if (column := fitted.settings.get("mode_column")) in self.state_names:
            return np.array(list(map(label_of, run.x[:, self.state_names.index(column)].tolist())))
        return np.array(names)[mode_numbers(fitted.predictor, run)]

    def encode(self, x: Any) -> Any:
        """States (..., n) as latent codes (..., m). The two ends of a jump get the same code.

        A model with history takes a Trajectory, and gives the code at its last row.
        """
        latent, predictor = self._fitted.latent, self._fitted.predictor
        if self.history > 1 or isinstance(x, Trajectory):
            return _apply(Latent.init, latent, self._fitted.start(x))
        x = by_name(x, self.state_names, "x")
        x = predictor.angles.wrap(_with_width(x, "x", len(self.state_names)))
        return _apply(Latent.init, latent, predictor.scaling.to_standard(x))

    def decode(self, z: Any, *, refine: bool = True) -> Any:
        """The states (..., n) whose codes are nearest to `z` (..., m).

        Without `refine`, they are the decoder network's guess, with no search.
        """
        latent = self._fitted.latent if refine else replace(self._fitted.latent, refinements=0)
        x = _apply(Latent.decode, latent, _with_width(z, "z", latent.codes.shape[1]))
        return self._fitted.predictor.scaling.to_user(x)[..., : len(self.state_names)]

    def step(self, z: Any, dt: Any, u: Any = None) -> Array:
        """The codes `z` (..., m) after `dt` seconds of the latent flow. Pure JAX, differentiable.

        A plain number `dt` is cut into as many steps as it needs. A traced one is taken in one
        step, and should not exceed a few samples. The inputs `u` (..., inputs) hold throughout.
        """
        latent, unit = self._fitted.latent, self._fitted.predictor.scaling.time_unit
        z, parts = _with_width(z, "z", latent.codes.shape[1]), 1
        if jnp.shape(dt) != ():
            raise InputError(f"dt has shape {jnp.shape(dt)}. Give one number of seconds.")
        if not isinstance(dt, jax.core.Tracer):
            dt = finite_array(dt, "dt")
            parts = max(count_steps(np.abs([dt]), self._fitted.settings["sample_step"]), 1)
        part = jnp.asarray(dt / unit / parts, jnp.float32)
        held = self._held(u, z.shape[:-1])
        return _step(latent, jnp.asarray(z, jnp.float32), part, held, parts)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which replaces any earlier one only once it is whole."""
        write_model(self._fitted, Path(path))

    def _held(self, u: Any, batch: tuple[int, ...]) -> Array:
        """In standard units, one row for each code."""
        check_given(u, self.input_names)
        shape = (*batch, len(self.input_names))
        if u is None:
            return jnp.zeros(shape, jnp.float32)
        if not is_traced(u := by_name(u, self.input_names, "u")):
            u = finite_array(u, "u")
        elif isinstance(u, list | tuple):
            u = jnp.asarray(u)
        if shape[-1] == 1 and u.shape in ((), batch):
            u = u[..., None]
        if u.shape not in (shape, shape[-1:]):
            raise InputError(
                f"u has shape {u.shape}, but the inputs are {self.input_names}. Give {shape[-1:]}"
                + (f", or {shape} for one row a code." if batch else ".")
            )
        standard = self._fitted.predictor.scaling.standard_inputs(u)
        return jnp.broadcast_to(jnp.asarray(standard, jnp.float32), shape)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file. It holds numbers and JSON only, so no code is run."""
    return Model(read_model(Path(path)))


def evaluate(model: Model, data: Any, *, t: Any = None, u: Any = None) -> Evaluation:
    """Predict each run of `data` from its first state, or its first rows if the model has history.

    Arrays need their times, `t`, and any inputs, `u`.
    """
    fitted = parts_of(model)
    data = with_columns(as_dataset(data, t, u), model.state_names, model.input_names)
    runs = long_enough(data, model.history)
    return score(runs, fitted.forecast, model.state_names, fitted.predictor, fitted.memory)


def parts_of(model: Any) -> Fitted:
    """The one way into a Model for the rest of chyll."""
    if not isinstance(model, Model):
        kind = type(model).__name__
        raise InputError(f"The model is a {kind}. Give one from chyll.fit or chyll.load.")
    return model._fitted


def _apply(function: Any, latent: Latent, values: Any) -> Any:
    rows = values.reshape(-1, values.shape[-1])
    if is_traced(values):
        result: Any = jax.vmap(function, (None, 0))(latent, rows.astype(jnp.float32))
    else:
        result = in_batches(function, latent, np.clip(rows, -FAR, FAR))
    return result.reshape(*values.shape[:-1], result.shape[-1])


def _checked_level(level: Any) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(f"level={level!r} is not a share between 0 and 1. For 90%, give 0.9.")
    return float(level)


def _with_width(values: Any, name: str, width: int) -> Any:
    if not isinstance(values, jax.core.Tracer):
        values = finite_array(values, name)
    if values.shape[-1:] != (width,):
        raise InputError(f"{name} has shape {values.shape}. Its last axis must have size {width}.")
    return values


@jax.jit(static_argnums=4)
def _step(latent: Latent, z: Array, dt: Array, u: Array, parts: int) -> Array:
    return jax.lax.fori_loop(0, parts, lambda _, z: latent.step(z, dt, u)[0], z)
