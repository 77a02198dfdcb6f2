"""The types that several routes share."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from jaxtyping import Float32
from msgspec import Meta, Struct
from numpy import ndarray

Item = TypeVar("Item")
Several = Annotated[tuple[Item, ...], Meta(max_length=200)]  # each adds to the time to compile
Some = Annotated[tuple[Item, ...], Meta(min_length=1, max_length=200)]
Index = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0, lt=1e300)]

STEP_RANGE = 1e4  # how many times longer or shorter than a sample any stored time may be


def require(holds: Any, part: str) -> None:
    if not holds:
        raise ValueError(f"Invalid {part}")


class Part(Struct, forbid_unknown_fields=True):
    pass


class Network(Part):
    layers: Some[Float32[ndarray, "_ _"]]
    relu: bool

    def check(self, inputs: int, outputs: int) -> None:
        widths = [inputs, *(layer.shape[1] for layer in self.layers)]
        require([*(len(layer) - 1 for layer in self.layers), outputs] == widths, "layers")


class KernelMap(Part, tag="kernel"):
    linear: Float32[ndarray, "_ _"]
    centres: Float32[ndarray, "_ p"]
    inverse_width: Float32[ndarray, " p"]
    heights: Float32[ndarray, "_ _"]

    def check(self, outputs: int) -> None:
        require(self.heights.shape == (len(self.centres), outputs), "heights")
        require(self.linear.shape == (len(self.inverse_width) + 1, outputs), "slopes")


class Angle(Part):
    column: Index
    ends: Float32[ndarray, " 2"]

    def __post_init__(self) -> None:
        require(self.ends[0] < self.ends[1], "ends")


class Levels(Part):
    column: Index
    values: Float32[ndarray, " _"]

    def __post_init__(self) -> None:
        require(len(self.values) > 1, "levels")


class Guard(Part):
    surface: KernelMap
    slack: Float32[ndarray, " 1"]

    def __post_init__(self) -> None:
        self.surface.check(1)


def check_columns(columns: Sequence[int], size: int) -> None:
    require(len(set(columns) & set(range(size))) == len(columns), "columns")
