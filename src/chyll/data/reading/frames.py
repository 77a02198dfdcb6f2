"""Data frames of pandas and Polars. pandas is never imported, and pyarrow is not needed."""

from typing import Any

import numpy as np
import polars as pl

from chyll.data.reading import limits, numerals
from chyll.data.reading.table import Table


def load_frame(frame: Any, table: Table) -> None:
    """Fill `table` from a frame. An index of times, or one with a name, counts as a column."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        table.layout["Format"] = "Polars frame"
        frame = frame.lazy().collect()
        return numerals.fill(table, frame.columns, frame.get_columns())
    table.layout["Format"] = "pandas frame"
    limits.check_shape(table, *frame.shape)
    columns = [(_name(label), cells) for label, cells in frame.items()]
    taken = {name for name, _ in columns}
    for level in reversed(range(frame.index.nlevels)):
        index = frame.index.get_level_values(level)
        name = _name(index.name) or ("time" if index.dtype.kind in "mM" else "")
        if name and name not in taken:
            columns.insert(0, (name, index.to_series()))
    numerals.fill(table, [name for name, _ in columns], [_series(cells) for _, cells in columns])


def _name(label: object) -> str:
    """pandas numbers the columns that have no name, and a header of several rows gives tuples."""
    if isinstance(label, tuple):
        return " ".join(str(part) for part in label if not str(part).startswith("Unnamed:")).strip()
    return label if isinstance(label, str) else ""


def _series(cells: Any) -> pl.Series:
    kind, missing = cells.dtype.kind, pl.Series(cells.isna().to_numpy())
    if kind in "mM":
        return pl.Series(cells.to_numpy(dtype=f"{kind}8[ns]"))
    if kind in "biuf":
        dtype = {"f": np.float64, "u": np.uint64}.get(kind, np.int64)
        return pl.Series(cells.to_numpy(dtype=dtype, na_value=0)).set(missing, None)
    return pl.Series([str(cell) for cell in cells.tolist()], dtype=pl.String).set(missing, None)
