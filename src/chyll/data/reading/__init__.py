"""Reading runs from files.

`sources` finds the files and `formats` turns each into a `Table`. `roles` says what the columns
mean and `runs` cuts the rows into trajectories. A new format is one more loader in `formats`.
"""

import os
import warnings
from collections.abc import Iterable, Sequence
from numbers import Real

from chyll.data.reading.formats import load
from chyll.data.reading.roles import assign_roles
from chyll.data.reading.runs import cut_runs
from chyll.data.reading.sources import find_files
from chyll.data.reading.table import Note, Options, counted, flag, listing, quote
from chyll.data.trajectory import Dataset, Trajectory
from chyll.errors import InputError

__all__ = ["read"]

PathLike = str | os.PathLike[str]


def read(
    source: PathLike | Sequence[PathLike],
    *,
    time: str | None = None,
    states: str | Sequence[str] | None = None,
    inputs: str | Sequence[str] | None = None,
    trajectory: str | None = None,
    dt: float | None = None,
) -> Dataset:
    """Read runs from delimited text, Parquet, NPZ or NPY files.

    Args:
        source: A file, a folder, a glob, or a list of them. No run spans two files.
        time: The time column. By default it is found by its name.
        states: The state columns, in order. By default, all other columns of numbers.
        inputs: The columns that are inputs to the system.
        trajectory: The column that tells runs apart. By default it is found by its name.
        dt: Seconds between rows. Together with `time`, seconds for each count of that column.

    Returns:
        The runs, with time in seconds. `notes` lists what was guessed or left out; whatever
        loses data is also a `UserWarning`.

    Raises:
        InputError: If a file is faulty or can be read in more than one way.
    """
    options = _options(time, states, inputs, trajectory, dt)
    paths, notes = find_files(source)
    runs: list[Trajectory] = []
    sources: dict[Note, list[str]] = {}
    state_names: list[str] = []
    input_names: list[str] = []
    for path in paths:
        table = load(path)
        if len(table) < 2:
            raise table.fault(f"too few rows: {len(table)}. A run needs at least 2.")
        roles = assign_roles(table, options)
        found = [c.name for c in roles.states], [c.name for c in roles.inputs]
        if not runs:
            state_names, input_names = found
        elif (set(found[0]), set(found[1])) != (set(state_names), set(input_names)):
            raise table.fault(
                f"the columns are {listing(found[0] + found[1])}, but {str(paths[0])!r} has "
                f"{listing(state_names + input_names)}. Give files with the same columns, or "
                f"choose those that they share with {flag('states')}."
            )
        roles.states.sort(key=lambda column: state_names.index(column.name))
        roles.inputs.sort(key=lambda column: input_names.index(column.name))
        runs += cut_runs(table, roles, options)
        for note in table.notes:
            sources.setdefault(note, []).append(table.source)

    for note, files in sources.items():
        others = f" and {counted(len(files) - 1, 'other file')}" if files[1:] else ""
        prefix = f"{files[0]}{others}: " if paths[1:] else ""
        notes.append(Note(prefix + note.text, note.loses_data))
    for note in notes:
        if note.loses_data:
            warnings.warn(note.text, UserWarning, stacklevel=2)
    return Dataset(tuple(runs), state_names, input_names, tuple(note.text for note in notes))


def _options(time: object, states: object, inputs: object, run: object, dt: object) -> Options:
    step = float(dt) if isinstance(dt, Real) and not isinstance(dt, bool) else 0.0
    if dt is not None and not 1e-100 < step < 1e100:
        raise InputError(f"{flag('dt')} is {dt!r}. Give a positive number of seconds.")
    options = Options(
        None if time is None else _name(time, "time"),
        _names(states, "states"),
        _names(inputs, "inputs"),
        None if run is None else _name(run, "trajectory"),
        None if dt is None else step,
    )
    if options.states == []:
        raise InputError(f"{flag('states')} is empty. Name at least one column, or leave it out.")
    given = [*options.data_names, *filter(None, (options.time, options.trajectory))]
    for name in given:
        if given.count(name) > 1:
            raise InputError(
                f"{quote(name)} is given twice. Name each column once, in one of {flag('time')}, "
                f"{flag('states')}, {flag('inputs')} and {flag('trajectory')}."
            )
    return options


def _name(value: object, option: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{flag(option)} holds {value!r}. Give a column's name, as a string.")
    return value


def _names(value: object, option: str) -> list[str] | None:
    if value is None:
        return None
    if isinstance(value, str | bytes | set) or not isinstance(value, Iterable):
        return [_name(value, option)]
    return [_name(name, option) for name in value]
