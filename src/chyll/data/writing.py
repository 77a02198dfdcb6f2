"""Data sets as long-form tables, `trajectory, t, <states>, <inputs>`, that `read` takes back.

Runs that were read keep their labels. If their times were counted from the start of each, a last
column holds those times as they were written.
"""

import io
import re
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from chyll.data.files import write_atomically
from chyll.data.origins import STAMPS, origins_of, run_labels
from chyll.data.reading.names import FORMULA_STARTS, STANDARD, escape
from chyll.data.trajectory import Dataset
from chyll.errors import InputError


def write(data: Dataset, path: Path) -> None:
    """Save `data` at full precision, in the format that the suffix of `path` names."""
    if not (encode := _ENCODERS.get(Path(path).suffix.lower())):
        raise InputError(f"End the name {str(path)!r} with one of {', '.join(_ENCODERS)}.")
    write_atomically(path, encode(_long_form(data)))


def csv_text(data: Dataset) -> str:
    """The text of the CSV file that `write` would save."""
    return _csv(_long_form(data)).decode()


def _long_form(data: Dataset) -> pl.DataFrame:
    names = [*data.state_names, *data.input_names]
    if not len(data) or len(set(names)) < len(names):
        raise InputError(f"Cannot write {data!r}. Give at least one run, and distinct names.")
    if unwritable := [name for name in names if re.search(r"[\0\ud800-\udfff]", name)]:
        raise InputError(
            f"The name {unwritable[0]!r} is not text that a table can hold. Rename it."
        )
    lengths = [len(run) for run in data]
    # Inputs may be one row short; that last cell stays empty.
    values = np.full((len(names), sum(lengths)), np.nan)
    n = len(data.state_names)
    for run, start in zip(data, np.cumsum([0, *lengths]), strict=False):
        values[:n, start : start + len(run)] = run.x.T
        if run.u is not None and data.input_names:
            values[n:, start : start + len(run.u)] = run.u.T
    labels = _numbers_if_exact(pl.Series(run_labels(data)))
    clock = labels[np.repeat(np.arange(len(data)), lengths)], np.concatenate([r.t for r in data])
    columns = dict(zip(STANDARD, clock, strict=True))
    for name, column in zip(names, values, strict=True):
        whole = bool((column == column.round()).all())
        columns[f"'{name}" if name == STAMPS else escape(name, whole=whole)] = column
    stamps = [own.stamps for own in origins_of(data) if own.stamps is not None]
    if len(stamps) == len(data):
        columns[STAMPS] = _numbers_if_exact(pl.concat([own.cast(pl.String) for own in stamps]))
    return pl.DataFrame(columns, nan_to_null=True)


def _numbers_if_exact(text: pl.Series) -> pl.Series:
    numbers = text.cast(pl.Int64, strict=False)
    return numbers if numbers.cast(pl.String).equals(text) else text


def _csv(frame: pl.DataFrame) -> bytes:
    """An apostrophe keeps a spreadsheet from running a label as a formula."""
    text, start = pl.col(pl.String), rf"^[\s\pC{re.escape(FORMULA_STARTS)}]"
    active = text.str.contains(start) & text.cast(pl.Float64, strict=False).is_null()
    inert = pl.when(active).then("'" + text).otherwise(text).name.keep()
    return frame.with_columns(inert).write_csv().encode()


def _parquet(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def _npz(frame: pl.DataFrame) -> bytes:
    # np.savez takes names as keywords, so it cannot store a column called "file".
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for column in frame.get_columns():
            with archive.open(f"{column.name}.npy", "w", force_zip64=True) as member:
                values = column.to_numpy()
                values = values.astype(str) if column.dtype == pl.String else values
                np.lib.format.write_array(member, values, allow_pickle=False)
    return buffer.getvalue()


_ENCODERS: dict[str, Callable[[pl.DataFrame], bytes]] = {
    ".csv": _csv,
    ".parquet": _parquet,
    ".npz": _npz,
}
