"""Lines of label:value pairs, as a microcontroller prints them."""

import re

import polars as pl

from chyll.data.reading import dialect, limits, names, numerals
from chyll.data.reading.table import Table
from chyll.wording import counted, quote

_ARRIVAL = r"^(\d\d:\d\d:[\d.]+) -> "  # what Arduino's monitor puts before a line
_LABEL = r"[^\W\d][^\s:=,;|]*(?: [^\s\d:=,;|][^\s:=,;|]*)*"
_PAIR = rf"({_LABEL})[:=]\s*([^\s,;|]+(?:,\d+)?(?: {names.UNIT}(?:[\s,;|]|$))?)"


def _pairs(lines: pl.Series) -> pl.Series:
    """The pairs in each line that has numbers in its pairs and nowhere else."""
    text = lines.str.replace(_ARRIVAL, "received:$1,").str.replace_all('"| +([:=])', "$1")
    stray = text.str.replace_all(_PAIR, "").str.contains(r"\d")
    return text.set(
        stray | ~text.str.contains(r"(?i)[:=]\s*[-+.]*(?:\d|nan)"), None
    ).str.extract_all(_PAIR)


def are_pairs(lines: list[str]) -> bool:
    """Whether the lines hold pairs to the end, and not just settings above a table."""
    lines = [line for line in lines[-200:] if line.strip()]
    found = _pairs(pl.Series(lines)) if re.search("[:=]", "".join(lines[-5:])) else None
    return found is not None and all(part.count() * 2 > len(part) for part in (found, found[-5:]))


def _in_last_spelling(labels: pl.Series, table: Table) -> pl.Series:
    """Labels of the same letters are one if each ends before the next begins, unlike v and V."""
    own = pl.first()
    letters = own.str.to_lowercase().str.replace_all("[ _]", "")
    last = pl.when(own.rle_id().max() < own.n_unique()).then(own.last()).otherwise(own)
    latest = labels.to_frame().select(last.over(letters)).to_series()
    for k in (labels != latest).arg_true().head(1):
        table.note(f"Took {quote(labels[k])} for an earlier spelling of {quote(latest[k])}.")
    return latest


def load_pairs(content: bytes, table: Table) -> None:
    """One column for each label. If no line has two pairs, the first label starts each row."""
    lines = dialect.lines_of(content).to_frame().with_row_index()[table.options.skip :]
    pairs = lines.with_columns(_pairs(lines["line"])).explode("line").drop_nulls()
    index, (labels, cells) = pairs["index"], pairs["line"].str.extract_groups(_PAIR).struct.unnest()
    labels = _in_last_spelling(labels, table)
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
    table.blocks = (index - index.rle_id()).filter(starts).to_numpy()
    if others := (lines["line"] != "").sum() - index.n_unique():
        table.note(f"Skipped {counted(int(others), 'line')} of other text among the pairs.")
