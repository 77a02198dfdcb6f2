"""The two ways in which chyll fails on purpose, and messages that several parts share."""

from numbers import Integral
from typing import Any


class InputError(ValueError):
    """A fault in the user's data, arguments or files. The message names the place and a remedy."""


class TrainingError(RuntimeError):
    """Training diverged and could not be recovered."""


def missing_extra(feature: str, error: ImportError, extra: str) -> InputError:
    return InputError(
        f'{feature} needs {error.name}. In a clone of chyll, run: pip install ".[{extra}]"'
    )


def whole_number(value: Any, name: str, least: int, most: int | None = None) -> int:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or value < least or (most is not None and value > most):
        limit = "up" if most is None else f"to {most}"
        raise InputError(f"{name}={value!r} is not a whole number from {least} {limit}.")
    return int(value)
