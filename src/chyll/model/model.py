"""A fitted model as its user sees it: in their own units, with their mistakes named."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from chyll.data.scaling import Scaling
from chyll.data.trajectory import finite_array, increasing_times
from chyll.errors import InputError
from chyll.model.batching import in_batches
from chyll.model.dynamics import Dynamics, decode, encode
from chyll.model.file import read_model, write_model
from chyll.model.rollout import FAR, step_counts
from chyll.scoring.evaluation import Evaluation
from chyll.scoring.rivals import Memory

_RUNAWAY = 10  # times the largest excursion in the training data
_MOST_STEPS = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Made by `chyll.fit` or `chyll.load`. `held_out` scores it on runs it was not trained on."""

    state_names: list[str]
    held_out: Evaluation
    _settings: dict[str, Any]
    _scaling: Scaling
    _dynamics: Dynamics
    _memory: Memory
    _reach: float  # the distance from the training states, in deviations, that counts as far

    def __repr__(self) -> str:
        return f"<chyll model of {self.state_names}, held-out MSE {self.held_out.mse:.3g}>"

    def predict(self, x0: Any, t: Any) -> np.ndarray:
        """The states at the increasing times `t`, given the state `x0` at `t[0]`.

        A start (n,) gives (T, n), and starts (N, n) give (N, T, n). With several starts, `t` is
        one vector for all or a row for each.
        """
        x0 = finite_array(x0, "x0")
        size = len(self.state_names)
        if x0.ndim not in (1, 2) or x0.shape[-1] != size or not x0.size:
            raise InputError(
                f"x0 has shape {x0.shape}, but the model's states are {self.state_names}. "
                f"Give one start as ({size},) or several as (N, {size})."
            )
        starts = np.atleast_2d(x0)
        intervals = self._intervals(t, len(starts))
        standard = np.clip(self._scaling.to_standard(starts), -FAR, FAR)
        later = self._dynamics.follow(standard, intervals)
        self._warn_if_far(standard, later)
        path = np.concatenate([starts[:, None], self._scaling.to_user(later)], axis=1)
        constant = np.ptp(self._memory.x, axis=0) == 0
        path[..., constant] = starts[:, None, constant]
        return path if x0.ndim == 2 else path[0]

    def encode(self, x: Any) -> Any:
        """States (..., n) as latent codes (..., m). The two ends of a jump get the same code."""
        x = _with_width(x, "x", len(self.state_names))
        mean, deviation = self._scaling.mean, self._scaling.deviation
        return self._apply(encode, (x - mean) / deviation)

    def decode(self, z: Any) -> Any:
        """The states (..., n) whose codes are nearest to `z` (..., m)."""
        x = self._apply(decode, _with_width(z, "z", self._latent_size))
        return x * self._scaling.deviation + self._scaling.mean

    def step(self, z: Any, dt: Any) -> Array:
        """The codes `z` (..., m) after `dt` seconds of the latent flow. Pure JAX, differentiable.

        A plain number `dt` is cut into as many steps as it needs. A traced one is taken in one
        step, and should not exceed a few samples.
        """
        z = _with_width(z, "z", self._latent_size)
        if jnp.shape(dt) != ():
            raise InputError(f"dt has shape {jnp.shape(dt)}. Give one number of seconds.")
        parts = 1
        if not isinstance(dt, jax.core.Tracer):
            dt = finite_array(dt, "dt")
            parts = self._count_steps(np.abs(dt), self._dynamics.latent_step)
        part = jnp.asarray(dt / self._scaling.time_unit / parts, jnp.float32)
        return _step(self._dynamics.embedding.latent, jnp.asarray(z, jnp.float32), part, parts)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which replaces any earlier one only once it is whole."""
        write_model(self, Path(path))

    @property
    def _latent_size(self) -> int:
        return self._dynamics.embedding.decoder.codes.shape[1]

    def _apply(self, function: Any, values: Any) -> Any:
        rows = values.reshape(-1, values.shape[-1])
        if isinstance(values, jax.core.Tracer):
            result = function(self._dynamics.embedding, rows.astype(jnp.float32))
        else:
            result = in_batches(function, self._dynamics.embedding, np.clip(rows, -FAR, FAR))
        return result.reshape(*values.shape[:-1], result.shape[-1])

    def _intervals(self, t: Any, count: int) -> np.ndarray:
        """Differences are taken in float64, so that a late start costs no precision."""
        t = finite_array(t, "t")
        if t.ndim == 2 and len(t) == count:
            seconds = np.diff([increasing_times(row, f"t[{k}]") for k, row in enumerate(t)])
        else:
            seconds = np.broadcast_to(np.diff(increasing_times(t)), (count, len(t) - 1))
        self._count_steps(seconds.max(axis=0), self._dynamics.chart_step)
        return seconds / self._scaling.time_unit

    def _count_steps(self, seconds: np.ndarray, largest_step: float) -> int:
        step = largest_step * self._scaling.time_unit
        count = step_counts(seconds, step).sum()
        if count > _MOST_STEPS:
            raise InputError(
                f"{seconds.sum():.4g} s would take {count:.3g} steps of {step:.3g} s, "
                f"and the limit is {_MOST_STEPS:.0e}. Are the times in the training data's unit?"
            )
        return int(count)

    def _warn_if_far(self, starts: np.ndarray, later: np.ndarray) -> None:
        distance = self._memory.nearest(starts)[0]
        far = np.flatnonzero(distance > self._reach)
        seen = np.abs(self._memory.x).max(axis=0).clip(1)
        strays = np.argwhere(np.abs(later).max(axis=1, initial=0) > _RUNAWAY * seen)
        if len(far):
            which = "The start" if len(starts) == 1 else f"Start {far[0]}"
            others = f" (and {len(far) - 1} more)" if len(far) > 1 else ""
            warnings.warn(
                f"{which}{others} is far from the training data: {distance[far[0]]:.3g} standard "
                "deviations from the nearest state. The prediction may be poor; check the units "
                f"and the order of {self.state_names}.",
                stacklevel=3,
            )
        elif len(strays):
            start, column = strays[0]
            warnings.warn(
                f"From start {start}, {self.state_names[column]!r} runs far outside the range of "
                "the training data. Unless it really drifts, do not trust that part.",
                stacklevel=3,
            )


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file. It holds numbers and JSON only, so no code is run."""
    return read_model(Model, Path(path))


def _with_width(values: Any, name: str, width: int) -> Any:
    if not isinstance(values, jax.core.Tracer):
        values = finite_array(values, name)
    if values.shape[-1:] != (width,):
        raise InputError(f"{name} has shape {values.shape}. Its last axis must have size {width}.")
    return values


@jax.jit(static_argnums=3)
def _step(latent: Any, z: Array, dt: Array, parts: int) -> Array:
    return jax.lax.fori_loop(0, parts, lambda _, z: latent.advance(z, dt), z)
