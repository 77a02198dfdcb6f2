"""The `export` command."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chyll.cli import options as opt
from chyll.cli.printing import note, saved
from chyll.errors import missing_extra

if TYPE_CHECKING:
    from chyll.model.model import Model

Writer = Callable[["Model"], bytes]


def export(
    model: opt.ModelFile,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="An .onnx, .c or .fmu file; else MODEL's name, .onnx."),
    ] = None,
) -> None:
    """Write a model as ONNX, C or an FMU, which predicts without Python or JAX."""
    from chyll.data.files import write_atomically

    output = output or Path(f"{model.stem}.onnx")
    opt.check_output(output, list(_FORMATS), [model] if model.is_file() else [])
    suffix = output.suffix.lower()
    content_of = _FORMATS[suffix](output.stem)

    from chyll.model.export.layout import describe
    from chyll.model.model import load

    loaded = load(model)
    write_atomically(output, content_of(loaded))
    note(describe(loaded, suffix))
    saved([output])


def _onnx(_: str) -> Writer:
    try:
        import onnx  # noqa: F401
    except ImportError as error:
        raise missing_extra("chyll export to ONNX", error, "export") from None

    from chyll.model.export.interface import to_onnx

    return lambda model: to_onnx(model).SerializeToString()


def _c(stem: str) -> Writer:
    from chyll.model.export.c.source import to_c

    return lambda model: to_c(model, stem).encode()


def _fmu(stem: str) -> Writer:
    from chyll.model.export.fmu.compiler import find_compiler

    compiler = find_compiler()

    from chyll.model.export.fmu.archive import to_fmu

    return lambda model: to_fmu(model, stem, compiler)


# Each checks for what it needs, before the model is loaded.
_FORMATS = {".onnx": _onnx, ".c": _c, ".fmu": _fmu}
