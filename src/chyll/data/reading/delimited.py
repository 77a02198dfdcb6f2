"""CSV and other delimited text."""

import numpy as np
import polars as pl

from chyll.data.reading import dialect, numerals
from chyll.data.reading.header import Layout, find_layout
from chyll.data.reading.table import Table, counted, quote


def load_text(content: bytes, table: Table) -> None:
    """Fill `table` from the bytes of a text file."""
    lines = dialect.decode(content, table)
    layout = find_layout(lines, table)
    body = dialect.cells_by_line(lines, layout.start, layout.separator)
    body, table.blocks = _data_rows(body, layout, lines, table)
    indices = body["index"].to_numpy()
    table.place = lambda row: f"line {indices[row] + 1}"

    header = layout.header.cells if layout.header else []
    width = max(layout.header.width, layout.needed) if layout.header else layout.width
    _check_widths(body["cells"], width, layout, lines, indices, table)
    cells = [body["cells"].list.get(k, null_on_oob=True) for k in range(width)]
    numerals.fill(table, (header + [""] * width)[:width], cells)
    table.time_may_lead = True
    if layout.units:
        for k, column in enumerate(table.columns):
            column.unit = layout.units.cell(k).strip("()[] ")


def _data_rows(
    body: pl.DataFrame, layout: Layout, lines: list[str], table: Table
) -> tuple[pl.DataFrame, np.ndarray]:
    """The rows without blank lines, repeated headers and closing text, and the block of each."""
    cells, indices = body["cells"], body["index"].to_numpy()
    gaps = np.zeros(len(body), dtype=bool)
    suspects = (cells.list.first().fill_null("").str.strip_chars() == "").arg_true()
    gaps[suspects] = ~cells.gather(suspects).list.join("").str.contains(r"\S")
    last = indices[~gaps][-1]
    if count := sum(i < last or dialect.is_comment(lines[i]) for i in indices[gaps]):
        table.note(f"Skipped {counted(count, 'blank or comment line')} among the rows.")
    for row in filter(None, (layout.header, layout.units)):
        line = lines[row.index]
        if lines.count(line) > 1:
            repeats = np.array([lines[i] == line for i in indices.tolist()])
            table.note(f"Skipped {counted(repeats.sum(), 'repeat')} of line {row.index + 1}.")
            gaps |= repeats
    blocks = np.cumsum(gaps)[~gaps]
    body = body.filter(~gaps)

    end = len(body)
    while end > 1 and _is_prose(dialect.Row(0, body["cells"][end - 1].to_list()), layout):
        end -= 1
    if end < len(body):
        table.note(f"Skipped the text under the table, from line {body['index'][end] + 1} on.")
    return body[:end], blocks[:end]


def _is_prose(row: dialect.Row, layout: Layout) -> bool:
    first = row.cell(0).strip()
    wordy = len(first) > 2 and first[0] not in "-+.0123456789" and first.lower() != "nan"
    if layout.separator == " ":
        return wordy and not any(map(dialect.is_value, row.cells))
    return wordy and row.filled == 1 < layout.needed and not dialect.is_value(first)


def _check_widths(
    cells: pl.Series,
    width: int,
    layout: Layout,
    lines: list[str],
    indices: np.ndarray,
    table: Table,
) -> None:
    """A row with a cell too many or too few would put numbers under the wrong names."""
    lengths = cells.list.len()
    long = lengths > width
    if long.any():
        long = cells.list.slice(width).list.join("").str.contains(r"\S")
    # Rows may leave out remarks at their end, as long as some row shows that these are remarks.
    needed = layout.needed if (lengths >= width).any() and layout.separator != " " else width
    for row in (long | (lengths < needed)).arg_true().head(1):
        cut = row == len(cells) - 1 and not long[row]
        raise table.fault(
            f"{quote(lines[indices[row]])} has {counted(lengths[row], 'cell')}, not {width}. "
            + (
                "The file seems cut off: copy it again, or remove this line."
                if cut
                else "Give every row one cell for each column; a cell may be empty."
            ),
            row,
        )
    if indices[-1] == len(lines) - 1 and lines[-1].count('"') % 2:
        raise table.fault(
            f"{quote(lines[-1])} ends inside quotes. "
            "The file seems cut off: copy it again, or remove this line.",
            len(cells) - 1,
        )
