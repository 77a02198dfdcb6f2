"""Keep the cells by which the user knows each run, for output that they can match to the file."""

import numpy as np

from chyll.data.origins import STAMPS, Provenance
from chyll.data.reading.roles import Roles
from chyll.data.reading.table import Table
from chyll.data.trajectory import Trajectory


def set_stamps_aside(table: Table) -> None:
    for column in table.columns:
        if column.name == STAMPS:
            column.spare = "another clock"


def find_origins(source: str, roles: Roles, runs: dict[Trajectory, np.ndarray]) -> list[Provenance]:
    firsts, time = np.array([rows[0] for rows in runs.values()], int), roles.time
    columns = [c.cells.fill_null(strategy="forward").gather(firsts).to_list() for c in roles.runs]
    origins = [
        Provenance(source, "/".join(_label(c[k]) for c in columns)) for k in range(len(runs))
    ]
    if not (time and np.any((time.values[firsts] != 0) & [run.t[0] == 0 for run in runs])):
        return origins
    ordered, lengths = time.cells.gather(np.concatenate([*runs.values()])), [*map(len, runs)]
    stamps = map(ordered.slice, np.cumsum([0, *lengths]), lengths)
    return [own._replace(stamps=cells) for own, cells in zip(origins, stamps, strict=True)]


def _label(cell: object) -> str:
    """Workbooks and arrays hold whole numbers as floats."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
