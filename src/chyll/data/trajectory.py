"""One run, and a set of runs that share their columns."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from chyll.data.naming import Labels, default_names, labels_of, places
from chyll.data.record import Record
from chyll.errors import InputError


def finite_array(values: ArrayLike, name: str, *, holes: bool = False) -> np.ndarray:
    """`values` as float64, or an error that names the first entry that is no finite number.

    With `holes`, NaN passes, and masked entries become NaN.
    """
    try:
        if np.ma.is_masked(values) and not holes:
            raise ValueError("it has masked entries")
        array = np.ma.asarray(values) if holes else np.asarray(values)
        if array.dtype.kind in "cmM":
            raise ValueError(f"its type is {array.dtype}")
        array = np.ma.filled(array.astype(np.float64, copy=False), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} is not a rectangular array of real numbers ({error}). "
            "Convert it to floats, with times in seconds."
        ) from None
    if (faulty := np.isinf(array) if holes else ~np.isfinite(array)).any():
        place = np.argwhere(faulty)[0].tolist()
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
    # Set on a run that is the complete rows of a record. It is no field, so `replace` drops it.
    _record: ClassVar[Record | None] = None
    # Those of the states and of the inputs, from frames or from the data set that holds the run.
    _names: ClassVar[tuple[Labels, Labels]] = ((), ())

    def __post_init__(self) -> None:
        with_names(self, labels_of(self.x), labels_of(self.u))
        t = increasing_times(self.t)
        object.__setattr__(self, "t", t)
        object.__setattr__(self, "x", as_columns(self.x, "x", (len(t),)))
        if self.u is not None:
            object.__setattr__(self, "u", as_columns(self.u, "u", (len(t), len(t) - 1)))

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: slice) -> "Trajectory":
        if not isinstance(rows, slice):
            raise TypeError("A Trajectory takes a slice of rows. For one state, use .x[row].")
        u = self.u
        if u is not None:
            index = np.arange(*rows.indices(len(self)))
            u = u[index[index < len(u)]]
        part = with_names(Trajectory(self.t[rows], self.x[rows], u), *self._names)
        if self._record and rows.step in (None, 1):
            return with_record(part, self._record.between(*part.t[[0, -1]]))
        return part


@dataclass(frozen=True, eq=False, kw_only=True)
class Filled(Trajectory):
    """A run whose empty cells were given values. The states that were read are `known` (T, n).

    A row that is `unsure` may lie on either side of a jump, and the inputs of a `blind` one are a
    guess. `rows` are the numbers by which the user knows the rows.
    """

    known: np.ndarray
    unsure: np.ndarray
    blind: np.ndarray
    rows: np.ndarray
    source: Record | None = None  # what it was filled from, while it is as it was made

    def __getitem__(self, rows: slice) -> "Filled":
        part = super().__getitem__(rows)
        marks = {name: getattr(self, name)[rows] for name in ("known", "unsure", "blind")}
        filled = Filled(part.t, part.x, part.u, **marks, rows=np.arange(len(part)))
        return with_names(filled, *self._names)


Run = TypeVar("Run", bound=Trajectory)


def with_names(run: Run, states: Labels, inputs: Labels) -> Run:
    object.__setattr__(run, "_names", (states, inputs))
    return run


def matched(run: Trajectory, states: list[str], inputs: list[str], what: str) -> Trajectory:
    """With the columns that have labels in the order of a model's `states` and `inputs`."""
    width = run.x.shape[1]
    every = range(width + (0 if run.u is None else run.u.shape[1]))
    x = places(run._names[0], states, what) or [*every[:width]]
    u = [width + k for k in places(run._names[1], inputs, what) or ()] or [*every[width:]]
    return run if x + u == [*every] else rearranged(run, x, u)


def known_cells(run: Trajectory) -> np.ndarray:
    """(T, n): which states were read, and not filled in."""
    return run.known if isinstance(run, Filled) else np.ones(run.x.shape, bool)


def row_numbers(run: Trajectory) -> np.ndarray:
    return run.rows if isinstance(run, Filled) else np.arange(len(run))


def with_record(run: Trajectory, record: Record) -> Trajectory:
    """`run` holds the complete rows of the `record`, and from now on carries the others."""
    if len(record.t) > len(run):
        object.__setattr__(run, "_record", record)
    return run


def record_of(run: Trajectory) -> Record | None:
    """None unless rows were set aside. They are forgotten if the user changes the run in place."""
    record = run._record
    return record if record and record.holds(run.t, run.x, step_inputs(run)) else None


def rearranged(run: Trajectory, states: list[int], inputs: list[int]) -> Trajectory:
    """With these columns, which are counted through the states and then the inputs."""
    given = np.zeros((len(run), 0)) if run.u is None else run.u
    u = np.hstack([run.x[: len(given)], given])[:, inputs] if inputs else None
    if isinstance(run, Filled):
        return replace(run, x=run.x[:, states], u=u, known=run.known[:, states], source=None)
    new = Trajectory(run.t, run.x[:, states], u)
    if record := record_of(run):
        cells = np.hstack([record.x, record.u])
        return with_record(new, Record(record.t, cells[:, states], cells[:, inputs]))
    return new


def step_inputs(run: Trajectory) -> np.ndarray:
    """(T - 1, m): the input that holds during each step. Without inputs, m is 0."""
    return np.zeros((len(run) - 1, 0)) if run.u is None else run.u[: len(run) - 1]


def as_columns(
    values: ArrayLike, name: str, rows: tuple[int, ...], *, holes: bool = False
) -> np.ndarray:
    array = finite_array(values, name, holes=holes)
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
    _origins: tuple = ()  # a Provenance for each run, if they were read

    def __post_init__(self) -> None:
        if self.state_names != default_names(len(self.state_names)):
            for run in self.runs:
                if not any(run._names):
                    with_names(run, tuple(self.state_names), tuple(self.input_names))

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
            return replace(
                self, runs=self.runs[index], _labels=labels, _origins=self._origins[index]
            )
        return self.runs[index]

    def __repr__(self) -> str:
        rows = sum(len(run) for run in self.runs)
        return f"<{len(self)} runs, {rows} rows, states {self.state_names}>"
