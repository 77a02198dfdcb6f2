"""Which of the lines above the numbers are names and units."""

import re
from dataclasses import dataclass, replace

from chyll.data.reading import dialect, names, stacking, timebase
from chyll.data.reading.dialect import Row, is_comment, is_value
from chyll.data.reading.table import Table
from chyll.wording import counted, flag, quote


@dataclass(frozen=True)
class Shape:
    """What a row of numbers looks like."""

    separator: str
    columns: list[int]  # those that usually hold a value, from 0
    blank: list[int]  # those before them that hold nothing
    width: int  # cells in a row
    span: int  # the same without empty cells at the end
    needed: int  # a row with fewer cells lacks a number


@dataclass(frozen=True)
class Header:
    rows: list[Row]
    names: list[str]
    units: list[str]


def names_time(row: Row) -> bool:
    return any(names.time_rank(names.tidy(cell)) is not None for cell in row.cells)


def find_header(above: list[Row], sample: list[Row], shape: Shape, table: Table) -> Header:
    """The header among the rows `above` the `sample` of numbers."""
    plain = [row for row in above if not is_comment(row.text)]
    if shape.separator == " ":
        plain = [_fitted(row, shape) or row for row in plain]
    comments = [fit for row in above if is_comment(row.text) and (fit := _fitted(row, shape))]
    if not (rows := _header_rows(plain, comments, shape)):
        _refuse_doubtful(plain, sample, shape, table)
    header = header_of(rows, shape, table, given=False)
    if rows and is_comment(header.rows[0].text):
        table.note(f"Took the column names from the comment on line {header.rows[0].index + 1}.")
    short = rows and len(header.names) < shape.needed
    return _with_row_names(header, sample[0], shape, table) if short else header


def header_of(rows: list[Row], shape: Shape, table: Table, *, given: bool) -> Header:
    """The header in `rows`. If the user has `given` them, names take a part from each."""
    if not (rows := [(given and _fitted(row, shape)) or row for row in rows]):
        return Header([], [], [])
    rows, found, units = stacking.stack(rows, shape.columns, every_row=given)
    # Names past the last cell of the rows announce a time base, or remarks that nobody made.
    while len(found) > shape.span and (
        not found[-1] or timebase.kind_of(found[-1]) or names.means_remark(found[-1])
    ):
        found.pop()
    if units:
        table.note(f"Read {table.line} {units.index + 1} as units.")
    return Header(rows, found, [cell.strip("()[] ") for cell in units.cells] if units else [])


def _header_rows(plain: list[Row], comments: list[Row], shape: Shape) -> list[Row]:
    """The rows that may belong to the header: those just above the numbers, or comments."""
    block = stacking.block_of(plain, shape.columns)
    if not block or _is_title(block, shape):
        if len(comments) > 1 and stacking.are_units(comments[-1], comments[-2]):
            return comments[-2:]
        return ([row for row in comments if names_time(row)] or comments)[-1:]
    last, below = block[-1], [row for row in comments[-1:] if row.index > block[-1].index]
    if below and stacking.are_units(below[0], last):
        return block + below
    timed = below and names_time(below[0]) and not names_time(last)
    return below if timed and last.width != shape.span else block


def _is_title(block: list[Row], shape: Shape) -> bool:
    """Whether `block` is a remark, a setting or a list of fewer things than there are columns."""
    last = block[-1]
    if any(row.width >= shape.span for row in block):
        return last.filled == 2 and bool(timebase.kind_of(last.cell(0))) and is_value(last.cell(1))
    if any(map(names_time, block)) and not any(map(is_value, last.cells)):
        return False
    keyed = re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+|.*[:=].*", last.cell(0))
    return last.filled == 1 or bool(keyed) or any(map(is_value, last.cells))


def _fitted(row: Row, shape: Shape) -> Row | None:
    """`row` as one name for each column, if it can be cut that way."""
    line = row.text.lstrip("#%/ \t") if is_comment(row.text) else row.text
    cuts = [dialect.split(line, other) for other in (shape.separator, ",", "\t", " ")]
    cuts += [re.split(r"\s{2,}", line.strip()), re.findall(r"\S+(?: [(\[]\S+)?", line)]
    if shape.separator == " ":
        cuts.insert(0, cuts.pop(1))  # np.savetxt(header="t, x, v") keeps its spaces below
    elif not is_comment(row.text):
        return row
    fitted = (replace(row, cells=cells) for cells in cuts if not any(map(is_value, cells)))
    return next((r for r in fitted if shape.span <= r.width <= max(shape.span, shape.width)), None)


def _with_row_names(header: Header, first: Row, shape: Shape, table: Table) -> Header:
    """R writes no name over its row numbers. Any other lack of names is a fault."""
    if len(header.names) == shape.needed - 1 and first.cell(0) == "1":
        table.note("Took the first column for row numbers, since the header is one name short.")
        return replace(header, names=["", *header.names], units=["", *header.units])
    raise table.fault_above(
        header.rows[-1].index,
        f"there are {counted(len(header.names), 'name')}, but {shape.needed} columns of numbers "
        f"from line {first.index + 1} on. Give each column one name, and use a separator that is "
        f"not also the decimal mark. If this line is a title, set {flag('header_rows')} to 0.",
    )


def _refuse_doubtful(above: list[Row], rows: list[Row], shape: Shape, table: Table) -> None:
    """pandas' names 0, 1, 2 look like data. And under a single name, 0,5 may be one number."""
    first, cells = rows[0], rows[0].cells[not rows[0].cells[0] :]
    alone = not first.cells[0] or not any(cell.isdigit() for row in rows[1:] for cell in row.cells)
    if alone and cells == [str(k) for k in range(len(cells))]:
        fault = f"{quote(first.text)} could be names or data. Set {flag('header_rows')}"
        raise table.fault_above(first.index, f"{fault} to 1 for names, or to 0 for data.")
    halves = above and (shape.separator, shape.width, table.options.separator) == (",", 2, None)
    if halves and all(re.fullmatch(r"-?\d+(,\d+([eE][-+]?\d+)?)?", row.text) for row in rows):
        fault = f"{quote(first.text)} could be one number under {quote(above[-1].cell(0))}, or two."
        remedy = f"Name the comma with {flag('decimal')} or with {flag('separator')}."
        raise table.fault_above(first.index, f"{fault} {remedy}")
