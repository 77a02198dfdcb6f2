"""`chyll report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from chyll.cli import options as opt
from chyll.cli.printing import note, saved, show
from chyll.cli.reading import Reading, reads_files
from chyll.errors import InputError

_SUFFIXES = (".html", ".htm")


@reads_files
def report(
    model: opt.ModelFile,
    data: opt.Data,
    reading: Reading,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="The page; else MODEL-report.html in this folder."),
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """Write one HTML page: how far ahead the model can be trusted, and what it has learned."""
    output = output or Path(f"{model.stem}-report.html")
    _check_page(output, model, data)

    from chyll.analysis import report as page
    from chyll.data.files import write_atomically
    from chyll.model.model import load

    loaded = load(model)
    dataset = reading.read(data, inputs=loaded.input_names)
    note("Predicting and drawing...")
    html, verdict = page.report(loaded, dataset, model.name, [Path(d).name or d for d in data])
    write_atomically(output, html.encode())
    show(verdict, str(verdict), as_json)
    saved([output])


def _check_page(path: Path, model: Path, data: Sequence[str]) -> None:
    from chyll.data.files import check_writable

    check_writable(path)
    opt.check_not_read(path, [model, *data] if model.is_file() else data)
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"The report is a web page. End the name {str(path)!r} with .html.")
