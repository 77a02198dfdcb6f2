"""The ONNX file as a controller sees it: its inputs, its outputs and its metadata."""

import json
from importlib.metadata import version
from typing import Any

import jax
import numpy as np
import onnx
from onnx import helper, numpy_helper

from chyll.model.export.graph import Graph, declared, integers
from chyll.model.export.layout import layout_of
from chyll.model.export.stages import Stages
from chyll.model.export.translation import ONNX
from chyll.model.model import Model, parts_of

_OPSET, _IR_VERSION = 13, 7  # those of ONNX 1.8

_MEANINGS = {
    "x": "The states now. Not read if z has rows.",
    "dt": "Seconds to advance, zero or more.",
    "u": "The inputs, which hold for dt.",
    "changes": "For each of the lags, the recorded columns that long ago less their values now.",
    "z": "Optional: a z_next from an earlier call, to go on from in place of x.",
    "decode": "Optional: if false, x_next is not computed and has no rows.",
    "x_next": "The states after dt.",
    "z_next": "The model's own code for them.",
}


def to_onnx(model: Model) -> onnx.ModelProto:
    layout, stages = layout_of(model), Stages(parts_of(model))
    shapes = _shapes(layout, stages, len(model.state_names))
    defaults = {"z": np.zeros((0, shapes["z"][1])), "decode": np.array([True])}
    graph = _wire(stages, shapes)
    ports = {
        name: declared(name, bool if name == "decode" else float, shape, _MEANINGS[name])
        for name, shape in shapes.items()
        if 0 not in shape
    }
    manual = "\n".join(f"{name}: {_MEANINGS[name]}" for name in ports)
    outputs = [ports.pop("x_next"), ports.pop("z_next")]
    stored = [numpy_helper.from_array(value, name) for name, value in defaults.items()]
    stored += _constants_in_use(graph)
    exported = helper.make_model(
        helper.make_graph(graph.nodes, "chyll", list(ports.values()), outputs, stored),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="chyll",
        producer_version=version("chyll"),
        doc_string=manual,
    )
    texts = {key: json.dumps(value) for key, value in layout.items()}
    helper.set_model_props(exported, texts | {"route": layout["route"]})
    onnx.checker.check_model(exported, full_check=True)
    return exported


def _shapes(layout: dict[str, Any], stages: Stages, recorded: int) -> dict[str, list[Any]]:
    """Rows that may differ in number get different names: a runtime takes equal names on trust."""
    state, changes = [len(layout["state_names"])], [len(layout["lags"]), recorded]
    code = [stages.code_size(state[0], changes)]
    return {
        "x": ["starts", *state],
        "dt": [1],
        "u": ["batch", len(layout["input_names"])],
        "changes": ["starts", *changes],
        "z": ["codes", *code],
        "decode": [1],
        "x_next": ["decoded", *state],
        "z_next": ["batch", *code],
    }


def _wire(stages: Stages, shapes: dict[str, list[Any]]) -> Graph:
    """Encode unless a code is given, step, and decode unless told not to."""
    (rows,) = jax.export.symbolic_shape("rows")

    def like(port: str, name: str = "") -> tuple[str, Any]:
        shape = [rows if isinstance(size, str) else size for size in shapes[port]]
        return name or port, jax.ShapeDtypeStruct(shape, np.float64)

    graph = Graph()
    encoding = graph.nested().with_rows_of("x")
    encoded = ONNX.call(encoding, jax.vmap(stages.encode), like("x"), like("changes"))
    given = graph.op("Greater", graph.op("Size", "z"), integers(0))
    z = _either(graph, given, (graph.nested(), "z"), (encoding, encoded))

    graph = graph.with_rows_of(z)
    z = ONNX.call(graph, jax.vmap(stages.step, (0, None, 0)), like("z", z), like("dt"), like("u"))

    decoding = graph.nested()
    decoded = ONNX.call(decoding, jax.vmap(stages.decode), like("z", z))
    nothing = graph.named(np.zeros((0, shapes["x"][1])))
    x = _either(graph, "decode", (decoding, decoded), (graph.nested(), nothing))
    graph.add("Identity", [x], ["x_next"])
    graph.add("Identity", [z], ["z_next"])
    return graph


def _either(graph: Graph, condition: str, *branches: tuple[Graph, str]) -> str:
    yes, no = (branch.body([], [(result, np.float64)]) for branch, result in branches)
    return graph.op("If", condition, then_branch=yes, else_branch=no)


def _constants_in_use(graph: Graph) -> list[onnx.TensorProto]:
    """onnxruntime warns of any others."""
    used, nodes = set(), list(graph.nodes)
    for node in nodes:
        used.update(node.input)
        nodes += [inner for option in node.attribute for inner in option.g.node]
    return [constant for constant in graph.constants.values() if constant.name in used]
