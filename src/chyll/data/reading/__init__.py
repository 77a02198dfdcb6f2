"""Reading runs from files and data frames.

`sources` finds the files, and `formats` or `frames` turns each source into a `Table`. `roles` says
what the columns mean and `runs` cuts the rows into trajectories. A new format is one more loader
in `formats`.
"""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chyll.data.reading.folding import fold
from chyll.data.reading.formats import load_file
from chyll.data.reading.frames import load_frame
from chyll.data.reading.limits import REMEDY
from chyll.data.reading.merging import Part, merge
from chyll.data.reading.options import Options, checked
from chyll.data.reading.origins import find_origins
from chyll.data.reading.roles import assign_roles
from chyll.data.reading.runs import cut_runs, label_columns
from chyll.data.reading.sensors import join_sensors
from chyll.data.reading.sources import find_sources
from chyll.data.reading.table import Note, Table
from chyll.data.trajectory import Dataset
from chyll.errors import InputError

__all__ = ["read"]

Source = str | os.PathLike[str] | Any  # or a frame of pandas, which cannot be imported here


def read(
    source: Source | Sequence[Source],
    *,
    time: str | None = None,
    states: str | Sequence[str] | None = None,
    inputs: str | Sequence[str] | None = None,
    trajectory: str | None = None,
    dt: float | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    header_rows: int | None = None,
    time_unit: str | None = None,
    sheet: str | int | None = None,
) -> Dataset:
    """Read runs from text, Excel, MATLAB, Parquet, NPZ or NPY files, or from data frames.

    Whatever is not given is worked out from the content.

    Args:
        source: A file, a folder, a glob, a pandas or Polars frame, or a list of them. Sources
            with the same columns hold different runs, and those with none in common are joined by
            their times.
        time: The time column.
        states: The state columns, in order. By default, all other columns of measurements.
        inputs: The columns that are inputs to the system.
        trajectory: The column that tells runs apart.
        dt: Seconds between rows. Together with `time`, seconds for each count of that column.
        separator: The character between cells, or "tab" or "space".
        decimal: The decimal mark, "." or ",".
        encoding: The encoding of a text file, such as "cp1251".
        skip: How many lines of text, or rows of a sheet, come before the header.
        header_rows: How many rows hold names and units; 0 for none.
        time_unit: The unit of the time column: "s", "ms", "us", "ns", "min", "h" or "d".
        sheet: The worksheet, or the variable of a MATLAB file, by name or by number from 1.

    Returns:
        The runs, with time in seconds. `notes` lists what was guessed or left out; whatever
        loses data is also a `UserWarning`.

    Raises:
        InputError: If a source is faulty, too large, or can be read in more than one way.
    """
    options = checked(locals())
    sources, notes = find_sources(source)
    try:
        data, notes = _read_all(sources, options, notes)
    except MemoryError:
        raise InputError(f"There is not enough memory to read the data. {REMEDY}") from None
    for note in notes:
        if note.loses_data:
            warnings.warn(note.text, UserWarning, stacklevel=2)
    return data


def _read_all(
    sources: dict[str, object], options: Options, notes: list[Note]
) -> tuple[Dataset, list[Note]]:
    """Sources that cannot be separate runs may be the sensors of the same runs."""
    tables = (_loaded(*named, options) for named in sources.items())
    try:
        parts = [_read_one(_loaded(n, own, options), own) for n, own in sources.items()]
        return merge(parts, notes)
    except InputError as fault:
        refusal = fault
    if len(sources) > 1 and (joined := join_sensors(tables, options)):
        return merge([joined], notes)
    raise refusal


def _loaded(name: str, source: object, options: Options) -> Table:
    table = Table(name, options)
    if isinstance(source, Path):
        load_file(source, table)
    else:
        load_frame(source, table)
    if len(table) < 2:
        raise table.fault(f"too few rows: {len(table)}. A run needs at least 2.")
    fold(table)
    return table


def _read_one(table: Table, source: object) -> Part:
    roles = assign_roles(table, table.options)
    runs = cut_runs(table, roles, table.options)
    return Part(
        table.source,
        list(runs),
        [column.name for column in roles.states],
        [column.name for column in roles.inputs],
        {column.name for column in table.columns},
        table.notes,
        [f"{topic}: {fact}" for topic, fact in table.layout.items()],
        {column.name: column.unit for column in roles.states if column.unit},
        label_columns(table, roles, list(runs.values())),
        find_origins(str(source) if isinstance(source, Path) else table.source, roles, runs),
    )
