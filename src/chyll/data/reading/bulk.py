"""The quick way through a long table in which every line is a regular row."""

import numpy as np
import polars as pl

from chyll.data.reading import dialect, names, numerals
from chyll.data.reading.layout import Layout
from chyll.data.reading.table import Table

_SLICE = 2**24
_NULLS = ["", "NA", "N/A", "#N/A", "null"]


def count(content: bytes, mark: str, start: int = 0) -> int:
    """As `bytes.count` for one character, but several times as fast."""
    codes = np.frombuffer(content, np.uint8)[start:]
    slices = (codes[k : k + _SLICE] for k in range(0, len(codes), _SLICE))
    return sum(int(np.count_nonzero(part == ord(mark))) for part in slices)


def single_spaced(content: bytes) -> bytes:
    """`content` with one space between the words of a line, and none around them."""
    codes = np.frombuffer(content, np.uint8)
    parts = []
    for k in range(0, len(codes), _SLICE):
        part = codes[k : k + _SLICE]
        blank = (part == ord(" ")) | (part == ord("\t"))
        after = np.append(codes[k + 1 : k + _SLICE + 1], np.uint8(0))[: len(part)] <= ord(" ")
        parts.append(part[~(blank & after)].tobytes().replace(b"\t", b" "))
    return b"".join(parts).replace(b"\n ", b"\n").removeprefix(b" ")


def read_regular(content: bytes, skip: int, layout: Layout, table: Table) -> list[pl.Series] | None:
    """The columns below the first `skip` lines, or None if any line needs a closer look.

    Columns that plainly hold fractions are parsed at once. Others, such as labels and stamps that
    a float would round, stay text.
    """
    start = 0
    for _ in range(skip):
        start = content.index(b"\n", start) + 1
    separator, width = layout.shape.separator, layout.shape.width
    rows = count(content, "\n", start) + (not content.endswith(b"\n"))
    # The parser refuses a row that is too long, so with the right total none is too short.
    surplus = count(content, separator, start) - rows * (width - 1)
    quotes = count(content, '"', start)
    if quotes % 2 or surplus < 0 or (surplus and not quotes):
        return None
    decimal = _decimal(layout, table)
    if decimal == "," and (separator == "," or count(content, ".", start)):
        decimal = None  # the parser would take 1.200 for a fraction
    header = layout.header.names + [""] * width
    labels = [k for k in range(width) if _labels(header[k], k, table)]
    floats = {k for k in range(width) if decimal and _are_fractions(layout, k, decimal)}
    schema = {
        str(k): pl.Float64() if k in floats and k not in labels else pl.String()
        for k in range(width)
    }
    try:
        frame = pl.read_csv(
            content,
            has_header=False,
            skip_lines=skip,
            separator=separator,
            schema=schema,
            decimal_comma=decimal == ",",
            null_values=_NULLS,
        )
    except pl.exceptions.PolarsError:
        return None
    columns = frame.get_columns()
    texts = [cells for cells in columns if cells.dtype == pl.String and quotes]
    quoted = sum(cells.str.count_matches(separator, literal=True).sum() for cells in texts)
    # A null among labels may have been a word, such as the country NA.
    unlabelled = any(columns[k].has_nulls() for k in labels)
    if len(frame) != rows or quoted != surplus or unlabelled or not _all_data(frame, layout):
        return None
    table.decimal = decimal
    return columns


def _decimal(layout: Layout, table: Table) -> str | None:
    """The decimal mark, if the user or the first rows settle it."""
    if table.options.decimal:
        return table.options.decimal
    for mark, sign in ((",", 1), (".", -1)):
        cells = [cell for row in layout.sample for cell in row.cells if mark in cell]
        if sign * numerals.vote(pl.Series(cells, dtype=pl.String)) > 0:
            return mark
    return None


def _are_fractions(layout: Layout, k: int, decimal: str) -> bool:
    cells = [row.cell(k) for row in layout.sample if row.cell(k) not in _NULLS]
    try:
        for cell in cells:
            float(cell.replace(decimal, "."))
    except ValueError:
        return False
    return any(decimal in cell for cell in cells)


def _labels(name: str, k: int, table: Table) -> bool:
    """As labels of runs, 1.1 and 1.10 differ."""
    given = (table.options.trajectory or "").strip().lower()
    return names.means_run(name) or names.may_mean_run(name) or given in (name.lower(), str(k + 1))


def _all_data(frame: pl.DataFrame, layout: Layout) -> bool:
    """Whether no line was blank, a comment, a repeated header or closing text."""
    first = frame.to_series()
    if first.dtype == pl.String and first.str.contains(dialect.COMMENT).any():
        return False
    holds_digit = [
        pl.col(name).str.contains(r"\d") if dtype == pl.String else pl.col(name).is_not_null()
        for name, dtype in frame.schema.items()
        if int(name) in layout.shape.columns
    ]
    spaced = layout.shape.separator == " "  # where no cell can be empty
    test = pl.all_horizontal if spaced or pl.Float64 not in frame.dtypes else pl.any_horizontal
    return bool(frame.select(test(holds_digit).fill_null(False).all()).item())
