"""The arguments that several commands share, and the checks on the files they name."""

import csv
import re
from collections.abc import Sequence
from io import StringIO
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

TABLES = (".csv", ".parquet", ".npz")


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


def given_structure(path: Path | None) -> tuple[str | None, str | None]:
    """Its text, and its inputs as --inputs would name them."""
    if path is None:
        return None, None
    from chyll.automaton.equations.document import read_structure
    from chyll.automaton.equations.parsing import parse

    text, line = read_structure(path), StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL, lineterminator="").writerow(parse(text).inputs)
    return text, line.getvalue()


def given_terms(values: list[str] | None) -> list[str] | None:
    """A comma parts two terms, unless it stands in brackets or in a quoted name."""
    terms = []
    for value in values or ():
        depth, own = 0, [""]
        for token in re.findall(r"""'[^']*'|"[^"]*"|.""", value, re.DOTALL):
            depth += (token == "(") - (token == ")")
            own[-1:] = [own[-1], ""] if token == "," and not depth else [own[-1] + token]
        terms += [term.strip() for term in own if term.strip()]
    return terms or None


def check_output(path: Path | None, suffixes: Sequence[str], read: Sequence[Any] = ()) -> None:
    """`read` holds the files, folders and globs that it must not replace."""
    from chyll.data.files import check_writable

    if path is None:
        return
    check_writable(path)
    if read and path.exists():
        from chyll.data.reading.sources import find_sources

        for source in find_sources(list(read))[0].values():
            if isinstance(source, Path) and path.samefile(source):
                raise InputError(f"{str(path)!r} is also an input. Choose another name with -o.")
    if path.suffix.lower() not in suffixes:
        raise InputError(f"End the name {str(path)!r} with {' or '.join(suffixes)}.")


def write_table(data: "Dataset", path: Path | None) -> None:
    from chyll.data.writing import csv_text, write

    if path is None:
        show_table(csv_text(data))
    else:
        write(data, path)
        saved([path])
