"""Check what a user asks a model to predict from, and lay it out as a `Predictor` takes it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from chyll.data.arrays import as_dataset, with_columns
from chyll.data.inputs import inputs_for
from chyll.data.naming import in_order, is_frame
from chyll.data.past import Past
from chyll.data.trajectory import Trajectory, finite_array, increasing_times, matched, step_inputs
from chyll.errors import InputError


class Request(NamedTuple):
    """The `arrays` t, x and u for N starts, at the times `start`. Were there `several`?"""

    arrays: tuple[np.ndarray, np.ndarray, np.ndarray]
    start: np.ndarray
    several: bool

    def answer(self, results: Any) -> Any:
        return results if self.several else results[0]


@dataclass(frozen=True)
class Asking:
    """What a model needs: its columns, the rows of `history`, and their usual `step` in seconds."""

    states: list[str]
    inputs: list[str]
    history: int
    step: float

    def from_either(self, start: Any, t: Any, u: Any) -> Request:
        if isinstance(start, Trajectory) or self.history > 1:
            return self.from_past(start, t, u)
        return self.from_states(start, t, u)

    def from_states(self, x0: Any, t: Any, u: Any) -> Request:
        if self.history > 1:
            raise InputError(
                f"This model was fitted with history={self.history}, so one row is not enough to "
                "start from. Use model.forecast(past, t), where past is a chyll.Trajectory."
            )
        x0, size = finite_array(in_order(x0, self.states, "x0"), "x0"), len(self.states)
        if x0.ndim not in (1, 2) or x0.shape[-1] != size or not x0.size:
            raise InputError(
                f"x0 has shape {x0.shape}, but the model's states are {self.states}. "
                f"Give one start as ({size},) or several as (N, {size})."
            )
        starts, t = np.atleast_2d(x0), finite_array(t, "t")
        if t.ndim == 2 and len(t) == len(starts):
            t = np.array([increasing_times(row, f"t[{k}]") for k, row in enumerate(t)])
        else:
            t = increasing_times(t)
            t = np.broadcast_to(t, (len(starts), len(t)))
        arrays = t, starts[:, None], inputs_for(u, self.inputs, *t.shape)
        return Request(arrays, t[:, 0], x0.ndim == 2)

    def from_past(self, past: Any, t: Any, u: Any) -> Request:
        recent, t = self.recent(past), increasing_times(t)
        if abs(t[0] - recent.t[-1]) > 1e-3 * self.step + 4 * np.spacing(abs(t[0])):
            raise InputError(
                f"t starts at {t[0]}, but past ends at {recent.t[-1]}. "
                "A forecast starts at the last row of past: make t[0] equal to past.t[-1]."
            )
        times = np.r_[recent.t[:-1] - recent.t[-1], t - t[0]]
        inputs = np.vstack([recent.u, inputs_for(u, self.inputs, 1, len(t))[0]])
        return Request((times[None], recent.x[None], inputs[None]), t[:1], False)

    def as_run(self, run: Any, what: str, *, driven: bool) -> Any:
        """A Trajectory or a frame in the model's columns, with the inputs if they are needed."""
        inputs = self.inputs if driven else []
        if not is_frame(run):
            return matched(run, self.states, inputs, what) if isinstance(run, Trajectory) else run
        data = with_columns(as_dataset(run), self.states, inputs)
        if len(data) > 1:
            raise InputError(f"{what} is a frame of {len(data)} runs. Give the rows of one.")
        return data[0]

    def checked_run(self, run: Any) -> Trajectory:
        run = self.as_run(run, "The run", driven=True)
        if not isinstance(run, Trajectory):
            raise InputError(
                f"The run is a {type(run).__name__}. Give one chyll.Trajectory(t, x), or one run "
                "of a data set: data[0]."
            )
        if run.x.shape[1] != len(self.states):
            raise InputError(
                f"The run has {run.x.shape[1]} columns. Give the model's: {self.states}."
            )
        if (width := 0 if run.u is None or not len(run.u) else run.u.shape[1]) != len(self.inputs):
            raise InputError(
                f"The run has {width} inputs, but the model's are {self.inputs}. "
                "Give those that acted during it: chyll.Trajectory(t, x, u)."
            )
        return run

    def recent(self, past: Any) -> Past:
        """The last rows, in the user's units."""
        past = self.as_run(past, "The past", driven=self.history > 1)
        if not isinstance(past, Trajectory):
            raise InputError(
                f"The past is a {type(past).__name__}. Give a chyll.Trajectory(t, x) of the last "
                f"{self.history} rows or more, or a slice of a run: data[0][:{self.history}]."
            )
        if past.x.shape[1] != len(self.states):
            raise InputError(
                f"The past has {past.x.shape[1]} columns. Give the model's: {self.states}."
            )
        if len(past) < self.history:
            raise InputError(
                f"The past has {len(past)} rows, but the model was fitted with "
                f"history={self.history}. Give at least that many."
            )
        rows, width = past[-self.history :], len(self.inputs)
        if not (width and self.history > 1):
            return Past(rows.t, rows.x, np.zeros((self.history - 1, width)))
        if (u := step_inputs(rows)).shape[1] != width:
            raise InputError(
                f"The past has {u.shape[1]} inputs, but the model's are {self.inputs}. "
                "Give those that acted during it: chyll.Trajectory(t, x, u)."
            )
        return Past(rows.t, rows.x, u)
