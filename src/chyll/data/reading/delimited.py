"""CSV and other delimited text."""

import io
import re
from itertools import islice

import numpy as np

from chyll.data.reading import body, bulk, limits, names, numerals
from chyll.data.reading.encoding import as_utf8
from chyll.data.reading.layout import Layout, find_layout
from chyll.data.reading.options import SEPARATOR_NAMES
from chyll.data.reading.table import Table
from chyll.wording import flag, quote

# The layout is told from this much. A shorter file keeps its cells as text, for messages to quote.
HEAD_LINES, _HEAD_BYTES = 5000, 2**22
_CELL = rb'"(?:[^"]|"")*+"|[^",\r\n]*+'
_OWN_HEADER = re.compile(rb"(trajectory,t(?:,(?:" + _CELL + rb"))++)\r?\n")


def load_text(content: bytes, table: Table) -> None:
    """Fill `table` from the bytes of a text file."""
    table.layout["Format"] = "delimited text"
    table.line = "line"
    content, broken = _with_flat_header(content)
    content = as_utf8(content, table)
    announced = re.match(rb'"?sep=([,;|\t])"?\n', content)  # Excel's hint
    load_lines(content, table, table.options.separator or (announced and announced[1].decode()))
    for column in table.columns:
        if name := broken.get(column.position):
            column.name = name[1:] if column.literal else names.tidy(name)


def _with_flat_header(content: bytes) -> tuple[bytes, dict[int, str]]:
    """Take the line breaks out of the names in chyll's own header, and give those by position.

    Else a carriage return would be lost, and a part of a name could pass for a row.
    """
    if not (header := _OWN_HEADER.match(content)):
        return content, {}
    cells = enumerate(re.findall(rb",(" + _CELL + rb")", header[1]), 2)
    quoted = {
        k: cell[1:-1].replace(b'""', b'"') for k, cell in cells if re.search(rb"[\r\n]", cell)
    }
    try:
        broken = {k: name.decode() for k, name in quoted.items()}
    except UnicodeDecodeError:  # so chyll did not write it
        broken = {}
    if not broken:
        return content, {}
    flat = re.sub(rb"[\r\n]", b"_", header[1]) + b"\n" * header[1].count(b"\n")
    return flat + content[header.end(1) :], broken


def load_lines(content: bytes, table: Table, separator: str | None) -> None:
    """Fill `table` from lines in UTF-8."""
    total = bulk.count(content, "\n") + 1
    limits.check_shape(table, total - 1, 1)
    head = _head(content, table)
    layout = find_layout(head, table, separator)
    limits.check_shape(table, total - layout.start - 1, layout.shape.span)
    _describe(layout, table)

    if layout.shape.separator == " ":
        content = bulk.single_spaced(content)
    long = total > len(head) + 1
    cells = bulk.read_regular(content, layout.start, layout, table) if long else None
    header = layout.header.names
    width = max(len(header), layout.shape.needed) if header else layout.shape.width
    if cells and width <= len(cells) and not any(extra.count() for extra in cells[width:]):
        indices = np.arange(layout.start, layout.start + len(cells[0]))
    else:
        cells, indices = body.read_body(content, layout, width, table, long=long)
    table.place = lambda row: f"{table.line} {indices[row] + 1}"
    numerals.fill(table, (header + [""] * width)[:width], cells[:width])
    table.layout["Decimal mark"] = "comma" if table.decimal == "," else "point"
    table.time_may_lead = True
    for column, unit in zip(table.columns, layout.header.units, strict=False):
        column.unit = unit


def _head(content: bytes, table: Table) -> list[str]:
    stream, skip = io.BytesIO(content), table.options.skip or 0
    lines: list[str] = []
    size = 0
    for line in islice(iter(lambda: stream.readline(limits.MAX_LINE + 1), b""), skip + HEAD_LINES):
        if len(line) > limits.MAX_LINE:
            raise table.fault_above(
                len(lines),
                f"the line is longer than the limit of {limits.MAX_LINE:,} bytes. "
                "Give a table with one row for each sample.",
            )
        lines.append(line.decode().removesuffix("\n"))
        size += len(line) if len(lines) > skip else 0
        if size > _HEAD_BYTES:
            break
    if 0 < len(lines) <= skip:
        raise table.fault(f"{flag('skip')} is {skip}, but the last {table.line} is {len(lines)}.")
    return lines


def _describe(layout: Layout, table: Table) -> None:
    if table.line == "line":
        separator = layout.shape.separator
        table.layout["Separator"] = SEPARATOR_NAMES.get(separator, quote(separator))
    numbers = [row.index + 1 for row in layout.header.rows]
    if numbers[1:]:
        header = f"{table.line}s {numbers[0]} to {numbers[-1]}"
    else:
        header = f"{table.line} {numbers[0]}" if numbers else "none"
    table.layout["Header"] = f"{header}; numbers from {table.line} {layout.start + 1}"
