"""The user's overrides, and their checks."""

import codecs
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Annotated, Any

from chyll.data.reading import names
from chyll.errors import InputError
from chyll.wording import flag, quote

SEPARATOR_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space"}
_DECIMALS = {".": ".", "point": ".", ",": ",", "comma": ","}


def _name(value: object) -> str | None:
    return str(value) if isinstance(value, str) else None


def _names(value: object) -> list[str] | None:
    ordered = isinstance(value, Iterable) and not isinstance(value, str | bytes | set)
    listed: list[Any] = list(value) if ordered else [value]  # type: ignore[call-overload]
    return listed if all(isinstance(name, str) for name in listed) else None


def _step(value: object) -> float | None:
    return float(value) if isinstance(value, Real) and 1e-100 < float(value) < 1e100 else None


def _count(value: object) -> int | None:
    return int(value) if isinstance(value, Integral) and 0 <= int(value) < 2**31 else None


def _separator(value: object) -> str | None:
    spelled = {name: mark for mark, name in SEPARATOR_NAMES.items()} | {"\\t": "\t"}
    mark = spelled.get(value.lower(), value) if isinstance(value, str) else ""
    return mark if len(mark) == 1 and mark in ",;\t| :/~!@$&*=_^" else None


def _encoding(value: Any) -> str | None:
    try:
        "".encode(value)  # unlike a look-up, this refuses codecs that are not for text
        return codecs.lookup(value).name
    except (LookupError, TypeError, ValueError):
        return None


def _time_unit(value: object) -> str | None:
    return value if isinstance(value, str) and names.seconds_in(value) else None


def _sheet(value: object) -> str | None:
    return str(value) if isinstance(value, str | Integral) else None


@dataclass(frozen=True)
class Options:
    """The arguments of `read`, each with its check and what it takes. None asks for a guess."""

    time: Annotated[str | None, _name, "a column's name, as a string"]
    states: Annotated[list[str] | None, _names, "a column's name or a list of names, as strings"]
    inputs: Annotated[list[str] | None, _names, "a column's name or a list of names, as strings"]
    trajectory: Annotated[str | None, _name, "a column's name, as a string"]
    dt: Annotated[float | None, _step, "a positive number of seconds"]
    separator: Annotated[str | None, _separator, "a punctuation mark such as ';', 'tab' or 'space'"]
    decimal: Annotated[str | None, lambda value: _DECIMALS.get(str(value)), "'.' or ','"]
    encoding: Annotated[str | None, _encoding, "the name of an encoding, such as 'cp1251'"]
    skip: Annotated[int | None, _count, "the number of lines above the header"]
    header_rows: Annotated[int | None, _count, "the number of rows of names and units, or 0"]
    time_unit: Annotated[str | None, _time_unit, "one of s, ms, us, ns, min, h and d"]
    sheet: Annotated[str | None, _sheet, "a worksheet or a variable, by name or by number from 1"]

    @property
    def data_names(self) -> list[str]:
        return [*(self.states or []), *(self.inputs or [])]


def checked(arguments: dict[str, Any]) -> Options:
    """The options among `arguments`, or an error that names the one at fault."""
    values = {}
    for option, declared in Options.__annotations__.items():
        given, (convert, remedy) = arguments[option], declared.__metadata__
        values[option] = None if given is None or isinstance(given, bool) else convert(given)
        if values[option] is None and given is not None:
            raise InputError(f"{flag(option)} is {given!r}. Give {remedy}.")
    options = Options(**values)
    if options.states == []:
        raise InputError(f"{flag('states')} is empty. Name at least one column, or leave it out.")
    if options.time_unit and options.dt:
        raise InputError(f"{flag('time_unit')} and {flag('dt')} both scale the time. Give one.")
    named = [*options.data_names, *filter(None, (options.time, options.trajectory))]
    for name in (name for name in named if named.count(name) > 1):
        flags = ", ".join(map(flag, ("time", "states", "inputs", "trajectory")))
        raise InputError(f"{quote(name)} is given twice. Name each column once, in one of {flags}.")
    return options
