"""What a user may say about their data: which columns are angles, and where the jumps are."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from chyll.data.trajectory import Dataset
from chyll.errors import InputError


def angle_columns(data: Dataset, angles: Any) -> list[int]:
    if angles is None:
        return []
    several = isinstance(angles, Iterable) and not isinstance(angles, str)
    names = angles if several else [angles]
    return sorted({_column(data, name, "--angles (angles=)") for name in names})


def jump_flags(data: Dataset, jumps: Any) -> list[np.ndarray]:
    """For each run, its steps that jump. `jumps` names a mode column, or is as from find_jumps."""
    if isinstance(jumps, str):
        column = _column(data, jumps, "--jumps (jumps=)")
        flags = [np.diff(run.x[:, column]) != 0 for run in data]
        if np.concatenate(flags).sum() > sum(map(len, flags)) / 2:
            raise InputError(
                f"{jumps!r} changes at most steps, so it is no mode. For --jumps (jumps=), "
                "name a column that holds its value from one jump to the next."
            )
        return flags
    if not isinstance(jumps, Iterable):
        raise InputError(
            f"jumps={jumps!r} is neither a mode column nor (run, start, stop) records."
        )
    flags = [np.zeros(len(run) - 1, dtype=bool) for run in data]
    for index, record in enumerate(jumps):
        values = list(record) if isinstance(record, Iterable) else []
        if len(values) != 3 or not all(isinstance(value, Integral) for value in values):
            raise InputError(f"Jump {index} is {record!r}. Give whole numbers (run, start, stop).")
        run, start, stop = map(int, values)
        if not (0 <= run < len(data) and 0 <= start < stop < len(data[run])):
            raise InputError(
                f"Jump {index}, {(run, start, stop)}, lies outside the data. Runs and rows count "
                "from 0; start is the last row before the jump, and stop the first after it."
            )
        flags[run][start:stop] = True
    return flags


def _column(data: Dataset, name: Any, option: str) -> int:
    names = data.state_names
    if isinstance(name, Integral) and not isinstance(name, bool) and 0 <= int(name) < len(names):
        return int(name)
    if isinstance(name, str):
        alike = [k for k, known in enumerate(names) if known.casefold() == name.casefold()]
        if name in names or len(alike) == 1:
            return names.index(name) if name in names else alike[0]
    raise InputError(f"{option} has {name!r}, which is not a state. Choose from {names}.")
