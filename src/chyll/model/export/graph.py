"""An ONNX graph under construction. Its values are known by their names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Operand = str | np.ndarray
Shape = Sequence[Any]  # of whole numbers, and JAX's symbol for the size of the batch


@dataclass(frozen=True)
class Graph:
    """`batch` names the number of rows, as a vector of one. Nested graphs share `constants`."""

    batch: str = ""
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: dict[tuple, onnx.TensorProto] = field(default_factory=dict)
    numbers: Iterator[int] = field(default_factory=count)

    def nested(self) -> "Graph":
        """For the body of a loop or a branch, which sees the values around it."""
        return replace(self, nodes=[])

    def with_rows_of(self, value: str) -> "Graph":
        return replace(self, batch=self.op("Gather", self.op("Shape", value), integers([0])))

    def new_name(self) -> str:
        return f"v{next(self.numbers)}"

    def named(self, value: Operand) -> str:
        if isinstance(value, str):
            return value
        key = (value.dtype, value.shape, value.tobytes())
        if key not in self.constants:
            self.constants[key] = numpy_helper.from_array(value, self.new_name())
        return self.constants[key].name

    def add(self, kind: str, inputs: Sequence[Operand], outputs: list[str], **options: Any) -> None:
        self.nodes.append(helper.make_node(kind, [*map(self.named, inputs)], outputs, **options))

    def op(self, kind: str, *inputs: Operand, **options: Any) -> str:
        self.add(kind, inputs, [output := self.new_name()], **options)
        return output

    def cast(self, value: str, dtype: Any) -> str:
        return self.op("Cast", value, to=_element(dtype))

    def sizes(self, shape: Shape) -> Operand:
        """The `shape` as a vector, with the size of the batch filled in when the graph runs."""
        if all(map(is_fixed, shape)):
            return integers(shape)
        parts = [integers([size]) if is_fixed(size) else self.batch for size in shape]
        return self.op("Concat", *parts, axis=0)

    def reshape(self, value: str, old: Shape, new: Shape) -> str:
        if tuple(old) == tuple(new):
            return value
        return self.op("Reshape", value, integers([s if is_fixed(s) else -1 for s in new]))

    def transpose(self, value: str, order: Sequence[int]) -> str:
        return value if list(order) == sorted(order) else self.op("Transpose", value, perm=order)

    def body(
        self, inputs: list[onnx.ValueInfoProto], results: Sequence[tuple[Operand, Any]]
    ) -> onnx.GraphProto:
        """A finished nested graph. Each of the `results` is a value and its dtype."""
        # A nested graph may not return a value from outside, or one value twice.
        outputs = [declared(self.op("Identity", value), dtype) for value, dtype in results]
        return helper.make_graph(self.nodes, self.new_name(), inputs, outputs)


def declared(name: str, dtype: Any, shape: Shape | None = None, doc: str = "") -> Any:
    return helper.make_tensor_value_info(name, _element(dtype), shape, doc)


def integers(values: Any) -> np.ndarray:
    return np.array(values, dtype=np.int64)


def is_fixed(size: Any) -> bool:
    return isinstance(size, int | np.integer)


def _element(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
