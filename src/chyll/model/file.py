"""The model file: safetensors, with one JSON description that refers to the arrays by name.

The description mirrors the fields of `Model`. Renaming, adding or removing a field anywhere
inside it therefore needs a new FORMAT, a step in `migration` and a check in `validation`.
"""

import dataclasses
import json
import sys
import types
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import jax
import numpy as np
import safetensors
import safetensors.numpy

from chyll.data.digests import digest_arrays
from chyll.data.files import write_atomically
from chyll.errors import InputError
from chyll.model.migration import migrated
from chyll.model.validation import Flaw, check_model, require

FORMAT = 2

_LONGEST_HEADER = 2**23  # bytes; a model's is some tens of thousands
_LARGEST_FILE = 2**30
_DTYPES = ("F32", "F64", "BOOL")
_DAMAGE = (safetensors.SafetensorError, ValueError, KeyError, TypeError, RecursionError)
_REMEDY = "Copy it again, or fit a new one."

Stored = TypeVar("Stored")
Arrays = dict[str, np.ndarray]


def write_model(model: Any, path: Path) -> None:
    arrays: Arrays = {}
    description = _describe(model, "model", arrays)
    header = {
        "format_version": FORMAT,
        "sha256": _digest(description, arrays),
        "model": description,
    }
    write_atomically(path, safetensors.numpy.save(arrays, metadata={"chyll": json.dumps(header)}))


def read_model(kind: type[Stored], path: Path) -> Stored:
    name = repr(str(path))
    try:
        _check_is_file(path, name)
        description, arrays = _contents(path, name)
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"{name} cannot be read: {error.strerror or error}. Check the path and its permissions."
        ) from None
    except _DAMAGE:
        raise InputError(f"{name} is truncated, damaged or not a chyll model. {_REMEDY}") from None
    try:
        model = _rebuild(kind, description, "model", arrays)
        require(not arrays, "list of arrays")
        check_model(model)
    except Flaw as part:
        raise InputError(f"{name} is damaged: there is a fault in its {part}. {_REMEDY}") from None
    return model


def _check_is_file(path: Path, name: str) -> None:
    """Opening a pipe would wait for a writer."""
    if not path.is_file():
        fault = "is a pipe or a device" if path.exists() else "does not exist"
        raise InputError(
            f"{name} {'is a folder' if path.is_dir() else fault}. "
            "Give the model file that `chyll fit` or `save` wrote."
        )


def _contents(path: Path, name: str) -> tuple[Any, Arrays]:
    """The description in the present format, and the arrays, if they match their checksum."""
    with path.open("rb") as stream:
        require(int.from_bytes(stream.read(8), "little") <= _LONGEST_HEADER, "header")
    with safetensors.safe_open(path, framework="numpy") as file:
        header = json.loads(file.metadata()["chyll"])
        _check_version(header["format_version"], name)
        require(path.stat().st_size <= _LARGEST_FILE, "size")
        keys = file.keys()
        require(all(file.get_slice(key).get_dtype() in _DTYPES for key in keys), "arrays")
        arrays = {key: file.get_tensor(key) for key in keys}
    require(header["sha256"] == _digest(header["model"], arrays), "checksum")
    return migrated(header["model"], header["format_version"]), arrays


def _check_version(version: Any, name: str) -> None:
    require(type(version) is int and version >= 1, "version")
    if version > FORMAT:
        raise InputError(
            f"{name} has format version {version}, from a newer chyll; this one reads up to "
            f"version {FORMAT}. Upgrade chyll to open it."
        )


def _digest(description: Any, arrays: Arrays) -> str:
    return digest_arrays(arrays, json.dumps(description))


def _describe(value: Any, place: str, arrays: Arrays) -> Any:
    if isinstance(value, np.ndarray | jax.Array):
        arrays[place] = np.ascontiguousarray(value)
        return place
    if isinstance(value, tuple):
        return [_describe(item, f"{place}.{index}", arrays) for index, item in enumerate(value)]
    if dataclasses.is_dataclass(value):
        items = {f.name.lstrip("_"): getattr(value, f.name) for f in dataclasses.fields(value)}
        return {key: _describe(item, f"{place}.{key}", arrays) for key, item in items.items()}
    return value


def _rebuild(kind: Any, value: Any, place: str, arrays: Arrays) -> Any:
    """The types come from the code's own annotations. The file cannot name one."""
    form, inner = get_origin(kind) or kind, get_args(kind)
    if form is types.UnionType:
        return None if value is None else _rebuild(inner[0], value, place, arrays)
    if form is Any:
        return value
    if form in (tuple, list):
        require(type(value) is list, place)
        return form(_rebuild(inner[0], v, f"{place}.{k}", arrays) for k, v in enumerate(value))
    if form is dict:
        require(type(value) is dict, place)
        return {key: _rebuild(inner[1], item, place, arrays) for key, item in value.items()}
    if form is float and type(value) is int and abs(value) <= sys.float_info.max:
        return float(value)
    if form in (bool, int, float, str):
        require(type(value) is form, place)
        return value
    if dataclasses.is_dataclass(form):
        return _record(form, value, place, arrays)
    # An array serves once, so that a small file cannot unfold into a large model.
    require(type(value) is str and value in arrays, place)
    array = arrays.pop(value)
    require(np.isfinite(array).all() and (form is np.ndarray or array.dtype == np.float32), place)
    return array if form is np.ndarray else jax.device_put(array)


def _record(kind: Any, value: Any, place: str, arrays: Arrays) -> Any:
    fields = _fields(kind)
    require(type(value) is dict and value.keys() == fields.keys(), place)
    parts = [_rebuild(hint, value[key], f"{place}.{key}", arrays) for key, hint in fields.items()]
    try:
        return kind(*parts)
    except (InputError, TypeError):  # from a Trajectory, or from shape checks where they are on
        raise Flaw(place) from None


@cache
def _fields(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name.lstrip("_"): hints[field.name] for field in dataclasses.fields(kind)}
