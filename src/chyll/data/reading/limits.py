"""How much one source may hold. Every loader asks before it allocates."""

from chyll.data.reading.table import Table

MAX_BYTES = 2 * 2**30
MAX_ROWS = 50_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 200_000_000
MAX_SHEET_CELLS = 30_000_000  # a sheet is parsed whole, with all the empty cells in its range
MAX_LINE = 2**20
# Recordings shrink tenfold or so. A large file that shrank far more is hardly one.
MAX_RATIO, FREE_BYTES = 200, 128 * 2**20


def check_bytes(table: Table, size: int, packed: int | None = None) -> None:
    """Refuse content of at least `size` bytes, which took `packed` bytes when compressed."""
    if size > MAX_BYTES:
        raise table.fault(
            f"the data take more than the limit of {MAX_BYTES / 2**30:g} GiB for one file. "
            "Split them into several files, or keep fewer rows or columns."
        )
    if packed is not None and size > max(FREE_BYTES, MAX_RATIO * packed):
        raise table.fault(
            f"{packed:,} bytes expand to more than the limit of {MAX_RATIO} times their size. "
            "If this is a recording, save it without compression."
        )


def check_shape(table: Table, rows: int, columns: int, max_cells: int | None = None) -> None:
    for count, limit, noun in (
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (rows * columns, max_cells or MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise table.fault(
                f"the table spans {count:,} {noun}, more than the limit of {limit:,}. Keep one "
                "row for each sample and only the columns that you need, or use several files."
            )
