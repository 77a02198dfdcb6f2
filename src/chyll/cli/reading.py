"""The flags that say how to read data files, for every command that reads them."""

import csv
import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any

import typer

from chyll.cli.printing import note
from chyll.errors import InputError

if TYPE_CHECKING:
    from chyll.data.trajectory import Dataset


def _flag(text: str) -> Any:
    return typer.Option(help=text)


@dataclass(frozen=True)
class Reading:
    time: Annotated[str | None, _flag("The time column.")]
    states: Annotated[str | None, _flag("The state columns, with commas between.")]
    inputs: Annotated[str | None, _flag("The input columns, with commas between.")]
    trajectory: Annotated[str | None, _flag("The column that tells runs apart.")]
    dt: Annotated[float | None, _flag("Seconds between rows.")]
    time_unit: Annotated[str | None, _flag("s, ms, us, ns, min, h or d.")]
    separator: Annotated[str | None, _flag("The mark between cells, or tab or space.")]
    decimal: Annotated[str | None, _flag("The decimal mark: . or ,")]
    encoding: Annotated[str | None, _flag("Such as cp1251.")]
    skip: Annotated[int | None, _flag("Lines above the header.")]
    header_rows: Annotated[int | None, _flag("Rows of names and units; 0 for none.")]
    sheet: Annotated[str | None, _flag("The worksheet, or MATLAB variable.")]

    def read(
        self, sources: list[str], *, inputs: Sequence[str] = (), tell: bool = True
    ) -> "Dataset":
        """`inputs` are those of a model, which need not be named again."""
        from chyll.data.naming import default_names
        from chyll.data.reading import read

        options: dict[str, Any] = asdict(self)
        options |= {"states": names(self.states), "inputs": names(self.inputs)}
        if self.inputs is None and list(inputs) != default_names(len(inputs), "u"):
            options["inputs"] = list(inputs)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # each is also a note
            data = read(sources, **options)
        for remark in data.notes if tell else ():
            note(f"Note: {remark}")
        return data


def names(text: str | None) -> list[str] | None:
    """A name that holds a comma or a line break is quoted, as in a CSV file."""
    try:
        return None if text is None else next(csv.reader([text], skipinitialspace=True), [])
    except csv.Error:
        raise InputError(
            f"{text!r} is not a list of names. Put commas between them, and double quotes "
            "around any that holds a line break."
        ) from None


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
