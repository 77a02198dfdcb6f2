"""Arrays under names of the user's choosing, one set for each run, as the columns of a table."""

import numpy as np
import polars as pl

from chyll.data.reading import limits, names, numerals, timebase
from chyll.data.reading.table import Table
from chyll.wording import flag, listing, quote

Record = dict[str, np.ndarray]


def load_records(records: list[Record], table: Table) -> None:
    """Fill `table` with the arrays that have a row for each time."""
    _read_step(records, table)
    records = [run for record in records for run in _unstacked(record, table)]
    runs = [_series(record, table) for record in records]
    shapes = [{name: block.shape[1] for name, block in run.items()} for run in runs]
    for k, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise table.fault(
                f"run {k + 1} has other arrays or columns than run 1: {listing(shape)} against "
                f"{listing(shapes[0])}. Save the same arrays for each run."
            )
    widths = shapes[0]
    lengths = [len(next(iter(run.values()))) for run in runs]
    limits.check_shape(table, sum(lengths), sum(widths.values()))
    states, inputs = _state_and_input(widths, table)

    header, cells, owners = [], [], []
    for name, width in widths.items():
        block = np.concatenate([run[name] for run in runs])
        stem = "u" if name == inputs else f"{name}_"
        for k, values in enumerate(block.T):
            header.append("" if name == states else name if width == 1 else f"{stem}{k}")
            cells.append(pl.Series(values.astype("i8" if values.dtype.kind in "biu" else "f8")))
            owners.append(name)
    run_of_row = np.repeat(np.arange(len(runs)), lengths)
    if runs[1:]:
        header, cells = [*header, "trajectory"], [*cells, pl.Series(run_of_row)]
    numerals.fill(table, header, cells)

    for column, owner in zip(table.columns, owners, strict=False):
        if owner == inputs:
            table.inputs.append(column)
        elif states and owner != states:
            column.spare = f"the states are in {quote(states)}"
    if states:
        table.layout["States"] = quote(states)
    if runs[1:]:
        table.layout["Runs"] = "one for each entry"
    table.time_may_lead = len(widths) == 1
    table.run = table.columns[-1] if runs[1:] else None
    firsts = np.cumsum([0, *lengths])
    table.place = lambda row: f"run {run_of_row[row] + 1}, row {row - firsts[run_of_row[row]] + 1}"
    if unused := [name for name, a in records[0].items() if a.size > 1 and name not in widths]:
        table.note(f"Did not use the arrays {listing(unused)}, which have no row for each time.")


def _read_step(records: list[Record], table: Table) -> None:
    for record in records:
        for name, array in record.items():
            key = name.rpartition(".")[2]
            # Alone, "frequency" and "rate" are as often parameters of the system.
            if array.size == 1 and key.lower() not in ("rate", "freq", "frequency", "interval"):
                kind, value = "step" if key == "Ts" else timebase.kind_of(key), float(array.item())
                if kind in ("rate", "step") and 1e-100 < value < 1e100:
                    table.steps.setdefault(1 / value if kind == "rate" else value, quote(name))


def _clock(record: Record) -> str | None:
    clocks = [name for name, array in record.items() if array.size > 1 and names.means_clock(name)]
    return min(clocks, key=lambda name: names.time_rank(name) or 0, default=None)


def _unstacked(record: Record, table: Table) -> list[Record]:
    """One record for each run of states with the shape (N, T, n)."""
    clock = _clock(record)
    stacks = [n for n, a in record.items() if a.ndim == 3 or (n == clock and a.ndim == 2)]
    name = next((n for n in stacks if names.means_state(n) or n == clock), None)
    if name is None and clock:  # under any other name, only the times show that it holds runs
        name = next((n for n in stacks if record[n].shape[1:] == (record[clock].size, 1)), None)
    if name is None:
        return [record]
    shape = record[name].shape
    if clock and record[clock].shape[-1] != shape[1]:
        raise table.fault(
            f"{quote(name)} has shape {shape}, but {quote(clock)} has {record[clock].shape}. "
            "Permute it to runs by times by states."
        )
    stacked = [n for n, array in record.items() if array.ndim > 1 and len(array) == shape[0]]
    return [record | {n: record[n][k] for n in stacked} for k in range(shape[0])]


def _series(record: Record, table: Table) -> Record:
    """The arrays with one row for each time, as matrices. Inputs may lack the last row."""
    arrays = {name: a for name, a in record.items() if a.size > 1 and a.ndim < 3}
    if not arrays:
        raise table.fault(
            f"no vector or matrix is among {listing(record)}. Save the states as 'x', (T, n) or "
            "(N, T, n), with the times as 't'."
        )
    ruler = _clock(arrays) or next(filter(names.means_state, arrays), None)
    length = max(arrays[ruler].shape) if ruler else max(max(a.shape) for a in arrays.values())
    series = {}
    for name, array in arrays.items():
        block = array.reshape(len(array), -1)
        for rows in (length, length - 1) if names.means_input(name) else (length,):
            if rows in block.shape and name not in series:
                block = block if len(block) == rows else block.T
                padding = np.full((length - rows, block.shape[1]), np.nan)
                series[name] = np.concatenate([block, padding]) if padding.size else block
    matrices = [name for name, array in arrays.items() if array.ndim == 2 and array.size > 100]
    if not ruler and (matrices[1:] or sum(block.shape[1] > 1 for block in series.values()) > 1):
        raise table.fault(
            f"the arrays {listing(arrays)} could each hold the data. Name one with "
            f"{flag('sheet')}, or save the states as 'x' and the times as 't'."
        )
    return series


def _state_and_input(widths: dict[str, int], table: Table) -> tuple[str | None, str | None]:
    """The arrays of all states and all inputs. A vector x is a coordinate, as u is beside v."""
    data = [name for name in widths if not names.means_clock(name)]
    states = [n for n in data if names.means_state(n) and (widths[n] > 1 or len(n) > 1)]
    if len(widths) == 1:
        return next(iter(data), None), None
    inputs = [name for name in data if names.means_input(name)]
    if not states and (len(data) == 1 or "v" in data):
        inputs = [name for name in inputs if widths[name] > 1 or len(name) > 1]
    return states[0] if len(states) == 1 else None, next(iter(inputs), None)
