"""The flags that say how to read data files, for every command that reads them."""

import csv
import functools
import inspect
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from chyll.cli.printing import note

if TYPE_CHECKING:
    from chyll.data.trajectory import Dataset


def _flag(text: str) -> Any:
    return typer.Option(help=text)


@dataclass(frozen=True)
class Reading:
    time: Annotated[str | None, _flag("The time column.")]
    states: Annotated[str | None, _flag("The state columns, with commas between.")]
    trajectory: Annotated[str | None, _flag("The column that tells runs apart.")]
    dt: Annotated[float | None, _flag("Seconds between rows.")]
    time_unit: Annotated[str | None, _flag("s, ms, us, ns, min, h or d.")]
    separator: Annotated[str | None, _flag("The mark between cells, or tab or space.")]
    decimal: Annotated[str | None, _flag("The decimal mark: . or ,")]
    encoding: Annotated[str | None, _flag("Such as cp1251.")]
    skip: Annotated[int | None, _flag("Lines above the header.")]
    header_rows: Annotated[int | None, _flag("Rows of names and units; 0 for none.")]
    sheet: Annotated[str | None, _flag("The worksheet, or MATLAB variable.")]

    def read(self, sources: list[str], *, whole: bool = False) -> "Dataset":
        """Unless it is wanted `whole`, the notes are printed and any inputs left out."""
        from chyll.data.reading import read
        from chyll.data.trajectory import Trajectory

        options: dict[str, Any] = asdict(self) | {"states": names(self.states)}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # each is also a note
            data = read(sources, **options)
        if whole:
            return data
        for remark in data.notes:
            note(f"Note: {remark}")
        if data.input_names:
            note(f"Note: Left out the inputs {data.input_names}, since models take none.")
        return replace(data, runs=tuple(Trajectory(run.t, run.x) for run in data), input_names=[])


def names(text: str | None) -> list[str] | None:
    """A name that holds a comma is quoted, as in a CSV file."""
    return None if text is None else next(csv.reader([text], skipinitialspace=True), [])


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Show the fields of Reading as flags, in place of the command's parameter `reading`."""

    @functools.wraps(command)
    def with_flags(**values: Any) -> None:
        reading = Reading(**{field.name: values.pop(field.name) for field in fields(Reading)})
        command(reading=reading, **values)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    flags = [
        inspect.Parameter(f.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=f.type)
        for f in fields(Reading)
    ]
    with_flags.__signature__ = inspect.Signature(own + flags)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {p.name: p.annotation for p in own + flags}
    return with_flags
