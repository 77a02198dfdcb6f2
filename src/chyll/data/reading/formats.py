"""From a path to a table. The format is told by the first bytes, whatever the file is called."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import polars as pl

from chyll.data.reading import limits, numerals
from chyll.data.reading.arrays import load_npy, load_npz
from chyll.data.reading.delimited import load_text
from chyll.data.reading.matlab import load_mat
from chyll.data.reading.table import Table
from chyll.data.reading.workbook import check_extent, load_workbook
from chyll.errors import InputError

Loader = Callable[[bytes, Table], None]


def load_file(path: Path, table: Table) -> None:
    try:
        size = path.stat().st_size
        limits.check_bytes(table, size)
        with path.open("rb") as stream:
            content = stream.read() if size else _drain(stream, table)  # a pipe has no size
    except OSError as error:
        raise table.fault(f"{error.strerror}. Check the file and its permissions.") from None
    if packed := content.startswith(b"\x1f\x8b"):
        try:
            source = io.BytesIO(content)
            content = _drain(gzip.GzipFile(fileobj=source), table, source)
        except (OSError, EOFError, zlib.error):
            raise table.fault("the gzip file is damaged or cut off. Copy it again.") from None
    if not content or content.isspace():
        raise table.fault("the file is empty. Save the data again, or give another file.")
    # MATLAB's version 4, which simulators still write, has no signature.
    other = load_mat if path.suffix.lower() == ".mat" and b"\0" in content[:20] else load_text
    next((f for start, f in _LOADERS.items() if content.startswith(start)), other)(content, table)
    table.layout["Format"] += ", gzipped" if packed else ""


def _drain(stream: io.BufferedIOBase, table: Table, packed: io.BytesIO | None = None) -> bytes:
    """All of `stream`, unless it outgrows the limits or what it has used of `packed`."""
    content = io.BytesIO()
    while chunk := stream.read(2**24):
        content.write(chunk)
        limits.check_bytes(table, content.tell(), packed.tell() if packed else None)
    return content.getvalue()


def _load_zip(content: bytes, table: Table) -> None:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            limits.check_bytes(table, sum(m.file_size for m in archive.infolist()), len(content))
            members = archive.namelist()
            if members and all(member.endswith(".npy") for member in members):
                load_npz(archive, table)
                return
            if "xl/workbook.xml" not in members:
                raise table.fault(
                    "this is an archive or a kind of spreadsheet that chyll cannot read. "
                    "Save the sheet as xlsx or CSV, or unpack the archive and give its folder."
                )
            check_extent(archive, table)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, OSError, RuntimeError):
        raise table.fault("the archive is damaged or cut off. Save or copy it again.") from None
    load_workbook(content, table)


def _load_parquet(content: bytes, table: Table) -> None:
    try:
        scan = pl.scan_parquet(io.BytesIO(content))
        limits.check_shape(
            table, scan.select(pl.len()).collect().item(), len(scan.collect_schema())
        )
        frame = scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise table.fault("the Parquet file is damaged or cut off. Copy it again.") from None
    table.layout["Format"] = "Parquet"
    numerals.fill(table, frame.columns, frame.get_columns())


def _refusal(kind: str, remedy: str) -> Loader:
    def refuse(content: bytes, table: Table) -> None:
        raise table.fault(f"this is {kind}, which chyll cannot read. {remedy}")

    return refuse


_LOADERS: dict[bytes | tuple[bytes, ...], Loader] = {
    (b"PAR1\x15", b"PAR1\x19"): _load_parquet,
    b"\x93NUMPY": load_npy,
    (b"PK\x03\x04", b"PK\x05\x06"): _load_zip,
    b"\xd0\xcf\x11\xe0": load_workbook,
    (b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"): load_mat,
    (b"# Created by Octave", b"Octave-1-"): _refusal(
        "Octave's own format", "Save it with save('-v7', 'runs.mat')."
    ),
    b"\x89HDF": _refusal("an HDF5 file", "Save the arrays as NPZ or CSV."),
    (b"#ROSBAG", b"\x89MCAP"): _refusal("a ROS bag", "Export one topic as CSV."),
    (b"{", b"[{", b"[[", b"[\n"): _refusal("JSON", "Save the data as CSV."),
}
