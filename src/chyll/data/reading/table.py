"""What every file format is turned into, and how faults and guesses in it are reported."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from chyll.errors import InputError

_MISSING = ["", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "nat", "null", "none", "-", "--"]


def flag(option: str) -> str:
    """An option as the command line and as Python spell it."""
    return f"--{option} ({option}=)"


def quote(value: object) -> str:
    """The user's own text, made short and safe to print."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(names: Iterable[str]) -> str:
    quoted = [quote(name) for name in names]
    return ", ".join(quoted[:12]) + (f" and {len(quoted) - 12} more" if quoted[12:] else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


@dataclass(eq=False)
class Column:
    """`cells` as the file has them, and as `numbers`: null where a cell holds no number."""

    name: str
    position: int  # from 1
    cells: pl.Series
    numbers: pl.Series
    unit: str = ""
    literal: bool = False  # the file says that this is data, whatever it is called

    @property
    def label(self) -> str:
        return quote(self.name) if self.name else f"column {self.position}"

    @cached_property
    def values(self) -> np.ndarray:
        """The numbers as floats, with NaN for all other cells."""
        return self.numbers.cast(pl.Float64).to_numpy()

    @cached_property
    def text_rows(self) -> np.ndarray:
        """The rows that hold something, but no number."""
        rows = (self.numbers.is_null() & self.cells.is_not_null()).arg_true()
        if self.cells.dtype == pl.String:
            rows = rows.filter(~self.cells.gather(rows).str.to_lowercase().is_in(_MISSING))
        elif self.cells.dtype.is_float():
            rows = rows.clear()
        return rows.to_numpy()

    @property
    def count(self) -> int:
        """How many cells hold a number."""
        return self.numbers.count()

    @property
    def whole(self) -> bool:
        """Whether there are numbers here, and all of them are integers."""
        present = self.values[~np.isnan(self.values)]
        return bool(present.size and (np.isfinite(present) & (present == np.rint(present))).all())


@dataclass(frozen=True)
class Note:
    text: str
    loses_data: bool = False


@dataclass(eq=False)
class Table:
    """One file's columns, with whatever its format says about their roles."""

    source: str
    columns: list[Column] = field(default_factory=list)
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    time: Column | None = None
    run: Column | None = None
    inputs: list[Column] = field(default_factory=list)
    dt: float | None = None
    time_may_lead: bool = False  # whether a first column without a name may be taken for time
    blocks: np.ndarray | None = None  # by row; steps up after each line without data
    notes: list[Note] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns[0].cells) if self.columns else 0

    def note(self, text: str, *, loses_data: bool = False) -> None:
        self.notes.append(Note(text, loses_data))

    def fault(self, message: str, row: int | None = None) -> InputError:
        place = "" if row is None else f", {self.place(int(row))}"
        return InputError(f"{self.source}{place}: {message}")


@dataclass(frozen=True)
class Options:
    """The user's overrides, checked."""

    time: str | None
    states: list[str] | None
    inputs: list[str] | None
    trajectory: str | None
    dt: float | None

    @property
    def data_names(self) -> list[str]:
        return [*(self.states or []), *(self.inputs or [])]
