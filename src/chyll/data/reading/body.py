"""The rows of a text table, told from the blank lines, comments and other text among them."""

import numpy as np
import polars as pl

from chyll.data.reading import dialect
from chyll.data.reading.dialect import is_reading
from chyll.data.reading.layout import Layout
from chyll.data.reading.table import MISSING, Marks, Rows, Table
from chyll.wording import counted, flag


def find_rows(lines: pl.Series, layout: Layout, table: Table) -> np.ndarray:
    """Which of the `lines` below the header are rows. A null continues the line before it."""
    # Only a line that does not start as a number does can be anything but a row.
    wordy = (~lines.str.contains(r'^[ \t"]*[-+.]?[0-9]')).arg_true().to_numpy().astype(int)
    words, mark = lines.gather(wordy), rf"\x{ord(layout.shape.separator):02x}"
    gap = rf'[\s"{mark}]'

    def matching(pattern: str) -> np.ndarray:
        return wordy[words.str.contains(pattern).to_numpy()] if wordy.size else wordy

    gaps = np.zeros(len(lines), bool)
    gaps[matching(f"{dialect.COMMENT}|^{gap}*$")] = True
    gaps[matching(dialect.NO_COMMENT)] = False
    if count := int(gaps[: len(gaps) - gaps[::-1].argmin()].sum()):
        table.note(f"Skipped {counted(count, f'blank or comment {table.line}')} among the rows.")
    for row in layout.header.rows:
        cells = (pl.escape_regex(cell) for cell in row.cells if cell)
        repeats = matching(f"^{gap}*{f'{gap}+'.join(cells)}{gap}*$").tolist()
        if count := len(repeats):
            table.note(f"Skipped {counted(count, 'repeat')} of {table.line} {row.index + 1}.")
        for k in repeats:
            gaps[k] = True
            while k and row is layout.header.rows[0] and _is_text(lines[k - 1], layout):
                k -= 1  # the title of the next block
                gaps[k] = True
    end = _end(lines, gaps, wordy, layout, table)
    alone = matching(f'^(?:"[^"]*"|[^{mark}]*){mark}*$').tolist() if layout.shape.needed > 1 else []
    if headings := [k for k in alone if k < end and not gaps[k] and _is_text(lines[k], layout)]:
        gaps[headings] = True
        first = f"first at {table.line} {layout.start + headings[0] + 1}"
        table.note(f"Skipped {counted(len(headings), table.line)} of text among the rows, {first}.")
    rows = np.flatnonzero((~gaps & lines.is_not_null().to_numpy())[:end])
    table.blocks = np.cumsum(gaps)[rows] if gaps.any() else None
    return rows


def _is_text(line: str | None, layout: Layout) -> bool:
    """Whether `line` is prose or a setting, and not even a faulty row."""
    row = next(dialect.rows([line or ""], layout.shape.separator))
    first = row.cell(0)
    if not row.filled or dialect.is_comment(row.text):
        return line is not None
    if first.lower() in MISSING or first[0] in "-+\u2212.,0123456789" or dialect.is_value(first):
        return False
    if 0 in layout.shape.columns and layout.shape.needed > 1:
        return True
    spaced = layout.shape.separator == " "
    return not any(map(is_reading, row.cells)) and (spaced or row.filled == 1)


def _end(lines: pl.Series, gaps: Marks, wordy: Rows, layout: Layout, table: Table) -> int:
    """Where closing text starts, or a second table in one of the `wordy` lines after a gap."""
    end = len(lines)
    while end > 1 and (gaps[end - 1] or _is_text(lines[end - 1], layout)):
        end -= 1
    for k in wordy[gaps[wordy - 1] & ~gaps[wordy] & (wordy > 0) & (wordy < end)].tolist():
        block = lines[k : k + 8].filter(~gaps[k : k + 8]).drop_nulls()
        rows = (row for row in dialect.rows(block, layout.shape.separator) if row.filled > 1)
        if _is_text(lines[k], layout) and not all(any(map(is_reading, r.cells)) for r in rows):
            index = layout.start + k
            if table.options.skip is None:
                remedy = f"Set {flag('skip')} to 0 to read the first, or to {index} to read this."
                raise table.fault_above(index, f"a second table seems to start here. {remedy}")
            table.note(f"Left out the next table, from {table.line} {index + 1} on.")
            return k
    for line in np.flatnonzero(~gaps[end:])[:1] + layout.start + end + 1:
        table.note(f"Skipped the text under the table, from {table.line} {line} on.")
    return end
