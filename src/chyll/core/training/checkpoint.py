"""Keep the state of each stage of training on disk, so that a fit can go on after a stop.

A fit is a pure function of its data and options. To resume is therefore to run it again, with each
stage picking up at its last recorded state. What lies between the stages takes a few seconds.
"""

import time
import warnings
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from chyll.data.digests import digest_arrays
from chyll.data.files import write_atomically
from chyll.errors import InputError

_EVERY = 3.0  # seconds


def checkpoint_of(model: Path) -> Path:
    return model.with_name(f"{model.name}.checkpoint")


class Checkpoint:
    """Lists of arrays by key, for the fit whose digest is `fit`."""

    def __init__(self, path: Path, fit: str) -> None:
        self.path, self._fit = path, fit
        self._arrays: dict[str, np.ndarray] = {}
        self._lock = Lock()
        self._written = time.monotonic()
        self._failing = False

    @property
    def exists(self) -> bool:
        with suppress(OSError):  # such as a name that is too long
            return self.path.is_file()
        return False

    def read(self) -> None:
        name = repr(str(self.path))
        try:
            with safetensors.safe_open(self.path, framework="numpy") as file:
                fit, digest = file.metadata()["chyll checkpoint"].split()
                keys = file.keys()
                arrays = {key: file.get_tensor(key) for key in keys}
            if digest != digest_arrays(arrays):
                raise ValueError("wrong checksum")
        except (OSError, safetensors.SafetensorError, ValueError, KeyError, TypeError):
            raise InputError(
                f"The checkpoint {name} is damaged or unreadable. Leave out --resume to start anew."
            ) from None
        if fit != self._fit:
            raise InputError(
                f"The checkpoint {name} is from other data, other options or another version of "
                "chyll. Repeat the stopped command exactly, or leave out --resume to start anew."
            )
        self._arrays = arrays

    def recall(self, key: str, count: int) -> list[np.ndarray] | None:
        with self._lock:
            arrays = [self._arrays.get(f"{key} {index}") for index in range(count)]
        return None if any(array is None for array in arrays) else list(map(np.asarray, arrays))

    def record(self, key: str, arrays: list[Any]) -> None:
        entries = {f"{key} {index}": np.array(a, order="C") for index, a in enumerate(arrays)}
        with self._lock:
            self._arrays |= entries
        if time.monotonic() - self._written > _EVERY:
            self.write()

    def write(self) -> None:
        """A full disk is no reason to give up the fit."""
        with self._lock:
            self._written = time.monotonic()
            header = {"chyll checkpoint": f"{self._fit} {digest_arrays(self._arrays)}"}
            try:
                write_atomically(self.path, safetensors.numpy.save(self._arrays, header))
            except InputError as error:
                if not self._failing:
                    warnings.warn(f"The checkpoint is not kept up. {error}", stacklevel=1)
                self._failing = True

    def discard(self) -> None:
        with suppress(OSError):
            self.path.unlink()
