"""Bring the description in an older model file up to the present format."""

from collections.abc import Callable
from typing import Any


def _from_1(model: dict[str, Any]) -> dict[str, Any]:
    """Format 2 adds the other members of an ensemble, the held-out runs and the training curves."""
    return model | {"others": [], "trials": None, "curves": {}}


_STEPS: list[Callable[[dict[str, Any]], dict[str, Any]]] = [_from_1]


def migrated(model: dict[str, Any], version: int) -> dict[str, Any]:
    for step in _STEPS[version - 1 :]:
        model = step(model)
    return model
