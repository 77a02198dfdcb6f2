"""The rows of a text table, told from the blank lines, comments and other text among them."""

import io

import numpy as np
import polars as pl

from chyll.data.reading import bulk, dialect
from chyll.data.reading.layout import Layout
from chyll.data.reading.table import MISSING, Table
from chyll.wording import counted, flag, quote

_CUT_OFF = "The file seems cut off: copy it again, or remove this line."


def read_body(
    content: bytes, layout: Layout, width: int, table: Table, *, long: bool
) -> tuple[list[pl.Series], np.ndarray]:
    """`width` columns of cells, and the line of each row, from 0."""
    body, separator = dialect.plain_lines(content, layout.start, layout.shape.separator)
    body = _data_rows(body, separator, layout, table)
    text, indices = body["text"], body["index"].to_numpy()
    table.place = lambda row: f"{table.line} {indices[row] + 1}"
    _check_widths(text, separator, width, layout, table)
    last = content[content.rfind(b"\n") + 1 :].decode()
    if last.count('"') % 2 and indices[-1] == bulk.count(content, "\n"):
        raise table.fault(f"{quote(last)} ends inside quotes. {_CUT_OFF}", len(text) - 1)
    if long and separator == layout.shape.separator and width <= layout.shape.width:
        cleaned = io.BytesIO()
        text.to_frame().write_csv(cleaned, include_header=False, quote_style="never")
        if cells := bulk.read_regular(cleaned.getvalue(), 0, layout, table):
            return cells, indices
    split = pl.col("text").str.split_exact(separator, width - 1).struct.unnest()
    return body.lazy().select(split).collect(engine="streaming").get_columns(), indices


def _data_rows(body: pl.DataFrame, separator: str, layout: Layout, table: Table) -> pl.DataFrame:
    """The rows without blank lines, repeated headers and the text under the table."""
    text = body["text"]
    gaps = ~text.str.contains(rf"[^\s{dialect.escaped(separator)}]").to_numpy()
    if count := int(gaps[: np.flatnonzero(~gaps).max(initial=0)].sum()):
        table.note(f"Skipped {counted(count, f'blank or comment {table.line}')} among the rows.")
    # Only a line that does not start as a number does can be anything but a row.
    wordy = ~gaps & ~text.str.contains(r"^\s*[-+.]?\d").to_numpy()
    for row in layout.header.rows:
        line = separator.join(row.cells).rstrip(separator)
        suspects = np.flatnonzero(text.str.contains(max(row.cells, key=len), literal=True))
        same = dialect.trimmed(text.gather(suspects), separator) == line
        if repeats := suspects[same.to_numpy()].tolist():
            table.note(
                f"Skipped {counted(len(repeats), 'repeat')} of {table.line} {row.index + 1}."
            )
        for k in repeats:
            gaps[k] = True
            while k and row is layout.header.rows[0] and _is_text(text[k - 1], separator, layout):
                k -= 1  # the title of the next block
                gaps[k] = True
    end = _end_of_table(body, gaps, wordy, separator, layout, table)
    words = np.flatnonzero((wordy & ~gaps)[:end])
    one_cell = ~text.gather(words).str.strip_chars_end(separator).str.contains(
        separator, literal=True
    )
    alone = words[one_cell.to_numpy()].tolist() if layout.shape.needed > 1 else []
    headings = [k for k in alone if _is_text(text[k], separator, layout)]
    if headings:
        gaps[headings] = True
        table.note(
            f"Skipped {counted(len(headings), table.line)} of text among the rows, "
            f"first at {table.line} {body['index'][headings[0]] + 1}."
        )
    table.blocks = np.cumsum(gaps[:end])[~gaps[:end]]
    return body[:end].filter(~gaps[:end])


def _is_text(line: str, separator: str, layout: Layout) -> bool:
    """Whether `line` is prose or a setting, and not even a faulty row."""
    row = dialect.Row(0, [cell.strip() for cell in line.split(separator)])
    first = row.cell(0)
    if not row.filled:
        return True
    if first.lower() in MISSING or first[0] in "-+\u2212.,0123456789":
        return False
    if 0 in layout.shape.columns and layout.shape.needed > 1:
        return True
    return not any(map(dialect.is_value, row.cells)) and (separator == " " or row.filled == 1)


def _end_of_table(
    body: pl.DataFrame,
    gaps: np.ndarray,
    wordy: np.ndarray,
    separator: str,
    layout: Layout,
    table: Table,
) -> int:
    text = body["text"]
    end = len(body)
    while end > 1 and (gaps[end - 1] or _is_text(text[end - 1], separator, layout)):
        end -= 1
    for k in np.flatnonzero(gaps[: end - 1] & wordy[1:end] & ~gaps[1:end]).tolist():
        rows = (dialect.Row(0, line.split(separator)) for line in text[k + 1 : k + 9])
        if _is_text(text[k + 1], separator, layout) and any(
            row.filled > 1 and not any(map(dialect.is_value, row.cells)) for row in rows
        ):
            index = body["index"][k + 1]
            if table.options.skip is None:
                raise table.fault_above(
                    index,
                    f"a second table seems to start here. Set {flag('skip')} to 0 to read the "
                    f"first, or to {index} to read this one.",
                )
            table.note(f"Left out the next table, from {table.line} {index + 1} on.")
            return k
    for k in np.flatnonzero(~gaps[end:])[:1].tolist():
        line = body["index"][end + k] + 1
        table.note(f"Skipped the text under the table, from {table.line} {line} on.")
    return end


def _check_widths(
    text: pl.Series, separator: str, width: int, layout: Layout, table: Table
) -> None:
    """A row with a cell too many or too few would put numbers under the wrong names."""
    lengths = text.str.count_matches(separator, literal=True) + 1
    long = lengths > width
    if long.any():
        filled = text.str.strip_chars_end(separator + " \t")
        long = filled.str.count_matches(separator, literal=True) >= width
    # Rows may leave out remarks at their end, as long as some row shows that these are remarks.
    needed = layout.shape.needed if (lengths >= width).any() and separator != " " else width
    for row in (long | (lengths < needed)).arg_true().head(1):
        line = text[row].replace(separator, layout.shape.separator)
        raise table.fault(
            f"{quote(line)} has {counted(lengths[row], 'cell')}, not {width}. "
            + (
                _CUT_OFF
                if row == len(text) - 1 and not long[row]
                else "Give every row one cell for each column; a cell may be empty. If the table "
                f"is laid out otherwise, say so with {flag('separator')} or {flag('skip')}."
            ),
            row,
        )
