"""What a user may say about their data: which columns are angles, and where the jumps are."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any
from unicodedata import normalize

import numpy as np

from chyll.data.trajectory import Dataset, row_numbers
from chyll.errors import InputError

MOST_LABELS = 64  # of a column that names modes
_SLIP = 0.2


def angle_columns(data: Dataset, angles: Any) -> list[int]:
    if angles is None:
        return []
    several = isinstance(angles, Iterable) and not isinstance(angles, str)
    names = angles if several else [angles]
    return sorted({_column(data.state_names, name, "--angles (angles=)") for name in names})


def mode_labels(data: Dataset, name: str) -> tuple[list[str], list[np.ndarray]]:
    """The labels in a column of numbers or text, and for each run the number of each row's.

    An empty cell repeats the label above it, or at the top of a run that below.
    """
    known = [*data.state_names, *data._labels]
    column = _column(known, name, "--jumps (jumps=)", "not a state or a column of labels")
    if column < len(data.state_names):
        cells = [run.x[:, column] for run in data]
    else:
        runs = data._labels[known[column]]
        cells = [_filled(run.to_list(), f"{name!r} in run {k}") for k, run in enumerate(runs)]
    values, numbers = np.unique(np.concatenate(cells), return_inverse=True)
    if values.dtype.kind == "U" and len(values) <= 4 * MOST_LABELS:
        kept, numbers = np.unique(
            _meant(values, np.bincount(numbers))[numbers], return_inverse=True
        )
        values = values[kept]
    labels = np.split(numbers, np.cumsum([len(run) for run in cells])[:-1])
    if sum(np.count_nonzero(np.diff(run)) for run in labels) > (len(numbers) - len(data)) / 2:
        raise InputError(
            f"{name!r} changes at most steps, so it is no mode. For --jumps (jumps=), "
            "name a column that holds its value from one jump to the next."
        )
    return list(map(label_of, values.tolist())), labels


def label_of(value: Any) -> str:
    return f"{value + 0:.12g}" if isinstance(value, float) else str(value).strip()


def _meant(labels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The number of the label that each stands for. A rare "Fill." among many "fill" is a slip."""
    plain = np.array([normalize("NFKC", label).casefold().strip(". ") for label in labels])
    usual = np.argmax((plain[:, None] == plain) * counts, axis=1)
    return np.where(counts < _SLIP * counts[usual], usual, np.arange(len(labels)))


def _filled(cells: list, place: str) -> np.ndarray:
    names = {cell: "" if cell is None or cell != cell else label_of(cell) for cell in set(cells)}
    labels = np.array([names[cell] for cell in cells])
    if not len(given := np.flatnonzero(labels != "")):
        raise InputError(f"{place} is empty. Label that run, or leave it out.")
    return labels[given[(np.searchsorted(given, np.arange(len(labels)), "right") - 1).clip(0)]]


def jump_flags(data: Dataset, jumps: Any) -> list[np.ndarray]:
    """For each run, its steps that jump. `jumps` names a mode column, or is as from find_jumps."""
    if isinstance(jumps, str):
        return [np.diff(run) != 0 for run in mode_labels(data, jumps)[1]]
    if not isinstance(jumps, Iterable):
        raise InputError(
            f"jumps={jumps!r} is neither a mode column nor (run, start, stop) records."
        )
    flags = [np.zeros(len(run) - 1, dtype=bool) for run in data]
    numbers = list(map(row_numbers, data))
    for index, record in enumerate(jumps):
        values = list(record) if isinstance(record, Iterable) else []
        if len(values) != 3 or not all(isinstance(value, Integral) for value in values):
            raise InputError(f"Jump {index} is {record!r}. Give whole numbers (run, start, stop).")
        run, start, stop = map(int, values)
        if not (0 <= run < len(data) and 0 <= start < stop <= numbers[run][-1]):
            raise InputError(
                f"Jump {index}, {(run, start, stop)}, lies outside the data. Runs and rows count "
                "from 0; start is the last row before the jump, and stop the first after it."
            )
        flags[run] |= (numbers[run][1:] > start) & (numbers[run][:-1] < stop)
    return flags


def _column(names: list[str], name: Any, option: str, fault: str = "not a state") -> int:
    if isinstance(name, Integral) and not isinstance(name, bool) and 0 <= int(name) < len(names):
        return int(name)
    if isinstance(name, str):
        alike = [k for k, known in enumerate(names) if known.casefold() == name.casefold()]
        if name in names or len(alike) == 1:
            return names.index(name) if name in names else alike[0]
    raise InputError(f"{option} has {name!r}, which is {fault}. Choose from {names}.")
