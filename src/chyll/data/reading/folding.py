"""Tables that spread one clock, or one set of states, over several columns."""

import re
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import polars as pl

from chyll.data.reading import dialect, names
from chyll.data.reading.clock import is_day_number
from chyll.data.reading.markers import empty_hidden_markers
from chyll.data.reading.table import Column, Table
from chyll.wording import counted, listing

_RUN_TAG = re.compile(r"(?i)(?<![a-z])(?:(?:run|trial|take|data ?set)[ _]?#?\d+|latest)(?![a-z\d])")
_TIME_OF_DAY, _MIDNIGHT = r"(?:[01]?\d|2[0-3]):\d\d(?![.,])", r"(?:[T ]00:00[:.0]*)?$"
_DATE = re.compile(rf"(?i)(?:{dialect.DATE}|20\d{{6}}){_MIDNIGHT}")


def fold(table: Table) -> None:
    """Bring `table` to one row for each sample, with its time in one column."""
    if table.time is None:
        _join_clocks(table)
        _join_date(table)
        _stack_runs(table)
        empty_hidden_markers(table)


def _join_clocks(table: Table) -> None:
    """Seconds and nanoseconds, or frames and sub frames, as one count."""
    for coarse, fine in pairwise(table.columns):
        first, second = names.words(coarse.name), names.words(fine.name)
        if re.sub(r"\b(?:nsec|nanosec)(s?)$", r"sec\1", second) == first != second:
            unit, parts = "ns", 10**9
        elif names.means_frame(coarse.name) and second in ("sub frame", "subframe"):
            unit, parts = "", int(np.nanmax(fine.values, initial=0)) + 1 if fine.whole else 0
        else:
            continue
        wanted = {coarse.name, fine.name} & set(table.options.data_names)
        whole = coarse.whole and fine.whole
        if whole and not wanted and np.nanmax(np.abs(coarse.values)) * parts < 2**63:
            count = coarse.numbers * parts + fine.numbers
            joined = replace(coarse, cells=count, numbers=count, unit=unit)
            table.columns = [joined if c is coarse else c for c in table.columns if c is not fine]
            table.note(f"Counted {fine.label} as a part of {coarse.label}.")


def _join_date(table: Table) -> None:
    """A date and a time of day, as one time."""
    columns = [c for c in table.columns if c.name not in table.options.data_names]
    firsts = {c: str(c.cells[0]) for c in columns if c.cells.dtype != pl.Duration}
    times = [c for c in firsts if re.match(_TIME_OF_DAY, firsts[c])]
    for time, date in product(times, (c for c in firsts if c.name != table.options.trajectory)):
        serial = "date" in date.name.lower() and is_day_number(date)
        if serial or _DATE.match(firsts[date]):
            days = (date.numbers.cast(pl.Int32) - 25569).cast(pl.Date) if serial else date.cells
            days = days.cast(str).replace("", None).forward_fill().str.replace(_MIDNIGHT, "")
            cells = days + " " + time.cells.cast(str).replace("", None)
            name = date.name if date.name == table.options.time else time.name
            joined = replace(time, name=name, cells=cells)
            table.columns = [joined if c is time else c for c in table.columns if c is not date]
            return table.note(f"Read {date.label} and {time.label} together, as one time.")


def _stack_runs(table: Table) -> None:
    """Runs side by side, as in "Run 1: Time", "Run 1: x", "Run 2: Time", "Run 2: x"."""
    runs: dict[str, dict[str, Column]] = {}
    for column in filter(lambda column: column.name or column.count, table.columns):
        tag = _RUN_TAG.search(column.name)
        if not tag or column.name in (table.options.time, *table.options.data_names):
            return
        runs.setdefault(tag[0], {})[_RUN_TAG.sub("", column.name).strip(" :_-")] = column
    first = next(iter(runs.values()), {})
    alike = all(run.keys() == first.keys() for run in runs.values())
    if len(runs) < 2 or not alike or all(names.time_rank(name) is None for name in first):
        return

    length, place = len(table), table.place
    stacked = [_stacked(name, [run[name] for run in runs.values()]) for name in first]
    filled = [(c.cells.cast(pl.String).fill_null("") != "").to_numpy() for c in stacked]
    rows = np.flatnonzero(np.any(filled, axis=0))  # shorter runs end in empty rows
    table.columns = [replace(c, cells=c.cells[rows], numbers=c.numbers[rows]) for c in stacked]
    labels = pl.Series(rows // length)
    table.run = Column("trajectory", len(first) + 1, labels, labels)
    table.columns.append(table.run)
    table.place, table.blocks = lambda row: place(rows[row] % length), None
    table.note(f"Read {counted(len(runs), 'run')} that stand side by side: {listing(runs)}.")


def _stacked(name: str, parts: list[Column]) -> Column:
    frames = (pl.DataFrame({"cells": part.cells, "numbers": part.numbers}) for part in parts)
    cells, numbers = pl.concat(frames, how="vertical_relaxed")
    return replace(parts[0], name=name, cells=cells, numbers=numbers.rename("cells"))
