"""`chyll report`."""

from pathlib import Path
from typing import Annotated

import typer

from chyll.cli import options as opt
from chyll.cli.printing import note, saved, show
from chyll.cli.reading import Reading, reads_files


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
    opt.check_output(output, (".html", ".htm"), [model, *data] if model.is_file() else data)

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
