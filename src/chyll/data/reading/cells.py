"""The rows of a text table, cut into cells by Polars."""

import io
import re
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

from chyll.data.reading import dialect, names, numerals
from chyll.data.reading.body import find_rows
from chyll.data.reading.layout import Layout
from chyll.data.reading.table import Table
from chyll.wording import counted, flag, quote

_CUT_OFF = "The file seems cut off: copy it again, or remove this line."
_NUMBER = r"^(?:[-+]?\d*[%s]?\d*(?:[eE][-+]?\d+)?|(?i:nan|-?inf))$"


def read_cells(content: bytes, layout: Layout, table: Table, long: int) -> list[pl.Series]:
    """The columns, as text. In a table that is so many lines `long`, numbers are parsed."""
    separator, width = layout.shape.separator, len(layout.names)
    types, mark = _types(content, layout, table) if long else ({}, None)
    padded = any(row.text.split(" ") != row.cells for row in layout.sample)
    content = _single_spaced(content) if separator == " " and padded else content
    text = {str(k): pl.String for k in range(width)}
    parse = partial(pl.read_csv, has_header=False, separator=separator, decimal_comma=mark == ",")
    with suppress(pl.exceptions.PolarsError):
        # The parser refuses any line that is no row, or leaves a null in it.
        if types and not (b'"' in content and content.count(b'"') % 2):
            cells = parse(content, skip_lines=layout.start, schema=text | types).get_columns()
            odd = any(c.has_nulls() for c in (cells if separator == " " else cells[-1:]))
            comments = "0" not in types and cells[0].str.contains(dialect.COMMENT).any()
            if len(cells[0]) == long and not (odd or comments):
                table.decimal, table.place = mark, lambda k: f"{table.line} {layout.start + k + 1}"
                return cells
    rows = _only_rows(_single_spaced(content) if separator == " " else content, layout, table)
    parse = partial(parse, rows, missing_columns="insert", extra_columns="ignore")
    with suppress(pl.exceptions.ComputeError):  # text among the numbers, to be quoted
        cells, table.decimal = parse(schema=text | types).get_columns(), mark
        return cells
    return parse(schema=text).get_columns()


def _single_spaced(content: bytes) -> bytes:
    kept = (codes := np.frombuffer(content.replace(b"\t", b" "), np.uint8)) != ord(" ")
    kept[:-1] |= codes[1:] > ord(" ")
    return codes[kept].tobytes().replace(b"\n ", b"\n").removeprefix(b" ")


def _types(content: bytes, layout: Layout, table: Table) -> tuple[dict, str | None]:
    """The columns that plainly hold numbers, and the decimal mark if that is plain too."""
    sample = [pl.Series([row.cell(k) for row in layout.sample]) for k in range(len(layout.names))]
    vote, given = numerals.vote(pl.concat(sample)), (table.options.trajectory or "?").lower()
    mark = table.options.decimal or ("," if vote > 0 else "." if vote else None)
    start, types = content.find(layout.sample[0].text.encode()), {}
    for k, (name, cells) in enumerate(zip(layout.names, sample, strict=True)):
        # As labels of runs, 1.1 and 1.10 differ. A float would round a stamp.
        exact = names.labels(name) or given.strip() in (name.lower(), str(k + 1))
        exact = exact or cells.str.contains(r"^-?\d{10,}$").any()
        if cells.str.contains(r"^(?:0|-?[1-9]\d*)$" if exact else _NUMBER % (mark or ".")).all():
            types[str(k)] = pl.Int64 if exact else pl.Float64
    # With decimal commas, the parser would take 1.200 for a fraction.
    return ({}, None) if mark == "," and content.find(b".", start) > 0 else (types, mark)


def _only_rows(content: bytes, layout: Layout, table: Table) -> bytes:
    """Just the rows, one to a line. Polars refuses padded and stray quotes, so these are mended."""
    lines, separator = dialect.lines_of(content)[layout.start :], layout.shape.separator
    mark, mended = rf"\x{ord(separator):02x}", dict[int, str | None]()
    cell, quoted = f'(?:(?:"[^"]*")+|[^"{mark}]*)', b'"' in content
    for k in (~lines.str.contains(f"^{cell}(?:{mark}{cell})*$")).arg_true() if quoted else []:
        if k not in mended and not dialect.is_comment(lines[k]):
            unclosed = re.search(f'{mark}"[^"]*$', lines[k]) and lines[k].count('"') % 2
            if unclosed and k == len(lines) - 1 and content[-1:] != b"\n":
                raise table.fault_above(layout.start + k, f"a quote is not closed. {_CUT_OFF}")
            row = next(dialect.rows(lines, separator, k))
            mended[k] = separator.join('"' + c.replace('"', '""') + '"' for c in row.cells)
            mended |= dict.fromkeys(range(k + 1, k + row.height))
    lines = lines.scatter(list(mended), list(mended.values())) if mended else lines
    rows, text = find_rows(lines, layout, table), io.BytesIO()
    table.place, lines = lambda row: f"{table.line} {layout.start + rows[row] + 1}", lines[rows]
    bare = lines.str.replace_all(f'"([^"{mark}]*)[^"]*"', "$1") if quoted else lines
    _check_widths(bare, layout, table)
    lines.to_frame().write_csv(text, include_header=False, quote_style="never")
    return text.getvalue()


def _check_widths(lines: pl.Series, layout: Layout, table: Table) -> None:
    """A row with a cell too many or too few would put numbers under the wrong names."""
    separator, width = layout.shape.separator, len(layout.names)
    lengths = lines.str.count_matches(separator, literal=True) + 1
    if (long := lengths > width).any():
        filled = lines.str.strip_chars_end(separator + " \t")
        long = filled.str.count_matches(separator, literal=True) >= width
    # Rows may leave out remarks at their end, as long as some row shows that these are remarks.
    needed = layout.shape.needed if (lengths >= width).any() and separator != " " else width
    for row in (long | (lengths < needed)).arg_true().head(1):
        fault = f"{quote(lines[row])} has {counted(lengths[row], 'cell')}, not {width}."
        remedy = f"Give each column a cell, or check {flag('separator')} and {flag('skip')}."
        cut = row == len(lines) - 1 and not long[row]
        raise table.fault(f"{fault} {_CUT_OFF if cut else remedy}", row)
