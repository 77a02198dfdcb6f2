"""Arrays under names of the user's choosing, one set for each run, as the columns of a table."""

import numpy as np
import polars as pl

from chyll.data.reading import limits, names, numerals, timebase
from chyll.data.reading.table import Table
from chyll.wording import flag, listing, quote

Record = dict[str, np.ndarray]
_LAYOUT = "the states as 'x', (T, n) or (N, T, n), and the times as 't'"


def load_records(records: list[Record], table: Table) -> None:
    """Fill `table` with the arrays that have a row for each time."""
    for name, array in (pair for record in records for pair in record.items() if pair[1].size == 1):
        key = name.rpartition(".")[2]
        # Alone, "frequency" and "rate" are as often parameters of the system.
        if key.lower() not in ("rate", "freq", "frequency", "interval"):
            kind = "step" if key == "Ts" else timebase.kind_of(key)
            timebase.state_step(table, kind, float(array.item()), quote(name))
    records = [run for record in records for run in _unstacked(record, table)]
    runs = [_matrices(record, table) for record in records]
    widths = [{name: block.shape[1] for name, block in run.items()} for run in runs]
    for k in (k for k, own in enumerate(widths) if own != widths[0]):
        fault = f"run {k + 1} has other arrays or columns than run 1: {listing(widths[k])} against"
        raise table.fault(f"{fault} {listing(widths[0])}. Save the same arrays for each run.")
    fill_runs(runs, *_state_and_input(widths[0]), table)
    table.time_may_lead = len(widths[0]) == 1
    if unused := [name for name, a in records[0].items() if a.size > 1 and name not in widths[0]]:
        table.note(f"Did not use the arrays {listing(unused)}, which have no row for each time.")


def fill_runs(runs: list[Record], states: str | None, inputs: str | None, table: Table) -> None:
    """Fill `table` from matrices. That of the `inputs` may lack its last row."""
    lengths = [max(map(len, run.values())) for run in runs]
    limits.check_shape(table, sum(lengths), sum(block.shape[1] for block in runs[0].values()))
    owners, header, cells = [], [], []
    for name in runs[0]:
        blocks = [
            np.vstack([run[name], np.nan * run[name][:1]]) if len(run[name]) < length else run[name]
            for run, length in zip(runs, lengths, strict=True)
        ]
        stem, columns = "u" if name == inputs else f"{name}_", np.concatenate(blocks).T
        for k, values in enumerate(columns):
            owners.append(name)
            header.append("" if name == states else f"{stem}{k}" if len(columns) > 1 else name)
            cells.append(_series(values, name, table))
    run, firsts = np.repeat(np.arange(len(runs)), lengths), np.cumsum([0, *lengths])
    numerals.fill(table, header + ["trajectory"] * (len(runs) > 1), [*cells, pl.Series(run)])
    for column, owner in zip(table.columns, owners, strict=False):
        table.inputs += [column] * (owner == inputs)
        if states and owner not in (states, inputs):
            table.layout["States"], column.spare = quote(states), f"the states are {quote(states)}"
    if runs[1:]:
        table.layout["Runs"], table.run = "one for each entry", table.columns[-1]
    table.place = lambda row: f"run {run[row] + 1}, row {row - firsts[run[row]] + 1}"


def _series(array: np.ndarray, name: str, table: Table) -> pl.Series:
    types = {"b": "i8", "i": "i8", "u": "u8", "f": "f8", "m": "m8[ns]", "M": "M8[ns]", "U": "U"}
    array = np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array
    if array.dtype.kind not in types:
        raise table.fault(f"{quote(name)} has type {array.dtype}. Save real numbers.")
    return pl.Series(array.astype(types[array.dtype.kind]))


def _clock(record: Record) -> str | None:
    clocks = [name for name, array in record.items() if array.size > 1 and names.means_clock(name)]
    return min(clocks, key=lambda name: names.time_rank(name) or 0, default=None)


def _unstacked(record: Record, table: Table) -> list[Record]:
    """One record for each run of states with the shape (N, T, n), or of times with (N, T)."""
    clock = _clock(record)
    times = record[clock].shape if clock else ()
    stacks = {name: array.shape for name, array in record.items() if array.ndim == 3}
    # Under another name than the states', only the times show that an array holds runs.
    found = [s for name, s in stacks.items() if names.means_state(name) or s[1:] == (*times, 1)]
    if not (shape := found[0] if found else times)[1:]:
        return [record]
    if times and times[-1] != shape[1]:
        raise table.fault(f"the states have shape {shape}, but the times {times}. Save {_LAYOUT}.")
    stacked = [n for n, array in record.items() if array.ndim > 1 and len(array) == shape[0]]
    return [record | {n: record[n][k] for n in stacked} for k in range(shape[0])]


def _matrices(record: Record, table: Table) -> Record:
    """The arrays with one row for each time. Inputs may lack the last row."""
    arrays = {name: a for name, a in record.items() if a.size > 1 and a.ndim < 3}
    if not arrays:
        raise table.fault(f"no vector or matrix is among {listing(record)}. Save {_LAYOUT}.")
    ruler = _clock(arrays) or next(filter(names.means_state, arrays), None)
    length = max(arrays[ruler].shape) if ruler else max(max(a.shape) for a in arrays.values())
    found: Record = {}
    for name, array in arrays.items():
        block = array.reshape(len(array), -1)
        for rows in (n for n in (length, length - names.means_input(name)) if n in block.shape):
            found.setdefault(name, block if len(block) == rows else block.T)
    matrices = [name for name, array in arrays.items() if array.ndim == 2 and array.size > 100]
    if not ruler and (matrices[1:] or sum(block.shape[1] > 1 for block in found.values()) > 1):
        fault = f"the arrays {listing(arrays)} could each hold the data."
        raise table.fault(f"{fault} Name one with {flag('sheet')}, or save {_LAYOUT}.")
    return found


def _state_and_input(widths: dict[str, int]) -> tuple[str | None, str | None]:
    """The arrays of all states and all inputs. A vector x is a coordinate, as u is beside v."""
    data = [name for name in widths if not names.means_clock(name)]
    states = [n for n in data if names.means_state(n) and (widths[n] > 1 or len(n) > 1)]
    if len(widths) == 1:
        return next(iter(data), None), None
    inputs = [name for name in data if names.means_input(name)]
    if not states and (len(data) == 1 or "v" in data):
        inputs = [name for name in inputs if widths[name] > 1 or len(name) > 1]
    return states[0] if len(states) == 1 else None, next(iter(inputs), None)
