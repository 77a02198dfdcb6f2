"""NumPy's NPZ and NPY files. Nothing in them is unpickled."""

import io
import zipfile
from tokenize import TokenError
from typing import IO

import numpy as np

from chyll.data.reading import names
from chyll.data.reading.records import Record, fill_runs
from chyll.data.reading.table import Table
from chyll.wording import listing, quote

_DAMAGE = (ValueError, EOFError, OSError, RuntimeError, SyntaxError, TokenError)
_STACKED = {"t", "x", "u", "state_names", "input_names"}
_LAYOUT = "Save the states as 'x', (T, n) or (N, T, n), and the times as 't', (T,) or (N, T)"


def load_npy(content: bytes, table: Table) -> None:
    """One array: states without names, or records with one field for each column."""
    table.layout["Format"] = "NPY"
    array = _array(io.BytesIO(content), "x", table)
    fields = {name: array[name] for name in array.dtype.names or []}
    (_long_form if fields else _stacked)(fields or {"x": array}, table)


def load_npz(archive: zipfile.ZipFile, table: Table) -> None:
    """Named arrays: `t`, `x` and `u`, or one vector for each column."""
    table.layout["Format"] = "NPZ"
    arrays = {m[:-4]: _array(archive.open(m), m[:-4], table) for m in archive.namelist()}
    if "dt" in arrays and arrays["dt"].size == 1:
        step = arrays.pop("dt")
        if step.dtype.kind not in "iuf" or not 0 < step.item() < np.inf:
            raise table.fault(f"'dt' is {quote(step.item())}. Save a positive number of seconds.")
        table.steps[float(step.item())] = "'dt'"
    if "x" not in arrays and "X" in arrays and arrays["X"].ndim > 1:
        arrays["x"] = arrays.pop("X")
    stacked = "x" in arrays and (arrays["x"].ndim > 1 or set(arrays) <= _STACKED)
    used = (_stacked if stacked else _long_form)(arrays, table)
    if unused := [name for name in arrays if name not in used]:
        table.note(f"Did not use the arrays {listing(unused)}.")


def _array(stream: IO[bytes], name: str, table: Table) -> np.ndarray:
    with stream, table.unless_damaged(f"array {quote(name)}", *_DAMAGE):
        try:
            return np.lib.format.read_array(stream, allow_pickle=False)
        except (ValueError, MemoryError) as error:  # a damaged header may claim any size
            if "pickle" not in str(error):
                raise ValueError from None
    raise table.fault(
        f"{quote(name)} holds Python objects, and loading them could run code. Save arrays of "
        "numbers or strings; for runs of unequal length, add a vector 'trajectory'."
    )


def _long_form(arrays: Record, table: Table) -> set[str]:
    vectors = {name: array for name, array in arrays.items() if array.ndim}
    shapes = {array.shape for array in vectors.values()}
    if len(shapes) != 1 or len(shapes.pop()) != 1:
        found = ", ".join(f"{quote(name)} {a.shape}" for name, a in list(arrays.items())[:12])
        other = "or save one vector for each column, all of one length."
        raise table.fault(f"the arrays are {found or 'missing'}. {_LAYOUT}; {other}")
    fill_runs([{name: vector[:, None] for name, vector in vectors.items()}], None, None, table)
    table.place = lambda row: f"index {row}"
    return set(vectors)


def _stacked(arrays: Record, table: Table) -> set[str]:
    clock = next((n for n in ("t", *arrays) if n in arrays and names.means_clock(n)), "")
    t, x = arrays.get(clock) if clock else None, arrays["x"]
    if t is not None and t.shape[1:] == (1,) and x.ndim < 3:
        t = t[:, 0]
    batched = x.ndim == 3 or (t is not None and t.ndim == 2)
    lead = x.shape[: 1 + batched]
    if not batched < x.ndim < 4 or not x.size:
        raise table.fault(f"'x' has shape {x.shape}. {_LAYOUT}.")
    if t is not None and t.shape not in (lead, lead[-1:]):
        raise table.fault(f"{quote(clock)} has shape {t.shape}, but 'x' has {x.shape}. {_LAYOUT}.")
    if t is None and x.ndim > 1 and x.shape[-1] > max(lead[-1], 100):
        raise table.fault(f"'x' has shape {x.shape}, with more states than times. {_LAYOUT}.")
    blocks = {"x": x} | ({"u": _inputs(arrays["u"], lead, table)} if "u" in arrays else {})
    blocks |= {} if t is None else {clock: np.broadcast_to(t, lead)}
    blocks |= {n: a for n, a in arrays.items() if a.shape == lead[:1] == lead and names.labels(n)}
    blocks = {n: a.reshape(*a.shape[: len(lead)], -1) for n, a in blocks.items()}
    runs = [{n: a[k] for n, a in blocks.items()} for k in range(len(x))] if batched else [blocks]
    fill_runs(runs, "x", "u", table)

    n, m = blocks["x"].shape[-1], len(table.inputs)
    header = _names(arrays, "state_names", [""] * n, table)
    header += _names(arrays, "input_names", [f"u{k}" for k in range(m)], table)
    for column, name in zip(table.columns, header, strict=False):
        column.name, column.literal = name, t is not None or names.time_rank(name) is None
    table.time = None if t is None else table.columns[n + m]
    table.place = lambda row: f"index {list(divmod(row, lead[-1])) if batched else row}"
    return {*_STACKED, *blocks}


def _inputs(u: np.ndarray, lead: tuple[int, ...], table: Table) -> np.ndarray:
    fits = u.shape[: len(lead)] in (lead, (*lead[:-1], lead[-1] - 1)) and u.ndim <= len(lead) + 1
    if not fits or u.dtype.kind not in "biuf" or not u.size:
        fault = f"'u' is {u.dtype} of shape {u.shape}, but the states have {lead} rows."
        raise table.fault(f"{fault} Save real numbers for as many rows, or for one step fewer.")
    return u


def _names(arrays: Record, key: str, default: list[str], table: Table) -> list[str]:
    given = np.atleast_1d(arrays.get(key, np.array(default, str)))
    if given.shape != (len(default),) or given.dtype.kind not in "US":
        fault = f"{quote(key)} is {given.dtype} of shape {given.shape}, for {len(default)} columns."
        raise table.fault(f"{fault} Save one string for each column.")
    return [n.decode(errors="replace") if isinstance(n, bytes) else n for n in given.tolist()]
