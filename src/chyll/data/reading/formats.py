"""From a path to a table. The format is told by the first bytes, whatever the file is called."""

import gzip
import io
import zlib
from collections.abc import Callable
from pathlib import Path

import polars as pl

from chyll.data.reading import numerals
from chyll.data.reading.arrays import load_npy, load_npz
from chyll.data.reading.delimited import load_text
from chyll.data.reading.table import Table

Loader = Callable[[bytes, Table], None]


def load(path: Path) -> Table:
    table = Table(repr(str(path)))
    try:
        content = path.read_bytes()
    except OSError as error:
        raise table.fault(f"{error.strerror}. Check the file and its permissions.") from None
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error):
            raise table.fault("the gzip file is damaged or cut off. Copy it again.") from None
    if not content or content.isspace():
        raise table.fault("the file is empty. Save the data again, or give another file.")
    loader = next((f for start, f in _LOADERS.items() if content.startswith(start)), load_text)
    loader(content, table)
    return table


def _load_parquet(content: bytes, table: Table) -> None:
    try:
        frame = pl.read_parquet(io.BytesIO(content))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise table.fault("the Parquet file is damaged or cut off. Copy it again.") from None
    numerals.fill(table, frame.columns, frame.get_columns())


def _refusal(kind: str, remedy: str) -> Loader:
    def refuse(content: bytes, table: Table) -> None:
        raise table.fault(f"this is {kind}, which chyll cannot read. {remedy}")

    return refuse


_LOADERS: dict[bytes | tuple[bytes, ...], Loader] = {
    (b"PAR1\x15", b"PAR1\x19"): _load_parquet,
    b"\x93NUMPY": load_npy,
    (b"PK\x03\x04", b"PK\x05\x06"): load_npz,
    b"\xd0\xcf\x11\xe0": _refusal("an Excel workbook", "Save the sheet as CSV."),
    (b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"): _refusal(
        "a MATLAB file", "Save it as CSV with writetable, or as NPZ with SciPy and NumPy."
    ),
    b"\x89HDF": _refusal("an HDF5 file", "Save the arrays as NPZ or CSV."),
    (b"{", b"[{", b"[[", b"[\n"): _refusal("JSON", "Save the data as CSV."),
}
