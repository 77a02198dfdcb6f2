"""The model file: safetensors, with one JSON description that refers to the arrays by name.

The description mirrors the fields of `Model`. Renaming, adding or removing a field anywhere
inside it therefore needs a new FORMAT, and a step in `migration`.
"""

import dataclasses
import hashlib
import json
import types
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
import safetensors.numpy

from chyll.data.files import write_atomically
from chyll.errors import InputError
from chyll.model.migration import migrated

FORMAT = 2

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
    if not path.is_file():
        fault = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{name} {fault}. Give the model file that `chyll fit` or `save` wrote.")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = json.loads(file.metadata()["chyll"])
            _check_version(header["format_version"], name)
            names = file.keys()
            arrays = {key: file.get_tensor(key) for key in names}
        if header["sha256"] != _digest(header["model"], arrays):
            raise ValueError("wrong checksum")
        return _rebuild(kind, migrated(header["model"], header["format_version"]), arrays)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error}. Check its permissions.") from None
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            f"{name} is truncated, damaged or not a chyll model. Copy it again, or fit a new one."
        ) from None


def _check_version(version: int, name: str) -> None:
    if version > FORMAT:
        raise InputError(
            f"{name} has format version {version}, from a newer chyll; this one reads up to "
            f"version {FORMAT}. Upgrade chyll to open it."
        )
    if version < 1:
        raise ValueError("no such version")


def _digest(description: Any, arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(description).encode())
    for key, array in sorted(arrays.items()):
        digest.update(f"{key} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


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


def _rebuild(kind: Any, value: Any, arrays: Arrays) -> Any:
    """The types come from the code's own annotations. The file cannot name one."""
    if get_origin(kind) is types.UnionType:
        return None if value is None else _rebuild(get_args(kind)[0], value, arrays)
    if get_origin(kind) is tuple:
        return tuple(_rebuild(get_args(kind)[0], item, arrays) for item in value)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = get_type_hints(kind)
        names = [field.name for field in dataclasses.fields(kind)]
        return kind(*(_rebuild(hints[name], value[name.lstrip("_")], arrays) for name in names))
    if kind is np.ndarray:
        return arrays[value]
    if (get_origin(kind) or kind) in (bool, int, float, str, list, dict):
        return value
    return jnp.asarray(arrays[value])
