"""NumPy's NPZ and NPY files. Nothing in them is unpickled."""

import io
import zipfile
from tokenize import TokenError
from typing import IO

import numpy as np
import polars as pl

from chyll.data.reading import limits, names, numerals
from chyll.data.reading.table import Table
from chyll.wording import listing, quote

_DAMAGE = (ValueError, EOFError, OSError, MemoryError, RuntimeError, SyntaxError, TokenError)
_STACKED = {"t", "dt", "x", "u", "state_names", "input_names"}


def load_npy(content: bytes, table: Table) -> None:
    """One array: states without names, or records with one field for each column."""
    table.layout["Format"] = "NPY"
    array = _array(io.BytesIO(content), "the array", table)
    if array.dtype.names:
        _long_form({name: array[name] for name in array.dtype.names}, table)
    else:
        _stacked({"x": array}, table)


def load_npz(archive: zipfile.ZipFile, table: Table) -> None:
    """Named arrays: `t`, `x` and `u`, or one vector for each column."""
    table.layout["Format"] = "NPZ"
    arrays = {}
    for member in archive.namelist():
        with archive.open(member) as stream:
            arrays[member[:-4]] = _array(stream, quote(member[:-4]), table)
    if "dt" in arrays and arrays["dt"].size == 1:
        step = arrays.pop("dt")
        if step.dtype.kind not in "iuf" or not 0 < step.item() < np.inf:
            raise table.fault(f"'dt' is {quote(step.item())}. Save a positive number of seconds.")
        table.steps[float(step.item())] = "'dt'"
    if "x" not in arrays and "X" in arrays and arrays["X"].ndim > 1:
        arrays["x"] = arrays.pop("X")
    if "x" in arrays and (arrays["x"].ndim > 1 or set(arrays) <= _STACKED - {"dt"}):
        _stacked(arrays, table)
    else:
        _long_form(arrays, table)


def _array(stream: IO[bytes], label: str, table: Table) -> np.ndarray:
    try:
        return np.lib.format.read_array(stream, allow_pickle=False)
    except _DAMAGE as error:
        if "pickle" in str(error):
            raise table.fault(
                f"{label} holds Python objects, and loading them could run code. Save arrays of "
                "numbers or strings; for runs of unequal length, add a vector 'trajectory'."
            ) from None
        raise table.fault(f"{label} is damaged or cut off. Save or copy it again.") from None


def _series(array: np.ndarray, name: str, table: Table) -> pl.Series:
    kind = array.dtype.kind
    if kind in "US":
        return pl.Series(np.char.decode(array, "utf-8", "replace") if kind == "S" else array)
    if kind in "mM":
        return pl.Series(array.astype(f"{kind}8[ns]"))
    if kind in "biuf":
        return pl.Series(array.astype({"b": "i8", "i": "i8", "u": "u8", "f": "f8"}[kind]))
    raise table.fault(f"{quote(name)} has type {array.dtype}. Save real numbers.")


def _note_unused(unused: list[str], table: Table) -> None:
    if unused:
        table.note(f"Did not use the arrays {listing(unused)}.")


def _long_form(arrays: dict[str, np.ndarray], table: Table) -> None:
    vectors = {name: array for name, array in arrays.items() if array.ndim}
    shapes = {array.shape for array in vectors.values()}
    if len(shapes) != 1 or len(shapes.pop()) != 1:
        found = ", ".join(f"{quote(name)} {a.shape}" for name, a in list(arrays.items())[:12])
        raise table.fault(
            f"the arrays are {found or 'missing'}. Save the states as 'x', (T, n) or (N, T, n), "
            "with the times as 't'; or save one vector for each column, all of one length."
        )
    limits.check_shape(table, len(next(iter(vectors.values()))), len(vectors))
    numerals.fill(table, list(vectors), [_series(a, name, table) for name, a in vectors.items()])
    table.place = lambda row: f"index {row}"
    _note_unused([name for name in arrays if name not in vectors], table)


def _stacked(arrays: dict[str, np.ndarray], table: Table) -> None:
    clock = next(
        (name for name in ("t", *arrays) if name in arrays and names.means_clock(name)), None
    )
    t, x = arrays.get(clock or ""), arrays["x"]
    if t is not None and t.ndim == 2 and t.shape[1] == 1 and x.ndim < 3:
        t = t[:, 0]
    batched = x.ndim == 3 or (t is not None and t.ndim == 2)
    if x.ndim not in (1, 2, 3) or not x.size or (batched and x.ndim == 1):
        raise table.fault(f"'x' has shape {x.shape}. Save it as (T, n) or (N, T, n).")
    lead = x.shape[: 1 + batched]
    length = lead[-1]
    if t is not None and t.shape not in (lead, (length,)):
        raise table.fault(
            f"{quote(clock)} has shape {t.shape}, but 'x' has {x.shape}. Save 'x' as (T, n) or "
            "(N, T, n), and the times as (T,) or (N, T), or their step as 'dt'."
        )
    if t is None and x.ndim > 1 and x.shape[-1] > max(length, 100):
        raise table.fault(
            f"'x' has shape {x.shape}, with more states than times. Transpose it to (T, n)."
        )

    blocks = {"x": x.reshape(int(np.prod(lead)), -1)}
    limits.check_shape(table, *blocks["x"].shape)
    if "u" in arrays:
        blocks["u"] = _inputs(arrays["u"], lead, table)
    extras = {clock: np.broadcast_to(t, lead).ravel()} if clock and t is not None else {}
    if batched:
        extras["trajectory"] = np.repeat(np.arange(lead[0]), length)
    else:
        for name, array in arrays.items():
            if array.shape == lead and (names.means_run(name) or names.may_mean_run(name)):
                extras[name] = array
    cells = [_series(c, name, table) for name, block in blocks.items() for c in block.T]
    cells += [_series(array, name, table) for name, array in extras.items()]
    n = blocks["x"].shape[1]
    m = len(cells) - len(extras) - n
    header = _names(arrays, "state_names", n, table) or [""] * n
    header += _names(arrays, "input_names", m, table) or [f"u{k}" for k in range(m)]
    numerals.fill(table, [""] * (n + m) + list(extras), cells)

    for column, name in zip(table.columns, header, strict=False):
        column.name, column.literal = name, t is not None or names.time_rank(name) is None
    table.inputs = table.columns[n : n + m]
    table.time = table.columns[n + m] if t is not None else None
    table.run = table.columns[-1] if batched else None
    table.place = lambda row: f"index {list(divmod(row, length)) if batched else row}"
    _note_unused([name for name in arrays if name not in {*_STACKED - {"dt"}, *extras}], table)


def _inputs(u: np.ndarray, lead: tuple[int, ...], table: Table) -> np.ndarray:
    """`u` with one row for each row of the states; a missing last row is left empty."""
    fits = u.shape[: len(lead)] in (lead, (*lead[:-1], lead[-1] - 1)) and u.ndim <= len(lead) + 1
    if not fits or u.dtype.kind not in "biuf" or not u.size:
        raise table.fault(
            f"'u' is {u.dtype} of shape {u.shape}, but the states have {lead} rows. "
            f"Save real numbers of shape ({', '.join(map(str, lead))}, m), or one step fewer."
        )
    u = u if u.ndim > len(lead) else u[..., None]
    padded = np.full((*lead, u.shape[-1]), np.nan)
    padded[..., : u.shape[-2], :] = u
    return padded.reshape(-1, u.shape[-1])


def _names(arrays: dict[str, np.ndarray], key: str, count: int, table: Table) -> list[str]:
    if key not in arrays:
        return []
    given = np.atleast_1d(arrays[key])
    if given.shape != (count,) or given.dtype.kind not in "US":
        raise table.fault(
            f"{quote(key)} is {given.dtype} of shape {given.shape}, for {count} columns. "
            "Save one string for each column."
        )
    return _series(given, key, table).to_list()
