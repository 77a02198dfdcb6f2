"""The arguments that several commands share, and the checks on the files they name."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from chyll.cli.printing import saved, show_table
from chyll.errors import InputError

if TYPE_CHECKING:
    from chyll.data.trajectory import Dataset

Data = Annotated[list[str], typer.Argument(help="Files, folders or globs of recordings.")]
ModelFile = Annotated[Path, typer.Argument(help="A model file from `chyll fit`.")]
Table = Annotated[
    Path | None,
    typer.Option("-o", "--output", help="A .csv, .parquet or .npz file; else standard output."),
]
Folder = Annotated[Path, typer.Option("-o", "--output", help="Folder for the results.")]
Angles = Annotated[str | None, typer.Option(help="The columns that wrap, with commas between.")]
Effort = Annotated[str, typer.Option(help="quick, default or thorough.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]

_PICTURES = (".png", ".pdf", ".svg")


def given_jumps(value: str | None) -> Any:
    """The records in a CSV file, or else the name of a mode column."""
    if value is None or not (Path(value).is_file() or value.lower().endswith(".csv")):
        return value
    try:
        with Path(value).open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file, skipinitialspace=True))
        return [(int(row["run"]), int(row["start"]), int(row["stop"])) for row in rows]
    except OSError as error:
        raise InputError(f"--jumps {value!r} cannot be read: {error.strerror}.") from None
    except (KeyError, TypeError, ValueError, csv.Error):
        raise InputError(
            f"--jumps {value!r} is no table of jumps. Give the header run,start,stop and then "
            "three whole numbers a line, with commas between."
        ) from None


def check_picture(path: Path | None) -> None:
    from chyll.data.files import check_writable

    if path is not None:
        if path.suffix.lower() not in _PICTURES:
            raise InputError(f"End the name {str(path)!r} with one of {', '.join(_PICTURES)}.")
        check_writable(path)


def check_table(path: Path | None, keep: Sequence[str | Path] = ()) -> None:
    """`keep` holds the files, folders and globs that are read."""
    from chyll.data.files import check_writable
    from chyll.data.writing import check_suffix

    if path is not None:
        check_suffix(path)
        check_writable(path)
        check_not_read(path, keep)


def check_not_read(path: Path, read: Sequence[str | Path]) -> None:
    from chyll.data.reading.sources import find_sources

    inputs = find_sources(list(read))[0].values() if read and path.exists() else ()
    if any(isinstance(kept, Path) and path.samefile(kept) for kept in inputs):
        raise InputError(f"{str(path)!r} is also an input. Choose another name for the output.")


def write_table(data: "Dataset", path: Path | None) -> None:
    from chyll.data.writing import csv_text, write

    if path is None:
        show_table(csv_text(data))
    else:
        write(data, path)
        saved([path])
