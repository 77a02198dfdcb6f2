"""Checksums of arrays, of runs, and of the code that turns runs into a model."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from chyll.data.trajectory import Trajectory, record_of, step_inputs


def digest_arrays(arrays: Mapping[str, np.ndarray], text: str = "") -> str:
    """Model files hold this checksum, so it can never change."""
    digest = hashlib.sha256(text.encode())
    for key, array in sorted(arrays.items()):
        digest.update(f"{key} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def digest_fit(runs: Iterable[Trajectory], settings: object, *more_source: str) -> str:
    """Of all that decides the result of a fit, so that new data or code never get an old one."""
    packages = ("data", "scoring", "core", "automaton", "latent", "direct", "model")
    source = _digest_source(*(f"{name}/**/*.py" for name in packages), *more_source)
    digest = hashlib.sha256(repr((settings, source, version("jax"))).encode())
    for run in runs:
        rest = (record.t, record.x, record.u) if (record := record_of(run)) else ()
        for array in (run.t, run.x, step_inputs(run), *rest):
            digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.hexdigest()


@cache
def _digest_source(*patterns: str) -> str:
    package = Path(__file__).parents[1]
    files = [file for pattern in patterns for file in sorted(package.glob(pattern))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
