"""MATLAB files: from their variables to one record of arrays for each run."""

import io
import math
import tempfile
import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from chyll.data.reading import limits, names
from chyll.data.reading.records import Record, load_records
from chyll.data.reading.table import Table
from chyll.wording import flag, listing

_AS_SAVED = {"struct_as_record": False, "squeeze_me": False}


def load_mat(content: bytes, table: Table) -> None:
    """Fill `table` from the chosen variable, or from those that hold the runs."""
    table.layout["Format"], variables = "MATLAB file", _variables(content, table)
    # Numbers such as dt, and a vector of times, hold for every run in the file.
    arrays = {name: value for name, value in variables.items() if isinstance(value, np.ndarray)}
    shared = {name: a for name, a in arrays.items() if not a.ndim or names.means_clock(name)}
    data = {name: value for name, value in variables.items() if name not in shared}
    if table.options.sheet is not None:
        data = {(name := table.chosen_sheet(list(variables))): variables[name]}
    nested, records = _nested(data), [_flattened(shared | data)]
    lengths = {array.size for array in shared.values()} - {1}
    loose = [(name, set(array.shape)) for name, array in records[0].items() if name in data]
    if nested and not any(names.means_state(name) or lengths & shape for name, shape in loose):
        if len({frozenset(runs[0]) for runs in nested.values()}) > 1:
            fault = f"the variables {listing(nested)} could each hold the data."
            raise table.fault(f"{fault} Name one with {flag('sheet')}.")
        table.layout["Format"] += f", variable {listing(nested)}"
        records = [shared | run for runs in nested.values() for run in runs]
        if unused := [name for name in data if name not in ", ".join(nested).split(", ")]:
            table.note(f"Did not use the variables {listing(unused)}.")
    if all(a.size < 2 or names.means_clock(n) for record in records for n, a in record.items()):
        raise table.fault(
            f"there is no array of real numbers in {listing(data) or 'the file'}. For an object, "
            "a complex or a sparse array, save ts.Data, real(z) or full(s), or use writetable."
        )
    load_records(records, table)


def _variables(content: bytes, table: Table) -> dict[str, Any]:
    hdf5, lost = content.startswith(b"MATLAB 7.3"), dict[str, None]()
    if hdf5 and not find_spec("pymatreader"):
        raise table.fault("version 7.3 needs pymatreader. Install it, or save the file with '-v7'.")
    library, damage = import_module("pymatreader" if hdf5 else "scipy.io"), "MATLAB file"
    with table.unless_damaged(damage, Exception), warnings.catch_warnings(action="ignore"):
        with tempfile.TemporaryDirectory() as folder:  # pymatreader takes only a path
            source = Path(folder, "runs.mat") if hdf5 else io.BytesIO(content)
            Path(folder, "runs.mat").write_bytes(content if hdf5 else b"")
            listed = library.whosmat(source)
            sizes = (math.prod(s) * {"double": 8, "sparse": 0}.get(c, 1) for _, s, c in listed)
            limits.check_bytes(table, sum(sizes), len(content))
            read = library.read_mat(source) if hdf5 else library.loadmat(source, **_AS_SAVED)
        found = {n: _plain(read[n], n, hdf5, lost, s) for n, s, _ in listed if n[0] not in "_#"}
    if lost:
        table.note(f"Left out {listing(lost)}: complex, sparse or an object.", loses_data=True)
    return found


def _plain(value: Any, name: str, hdf5: bool, lost: dict[str, None], shape: tuple = ()) -> Any:
    """Real numbers as arrays, structs as dicts, and arrays of structs or cells as lists."""
    if hasattr(value, "_fieldnames"):
        value = {key: getattr(value, key) for key in value._fieldnames}
    if isinstance(value, dict):
        keys = sorted(value) if hdf5 else list(value)
        fields = [_plain(value[key], f"{name}.{key}", hdf5, lost) for key in keys]
        # Version 7.3 has one list for each field of an array of structs.
        if hdf5 and keys[1:] and {len(_items(f)) or -1 for f in fields} == {len(_items(fields[0]))}:
            return [dict(zip(keys, entry, strict=True)) for entry in zip(*fields, strict=True)]
        return dict(zip(keys, fields, strict=True))
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        items = [_plain(item, name, hdf5, lost) for item in getattr(value, "flat", value)]
        return items[0] if len(items) == 1 else items
    array, shape = np.asarray(value), shape or getattr(value, "shape", ())
    if array.dtype.kind in "biuf":  # axes of length 1 go, but (N, T, 1) is no (n, T)
        return array.reshape(shape) if shape[2:] == (1,) and shape[1] > 1 else array.squeeze()
    lost |= {} if array.dtype.kind in "US" else {name: None}
    return "".join(array.flat) if array.dtype.kind == "U" else None


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _nested(fields: dict[str, Any]) -> dict[str, list[Record]]:
    """The runs in each of `fields` that holds any. Cells such as t{k} and x{k} go together."""
    cells = {name: v for name, v in fields.items() if np.ndarray in map(type, _items(v))}
    found = {name: _runs(value) for name, value in fields.items() if name not in cells}
    for count in dict.fromkeys(map(len, cells.values())):
        own = [name for name, items in cells.items() if len(items) == count]
        found[", ".join(own)] = [_flattened({n: cells[n][k] for n in own}) for k in range(count)]
    found = {n: [r for r in own if any(a.size > 1 for a in r.values())] for n, own in found.items()}
    return {name: runs for name, runs in found.items() if runs}


def _runs(value: Any) -> list[Record]:
    """The runs in a struct or an array of structs."""
    if not isinstance(value, dict):
        return [_flattened(item) for item in _items(value)]
    record = _flattened(value)
    inner = list(_nested({name: item for name, item in value.items() if _items(item)}).values())
    if len(inner) == 1 and not any("values" in run for run in inner[0]):
        return [record | run for run in inner[0]]
    # A struct of parameters may hold short vectors, but no time or states.
    named = any(names.means_clock(key) or names.means_state(key) for key in record)
    return [record] if named or any(array.size > 20 for array in record.values()) else []


def _flattened(fields: Any, prefix: str = "") -> Record:
    """The arrays of numbers at any depth of a struct, under names such as "imu.gyro"."""
    record: Record = {}
    for name, value in fields.items() if isinstance(fields, dict) else []:
        signals = _items(value) or [value]  # of Simulink's "structure with time"
        if isinstance(value, np.ndarray):
            record[prefix + name] = value
        elif all(isinstance(signal, dict) and "values" in signal for signal in signals):
            for k, signal in enumerate(signals):
                label = signal.get("label")
                fresh = isinstance(label, str) and label and prefix + label not in record
                record |= _flattened({label if fresh else f"{name}{k}": signal["values"]}, prefix)
        else:
            record |= _flattened(value, f"{prefix}{name}.")
    return record
