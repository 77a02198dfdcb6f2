"""From a path to a table. The format is told by the first bytes, whatever the file is called."""

import gzip
import io
import zipfile
import zlib
from pathlib import Path

import polars as pl

from chyll.data.reading import limits, numerals
from chyll.data.reading.arrays import load_npy, load_npz
from chyll.data.reading.delimited import load_text
from chyll.data.reading.matlab import load_mat
from chyll.data.reading.table import Table
from chyll.data.reading.workbook import check_extent, load_workbook

_DAMAGE = (zipfile.BadZipFile, zlib.error, ValueError, EOFError, OSError, RuntimeError)
_OTHERS = {
    (b"# Created by Octave", b"Octave-1-"): ("Octave's own format", "Save it with '-v7'"),
    (b"\x89HDF",): ("an HDF5 file", "Save the arrays as NPZ or CSV"),
    (b"#ROSBAG", b"\x89MCAP"): ("a ROS bag", "Export one topic as CSV"),
    (b"{", b"[{", b"[[", b"[\n"): ("JSON", "Save the data as CSV"),
}


def load_file(path: Path, table: Table) -> None:
    try:
        limits.check_bytes(table, size := path.stat().st_size)
        with path.open("rb") as stream:
            content = stream.read() if size else _drain(stream, table)  # a pipe has no size
    except OSError as error:
        raise table.fault(f"{error.strerror}. Check the file and its permissions.") from None
    if packed := content.startswith(b"\x1f\x8b"):
        with table.unless_damaged("gzip file", *_DAMAGE):
            content = _drain(gzip.GzipFile(fileobj=io.BytesIO(content)), table, len(content))
    if not content or content.isspace():
        raise table.fault("the file is empty. Save the data again, or give another file.")
    for kind, remedy in (other for start, other in _OTHERS.items() if content.startswith(start)):
        raise table.fault(f"this is {kind}, which chyll cannot read. {remedy}.")
    # MATLAB's version 4, which simulators still write, has no signature.
    other = load_mat if path.suffix.lower() == ".mat" and b"\0" in content[:20] else load_text
    next((f for start, f in _LOADERS.items() if content.startswith(start)), other)(content, table)
    table.layout["Format"] += ", gzipped" if packed else ""


def _drain(stream: io.BufferedIOBase, table: Table, packed: int | None = None) -> bytes:
    content = io.BytesIO()
    while content.write(stream.read(2**24)):
        limits.check_bytes(table, content.tell(), packed)
    return content.getvalue()


def _load_zip(content: bytes, table: Table) -> None:
    with table.unless_damaged("archive", *_DAMAGE), zipfile.ZipFile(io.BytesIO(content)) as archive:
        limits.check_bytes(table, sum(m.file_size for m in archive.infolist()), len(content))
        if {member[-4:] for member in archive.namelist()} == {".npy"}:
            return load_npz(archive, table)
        if "xl/workbook.xml" not in archive.namelist():
            fault = "this is an archive or a kind of spreadsheet that chyll cannot read."
            raise table.fault(f"{fault} Save the sheet as xlsx or CSV, or unpack the archive.")
        check_extent(archive, table)
    load_workbook(content, table)


def _load_parquet(content: bytes, table: Table) -> None:
    damage = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
    with table.unless_damaged("Parquet file", *damage):
        scan = pl.scan_parquet(io.BytesIO(content))
        rows = scan.select(pl.len()).collect().item()
        limits.check_shape(table, rows, len(scan.collect_schema()))
        frame = scan.collect()
    table.layout["Format"] = "Parquet"
    numerals.fill(table, frame.columns, frame.get_columns())


_LOADERS = {
    (b"PAR1\x15", b"PAR1\x19"): _load_parquet,
    (b"\x93NUMPY",): load_npy,
    (b"PK\x03\x04", b"PK\x05\x06"): _load_zip,
    (b"\xd0\xcf\x11\xe0",): load_workbook,
    (b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"): load_mat,
}
