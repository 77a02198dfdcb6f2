"""Where the numbers start in a text file, and what their rows look like."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from chyll.data.reading import dialect, limits, timebase
from chyll.data.reading.dialect import Row, is_comment, is_reading, is_value
from chyll.data.reading.header import Header, Shape, find_header, header_of, names_time
from chyll.data.reading.table import Table
from chyll.wording import counted, flag

_SAMPLE_ROWS, _TAIL_ROWS = 400, 40
_STREAK = 10  # so many rows of numbers together are a table, not a part of a title


@dataclass(frozen=True)
class Layout:
    shape: Shape
    header: Header
    sample: list[Row]  # the first rows of numbers
    start: int  # the line of the first of them, from 0
    names: list[str]  # one for each column, empty if need be


def find_layout(lines: list[str], table: Table, separator: str | None) -> Layout:
    """Learn what a row of numbers looks like from far down the file, then look for the first."""
    skip, count = table.options.skip or 0, table.options.header_rows
    if separator is None:
        content = (s for s in lines[skip:] if re.search(r"[^\s,;|]", s) and not is_comment(s))
        sample = list(islice(content, _SAMPLE_ROWS))[-_TAIL_ROWS // 3 :]
        # Trying separators on a vast row is slow. A decimal comma makes two parts of one cell.
        parts = min((len(re.findall(r"[^\s,;|]+", line)) for line in sample), default=0)
        limits.check_shape(table, 0, parts if parts > 3 * limits.MAX_COLUMNS else 0)
        separator = dialect.find_separator(sample, table.options.decimal)
    header = None
    if count is not None and table.options.skip is not None:
        filled = (row for row in dialect.rows(lines, separator, skip) if row.filled)
        header = list(islice(filled, count))
        skip = header[-1].index + 1 if header else skip
    every = (r for r in dialect.rows(lines, separator, skip) if r.filled and not is_comment(r.text))
    rows = list(islice(every, _SAMPLE_ROWS))
    limits.check_shape(table, 0, max((row.width for row in rows), default=0))
    shape = _shape(rows := rows[: _end_of_table(rows)], separator, table)
    first = 0 if header is not None else _first_numbers(rows, shape)
    if header is None and count is not None:
        above = _rows_above(lines, separator, rows[first].index, skip)
        missing = min(max(count - len(above), 0), len(rows) - first - 1)  # names that are numbers
        header = (above + rows[first : first + missing])[-count:] if count else []
        first += missing

    above = _rows_above(lines, separator, rows[first].index)
    if header is None:
        found = find_header([row for row in above if row.index >= skip], rows[first:], shape, table)
    else:
        found = header_of(header, shape, table, given=True)
    if titles := sum(row.index >= (table.options.skip or 0) for row in above) - len(found.rows):
        table.note(f"Skipped {counted(titles, table.line)} of text above the table.")
    # The rate of an earlier table does not hold for this one.
    while (earlier := _end_of_table(above)) < len(above):
        above = above[earlier:]
    timebase.read_timebase(above[-_SAMPLE_ROWS:], found.names, table)
    names = found.names + [""] * (shape.needed - len(found.names)) if found.names else []
    return Layout(shape, found, rows[first:], rows[first].index, names or [""] * shape.width)


def _end_of_table(rows: list[Row]) -> int:
    streak = 0
    for k, row in enumerate(rows):
        if streak >= _STREAK and not any(map(is_value, row.cells)):
            return k
        streak = streak + 1 if is_value(row.cell(0)) else 0
    return len(rows)


def _rows_above(lines: list[str], separator: str, stop: int, start: int = 0) -> list[Row]:
    start = max(start, stop - 5 * _SAMPLE_ROWS)
    return [row for row in dialect.rows(lines[:stop], separator, start) if row.filled]


def _shape(rows: list[Row], separator: str, table: Table) -> Shape:
    numeric = [row for row in rows if any(map(is_reading, row.cells))]
    if not numeric:
        skipped = f" after {flag('skip')}" if table.options.skip else ""
        raise table.fault(
            f"the file has no rows of numbers{skipped}. Give names, such as t,x,v, and at "
            f"least 2 rows under it; or point to them with {flag('skip')} or {flag('separator')}."
        )
    named = [row.index for row in rows if not any(map(is_value, row.cells)) and names_time(row)]
    below = [row for row in numeric if named and row.index > named[-1]]
    tail = (below or numeric[len(numeric) // 2 :])[-_TAIL_ROWS:]
    counts = Counter(k for row in tail for k, cell in enumerate(row.cells) if is_reading(cell))
    most = max(counts.values())
    columns = sorted(k for k, count in counts.items() if count * 2 >= most)
    width = Counter(len(row.cells) for row in tail).most_common(1)[0][0]
    span = Counter(row.width for row in tail).most_common(1)[0][0]
    blank = [k for k in range(columns[0]) if sum(bool(row.cell(k)) for row in tail) * 2 < most]
    return Shape(separator, columns, blank, width, max(span, columns[-1] + 1), columns[-1] + 1)


def _first_numbers(rows: list[Row], shape: Shape) -> int:
    """The first complete row of numbers, or the first of the faulty rows just above it."""
    cut = [Row(row.index, [row.cell(k) for k in shape.columns]) for row in rows]
    units = set(map(dialect.unit_in, cut[-1].cells)) - {""}
    found = [sum(is_value(c) or dialect.unit_in(c) in units for c in row.cells) for row in cut]
    clean = [not any(row.cell(k) for k in shape.blank) for row in rows]

    def numeric(i: int) -> bool:
        if found[i] == len(shape.columns):
            return True
        keyed = (key := rows[i].cell(0)) and not is_reading(key) and 0 in shape.columns
        setting = keyed and (rows[i].width < shape.needed or timebase.kind_of(key))
        some = found[i] > 0 or all(cell.lower() == "nan" for cell in cut[i].cells)
        return some and not setting and not names_time(cut[i])

    # A title can look like a row of numbers, but not many titles do.
    complete = [i for i, count in enumerate(found) if count == len(shape.columns) and clean[i]]
    reach = complete[min(3, len(complete) - 1)] if complete else 0
    header = next((i for i in range(reach) if not found[i] and names_time(cut[i])), 0)
    first = max(range(header, len(rows)), key=lambda i: (numeric(i), clean[i], found[i]))
    return next((i for i in range(first, 0, -1) if not numeric(i - 1)), 0)
