"""Turn what a user passes as data into a Dataset."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from chyll.data.filling import fill
from chyll.data.naming import default_names, is_frame, labels_of
from chyll.data.record import Record
from chyll.data.trajectory import (
    Dataset,
    Trajectory,
    as_columns,
    finite_array,
    increasing_times,
    matched,
    rearranged,
    step_inputs,
    with_names,
)
from chyll.errors import InputError

_SHAPES = "Give x as (T, n) for one run, (N, T, n) for several, or a list of (T_i, n) arrays."


def as_dataset(data: Any, t: Any = None, u: Any = None) -> Dataset:
    """`data` is a Dataset, one or more Trajectory, or arrays of states that go with `t` and `u`."""
    if isinstance(data, str | os.PathLike):
        raise InputError(f"{str(data)!r} is a path, not data. Read it first: chyll.read(path).")
    if is_frame(data) or _all(data, is_frame):
        return _from_frames(data, t, u)
    if isinstance(data, Trajectory):
        data = [data]
    if isinstance(data, Dataset | list | tuple) and not len(data):
        raise InputError("The data hold no runs. Give at least one.")
    if isinstance(data, Dataset) or _all(data, lambda run: isinstance(run, Trajectory)):
        if t is not None:
            raise InputError("These runs carry their own times. Leave out t=.")
        if u is not None:
            raise InputError(
                "These runs carry their own inputs. Leave out u=, and use chyll.read(..., inputs=) "
                "or chyll.Trajectory(t, x, u)."
            )
        return data if isinstance(data, Dataset) else _unnamed(list(data))
    states = _runs_of(data)
    records = []
    times, inputs = _times_of(t, states), _inputs_of(u, states)
    parts = zip(times, states, inputs, strict=True)
    for index, part in enumerate(parts):
        try:
            records.append(_record(*part))
        except InputError as error:
            raise InputError(f"Run {index}: {error}") from None
    _check_widths([(record.x.shape[1], record.u.shape[1]) for record in records])
    holed = [k for k, record in enumerate(records) if _has_holes(record)]
    filled = dict(zip(holed, fill([records[k] for k in holed]) if holed else [], strict=True))
    runs = (_run(k, record, filled) for k, record in enumerate(records))
    return _unnamed([with_names(run, (), labels_of(inputs[k])) for k, run in enumerate(runs)])


def _record(t: Any, x: Any, u: Any) -> Record:
    t = increasing_times(t)
    x = as_columns(x, "x", (len(t),), holes=True)
    if u is None:
        return Record(t, x, x[:, :0])
    u = as_columns(u, "u", (len(t), len(t) - 1), holes=True)
    return Record(t, x, np.pad(u, ((0, len(t) - len(u)), (0, 0)), constant_values=np.nan))


def _has_holes(record: Record) -> bool:
    return bool(np.isnan(record.x).any() or np.isnan(record.u[:-1]).any())


def _run(index: int, record: Record, filled: Mapping[int, Trajectory | None]) -> Trajectory:
    if index not in filled:
        return Trajectory(record.t, record.x, held_inputs(record.u))
    if run := filled[index]:
        return run
    counts = np.sum(~np.isnan(np.hstack([record.x, record.u])), axis=0)
    names = default_names(record.x.shape[1]) + default_names(record.u.shape[1], "u")
    raise InputError(
        f"Run {index}: the columns never have values over the same stretch of time. The emptiest, "
        f"{names[counts.argmin()]}, is NaN or masked in {len(record.t) - counts.min()} of "
        f"{len(record.t)} rows. Leave out that column or that run."
    )


def held_inputs(u: np.ndarray) -> np.ndarray | None:
    """An input holds until the next sample, so the last row of a run needs none."""
    return u[: -1 if np.isnan(u[-1]).any() else None] if u.size else None


def _from_frames(frames: Any, t: Any, u: Any) -> Dataset:
    if u is not None:
        raise InputError("Put a frame's inputs in its columns: chyll.read(frame, inputs=[...]).")
    if t is not None and np.ndim(t):
        raise InputError("Put a frame's times in a column called t, or give t= as one step.")
    from chyll.data.reading import read  # arrays need no Polars, which is slow to import

    return read(frames, dt=t)


def with_columns(data: Dataset, states: list[str], inputs: list[str]) -> Dataset:
    """A model's `states` and `inputs`, in that order, whichever role they were read in."""
    if data.state_names == default_names(len(data.state_names)):  # its runs may still have labels
        runs = tuple(matched(run, states, inputs, f"Run {k}") for k, run in enumerate(data))
        data = replace(data, runs=runs)
    if (data.state_names, data.input_names) == (states, inputs):
        return data
    names, width = [*data.state_names, *data.input_names], len(data.state_names)
    driving = _positions(inputs, names, range(width, len(names)), "u")
    if driving is None and not inputs:
        raise InputError("This model was fitted without inputs. Leave out u=, or fit with them.")
    if driving is None:
        raise InputError(
            f"The model is driven by the inputs {inputs}, but the data have the states "
            f"{data.state_names} and the inputs {data.input_names}. Name the input columns with "
            "--inputs (inputs=), or with arrays pass u=, with one column for each."
        )
    moving = _positions(
        states, data.state_names, [k for k in range(width) if k not in driving], "x"
    )
    if moving is None:
        raise InputError(
            f"The model's states are {states}, but the data have {data.state_names}. "
            "Give data with the model's columns, under the same names."
        )
    runs = tuple(rearranged(run, moving, driving) for run in data)
    return replace(data, runs=runs, state_names=states, input_names=inputs)


def _positions(
    wanted: list[str], names: list[str], usual: Sequence[int], letter: str
) -> list[int] | None:
    """Columns that were never named match those in the `usual` places, by position."""
    unnamed = bool(usual) and [names[k] for k in usual] == default_names(len(usual), letter)
    if set(wanted) <= set(names) and not unnamed:
        return [names.index(name) for name in wanted]
    if len(wanted) == len(usual) and (unnamed or wanted == default_names(len(wanted), letter)):
        return list(usual)
    return None


def _all(values: Any, test: Callable[[Any], bool]) -> bool:
    return isinstance(values, list | tuple) and bool(values) and all(map(test, values))


def _runs_of(x: Any) -> list[np.ndarray]:
    if isinstance(x, list | tuple):
        parts = [finite_array(part, f"x[{index}]", holes=True) for index, part in enumerate(x)]
        if all(part.ndim == 2 for part in parts):
            return parts
        x = parts
    array = finite_array(x, "x", holes=True)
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


def _inputs_of(u: Any, runs: list[np.ndarray]) -> list[Any]:
    if u is None:
        return [None] * len(runs)
    if is_frame(u) and len(runs) == 1:
        return [u]
    if not _all(u, lambda inputs: hasattr(inputs, "__len__")):
        u = finite_array(u, "u", holes=True)
        if not u.ndim:
            raise InputError(f"u={u} is one number. Give the input at each time.")
    if len(runs) == 1 and len(u) != 1:
        return [u]
    if len(u) != len(runs) or not finite_array(u[0], "u[0]", holes=True).ndim:
        raise InputError(
            f"x holds {len(runs)} runs, but u has {len(u)} entries along its first axis. Give the "
            "inputs of each run, laid out like x: (N, T, m), or a list of (T_i, m) arrays."
        )
    return list(u)


def _unnamed(runs: list[Trajectory]) -> Dataset:
    widths = [(run.x.shape[1], step_inputs(run).shape[1]) for run in runs]
    _check_widths(widths)
    first = runs[0]._names
    alike = [sorted(labels) for labels in first]
    for index, run in enumerate(runs):
        if run._names != first and [sorted(labels) for labels in run._names] == alike:
            runs[index] = with_names(matched(run, list(first[0]), list(first[1]), ""), *first)
    return Dataset(tuple(runs), default_names(widths[0][0]), default_names(widths[0][1], "u"))


def _check_widths(widths: list[tuple[int, int]]) -> None:
    """The numbers of states and of inputs in each run."""
    width, inputs = widths[0]
    for index, (size, count) in enumerate(widths):
        if size != width:
            raise InputError(f"Run {index} has {size} columns but run 0 has {width}. {_SHAPES}")
        if count != inputs:
            raise InputError(
                f"Run {index} has {count} inputs but run 0 has {inputs}. Give all runs the same."
            )
