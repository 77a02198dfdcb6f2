"""The model file: safetensors, with one JSON description that refers to the arrays by name."""

import json
from pathlib import Path
from typing import Any, get_args, get_type_hints

import jax
import msgspec
import numpy as np
import safetensors
import safetensors.numpy
from jaxtyping import jaxtyped

from chyll.data.digests import digest_arrays
from chyll.data.files import write_atomically
from chyll.errors import InputError
from chyll.model.fitted import Fitted
from chyll.model.migration import Arrays, migrated
from chyll.model.schema import fitted as schema
from chyll.model.schema.parts import Part, require

FORMAT = 3

_LONGEST_HEADER = 2**23  # bytes; a model's is some tens of thousands
_LARGEST_FILE = 2**30
_DTYPES = ("F32", "F64", "BOOL")
_DAMAGE = (
    safetensors.SafetensorError,
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError),
)
_REMEDY = "Copy it again, or fit a new one."


def write_model(fitted: Fitted, path: Path) -> None:
    arrays: Arrays = {}

    def stored(array: np.ndarray) -> str:
        arrays[name := str(len(arrays))] = array
        return name

    parts = _checked(fitted, lambda _, array: np.array(array, order="C"))
    description = msgspec.to_builtins(parts, enc_hook=stored)
    header = {
        "format_version": FORMAT,
        "sha256": _digest(description, arrays),
        "model": description,
    }
    write_atomically(path, safetensors.numpy.save(arrays, metadata={"chyll": json.dumps(header)}))


def read_model(path: Path) -> Fitted:
    name = repr(str(path))
    try:
        _check_is_file(path, name)
        version, description, arrays = _contents(path, name)
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"{name} cannot be read: {error.strerror or error}. Check the path and its permissions."
        ) from None
    except _DAMAGE:
        raise InputError(f"{name} is truncated, damaged or not a chyll model. {_REMEDY}") from None

    def taken(_: type, key: Any) -> np.ndarray:
        """An array serves once, so that a small file cannot unfold into a large model."""
        require(key in arrays and np.isfinite(arrays[key]).all(), "array")
        return arrays.pop(key)

    try:
        parts = _checked(description, taken)
        require(version < FORMAT or not arrays, "list of arrays")  # a migration may leave some
        return _built(parts, Fitted)
    except (msgspec.ValidationError, ValueError) as fault:
        raise InputError(f"{name} is damaged: {str(fault)[:300]!r}. {_REMEDY}") from None


def _checked(source: Any, array: Any) -> schema.Fitted:
    with jaxtyped("context"):  # in which a size has one value throughout
        return msgspec.convert(source, schema.Fitted, from_attributes=True, dec_hook=array)


def _built(value: Any, hint: Any) -> Any:
    """The classes come from the code's own annotations. The file cannot name one."""
    if isinstance(value, Part):
        kind = next(k for k in get_args(hint) or [hint] if k.__name__ == type(value).__name__)
        hints, fields = get_type_hints(kind), msgspec.structs.asdict(value)
        return kind(**{key: _built(item, hints[key]) for key, item in fields.items()})
    if isinstance(value, tuple):
        return tuple(_built(item, get_args(hint)[0]) for item in value)
    kinds = [getattr(kind, "array_type", kind) for kind in (hint, *get_args(hint))]
    return jax.device_put(value) if jax.Array in kinds else value


def _check_is_file(path: Path, name: str) -> None:
    """Opening a pipe would wait for a writer."""
    if not path.is_file():
        fault = "is a pipe or a device" if path.exists() else "does not exist"
        raise InputError(
            f"{name} {'is a folder' if path.is_dir() else fault}. "
            "Give the model file that `chyll fit` or `save` wrote."
        )


def _contents(path: Path, name: str) -> tuple[int, Any, Arrays]:
    """The version, then the description and arrays in the present format, if the checksum holds."""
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
    version = header["format_version"]
    return version, migrated(header["model"], arrays, version), arrays


def _check_version(version: Any, name: str) -> None:
    require(type(version) is int and version >= 1, "version")
    if version > FORMAT:
        raise InputError(
            f"{name} has format version {version}, from a newer chyll; this one reads up to "
            f"version {FORMAT}. Upgrade chyll to open it."
        )


def _digest(description: Any, arrays: Arrays) -> str:
    return digest_arrays(arrays, json.dumps(description))
