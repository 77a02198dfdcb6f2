"""CSV and other delimited text."""

import re

from chyll.data.reading import dialect, labview, limits, numerals, pairs
from chyll.data.reading.cells import read_cells
from chyll.data.reading.encoding import as_utf8
from chyll.data.reading.layout import Layout, find_layout
from chyll.data.reading.options import SEPARATOR_NAMES
from chyll.data.reading.table import Table
from chyll.wording import flag, quote

# The layout is told from this much. A shorter file keeps its cells as text, for messages to quote.
HEAD_LINES, _HEAD_BYTES = 5000, 2**22
_OWN_HEADER = re.compile(rb'trajectory,t(?:,(?:"(?:[^"]|"")*+"|[^",\r\n]*+))++(?=\r?\n)')
# In chyll's own header, a line break is part of a name. Noncharacters stand in for it meanwhile.
_RETURN, _FEED = "\ufdd0", "\ufdd1"


def load_text(content: bytes, table: Table) -> None:
    """Fill `table` from the bytes of a text file."""
    table.layout["Format"], table.line = "delimited text", "line"
    if (own := _OWN_HEADER.match(content)) and re.search(rb"[\r\n]", own[0]):
        flat = own[0].replace(b"\r", _RETURN.encode()).replace(b"\n", _FEED.encode())
        content = flat + b"\n" * own[0].count(b"\n") + content[own.end() :]
    content = labview.joined_segments(as_utf8(content, table), table)
    announced = re.match(rb'"?sep=([,;|\t])"?\n', content)  # Excel's hint
    load_lines(content, table, table.options.separator or (announced and announced[1].decode()))
    for column in table.columns:
        column.name = column.name.replace(_RETURN, "\r").replace(_FEED, "\n")


def load_lines(content: bytes, table: Table, separator: str | None) -> None:
    """Fill `table` from lines in UTF-8."""
    total, head = content.count(b"\n") + (content[-1:] != b"\n"), _head(content, table)
    if separator not in (":", "=") and pairs.are_pairs(head[table.options.skip :]):
        limits.check_shape(table, total, 1)
        return pairs.load_pairs(content, table)
    layout = find_layout(head, table, separator)
    limits.check_shape(table, total - layout.start, len(layout.names))
    _describe(layout, table)
    cells = read_cells(content, layout, table, total - layout.start if total > len(head) else 0)
    numerals.fill(table, layout.names, cells)
    table.layout["Decimal mark"] = "comma" if table.decimal == "," else "point"
    table.time_may_lead = True
    for column, unit in zip(table.columns, layout.header.units, strict=False):
        column.unit = column.unit or unit


def _head(content: bytes, table: Table) -> list[str]:
    skip = table.options.skip or 0
    lines = dialect.lines_of(content, skip + HEAD_LINES)
    sizes = lines.str.len_bytes().to_numpy()
    sizes = sizes[: skip + 1 + sizes[skip:].cumsum().searchsorted(_HEAD_BYTES)]
    if sizes.max(initial=0) > limits.MAX_LINE:
        fault = f"the line is longer than the limit of {limits.MAX_LINE:,} bytes."
        raise table.fault_above(int(sizes.argmax()), f"{fault} Give one row for each sample.")
    if 0 < len(lines) <= skip:
        raise table.fault(f"{flag('skip')} is {skip}, but the last {table.line} is {len(lines)}.")
    return lines[: len(sizes)].to_list()


def _describe(layout: Layout, table: Table) -> None:
    separator, numbers = layout.shape.separator, [row.index + 1 for row in layout.header.rows]
    if table.line == "line":
        table.layout["Separator"] = SEPARATOR_NAMES.get(separator, quote(separator))
    header = f"{table.line} {numbers[0]}" if numbers else "none"
    header = f"{table.line}s {numbers[0]} to {numbers[-1]}" if numbers[1:] else header
    table.layout["Header"] = f"{header}; numbers from {table.line} {layout.start + 1}"
