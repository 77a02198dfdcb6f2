"""The quick way through a long table in which every line is a regular row."""

import numpy as np
import polars as pl

from chyll.data.reading import dialect, names, numerals
from chyll.data.reading.layout import Layout
from chyll.data.reading.table import Table

_SLICE = 2**24


def count(content: bytes, mark: str, start: int = 0) -> int:
    """As `bytes.count` for one character, but several times as fast."""
    codes = np.frombuffer(content, np.uint8)[start:]
    slices = (codes[k : k + _SLICE] for k in range(0, len(codes), _SLICE))
    return sum(int(np.count_nonzero(part == ord(mark))) for part in slices)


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
    # The parser refuses a row that is too long, so with this total none is too short.
    if count(content, separator, start) != rows * (width - 1) or count(content, '"', start) % 2:
        return None
    sample = [pl.Series([row.cell(k) for row in layout.sample]) for k in range(width)]
    votes = [numerals.vote(cells) for cells in sample]
    comma = table.options.decimal == "," if table.options.decimal else max(votes) > 0
    if comma and (separator == "," or count(content, ".", start)):
        return None
    header = layout.header.names + [""] * width
    schema = {
        str(k): pl.Float64() if _are_fractions(cells, comma) and not _labels(header[k], k, table)
        else pl.String()
        for k, cells in enumerate(sample)
    }  # fmt: skip
    try:
        frame = pl.read_csv(
            content, has_header=False, skip_lines=skip, separator=separator, schema=schema,
            decimal_comma=comma,
        )  # fmt: skip
    except pl.exceptions.PolarsError:
        return None
    if len(frame) != rows or not _all_data(frame, layout):
        return None
    if comma or any(votes):
        table.decimal = "," if comma else "."
    return frame.get_columns()


def _are_fractions(cells: pl.Series, comma: bool) -> bool:
    cells = cells.filter(cells != "")
    cells = cells.str.replace(",", ".") if comma else cells
    parsed = cells.cast(pl.Float64, strict=False)
    return not parsed.has_nulls() and bool(cells.str.contains(".", literal=True).any())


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
