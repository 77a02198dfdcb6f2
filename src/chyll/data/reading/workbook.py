"""Excel workbooks. A sheet is written out as text, so that every rule for text holds for it."""

import re
import zipfile
from typing import Any

import polars as pl

from chyll.data.reading import limits
from chyll.data.reading.delimited import load_lines
from chyll.data.reading.table import Table
from chyll.wording import flag, listing, quote

# Cells with content, beyond row 9,999 or column Z.
_FAR_CELL = re.compile(rb" r=.(?=\w[A-Z]|\w\d{5})([A-Z]{1,7})(\d{1,12})[^<>/]{1,99}>\s*<\w")


def check_extent(archive: zipfile.ZipFile, table: Table) -> None:
    """The parser allocates all that lies before a stray cell, and aborts if it cannot."""
    for member in archive.namelist():
        rows, last = 1, (1, b"A")
        for cell in _FAR_CELL.finditer(archive.read(member)):
            rows, last = max(rows, int(cell[2])), max(last, (len(cell[1]), cell[1]))
        columns = sum((letter - 64) * 26**k for k, letter in enumerate(reversed(last[1])))
        limits.check_shape(table, rows, columns, limits.MAX_SHEET_CELLS)


def load_workbook(content: bytes, table: Table) -> None:
    """Fill `table` from the chosen sheet, or from the only one that holds a table."""
    import fastexcel

    damage = fastexcel.FastExcelError, pl.exceptions.PanicException
    with table.unless_damaged("workbook, unless it has a password,", *damage):
        # Without its styles, a workbook gives times as the numbers that they are, not rounded.
        plain = fastexcel.read_excel(content.replace(b"xl/styles.xml", b"xl/styles.off"))
        name, floats = _choose(plain, table)
        text = _cells(fastexcel.read_excel(content), name, "string")
    table.layout["Format"], table.line = f"Excel workbook, sheet {quote(name)}", "row"
    columns = [_exact(*pair) for pair in zip(text, floats, strict=True)]
    lines = pl.DataFrame(columns).write_csv(separator="\t", include_header=False) if columns else ""
    load_lines(lines.encode(), table, "\t")


def _cells(book: Any, name: str, kind: str = "float") -> pl.DataFrame:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_polars()


def _choose(book: Any, table: Table) -> tuple[str, pl.DataFrame]:
    sheets, sizes = book.sheet_names, {}
    chosen = sheets if table.options.sheet is None and sheets else [table.chosen_sheet(sheets)]
    for name in chosen:
        floats = _cells(book, name)
        sizes[name] = max((column.count() for column in floats), default=0)
        if sizes[name] == max(sizes.values()):
            best = name, floats
    # Notes and settings beside a recording hold few numbers.
    tables = [name for name, size in sizes.items() if size > max(sizes.values()) // 5]
    if others := listing(name for name in chosen if name != best[0]):
        if len(tables) != 1:
            fault = f"the sheets {listing(tables or sheets)} could each hold the data."
            raise table.fault(f"{fault} Name one with {flag('sheet')}.")
        table.note(f"Read the sheet {quote(best[0])}, not {others}. Choose with {flag('sheet')}.")
    return best


def _exact(text: pl.Series, floats: pl.Series) -> pl.Series:
    """The parser's text keeps nine decimals, or milliseconds; its floats lose long integers."""
    times = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="ns", strict=False)
    if times.count():
        daily = (times.dt.year() < 1900).all()  # a time of day; a date leaves it fewer digits
        rest = (floats * 864e5 - times.dt.millisecond() + 500) % 1000 - 500
        rest = rest.round(6 if daily else 2).fill_null(0)
        times += (rest * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Duration("ns"))
        text = times.dt.to_string("%T%.f" if daily else "%F %T%.f").fill_null(text)
    rounded = (text.cast(pl.Float64, strict=False) != floats).fill_null(False)
    text = floats.cast(pl.String).zip_with(rounded, text)
    # A fourth decimal keeps 1.234 from being taken for thousands beside cells such as "0,5".
    text = text.str.replace(r"^(-?\d{1,3}\.\d\d[1-9])$", "${1}0")
    return text.str.replace_all(r"\s*[\t\r\n]\s*", " ").replace("", None)
