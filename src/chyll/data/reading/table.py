"""What every file format is turned into, and how faults and guesses in it are reported."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
import polars as pl

from chyll.data.reading.options import Options
from chyll.errors import InputError
from chyll.wording import flag, listing, quote

MISSING = ["", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "nat", "null", "none", "-", "--"]
_NOTHING = f"(?i)^(?:{'|'.join(MISSING)})$"
Rows: TypeAlias = np.ndarray  # numbers of rows
Marks: TypeAlias = np.ndarray  # a flag for each of them


@dataclass(eq=False)
class Column:
    """`cells` as the file has them, and as `numbers`: null where a cell holds no number."""

    name: str
    position: int  # from 1
    cells: pl.Series
    numbers: pl.Series
    unit: str = ""
    literal: bool = False  # the file says that this is data, whatever it is called
    spare: str = ""  # why the file suggests that this is no state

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
        if self.cells.dtype.is_float() or not self.numbers.has_nulls():
            return np.zeros(0, int)
        text = self.cells.dtype == pl.String
        filled = ~self.cells.str.contains(_NOTHING) if text else self.cells.is_not_null()
        return (self.numbers.is_null() & filled).arg_true().to_numpy()

    @property
    def count(self) -> int:
        """How many cells hold a number."""
        return self.numbers.count()

    @property
    def whole(self) -> bool:
        return self.count > 0 and self.numbers.dtype.is_integer()


@dataclass(frozen=True)
class Note:
    text: str
    loses_data: bool = False


@dataclass(eq=False)
class Table:
    """One source's columns, with whatever its format says about their roles."""

    source: str
    options: Options
    columns: list[Column] = field(default_factory=list)
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    time: Column | None = None
    run: Column | None = None
    inputs: list[Column] = field(default_factory=list)
    steps: dict[float, str] = field(default_factory=dict)  # in seconds, and where each is stated
    start: float = 0.0  # the time of the first row, if only steps are stated
    decimal: str | None = None
    line: str = ""  # "line" in text and "row" in a sheet; other formats have no header to guess
    time_may_lead: bool = False  # whether a first column without a name may be taken for time
    blocks: np.ndarray | None = None  # by row; steps up after each line without data
    notes: list[Note] = field(default_factory=list)
    layout: dict[str, str] = field(default_factory=dict)  # how it was read, by topic

    def __len__(self) -> int:
        return len(self.columns[0].cells) if self.columns else 0

    def note(self, text: str, *, loses_data: bool = False) -> None:
        self.notes.append(Note(text, loses_data))

    def skipped(self, what: str, first: int, more: str = "") -> None:
        self.note(f"Skipped {what}, first at {self.place(int(first))}.{more}", loses_data=True)

    def fault(self, message: str, row: int | None = None) -> InputError:
        place = "" if row is None else f", {self.place(int(row))}"
        return InputError(f"{self.source}{place}: {message}")

    def fault_above(self, index: int, message: str) -> InputError:
        """A fault in a line that is no row of the table; `index` counts from 0."""
        return InputError(f"{self.source}, {self.line} {index + 1}: {message}")

    @contextmanager
    def unless_damaged(self, kind: str, *errors: type[BaseException]) -> Iterator[None]:
        """Reports the `errors` of a library that parses this `kind` of thing."""
        try:
            yield
        except errors as error:
            fault = self.fault(f"the {kind} is damaged or cut off. Save or copy it again.")
            raise error if isinstance(error, InputError | MemoryError) else fault from None

    def chosen_sheet(self, sheets: list[str]) -> str:
        """The one of `sheets` that the user gave by name or by number; by default the first."""
        given = self.options.sheet or "1"
        found = [name for name in sheets if name == given]
        found += [name for name in sheets if name.lower() == given.lower()]
        found += [name for k, name in enumerate(sheets, 1) if str(k) == given]
        if not found:
            fault = f"{quote(given)} in {flag('sheet')} is not there."
            raise self.fault(f"{fault} Choose from {listing(sheets)}.")
        return found[0]
