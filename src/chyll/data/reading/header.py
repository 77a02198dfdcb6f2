"""Where the numbers start in a text file, and which of the lines above them are names and units."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from chyll.data.reading import dialect, names
from chyll.data.reading.dialect import Row, is_comment, is_value
from chyll.data.reading.table import Table, counted, quote
from chyll.errors import InputError

_SAMPLE_ROWS, _TAIL_ROWS = 400, 40
_UNIT = re.compile(
    r"|-|\(.*\)|\[.*\]|(?:[kcmu\u00b5\u03bcn]?(?:m|s|g|V|A|N|Pa|Hz|W|J|rad|Nm)|deg|sec|\u00b0C?|%)"
    r"(?:/s(?:\^?2|\u00b2)?)?"
)


@dataclass(frozen=True)
class Layout:
    separator: str
    start: int  # the first line of numbers, from 0
    width: int  # cells in a row of numbers
    needed: int  # a row with fewer cells lacks a number
    header: Row | None
    units: Row | None


def find_layout(lines: list[str], table: Table) -> Layout:
    """Learn what a row of numbers looks like from far down the file, then look for the first."""
    content = (line for line in lines if re.search(r"[^\s,;|]", line) and not is_comment(line))
    sample = list(islice(content, _SAMPLE_ROWS))
    separator = dialect.find_separator(sample[-_TAIL_ROWS // 3 :])
    every = (r for r in dialect.rows(lines, separator) if r.filled)
    rows = list(islice((r for r in every if not is_comment(lines[r.index])), _SAMPLE_ROWS))
    numeric = [row for row in rows if any(map(is_value, row.cells))]
    if not numeric:
        raise table.fault(
            "the file has no rows of numbers. Give a table with names in its first line, "
            "such as t,x,v, and at least 2 rows under them."
        )
    named = [r.index for r in rows if _names_time(r) and not any(map(is_value, r.cells))]
    below = [row for row in numeric if named and row.index > named[-1]]
    tail = (below or numeric[len(numeric) // 2 :])[-_TAIL_ROWS:]
    counts = Counter(k for row in tail for k, cell in enumerate(row.cells) if is_value(cell))
    columns = [k for k, count in counts.items() if count * 2 >= max(counts.values())]
    width = Counter(len(row.cells) for row in tail).most_common(1)[0][0]
    needed = max(columns) + 1
    span = max(needed, Counter(row.width for row in tail).most_common(1)[0][0])

    first = _first_numbers(rows, columns)
    start = rows[first].index
    header, units, titles = _names_and_units(lines, rows[:first], start, separator, span)
    if header:
        _refuse_stacked(header, titles, lines, table)
        if header.width < needed:
            header = _with_row_names(header, rows[first], needed, table)
    used = [row.index for row in (header, units) if row]
    if count := len(titles) + sum(is_comment(lines[i]) for i in range(start) if i not in used):
        table.note(f"Skipped {counted(count, 'line')} of text above the table.")
    if header and is_comment(lines[header.index]):
        table.note(f"Took the column names from the comment on line {header.index + 1}.")
    if units:
        table.note(f"Read line {units.index + 1} as units.")
    if not header:
        _refuse_numbered(rows[first:], table)
        if titles and separator == "," and width == 2:
            _refuse_halved(titles[-1], tail, table)
    return Layout(separator, start, width, needed, header, units)


def _names_time(row: Row) -> bool:
    return any(names.time_rank(names.tidy(cell)) is not None for cell in row.cells)


def _first_numbers(rows: list[Row], columns: list[int]) -> int:
    """The first complete row of numbers, or the first of the faulty rows just above it."""
    cut = [Row(row.index, [row.cell(k) for k in columns]) for row in rows]
    found = [sum(map(is_value, row.cells)) for row in cut]

    def numeric(i: int) -> bool:
        blank = all(cell.lower() == "nan" for cell in cut[i].cells)
        return (found[i] > 0 or blank) and not _names_time(cut[i])

    # A title can look like a row of numbers, but not many titles do.
    complete = [i for i, count in enumerate(found) if count == len(columns)]
    reach = complete[min(3, len(complete) - 1)] if complete else 0
    header = next((i for i in range(reach) if _names_time(cut[i]) and not found[i]), 0)
    first = max(range(header, len(rows)), key=lambda i: (numeric(i), found[i]))
    while first and numeric(first - 1):
        first -= 1
    return first


def _names_and_units(
    lines: list[str], above: list[Row], start: int, separator: str, needed: int
) -> tuple[Row | None, Row | None, list[Row]]:
    """The header, the units, and the other rows `above` the numbers."""
    comments = [
        row
        for index in range(start)
        if is_comment(lines[index])
        and (row := _fitted(index, lines[index].lstrip("#%/ \t"), separator, needed))
    ]
    if separator == " ":
        above = [_fitted(row.index, lines[row.index], " ", needed) or row for row in above]
    last = above[-1] if above else None
    is_title = last is not None and last.width < needed and last.filled == 1
    if last is None or (is_title and not _names_time(last)):
        if len(comments) > 1 and _are_units(comments[-1], comments[-2]):
            return comments[-2], comments[-1], above
        named = [row for row in comments if _names_time(row)] or comments
        return (named[-1] if named else None), None, above
    if len(above) > 1 and above[-2].width >= min(needed, 2) and _are_units(last, above[-2]):
        return above[-2], last, above[:-2]
    if comments and comments[-1].index > last.index:
        if _are_units(comments[-1], last):
            return last, comments[-1], above[:-1]
        if last.width != needed and _names_time(comments[-1]) and not _names_time(last):
            return comments[-1], None, above
    return last, None, above[:-1]


def _fitted(index: int, line: str, separator: str, needed: int) -> Row | None:
    """`line` as one name for each column, if it can be cut that way."""
    cuts = [dialect.split(line, other) for other in (separator, ",", "\t", " ")]
    cuts += [re.split(r"\s{2,}", line.strip()), re.findall(r"\S+(?: [(\[]\S+)?", line)]
    if separator == " ":
        cuts.insert(0, cuts.pop(1))  # np.savetxt(header="t, x, v") keeps its spaces below
    for cells in cuts:
        row = Row(index, cells)
        if row.width == needed and not any(map(is_value, cells)):
            return row
    return None


def _are_units(row: Row, header: Row) -> bool:
    clocks = [k for k, name in enumerate(header.cells) if names.time_rank(name) is not None]
    if any(map(is_value, row.cells)) or row.width > header.width:
        return False
    if any(names.seconds_in(row.cell(k)) for k in clocks):
        return True
    return not _names_time(row) and all(_UNIT.fullmatch(cell) for cell in row.cells if cell)


def _refuse_stacked(header: Row, titles: list[Row], lines: list[str], table: Table) -> None:
    """Refuse names that depend on the row above them, as instruments write them."""
    if not titles or is_comment(lines[header.index]):
        return
    over = titles[-1]
    repeats = len(set(filter(None, header.cells))) < header.filled
    adjacent = over.index == header.index - 1
    if over.filled > 1 and (
        repeats or (adjacent and over.width >= header.width and not _names_time(header))
    ):
        raise InputError(
            f"{table.source}, line {header.index + 1}: {quote(lines[header.index])} seems to end "
            "a header of several rows, which chyll cannot read. Keep one row of distinct names "
            "above the numbers, with a time column or the step in --dt (dt=)."
        )


def _with_row_names(header: Row, first: Row, needed: int, table: Table) -> Row:
    """R writes no name over its row numbers. Any other lack of names is a fault."""
    if header.width == needed - 1 and first.cell(0) == "1":
        table.note("Took the first column for row numbers, since the header is one name short.")
        return Row(header.index, ["", *header.cells])
    if len(header.cells) >= needed:
        return header
    raise InputError(
        f"{table.source}, line {header.index + 1}: there are {counted(header.width, 'name')}, but "
        f"{needed} columns of numbers from line {first.index + 1} on. Give each column one name, "
        "and use a separator that is not also the decimal mark."
    )


def _refuse_halved(title: Row, rows: list[Row], table: Table) -> None:
    """Under a single name, 0,5 may be one number."""
    if all(re.fullmatch(r"-?\d+(,\d+([eE][-+]?\d+)?)?", ",".join(row.cells)) for row in rows):
        raise InputError(
            f"{table.source}, line {rows[0].index + 1}: {quote(','.join(rows[0].cells))} could be "
            f"one number under {quote(title.cells[0])}, or two. Use decimal points, and give each "
            "column a name."
        )


def _refuse_numbered(rows: list[Row], table: Table) -> None:
    """pandas calls unnamed columns 0, 1, 2, which look like a row of data."""
    cells = rows[0].cells[not rows[0].cells[0] :]
    if cells != [str(k) for k in range(len(cells))]:
        return
    if not rows[0].cells[0] or not any(cell.isdigit() for row in rows[1:] for cell in row.cells):
        raise InputError(
            f"{table.source}, line {rows[0].index + 1}: {quote(','.join(rows[0].cells))} could be "
            "column names or data. Put names that are not numbers in the first line, such as t,x,v."
        )
