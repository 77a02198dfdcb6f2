"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

from chyll.cli import options as opt
from chyll.cli.printing import note, saved
from chyll.errors import InputError, missing_extra


def export(
    model: opt.ModelFile,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="An .onnx file; else named after MODEL.")
    ] = None,
) -> None:
    """Write a model as one ONNX file, which predicts without Python or JAX."""
    from chyll.data.files import write_atomically

    output = output or Path(f"{model.stem}.onnx")
    _check_output(output, model)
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


def _check_output(output: Path, model: Path) -> None:
    from chyll.data.files import check_writable

    check_writable(output)
    if output.exists() and model.exists() and output.samefile(model):
        raise InputError(f"{str(output)!r} is the model itself. Choose another name with -o.")
    if output.suffix.lower() != ".onnx":
        raise InputError(f"End the name {str(output)!r} with .onnx.")
