"""One name for each column from a header of several rows."""

import re
from dataclasses import replace
from itertools import combinations

from chyll.data.reading import names
from chyll.data.reading.dialect import Row, is_value

_TALLEST = 8
_NO_NAME = re.compile(r"-|\(.*\)|\[.*\]|(?i:sequence)|" + names.UNIT)


def block_of(rows: list[Row], columns: list[int]) -> list[Row]:
    """The last of `rows`, and those directly above it that could also hold names."""
    block = rows[-1:]
    for row in reversed(rows[-_TALLEST:-1]):
        measured = any(re.fullmatch(r"[-+\d]*[.,:/][-+.,:/\deE]+", row.cell(k)) for k in columns)
        title, top = row.width == 1 < columns[-1] + 1, block[0]
        # Past a blank line, only names that are needed: over units, or over names that repeat.
        needed = row.width >= top.filled > len({*top.cells} - {""}) or are_units(top, row)
        if measured or title or (row.index < top.index - 1 and not needed):
            break
        block.insert(0, row)
    return block


def are_units(row: Row, header: Row) -> bool:
    """Whether `row` gives the units of the columns that `header` names."""
    if row.width > header.width:
        return row.width <= len(header.cells) and _all_units(row, 0)
    if any(names.seconds_in(row.cell(k)) for k, name in enumerate(header.cells) if _is_key(name)):
        return True
    if len(row.cell(0)) > 1 and names.seconds_in(row.cell(0)) and header.filled == header.width:
        timed = names.hints_time(header.cell(0))
        return header.width == row.width and (timed or _all_units(row, 1))
    return _all_units(row, 0) and not any(map(_is_key, row.cells))


def _all_units(row: Row, start: int) -> bool:
    cells = [cell for cell in row.cells[start:] if cell and not is_value(cell)]
    return bool(cells) and all(map(_NO_NAME.fullmatch, cells)) and not is_value(row.cell(0))


def _is_key(name: str) -> bool:
    """Whether `name` is that of a time or a frame number, which marks the main row of names."""
    return names.time_rank(name := names.tidy(name)) in (0, 1) or names.means_frame(name)


def stack(
    block: list[Row], columns: list[int], *, every_row: bool
) -> tuple[list[Row], list[str], Row | None]:
    """The rows of `block` that form the header, the names, and the row of units if there is one.

    Unless `every_row` is wanted, names get only as many parts as it takes to tell them apart.
    """
    keyed = [row for row in block if any(_is_key(row.cell(k)) for k in (0, *columns))]
    main = next((row for row in reversed(keyed) if not _lie_under(row, keyed)), None)
    upper = [main] if main else block[-2:-1]
    units = next((row for row in block[1:] if _lie_under(row, upper)), None)
    if main and not units:  # above the names, or with parts of names beside the unit of time
        clocks = [k for k, cell in enumerate(main.cells) if _is_key(cell)]
        stated = (r for r in block if r is not main and names.seconds_in(r.cell(clocks[0])))
        if row := next(stated, None):
            units = replace(row, cells=[""] * clocks[0] + [row.cell(clocks[0])])
    layers = [row for row in block if row is not units]
    main = main or layers[-1]
    width = max(len(row.cells) for row in block if row.index >= main.index or every_row)
    parts = {r.index: _spread(r, width, 0 if r is layers[-1] else columns[-1]) for r in layers}

    def joined(rows: tuple[Row, ...]) -> list[str]:
        chosen = [parts[index] for index in sorted(row.index for row in (main, *rows))]
        return [
            main.cell(k)
            if _is_key(main.cell(k)) and main.cells.count(main.cell(k)) == 1
            else " ".join(dict.fromkeys(part[k] for part in chosen if part[k]))
            for k in range(width)
        ]

    def faults(rows: tuple[Row, ...]) -> tuple[int, ...]:
        # A data frame's index leads without a name.
        found = joined(rows)[not main.cell(0) : max(columns[-1] + 1, main.width)]
        unnamed_or_alike = len(found) - len(set(filter(None, found)))
        numbered = sum(is_value(row.cell(columns[-1])) for row in rows)
        return unnamed_or_alike, len(rows), numbered, len("".join(found))

    others = [row for row in layers if row is not main]
    choices = (c for size in range(len(others) + 1) for c in combinations(others, size))
    extra = tuple(others) if every_row else min(choices, key=faults)
    found = joined(extra)
    for k, name in enumerate(found):
        unit = units.cell(k).strip("()[]- ") if extra and units else ""
        found[k] += f" ({unit})" if name and unit and not _is_key(name) else ""
    top = block[0] if extra or (units and units.index < main.index) else main
    return [row for row in block if row.index >= top.index], found, units


def _lie_under(row: Row, headers: list[Row]) -> bool:
    return any(header.index < row.index and are_units(row, header) for header in headers)


def _spread(row: Row, width: int, reach: int) -> list[str]:
    """A name in an upper row also covers the empty cells to its right, up to column `reach`."""
    cells = [row.cell(k) for k in range(width)]
    for k in range(1, min(reach + 1, width)):
        cells[k] = cells[k] or ("" if _is_key(cells[k - 1]) else cells[k - 1])
    return cells
