"""A fitted model as its user sees it: in their own units, with their mistakes named."""

import os
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from chyll.data.inputs import check_given
from chyll.data.trajectory import Trajectory, finite_array
from chyll.errors import InputError
from chyll.model.batching import in_batches
from chyll.model.dynamics import Embedding, decode, encode
from chyll.model.file import read_model, write_model
from chyll.model.intervals import Intervals, calibrate
from chyll.model.novelty import far_input, far_start, runaway
from chyll.model.predictor import Predictor
from chyll.model.requests import Asking
from chyll.model.rollout import FAR, step_counts
from chyll.model.timing import Timing, calibrate_timing
from chyll.model.trials import Trials
from chyll.scoring.evaluation import Evaluation
from chyll.scoring.rivals import Memory

MOST_STEPS = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Made by `chyll.fit` or `chyll.load`. `held_out` scores it on runs it was not trained on."""

    state_names: list[str]
    input_names: list[str]
    held_out: Evaluation
    _settings: dict[str, Any]
    _predictor: Predictor
    _memory: Memory
    _reach: float  # the distance from the training states, in deviations, that counts as far
    _others: tuple[Predictor, ...]  # the rest of an ensemble
    _trials: Trials | None  # a file of format 1 has none
    _curves: dict[str, list[float]]  # for each stage of training, the loss as it went on

    def __repr__(self) -> str:
        driven = f" driven by {self.input_names}" if self.input_names else ""
        return f"<chyll model of {self.state_names}{driven}, held-out MSE {self.held_out.mse:.3g}>"

    @property
    def history(self) -> int:
        """The number of rows that a forecast needs."""
        return self._predictor.history

    def predict(self, x0: Any, t: Any, u: Any = None, *, refine: bool = True) -> np.ndarray:
        """The states at the increasing times `t`, given the state `x0` at `t[0]`.

        A start (n,) gives (T, n), and starts (N, n) give (N, T, n). With several starts, `t` is
        one vector for all or a row for each. Row k of the inputs `u`, (T, m) or (T - 1, m), holds
        from `t[k]` to `t[k + 1]`; several starts share one table or have one each.
        `refine` is as in `decode`, and matters only if predictions follow the latent flow.
        """
        request = self._asking.from_states(x0, t, u)
        return request.answer((self if refine else self._unrefined())._forecast(*request.arrays))

    def forecast(self, past: Any, t: Any, u: Any = None) -> np.ndarray:
        """The columns (T, n) at the increasing times `t`, from the last `history` rows of `past`.

        `past` is a Trajectory that ends at `t[0]`, with its own inputs. `u` is as in `predict`.
        """
        return self._forecast(*self._asking.from_past(past, t, u).arrays)[0]

    def predict_interval(
        self, x0: Any, t: Any, u: Any = None, *, level: float = 0.9
    ) -> tuple[np.ndarray, np.ndarray]:
        """The bounds (low, high) between which the share `level` of recorded values should lie.

        The arguments and shapes are those of `predict`, or of `forecast` if `x0` is a past.
        """
        level, request = _checked_level(level), self._asking.from_either(x0, t, u)
        low, high = self._intervals(level, self._forecast(*request.arrays), *request.arrays)
        return request.answer(low), request.answer(high)

    def predict_events(self, x0: Any, t: Any, u: Any = None, *, level: float = 0.9) -> Any:
        """The jumps from `t[0]` to `t[-1]`, as a list of Events; for several starts, a list each.

        The arguments are those of `predict_interval`, and `level` is that of the times' bounds.
        """
        level, request = _checked_level(level), self._asking.from_either(x0, t, u)
        self._forecast(*request.arrays)  # for its checks and warnings
        events = self._timing.events(level, request.start, *request.arrays)
        return request.answer(events)

    def encode(self, x: Any) -> Any:
        """States (..., n) as latent codes (..., m). The two ends of a jump get the same code.

        A model with history takes a Trajectory, and gives the code at its last row.
        """
        if self.history > 1 or isinstance(x, Trajectory):
            return self._apply(encode, self._start(x))
        x, angles = _with_width(x, "x", len(self.state_names)), self._predictor.angles
        if angles.wraps.any():
            period = np.where(angles.wraps, angles.period, 1)
            x = x - (x - angles.low) // period * period * angles.wraps
        return self._apply(encode, self._predictor.scaling.to_standard(x))

    def decode(self, z: Any, *, refine: bool = True) -> Any:
        """The states (..., n) whose codes are nearest to `z` (..., m).

        Without `refine`, they are the decoder network's guess, with no search.
        """
        model = self if refine else self._unrefined()
        x = model._apply(decode, _with_width(z, "z", self._latent_size))
        scaling = self._predictor.scaling
        return (x * scaling.deviation + scaling.mean)[..., : len(self.state_names)]

    def step(self, z: Any, dt: Any, u: Any = None) -> Array:
        """The codes `z` (..., m) after `dt` seconds of the latent flow. Pure JAX, differentiable.

        A plain number `dt` is cut into as many steps as it needs. A traced one is taken in one
        step, and should not exceed a few samples. The inputs `u` (..., inputs) hold throughout.
        """
        z = _with_width(z, "z", self._latent_size)
        if jnp.shape(dt) != ():
            raise InputError(f"dt has shape {jnp.shape(dt)}. Give one number of seconds.")
        dynamics, parts = self._predictor.dynamics, 1
        if not isinstance(dt, jax.core.Tracer):
            dt = finite_array(dt, "dt")
            parts = self._count_steps(np.abs([dt]), dynamics.latent_step)
        part = jnp.asarray(dt / self._predictor.scaling.time_unit / parts, jnp.float32)
        held = self._held(u, z.shape[:-1])
        return _step(self._embedding.latent, jnp.asarray(z, jnp.float32), part, held, parts)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which replaces any earlier one only once it is whole."""
        write_model(self, Path(path))

    @property
    def _asking(self) -> Asking:
        step = self._settings["sample_step"]
        return Asking(self.state_names, self.input_names, self.history, step)

    @cached_property
    def _constant(self) -> np.ndarray:
        """The columns that never changed in the training data."""
        return np.flatnonzero(np.ptp(self._memory.x[:, : len(self.state_names)], axis=0) == 0)

    @property
    def _members(self) -> tuple[Predictor, ...]:
        return self._predictor, *self._others

    @cached_property
    def _timing(self) -> Timing:
        return calibrate_timing(self._members, self._trials, self._settings["sample_step"])

    @cached_property
    def _intervals(self) -> Intervals:
        if self._trials is None:
            raise InputError(
                "This model's file is of format 1, which holds no held-out runs to calibrate "
                "intervals on. Fit the model again."
            )
        return calibrate(self._members, self._trials, self._timing.drift)

    @property
    def _embedding(self) -> Embedding:
        return self._predictor.embedding

    @property
    def _latent_size(self) -> int:
        return self._embedding.decoder.codes.shape[1]

    def _unrefined(self) -> "Model":
        decoder = replace(self._embedding.decoder, refinements=0)
        return self._with_dynamics(embedding=replace(self._embedding, decoder=decoder))

    def _latent_only(self) -> "Model":
        return replace(self, _predictor=self._predictor.by_route("latent"))

    def _with_dynamics(self, **changes: Any) -> "Model":
        return replace(self, _predictor=self._predictor.with_dynamics(**changes))

    def _apply(self, function: Any, values: Any) -> Any:
        rows = values.reshape(-1, values.shape[-1])
        if isinstance(values, jax.core.Tracer):
            result = function(self._embedding, rows.astype(jnp.float32))
        else:
            result = in_batches(function, self._embedding, np.clip(rows, -FAR, FAR))
        return result.reshape(*values.shape[:-1], result.shape[-1])

    def _held(self, u: Any, batch: tuple[int, ...]) -> Array:
        """In standard units, one row for each code."""
        check_given(u, self.input_names)
        shape = (*batch, len(self.input_names))
        if u is None:
            return jnp.zeros(shape, jnp.float32)
        if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(u)):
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
        standard = self._predictor.scaling.standard_inputs(u)
        return jnp.broadcast_to(jnp.asarray(standard, jnp.float32), shape)

    def _start(self, past: Any) -> np.ndarray:
        """The full state at the end of `past`, in standard units."""
        return self._predictor.starts(*(part[None] for part in self._asking.recent(past)))[0]

    def _forecast(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        """As `Predictor.forecast`, with the checks and warnings that a user's request needs."""
        self._count_steps(np.diff(t).max(axis=0), self._predictor.dynamics.chart_step)
        states = self._predictor.follow(t, x, u)
        inputs = self._predictor.inputs(u[:, self.history - 1 :])
        if remark := (
            far_input(self._memory, inputs, self.input_names)
            or far_start(self._memory, self._reach, states, inputs, self.state_names)
            or runaway(self._memory, states, self._predictor.angles, self.state_names)
        ):
            warnings.warn(remark, stacklevel=3)
        path = self._predictor.to_user(states)
        constant = self._constant
        path[..., constant] = x[:, -1:, constant]
        path[:, 0] = x[:, -1]
        return path

    def _count_steps(self, seconds: np.ndarray, largest_step: float) -> int:
        step = largest_step * self._predictor.scaling.time_unit
        count = step_counts(seconds, step).sum()
        if count > MOST_STEPS:
            raise InputError(
                f"{seconds.sum():.4g} s would take {count:.3g} steps of {step:.3g} s, "
                f"and the limit is {MOST_STEPS:.0e}. Are the times in the training data's unit?"
            )
        return int(count)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file. It holds numbers and JSON only, so no code is run."""
    return read_model(Model, Path(path))


def check_is_model(model: Any) -> None:
    if not isinstance(model, Model):
        kind = type(model).__name__
        raise InputError(f"The model is a {kind}. Give one from chyll.fit or chyll.load.")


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
def _step(latent: Any, z: Array, dt: Array, u: Array, parts: int) -> Array:
    return jax.lax.fori_loop(0, parts, lambda _, z: latent.advance(z, dt, u), z)
