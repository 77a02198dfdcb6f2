"""The two ways in which chyll fails on purpose, and messages that several parts share."""

from numbers import Integral
from typing import Any


class InputError(ValueError):
    """A fault in the user's data, arguments or files. The message names the place and a remedy."""


class TrainingError(RuntimeError):
    """Training diverged and could not be recovered."""


def missing_extra(feature: str, error: ImportError, extra: str) -> InputError:
    """The packages are named too, for those who installed from a wheel or a git URL."""
    from importlib.metadata import requires

    lines = (line.partition(";") for line in requires("chyll") or [])
    packages = " ".join(
        f'"{name}"' for name, _, when in lines if f"'{extra}'" in when.replace('"', "'")
    )
    return InputError(
        f"{feature} needs {error.name}. Run: pip install {packages} "
        f'(or, in a clone of chyll: pip install ".[{extra}]")'
    )


def whole_number(value: Any, name: str, least: int, most: int | None = None) -> int:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or value < least or (most is not None and value > most):
        limit = "up" if most is None else f"to {most}"
        raise InputError(f"{name}={value!r} is not a whole number from {least} {limit}.")
    return int(value)
