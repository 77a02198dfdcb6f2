"""One run, and a set of runs that share their columns."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from chyll.errors import InputError


def finite_array(values: ArrayLike, name: str) -> np.ndarray:
    """`values` as float64, or an error that names the first entry that is no finite number."""
    try:
        if np.ma.is_masked(values):
            raise ValueError("it has masked entries")
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise ValueError(f"its type is {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} is not a rectangular array of real numbers ({error}). "
            "Convert it to floats, with times in seconds."
        ) from None
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(
            f"{name}{place or ''} is {array[tuple(place)]}. Remove or replace that value."
        )
    return array


def increasing_times(values: ArrayLike, name: str = "t") -> np.ndarray:
    """`values` as a float64 vector of strictly increasing times."""
    t = finite_array(values, name)
    if t.ndim != 1 or not t.size:
        raise InputError(
            f"{name} has shape {t.shape}. Give the times as one vector with at least one entry."
        )
    stalls = np.flatnonzero(np.diff(t) <= 0)
    if stalls.size:
        k = int(stalls[0])
        fault = f"goes back from {t[k]} to {t[k + 1]}" if t[k + 1] < t[k] else f"repeats {t[k]}"
        raise InputError(
            f"{name}[{k + 1}]: time {fault}. Times must increase; "
            "if a new run starts here, give it separately."
        )
    return t


@dataclass(frozen=True, eq=False)
class Trajectory:
    """One run: times `t` (T,) in seconds, states `x` (T, n) and inputs `u` (T or T-1, m).

    `u[k]` holds from `t[k]` to `t[k + 1]`.
    """

    t: np.ndarray
    x: np.ndarray
    u: np.ndarray | None = None

    def __post_init__(self) -> None:
        t = increasing_times(self.t)
        object.__setattr__(self, "t", t)
        object.__setattr__(self, "x", _columns(self.x, "x", (len(t),)))
        if self.u is not None:
            object.__setattr__(self, "u", _columns(self.u, "u", (len(t), len(t) - 1)))

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: slice) -> "Trajectory":
        if not isinstance(rows, slice):
            raise TypeError("A Trajectory takes a slice of rows. For one state, use .x[row].")
        if self.u is None:
            return Trajectory(self.t[rows], self.x[rows])
        index = np.arange(*rows.indices(len(self)))
        return Trajectory(self.t[rows], self.x[rows], self.u[index[index < len(self.u)]])


def step_inputs(run: Trajectory) -> np.ndarray:
    """(T - 1, m): the input that holds during each step. Without inputs, m is 0."""
    return np.zeros((len(run) - 1, 0)) if run.u is None else run.u[: len(run) - 1]


def _columns(values: ArrayLike, name: str, rows: tuple[int, ...]) -> np.ndarray:
    array = finite_array(values, name)
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or len(array) not in rows or not array.shape[1]:
        raise InputError(
            f"{name} has shape {array.shape}, but there are {rows[0]} times. "
            f"Give one row for each time and one column for each variable: ({rows[0]}, n)."
        )
    return array


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Runs with the same columns. `notes` says what reading guessed, skipped or split."""

    runs: tuple[Trajectory, ...]
    state_names: list[str]
    input_names: list[str]
    notes: tuple[str, ...] = ()
    _layout: tuple[str, ...] = ()  # how the source was read, for `chyll inspect`
    _units: dict[str, str] = field(default_factory=dict)  # by column, from a row of units
    _labels: dict[str, tuple] = field(default_factory=dict)  # other columns' cells, run by run

    def __len__(self) -> int:
        return len(self.runs)

    def __iter__(self) -> Iterator[Trajectory]:
        return iter(self.runs)

    @overload
    def __getitem__(self, index: int) -> Trajectory: ...
    @overload
    def __getitem__(self, index: slice) -> "Dataset": ...
    def __getitem__(self, index: int | slice) -> "Trajectory | Dataset":
        if isinstance(index, slice):
            labels = {name: cells[index] for name, cells in self._labels.items()}
            return replace(self, runs=self.runs[index], _labels=labels)
        return self.runs[index]

    def __repr__(self) -> str:
        rows = sum(len(run) for run in self.runs)
        return f"<{len(self)} runs, {rows} rows, states {self.state_names}>"
