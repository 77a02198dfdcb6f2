"""MATLAB files up to version 7: from their variables to one record of arrays for each run."""

import io
import struct
import warnings
import zlib
from typing import Any

import numpy as np

from chyll.data.reading import limits, names
from chyll.data.reading.records import Record, load_records
from chyll.data.reading.table import Table
from chyll.wording import flag, listing

_COMPRESSED = 15
_DEEPEST = 8


def load_mat(content: bytes, table: Table) -> None:
    """Fill `table` from the chosen variable, or from those that hold the runs."""
    variables = _variables(content, table)
    table.layout["Format"] = "MATLAB file"
    settings = {name: value for name, value in variables.items() if _is_setting(name, value)}
    data = {name: value for name, value in variables.items() if name not in settings}
    if table.options.sheet is not None:
        name = table.chosen_sheet(list(variables))
        data = {name: variables[name]}
    nested = _nested(data)
    flat = _flattened({**settings, **data})
    shared = _flattened(settings)
    lengths = {array.size for array in shared.values()} - {1}
    loose = [name for name in flat if name in data]
    if nested and not any(names.means_state(n) or lengths & set(flat[n].shape) for n in loose):
        if len({frozenset(runs[0]) for runs in nested.values()}) > 1:
            raise table.fault(
                f"the variables {listing(nested)} could each hold the data. "
                f"Name one with {flag('sheet')}."
            )
        table.layout["Format"] += f", variable {listing(nested)}"
        records = [shared | run for runs in nested.values() for run in runs]
        if unused := [name for name in data if name not in ", ".join(nested).split(", ")]:
            table.note(f"Did not use the variables {listing(unused)}.")
    else:
        records = [flat]
    if not any(map(_has_series, records)):
        raise table.fault(
            f"there is no array of real numbers in {listing(data) or 'the file'}. Tables, "
            "timeseries and other objects can be read only by MATLAB: save their arrays, such as "
            "t = ts.Time and x = ts.Data, or export them with writetable."
        )
    load_records(records, table)


def _variables(content: bytes, table: Table) -> dict[str, Any]:
    from scipy.io import loadmat

    limits.check_bytes(table, _expanded_size(content), len(content))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            found = loadmat(io.BytesIO(content), simplify_cells=True)
    except Exception:  # SciPy's parser fails in a dozen ways
        raise table.fault("the MATLAB file is damaged or cut off. Save or copy it again.") from None
    return {name: value for name, value in found.items() if not name.startswith("__")}


def _expanded_size(content: bytes) -> int:
    """The sizes that the variables declare, read without expanding them."""
    if content[126:128] not in (b"IM", b"MI"):
        return len(content)
    tag = struct.Struct("<II" if content[126:128] == b"IM" else ">II")
    total, position = 0, 128
    try:
        while position < len(content):
            kind, size = tag.unpack_from(content, position)
            position += tag.size
            head = content[position : position + min(size, 4096)]
            position += size
            if kind == _COMPRESSED:
                _, size = tag.unpack(zlib.decompressobj().decompress(head, tag.size))
            total += size
    except (struct.error, zlib.error):
        pass  # the parser reports the damage
    return total


def _is_setting(name: str, value: Any) -> bool:
    """Numbers such as dt, and a vector of times, hold for every run in the file."""
    return isinstance(value, int | float) or (_is_numeric(value) and names.means_clock(name))


def _is_numeric(value: Any) -> bool:
    return isinstance(value, int | float | np.ndarray) and np.asarray(value).dtype.kind in "biuf"


def _has_series(record: Record) -> bool:
    return any(array.size > 1 for array in record.values())


def _items(value: Any) -> list[Any]:
    """The entries of a cell array or a struct array."""
    if isinstance(value, np.ndarray):
        return list(value.ravel()) if value.dtype == object else []
    return value if isinstance(value, list) else []


def _nested(fields: dict[str, Any]) -> dict[str, list[Record]]:
    """The runs in each of `fields` that holds any. Cells such as t{k} and x{k} go together."""
    cells = {name: _items(value) for name, value in fields.items()}
    cells = {name: items for name, items in cells.items() if any(map(_is_numeric, items))}
    found = {name: _runs(value) for name, value in fields.items() if name not in cells}
    for count in dict.fromkeys(map(len, cells.values())):
        names_of = [name for name, items in cells.items() if len(items) == count]
        runs = [_flattened({name: cells[name][k] for name in names_of}) for k in range(count)]
        found[", ".join(names_of)] = runs
    found = {name: list(filter(_has_series, runs)) for name, runs in found.items()}
    return {name: runs for name, runs in found.items() if runs}


def _runs(value: Any) -> list[Record]:
    """The runs in a struct or an array of structs."""
    fields = _fields(value)
    if not fields:
        return [_flattened(_fields(item)) for item in _items(value)]
    record = _flattened(fields)
    inner = list(_nested({name: item for name, item in fields.items() if _items(item)}).values())
    if len(inner) == 1 and not any("values" in run for run in inner[0]):
        return [record | run for run in inner[0]]
    # A struct of parameters may hold short vectors, but no time or states.
    named = any(names.means_clock(key) or names.means_state(key) for key in record)
    return [record] if named or any(array.size > 20 for array in record.values()) else []


def _fields(value: Any) -> dict[str, Any]:
    """SciPy leaves structs as objects where they lie in an array of several dimensions."""
    if hasattr(value, "_fieldnames"):
        return {name: getattr(value, name) for name in value._fieldnames}
    return value if isinstance(value, dict) else {}


def _flattened(fields: dict[str, Any], prefix: str = "") -> Record:
    """The arrays of numbers at any depth, under names such as "imu.gyro"."""
    record: Record = {}
    for name, value in fields.items():
        signals = [_fields(item) for item in _items(value) or [value]]
        if _is_numeric(value):
            record[prefix + name] = np.asarray(value)
        elif all("values" in signal for signal in signals):  # Simulink's "structure with time"
            for k, signal in enumerate(signals):
                label = signal.get("label")
                if not (isinstance(label, str) and label) or prefix + label in record:
                    label = f"{name}{k}"
                record |= _flattened({label: signal["values"]}, prefix)
        elif prefix.count(".") < _DEEPEST:
            record |= _flattened(_fields(value), f"{prefix}{name}.")
    return record
