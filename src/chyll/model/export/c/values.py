"""Arrays as C sees them. Moving entries about makes no code, and neither does a formula, yet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

Shape = Sequence[Any]  # or axes: whole numbers, of Python or NumPy

TYPES = {"float32": "float", "float64": "double", "bool": "bool"}
TYPES |= {"int32": "int32_t", "int64": "int64_t"}


class View(NamedTuple):
    """The entries at `places` of a flat array: the name of a variable, or known numbers."""

    array: str | np.ndarray
    places: np.ndarray


@dataclass(frozen=True, eq=False)
class Value:
    """Each entry is the `formula`, with those of the `views` in place of its `{}`, in order.

    A product also has the formulas of its `factors`, as a list of arguments.
    """

    dtype: np.dtype
    views: tuple[View, ...]
    formula: str = "{}"
    factors: str = ""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.views[0].places.shape

    @property
    def size(self) -> int:
        return self.views[0].places.size

    @property
    def is_plain(self) -> bool:
        return self.formula == "{}"

    @property
    def known(self) -> np.ndarray | None:
        array, places = self.views[0]
        return np.asarray(array[places]) if self.is_plain and not isinstance(array, str) else None

    def moved(self, move: Callable[[np.ndarray], Any]) -> "Value":
        """`move` picks or rearranges the entries of an array of this shape."""
        views = (View(array, np.asarray(move(places))) for array, places in self.views)
        return replace(self, views=tuple(views))

    def spread(self, shape: Shape) -> "Value":
        return self.moved(lambda places: np.broadcast_to(places, shape))


def whole(array: str | np.ndarray, dtype: Any, shape: Shape) -> Value:
    places = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    return Value(np.dtype(dtype), (View(array, places),))


def constant(numbers: Any, dtype: Any = None) -> Value:
    numbers = np.asarray(numbers, dtype)
    return whole(numbers.ravel(), numbers.dtype, numbers.shape)


def applied(formula: str, dtype: Any, *operands: Value) -> Value:
    """The `formula` has one `{}` for each of the operands, which are all of one shape."""
    views = tuple(view for operand in operands for view in operand.views)
    return Value(np.dtype(dtype), views, formula.format(*(x.formula for x in operands)))


def product(x: Value, y: Value, dtype: Any) -> Value:
    return replace(applied("({} * {})", dtype, x, y), factors=f"{x.formula}, {y.formula}")


def literal(number: np.generic) -> str:
    """The shortest that gives the very same number."""
    if number.dtype.kind == "i" and number == np.iinfo(number.dtype.name).min:
        return f"INT{8 * number.itemsize}_MIN"
    if number.dtype.kind != "f":
        return str(number).lower()
    if not np.isfinite(number):
        return {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}[str(number)]
    return str(number) + "f" * (number.dtype == np.float32)
