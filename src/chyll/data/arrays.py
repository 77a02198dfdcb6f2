"""Turn what a user passes as data into a Dataset."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from chyll.data.reading import read
from chyll.data.reading.frames import is_frame
from chyll.data.trajectory import Dataset, Trajectory, finite_array
from chyll.errors import InputError

_SHAPES = "Give x as (T, n) for one run, (N, T, n) for several, or a list of (T_i, n) arrays."


def as_dataset(data: Any, t: Any = None) -> Dataset:
    """`data` is a Dataset, one or more Trajectory, or arrays of states that go with `t`."""
    if isinstance(data, str | os.PathLike):
        raise InputError(f"{str(data)!r} is a path, not data. Read it first: chyll.read(path).")
    if is_frame(data) or _all(data, is_frame):
        return _from_frames(data, t)
    if isinstance(data, Trajectory):
        data = [data]
    if isinstance(data, Dataset | list | tuple) and not len(data):
        raise InputError("The data hold no runs. Give at least one.")
    if isinstance(data, Dataset) or _all(data, lambda run: isinstance(run, Trajectory)):
        if t is not None:
            raise InputError("These runs carry their own times. Leave out t=.")
        return data if isinstance(data, Dataset) else _unnamed(list(data))
    states = _runs_of(data)
    runs = []
    for index, (x, times) in enumerate(zip(states, _times_of(t, states), strict=True)):
        try:
            runs.append(Trajectory(times, x))
        except InputError as error:
            raise InputError(f"Run {index}: {error}") from None
    return _unnamed(runs)


def _from_frames(frames: Any, t: Any) -> Dataset:
    if t is not None and np.ndim(t):
        raise InputError("Put a frame's times in a column called t, or give t= as one step.")
    return read(frames, dt=t)


def with_states(data: Dataset, names: list[str]) -> Dataset:
    """The columns `names`, in that order. Columns that were never named match by position."""
    if data.input_names:
        raise InputError(
            f"The data have the inputs {data.input_names}, and models do not take inputs. "
            "Leave them out, as in [chyll.Trajectory(run.t, run.x) for run in data], or make them "
            "states if they follow from the other states."
        )
    if set(names) <= set(data.state_names):
        columns = [data.state_names.index(name) for name in names]
    elif len(names) == len(data.state_names) and default_names(len(names)) in (
        names,
        data.state_names,
    ):
        columns = list(range(len(names)))
    else:
        raise InputError(
            f"The model's states are {names}, but the data have {data.state_names}. "
            "Give data with the model's columns, under the same names."
        )
    if columns == list(range(len(data.state_names))):
        return replace(data, state_names=names)
    runs = tuple(Trajectory(run.t, run.x[:, columns]) for run in data)
    return replace(data, runs=runs, state_names=names)


def refuse_inputs(u: Any) -> None:
    if u is not None:
        raise InputError("Models do not take inputs. Leave out u=.")


def default_names(count: int, letter: str = "x") -> list[str]:
    return [f"{letter}{column}" for column in range(count)]


def _all(values: Any, test: Callable[[Any], bool]) -> bool:
    return isinstance(values, list | tuple) and bool(values) and all(map(test, values))


def _runs_of(x: Any) -> list[np.ndarray]:
    if isinstance(x, list | tuple):
        parts = [finite_array(part, f"x[{index}]") for index, part in enumerate(x)]
        if all(part.ndim == 2 for part in parts):
            return parts
    array = finite_array(x, "x")
    if array.ndim not in (1, 2, 3) or not array.size:
        raise InputError(f"x has shape {array.shape}. {_SHAPES}")
    return list(array) if array.ndim == 3 else [array]


def _times_of(t: Any, runs: list[np.ndarray]) -> list[Any]:
    if t is None:
        raise InputError("Arrays need their times. Pass t=, as the step in seconds or the stamps.")
    if not _all(t, lambda times: hasattr(times, "__len__") and np.ndim(times) > 0):
        t = finite_array(t, "t")
        if t.ndim == 0:
            if t <= 0:
                raise InputError(f"The time step t={t} must be positive.")
            return [np.arange(len(run)) * t for run in runs]
        if t.ndim == 1:
            return [t] * len(runs)
    if len(t) != len(runs):
        raise InputError(
            f"t holds {len(t)} vectors of times but x holds {len(runs)} runs. "
            "Give one step, one vector for all runs, or one vector for each."
        )
    return list(t)


def _unnamed(runs: list[Trajectory]) -> Dataset:
    width = runs[0].x.shape[1]
    for index, run in enumerate(runs):
        if run.x.shape[1] != width:
            raise InputError(
                f"Run {index} has {run.x.shape[1]} columns but run 0 has {width}. {_SHAPES}"
            )
    inputs = max(0 if run.u is None else run.u.shape[1] for run in runs)
    return Dataset(tuple(runs), default_names(width), default_names(inputs, "u"))
