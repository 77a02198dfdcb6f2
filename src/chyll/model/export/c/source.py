"""The C file as its user sees it: the opening comment, the names and the three functions."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from chyll.model.export.c.code import Code
from chyll.model.export.c.names import distinct, string, word
from chyll.model.export.c.translation import C
from chyll.model.export.c.values import Shape, whole
from chyll.model.export.layout import layout_of
from chyll.model.export.stages import Stages
from chyll.model.export.tracing import Rule
from chyll.model.model import Model, parts_of


def prefix_for(stem: str) -> str:
    """Of every name in the file. A bare stem could make one of the C library's, as in sem_init."""
    return f"chyll_{word(stem) or 'model'}"


def to_c(model: Model, stem: str) -> str:
    layout, stages, code = layout_of(model), Stages(parts_of(model)), Code(prefix_for(stem))
    states, inputs, lags = (layout[key] for key in ("state_names", "input_names", "lags"))
    changes = [len(lags), len(model.state_names)]
    z = [stages.code_size(len(states), changes)]
    functions = [
        function(code, "encode", stages.encode, x=[len(states)], changes=changes),
        function(code, "advance", stages.step, z=z, dt=[1], u=[len(inputs)]),
        function(code, "decode", stages.decode, z=z),
    ]
    return render(
        "c/model.c.jinja",
        p=code.prefix,
        route=model.route,
        states=_labelled(states),
        inputs=_labelled(inputs),
        columns=len(model.state_names),
        lags=lags,
        sample_step=layout["sample_step"],
        code_size=z[0],
        definitions=code.definitions("".join(functions)),
        functions=functions,
    )


def function(code: Code, name: str, compute: Rule, **shapes: Shape) -> str:
    """A static C function of arrays of doubles with these names. The last one takes the result."""
    code, arguments = code.apart(), [whole(key, float, shape) for key, shape in shapes.items()]
    result = C.call(code, compute, *zip(arguments, arguments, strict=True))
    code.assign(whole("result", float, result.shape), result)
    head = "".join(f"const double *{key}, " for key in shapes)
    unused = " ".join(f"(void){key};" for key in shapes)
    body = code.text("result")
    return f"static void {code.prefix}_{name}({head}double *result) {{\n    {unused}\n{body}\n}}"


def render(template: str, **facts: Any) -> str:
    """Nothing is escaped: a user's text must have passed through `word` or `string`."""
    templates = Environment(
        loader=PackageLoader("chyll.model", "export"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template(template).render(facts, version=version("chyll"))


def _labelled(names: Sequence[str]) -> dict[str, str]:
    words = distinct(word(name) or str(index) for index, name in enumerate(names))
    return dict(zip(words, map(string, names), strict=True))
