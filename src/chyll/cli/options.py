"""The arguments that several commands share, and what is done with them."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chyll.cli.printing import note
from chyll.errors import InputError

if TYPE_CHECKING:
    from chyll.data.trajectory import Dataset

Data = Annotated[list[str], typer.Argument(help="Files, folders or globs of recordings.")]
ModelFile = Annotated[Path, typer.Argument(help="A model file from `chyll fit`.")]
Table = Annotated[
    Path | None,
    typer.Option("-o", "--output", help="A .csv, .parquet or .npz file; else standard output."),
]
Time = Annotated[str | None, typer.Option(help="The time column.")]
States = Annotated[str | None, typer.Option(help="The state columns, with commas between.")]
Run = Annotated[str | None, typer.Option(help="The column that tells runs apart.")]
Step = Annotated[float | None, typer.Option(help="Seconds between rows, if no column says.")]
Effort = Annotated[str, typer.Option(help="quick, default or thorough.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]


def read_data(
    sources: list[str],
    time: str | None,
    states: str | None,
    trajectory: str | None,
    dt: float | None,
) -> "Dataset":
    import csv

    from chyll.data.reading import read

    names = None if states is None else next(csv.reader([states], skipinitialspace=True), [])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # each is also a note
        data = read(sources, time=time, states=names, trajectory=trajectory, dt=dt)
    for remark in data.notes:
        note(f"Note: {remark}")
    return data


def check_model_output(path: Path) -> None:
    """A model may replace a model. Anything else at `path` may be the user's only copy."""
    from chyll.data.files import check_writable

    check_writable(path)
    if path.is_file() and path.stat().st_size and path.suffix.lower() in _DATA_SUFFIXES:
        raise InputError(
            f"{str(path)!r} looks like a data file, and the model would replace it. "
            "Choose another name, such as model.chyll."
        )


_DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".gz", ".parquet", ".npz", ".npy")


def check_table(path: Path | None, keep: Sequence[str | Path] = ()) -> None:
    from chyll.data.files import check_writable
    from chyll.data.writing import check_suffix

    if path is not None:
        check_suffix(path)
        check_writable(path)
        if path.exists() and any(Path(kept).exists() and path.samefile(kept) for kept in keep):
            raise InputError(f"{str(path)!r} is also an input. Choose another name for the output.")


def write_table(data: "Dataset", path: Path | None) -> None:
    from chyll.data.writing import csv_text, write

    if path is None:
        sys.stdout.write(csv_text(data))
    else:
        write(data, path)
        note(f"Saved {str(path)!r}.")
