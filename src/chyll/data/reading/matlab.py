"""MATLAB files: from their variables to one record of arrays for each run."""

import io
import math
import tempfile
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from chyll.data.reading import limits, names
from chyll.data.reading.records import Record, load_records
from chyll.data.reading.table import Table
from chyll.errors import InputError
from chyll.wording import flag, listing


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
            "timeseries and other objects can be read only by MATLAB, and complex or sparse arrays "
            "are not used: save plain ones, such as ts.Data, real(z) or full(s), or use writetable."
        )
    load_records(records, table)


def _variables(content: bytes, table: Table) -> dict[str, Any]:
    hdf5, lost = content.startswith(b"MATLAB 7.3"), list[str]()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        try:
            library = import_module("pymatreader" if hdf5 else "scipy.io")
            source: Any = Path(folder, "runs.mat") if hdf5 else io.BytesIO(content)
            if hdf5:
                source.write_bytes(content)
            listed = library.whosmat(source)
            sizes = (math.prod(s) * {"double": 8, "sparse": 0}.get(c, 1) for _, s, c in listed)
            limits.check_bytes(table, sum(sizes), len(content))
            read = library.read_mat if hdf5 else partial(library.loadmat, simplify_cells=True)
            found = {k: v for k, v in read(source).items() if not k.startswith(("__", "#"))}
            found = {k: _plain(found[k], k, hdf5, lost) for k in (sorted(found) if hdf5 else found)}
        except (InputError, MemoryError):
            raise
        except Exception as error:  # the parsers fail in a dozen ways
            fault = (
                "needs pymatreader" if isinstance(error, ImportError) else "is damaged or cut off"
            )
            raise table.fault(f"the MATLAB file {fault}. Save it again, with '-v7'.") from None
    if lost:
        lost = list(dict.fromkeys(lost))
        table.note(f"Left out {listing(lost)}: complex, sparse or an object.", loses_data=True)
    # The parsers drop axes of length one, but (N, T, 1) is not (n, T).
    stacks = {
        k: s for k, s, _ in listed if s[2:] == (1,) and s[1] > 1 and _is_numeric(found.get(k))
    }
    return found | {name: np.reshape(found[name], shape) for name, shape in stacks.items()}


def _plain(value: Any, name: str, hdf5: bool, lost: list[str]) -> Any:
    """Structs as dicts, and arrays of structs or cells as lists. Notes what is `lost`."""
    if hasattr(value, "_fieldnames"):
        value = {key: getattr(value, key) for key in value._fieldnames}
    if isinstance(value, dict):
        keys = sorted(value) if hdf5 else value
        value = {key: _plain(value[key], f"{name}.{key}", hdf5, lost) for key in keys}
        counts = {len(_items(item)) for item in value.values()}
        # Version 7.3 has one list for each field of an array of structs.
        if hdf5 and len(value) > 1 and len(counts) == 1 and 0 not in counts:
            return [
                dict(zip(value, entry, strict=True)) for entry in zip(*value.values(), strict=True)
            ]
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        return [_plain(item, name, hdf5, lost) for item in getattr(value, "flat", value)]
    elif not _is_numeric(value) and np.asarray(value).dtype.kind not in "US":
        lost.append(name)
    return value


def _is_setting(name: str, value: Any) -> bool:
    """Numbers such as dt, and a vector of times, hold for every run in the file."""
    return isinstance(value, int | float) or (_is_numeric(value) and names.means_clock(name))


def _is_numeric(value: Any) -> bool:
    return isinstance(value, int | float | np.ndarray) and np.asarray(value).dtype.kind in "biuf"


def _has_series(record: Record) -> bool:
    return any(array.size > 1 for array in record.values())


def _items(value: Any) -> list[Any]:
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
        else:
            record |= _flattened(_fields(value), f"{prefix}{name}.")
    return record
