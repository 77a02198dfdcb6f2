"""Lines of label:value pairs, as a microcontroller prints them."""

import re

import polars as pl

from chyll.data.reading import limits, names, numerals
from chyll.data.reading.table import Table
from chyll.wording import counted, quote

_ARRIVAL = r"^(\d\d:\d\d:[\d.]+) -> "  # what Arduino's monitor puts before a line
_LABEL = r"[^\W\d][^\s:=,;|]*(?: [^\s\d:=,;|][^\s:=,;|]*)*"
_PAIR = rf"({_LABEL})[:=]\s*([^\s,;|]+(?:,[-+\d.]+)*(?: (?:{names.UNIT}|\u00b0\w)(?:[\s,;|]|$))?)"
_OPENING = rf"(?:{_ARRIVAL})?[\s>]*{_LABEL} *[:=]\s*[-+.]*\d[^,]*(?:,\d+)?(?:$|,\s*[^-.\d])"


def are_pairs(lines: list[str]) -> bool:
    """Whether the lines hold pairs to the end, and not just settings above a table."""
    found = [bool(re.match(_OPENING, line[:1000])) for line in lines[-400:] if line.strip()]
    return sum(found) * 2 > len(found) and sum(found[-5:]) * 2 > len(found[-5:])


def load_pairs(content: bytes, table: Table) -> None:
    """One column for each label. If no line has two pairs, the first label starts each row."""
    lines = pl.read_lines(content, row_index_name="index")[table.options.skip :]
    text = pl.col("line").str.replace(_ARRIVAL, "received:$1,").str.replace_all(" +([:=])", "$1")
    pairs = lines.select("index", text.str.extract_all(_PAIR)).explode("line").drop_nulls()
    index, (labels, cells) = pairs["index"], pairs["line"].str.extract_groups(_PAIR).struct.unnest()
    starts = index.is_first_distinct() if index.is_duplicated().any() else labels == labels[0]
    rows, firsts = starts.cum_sum() - 1, index.filter(starts)
    table.layout["Format"], table.place = "label:value pairs", lambda k: f"line {firsts[k] + 1}"
    for k in (~pl.DataFrame({"row": rows, "label": labels}).is_unique()).arg_true().head(1):
        raise table.fault(f"{quote(labels[k])} is there twice. Use each label once.", rows[k])
    header, empty = labels.unique(maintain_order=True), cells.clear(len(firsts))
    limits.check_shape(table, len(firsts), len(header))
    cells, chosen = cells.str.strip_chars(",;| \t"), (labels == name for name in header)
    columns = [empty.clone().scatter(rows.filter(own), cells.filter(own)) for own in chosen]
    numerals.fill(table, header.to_list(), columns)
    if others := (lines["line"] != "").sum() - index.n_unique():
        table.note(f"Skipped {counted(int(others), 'line')} without a pair of label and value.")
