"""Excel workbooks. A sheet is written out as text, so that every rule for text holds for it."""

import re
import zipfile
from collections.abc import Callable

import polars as pl

from chyll.data.reading import limits
from chyll.data.reading.delimited import load_lines
from chyll.data.reading.table import Table
from chyll.wording import flag, listing, quote

# Cells with content; a tag that closes itself only carries a style.
_FAR_ROW = re.compile(rb" r=[\"'][A-Z]{1,7}(\d{5,12})[\"'][^<>/]{0,99}>")
_FAR_COLUMN = re.compile(rb" r=[\"']([A-Z]{2,7})\d{1,12}[\"'][^<>/]{0,99}>")


def check_extent(archive: zipfile.ZipFile, table: Table) -> None:
    """One stray cell far from the others would make the parser allocate all that lies between."""
    for member in archive.namelist():
        rows, columns, tail = 1, 1, b""
        with archive.open(member) as stream:
            while chunk := stream.read(2**24):
                text, tail = tail + chunk, chunk[-200:]
                rows = max([rows, *map(int, _FAR_ROW.findall(text))])
                letters = set(_FAR_COLUMN.findall(text))
                columns = max([columns, *map(_column_number, letters)])
                limits.check_shape(table, rows, columns, limits.MAX_SHEET_CELLS)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**k for k, letter in enumerate(reversed(letters)))


def load_workbook(content: bytes, table: Table) -> None:
    """Fill `table` from the chosen sheet, or from the only one that holds a table."""
    import fastexcel

    try:
        book = fastexcel.read_excel(content)

        def cells(name: str, kind: str) -> pl.DataFrame:
            dtype: fastexcel.DType = "float" if kind == "float" else "string"
            return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()

        name, floats = _choose(book.sheet_names, lambda name: cells(name, "float"), table)
        text = cells(name, "string")
    except (fastexcel.FastExcelError, pl.exceptions.PanicException):
        raise table.fault(
            "the workbook is damaged, cut off or protected by a password. Save it again as xlsx."
        ) from None
    table.layout["Format"] = f"Excel workbook, sheet {quote(name)}"
    table.line = "row"
    columns = [_exact(*pair) for pair in zip(text, floats, strict=True)]
    lines = pl.DataFrame(columns).write_csv(separator="\t", include_header=False) if columns else ""
    load_lines(lines.encode(), table, "\t")


def _choose(
    sheets: list[str], floats_of: Callable[[str], pl.DataFrame], table: Table
) -> tuple[str, pl.DataFrame]:
    if table.options.sheet is not None or len(sheets) < 2:
        name = table.chosen_sheet(sheets)
        return name, floats_of(name)
    sizes = {}
    for name in sheets:
        floats = floats_of(name)
        sizes[name] = max((column.count() for column in floats), default=0)
        if sizes[name] == max(sizes.values()):
            best = name, floats
    # Notes and settings beside a recording hold few numbers.
    tables = [name for name, size in sizes.items() if size > max(sizes.values()) // 5]
    if len(tables) != 1:
        raise table.fault(
            f"the sheets {listing(tables or sheets)} could each hold the data. "
            f"Name one with {flag('sheet')}."
        )
    others = listing(name for name in sheets if name != best[0])
    table.note(f"Read the sheet {quote(best[0])}, not {others}. To choose, use {flag('sheet')}.")
    return best


def _exact(text: pl.Series, floats: pl.Series) -> pl.Series:
    """The parser's text keeps only nine decimals, and its floats lose dates and long integers."""
    rounded = (text.cast(pl.Float64, strict=False) != floats).fill_null(False)
    text = floats.cast(pl.String).zip_with(rounded, text)
    # A fourth decimal keeps 1.234 from being taken for thousands beside cells such as "0,5".
    text = text.str.replace(r"^(-?\d{1,3}\.\d\d[1-9])$", "${1}0")
    return text.str.replace_all(r"\s*[\t\r\n]\s*", " ").replace("", None)
