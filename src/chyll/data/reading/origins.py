"""Keep the cells by which the user knows each run, for output that they can match to the file."""

import numpy as np

from chyll.data.origins import Provenance
from chyll.data.reading.roles import Roles
from chyll.data.trajectory import Trajectory


def find_origins(source: str, roles: Roles, runs: dict[Trajectory, np.ndarray]) -> list[Provenance]:
    firsts, time = np.array([rows[0] for rows in runs.values()], int), roles.time
    keys = [c.cells.fill_null(strategy="forward").gather(firsts).to_list() for c in roles.runs]
    origins = [Provenance(source, "/".join(as_label(c[k]) for c in keys)) for k in range(len(runs))]
    if not (time and np.any((time.values[firsts] != 0) & [run.t[0] == 0 for run in runs])):
        return origins
    ordered, lengths = time.cells.gather(np.concatenate([*runs.values()])), [*map(len, runs)]
    stamps = map(ordered.slice, np.cumsum([0, *lengths]), lengths)
    return [own._replace(stamps=cells) for own, cells in zip(origins, stamps, strict=True)]


def as_label(cell: object) -> str:
    """Workbooks and arrays hold whole numbers as floats."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
