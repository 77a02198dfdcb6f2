"""`chyll explain`."""

from pathlib import Path
from typing import Annotated

import typer

from chyll.cli import options as opt
from chyll.cli.printing import saved, show_table
from chyll.errors import InputError


def explain(
    model: opt.ModelFile,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="A file for the editable text, or .tex for LaTeX."),
    ] = None,
) -> None:
    """Print a model's modes, guards and resets as equations, with its parameters and errors."""
    from chyll.automaton.equations.latex import to_document
    from chyll.automaton.equations.printing import to_text
    from chyll.data.files import check_writable, write_atomically
    from chyll.model.explaining import followed_system
    from chyll.model.model import load

    loaded = load(model)
    if output is None:
        show_table(to_text(followed_system(loaded)))
        return
    check_writable(output)
    if output.suffix.lower() == ".chyll" or (output.exists() and output.samefile(model)):
        raise InputError(f"{str(output)!r} names a model. Choose a .toml or .tex file with -o.")
    write = to_document if output.suffix.lower() == ".tex" else to_text
    write_atomically(output, write(followed_system(loaded)).encode())
    saved([output])
