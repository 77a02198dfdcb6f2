"""How much one source may hold. Every loader asks before it allocates."""

from chyll.data.reading.table import Table

MAX_BYTES, MAX_LINE = 2**30, 2**20
MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 10_000_000, 2_000, 80_000_000
MAX_SHEET_CELLS = 30_000_000  # a sheet is parsed whole, with all the empty cells in its range
# Recordings shrink tenfold or so. A large file that shrank far more is hardly one.
MAX_RATIO, FREE_BYTES = 200, 128 * 2**20
REMEDY = "Split the data into several files, or keep fewer rows or columns."


def check_bytes(table: Table, size: int, packed: int | None = None) -> None:
    """Refuse content of at least `size` bytes, which took `packed` bytes when compressed."""
    if size > MAX_BYTES:
        raise table.fault(f"the data take more than the limit of {MAX_BYTES:,} bytes. {REMEDY}")
    if packed is not None and size > max(FREE_BYTES, MAX_RATIO * packed):
        fault = f"{packed:,} bytes expand to more than the limit of {MAX_RATIO} times their size."
        raise table.fault(f"{fault} If this is a recording, save it without compression.")


def check_shape(table: Table, rows: int, columns: int, max_cells: int | None = None) -> None:
    limits = {"columns": MAX_COLUMNS, "rows": MAX_ROWS, "cells": max_cells or MAX_CELLS}
    for count, (noun, limit) in zip((columns, rows, rows * columns), limits.items(), strict=True):
        if count > limit:
            fault = f"the table spans {count:,} {noun}, more than the limit of {limit:,}."
            raise table.fault(f"{fault} Give one row for each sample. {REMEDY}")
