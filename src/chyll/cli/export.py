"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

from chyll.cli import options as opt
from chyll.cli.printing import note, saved
from chyll.errors import missing_extra


def export(
    model: opt.ModelFile,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="An .onnx file; else named after MODEL.")
    ] = None,
) -> None:
    """Write a model as one ONNX file, which predicts without Python or JAX."""
    from chyll.data.files import write_atomically

    output = output or Path(f"{model.stem}.onnx")
    opt.check_output(output, (".onnx",), [model] if model.is_file() else [])
    try:
        import onnx  # noqa: F401
    except ImportError as error:
        raise missing_extra("chyll export", error, "export") from None

    from chyll.model.export.interface import to_onnx
    from chyll.model.export.layout import describe
    from chyll.model.model import load

    loaded = load(model)
    write_atomically(output, to_onnx(loaded).SerializeToString())
    note(describe(loaded))
    saved([output])
