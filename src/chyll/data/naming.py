"""Values that carry labels, such as a pandas row, are matched to a model's columns by name."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from chyll.errors import InputError
from chyll.wording import listing

Labels = tuple[str, ...]


def default_names(count: int, letter: str = "x") -> list[str]:
    return [f"{letter}{column}" for column in range(count)]


def is_frame(value: object) -> bool:
    """Whether `value` is a pandas or Polars data frame."""
    return _is(value, "pandas.DataFrame", "polars.DataFrame", "polars.LazyFrame")


def labels_of(values: Any) -> Labels:
    """Those of the last axis: of a frame, a pandas row, a mapping or a named tuple."""
    if _is(values, "pandas.DataFrame", "polars.DataFrame"):
        labels = values.columns
    elif _is(values, "pandas.Series"):
        labels = values.index
    else:
        labels = values if isinstance(values, Mapping) else getattr(values, "_fields", ())
    return tuple(map(str.strip, labels)) if all(isinstance(own, str) for own in labels) else ()


def places(labels: Labels, names: Sequence[str], what: str) -> list[int] | None:
    """Where each of the model's `names` is among the `labels`. None if position has to decide."""
    if labels and sorted(labels) == sorted(names):
        return [labels.index(name) for name in names]
    if set(labels).isdisjoint(names) or _made_up(labels) or _made_up(names):
        return None
    raise InputError(
        f"{what} has the labels {listing(labels)}, but the model needs {listing(names)}. "
        "Give just those, in any order, or a plain array in that order."
    )


def in_order(values: Any, names: Sequence[str], what: str, stack: Callable = np.stack) -> Any:
    """`values` with the last axis in the order of `names`. A list is taken item by item."""
    if type(values) in (np.ndarray, float):  # a filter has only microseconds for a row
        return values
    if type(values) in (list, tuple):
        return [in_order(item, names, what, stack) for item in values]
    if (order := places(labels_of(values), names, what)) is None:
        return values
    if not isinstance(values, Mapping | tuple):
        return np.asarray(values)[..., order]
    columns = list(values.values() if isinstance(values, Mapping) else values)
    try:
        return stack([columns[place] for place in order], -1)
    except (TypeError, ValueError):
        raise InputError(f"The entries of {what} differ in shape. Give each the same.") from None


def _made_up(names: Sequence[str]) -> bool:
    """The x0, x1, ... of columns that had no names say nothing of a user's own x1 and x2."""
    return any(list(names) == default_names(len(names), letter) for letter in "xu")


def _is(value: object, *kinds: str) -> bool:
    """Whoever holds such a value has imported its library."""
    homes = (kind.split(".") for kind in kinds)
    return any(isinstance(value, getattr(sys.modules.get(home), name, ())) for home, name in homes)
