"""Where the numbers start in a text file, and what their rows look like."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from chyll.data.reading import dialect, limits, timebase
from chyll.data.reading.dialect import Row, is_comment, is_reading, is_value
from chyll.data.reading.header import Header, Shape, find_header, given_header, names_time
from chyll.data.reading.table import Table
from chyll.wording import counted, flag

_SAMPLE_ROWS, _TAIL_ROWS = 400, 40
_STREAK = 10  # so many rows of numbers together are a table, not a part of a title


@dataclass(frozen=True)
class Layout:
    shape: Shape
    header: Header
    sample: list[Row]  # the first rows of numbers

    @property
    def start(self) -> int:
        return self.sample[0].index

    @property
    def width(self) -> int:
        names = self.header.names
        return max(len(names), self.shape.needed) if names else self.shape.width


def find_layout(lines: list[str], table: Table, separator: str | None) -> Layout:
    """Learn what a row of numbers looks like from far down the file, then look for the first."""
    skip, count = table.options.skip or 0, table.options.header_rows
    if separator is None:
        content = (s for s in lines[skip:] if re.search(r"[^\s,;|]", s) and not is_comment(s))
        sample = list(islice(content, _SAMPLE_ROWS))[-_TAIL_ROWS // 3 :]
        widths = (len(re.findall(r"[^\s,;|]+", line)) for line in sample)
        # Trying separators on a vast row is slow. A decimal comma makes two parts of one cell.
        if (widest := min(widths, default=0)) > 3 * limits.MAX_COLUMNS:
            limits.check_shape(table, 0, widest)
        separator = dialect.find_separator(sample, table.options.decimal)
    header = None
    if count is not None and table.options.skip is not None:
        filled = (row for row in dialect.rows(lines, separator, skip) if row.filled)
        header = list(islice(filled, count))
        skip = header[-1].index + 1 if header else skip
    rows = _sample(lines, separator, skip, table)
    shape = _shape(rows, separator, table)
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
        found = given_header(header, shape, table)
    used = [row.index for row in found.rows]
    if titles := sum(row.index >= (table.options.skip or 0) for row in above) - len(used):
        table.note(f"Skipped {counted(titles, table.line)} of text above the table.")
    # The rate of an earlier table does not hold for this one.
    earlier = _end_of_table(above)
    while earlier < len(above):
        above = above[earlier:]
        earlier = _end_of_table(above)
    timebase.read_timebase(above[-_SAMPLE_ROWS:], found.names, table)
    return Layout(shape, found, rows[first:])


def _sample(lines: list[str], separator: str, start: int, table: Table) -> list[Row]:
    """The first rows, up to the end of the first table."""
    every = (row for row in dialect.rows(lines, separator, start) if row.filled)
    rows = list(islice((row for row in every if not is_comment(row.text)), _SAMPLE_ROWS))
    limits.check_shape(table, 0, max((row.width for row in rows), default=0))
    return rows[: _end_of_table(rows)]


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
            f"the file has no rows of numbers{skipped}. Give a table with names in its first "
            "line, such as t,x,v, and at least 2 rows under them. If the table starts far down or "
            f"has an unusual separator, use {flag('skip')} or {flag('separator')}."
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
    return Shape(separator, columns, blank, width, max(span, columns[-1] + 1))


def _first_numbers(rows: list[Row], shape: Shape) -> int:
    """The first complete row of numbers, or the first of the faulty rows just above it."""
    cut = [Row(row.index, [row.cell(k) for k in shape.columns]) for row in rows]
    units = {"", *map(dialect.unit_in, cut[-1].cells)}
    found = [sum(is_reading(c) and dialect.unit_in(c) in units for c in row.cells) for row in cut]
    clean = [not any(row.cell(k) for k in shape.blank) for row in rows]

    def numeric(i: int) -> bool:
        if found[i] == len(shape.columns):
            return True
        row = rows[i]
        setting = bool(row.cell(0)) and not is_value(row.cell(0)) and 0 in shape.columns
        if setting and (row.width < shape.needed or timebase.kind_of(row.cell(0))):
            return False
        blank = all(cell.lower() == "nan" for cell in cut[i].cells)
        return (found[i] > 0 or blank) and not names_time(cut[i])

    # A title can look like a row of numbers, but not many titles do.
    complete = [i for i, count in enumerate(found) if count == len(shape.columns) and clean[i]]
    reach = complete[min(3, len(complete) - 1)] if complete else 0
    header = next((i for i in range(reach) if not found[i] and names_time(cut[i])), 0)
    first = max(range(header, len(rows)), key=lambda i: (numeric(i), clean[i], found[i]))
    while first and numeric(first - 1):
        first -= 1
    return first
