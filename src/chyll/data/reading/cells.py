"""The rows of a text table, cut into cells by Polars."""

import io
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


def read_cells(content: bytes, layout: Layout, table: Table, *, long: bool) -> list[pl.Series]:
    """The columns, as text. In a `long` table, those that plainly hold fractions are numbers."""
    separator, text = layout.shape.separator, {str(k): pl.String for k in range(layout.width)}
    content, skip = _only_rows(content, layout, table)
    parse = partial(pl.read_csv, content, has_header=False, skip_lines=skip, separator=separator)
    parse = partial(parse, missing_columns="insert", extra_columns="ignore")
    sample = pl.DataFrame(
        [[r.cell(int(k)) for k in text] for r in layout.sample], text, orient="row"
    )
    vote = numerals.vote(pl.concat(sample.get_columns())) if long else 0
    mark = table.options.decimal or ("," if vote > 0 else ".")
    # With decimal commas, the parser would take 1.200 for a fraction.
    if vote and (mark == "." or content.rfind(b".") < content.find(layout.sample[0].text.encode())):
        floats = {c.name: pl.Float64 for c in sample if _are_fractions(c, mark, layout, table)}
        nulls = dict.fromkeys(floats, "NA")
        with suppress(pl.exceptions.ComputeError):  # text among the numbers, to be quoted
            frame = parse(schema=text | floats, decimal_comma=mark == ",", null_values=nulls)
            table.decimal = mark
            return frame.get_columns()
    return parse(schema=text).get_columns()


def _are_fractions(cells: pl.Series, mark: str, layout: Layout, table: Table) -> bool:
    """As labels of runs, 1.1 and 1.10 differ, and a float would round a stamp."""
    k, given = int(cells.name), (table.options.trajectory or "").strip().lower()
    name = [*layout.header.names[k:], ""][0]
    if (
        names.means_run(name)
        or names.may_mean_run(name)
        or given in (name.lower() or 0, f"{k + 1}")
    ):
        return False
    plain = cells.str.contains(rf"^(?:[-+]?\d*[{mark}]?\d*(?:[eE][-+]?\d+)?|NA|(?i:nan))$")
    return plain.all() and cells.str.contains(mark, literal=True).any()


def _only_rows(content: bytes, layout: Layout, table: Table) -> tuple[bytes, int]:
    """Text in which every line is a sound row, after so many lines."""
    if layout.shape.separator == " ":
        codes = np.frombuffer(content.replace(b"\t", b" ") + b"\n", np.uint8)
        content = codes[:-1][(codes[:-1] != ord(" ")) | (codes[1:] > ord(" "))].tobytes()
        content = content.replace(b"\n ", b"\n").removeprefix(b" ")
    given = pl.read_lines(content).to_series()[layout.start :]
    lines = _well_quoted(given, layout, table) if b'"' in content else given
    rows = find_rows(lines, layout, table)
    table.place = lambda row: f"{table.line} {layout.start + rows[row] + 1}"
    lines = lines.gather(rows) if len(rows) < len(lines) else lines
    _check_widths(lines, layout, table, quoted=b'"' in content)
    if lines is given:
        return content, layout.start
    text = io.BytesIO()
    lines.to_frame().write_csv(text, include_header=False, quote_style="never")
    return text.getvalue(), 0


def _well_quoted(lines: pl.Series, layout: Layout, table: Table) -> pl.Series:
    """Polars refuses padded and stray quotes. A row of several lines goes into its first."""
    separator, mended = layout.shape.separator, dict[int, str | None]()
    mark = rf"\x{ord(separator):02x}"
    cell = f'(?:(?:"[^"]*")+|[^"{mark}]*)'
    for k in (~lines.str.contains(f"^{cell}(?:{mark}{cell})*$")).arg_true():
        if k not in mended and not dialect.is_comment(lines[k]):
            if k == len(lines) - 1 and lines[k].rpartition(separator + '"')[2].count('"') == 0:
                raise table.fault_above(layout.start + k, f"a quote is not closed. {_CUT_OFF}")
            row = next(dialect.rows(lines, separator, k))
            mended[k] = separator.join('"' + c.replace('"', '""') + '"' for c in row.cells)
            mended |= dict.fromkeys(range(k + 1, k + row.height))
    return lines.clone().scatter(list(mended), list(mended.values())) if mended else lines


def _check_widths(lines: pl.Series, layout: Layout, table: Table, *, quoted: bool) -> None:
    """A row with a cell too many or too few would put numbers under the wrong names."""
    separator, width = layout.shape.separator, layout.width
    lengths = lines.str.count_matches(separator, literal=True) + 1
    if quoted and (lengths != width).any():
        lines = lines.str.replace_all('""', "", literal=True).str.replace_all('"[^"]*"', "_")
        lengths = lines.str.count_matches(separator, literal=True) + 1
    if (long := lengths > width).any():
        filled = lines.str.strip_chars_end(separator + " \t")
        long = filled.str.count_matches(separator, literal=True) >= width
    # Rows may leave out remarks at their end, as long as some row shows that these are remarks.
    needed = layout.shape.needed if (lengths >= width).any() and separator != " " else width
    for row in (long | (lengths < needed)).arg_true().head(1):
        remedy = (
            "Give every row one cell for each column; a cell may be empty. If the table is laid "
            f"out otherwise, say so with {flag('separator')} or {flag('skip')}."
        )
        remedy = _CUT_OFF if row == len(lines) - 1 and not long[row] else remedy
        count = counted(lengths[row], "cell")
        raise table.fault(f"{quote(lines[row])} has {count}, not {width}. {remedy}", row)
