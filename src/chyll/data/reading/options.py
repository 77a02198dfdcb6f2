"""The user's overrides, and their checks."""

import codecs
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from chyll.data.reading import names
from chyll.errors import InputError
from chyll.wording import flag, quote

SEPARATOR_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space"}


@dataclass(frozen=True)
class Options:
    """The arguments of `read`. None leaves the matter to a guess."""

    time: str | None
    states: list[str] | None
    inputs: list[str] | None
    trajectory: str | None
    dt: float | None
    separator: str | None
    decimal: str | None
    encoding: str | None
    skip: int | None
    header_rows: int | None
    time_unit: str | None
    sheet: str | None

    @property
    def data_names(self) -> list[str]:
        return [*(self.states or []), *(self.inputs or [])]


def checked(**given: object) -> Options:
    """`given` as Options, or an error that names the argument at fault."""
    values: dict[str, Any] = dict(given)
    for option, value in given.items():
        convert, remedy = _CHECKS[option]
        if value is not None:
            values[option] = None if isinstance(value, bool) else convert(value)
            if values[option] is None:
                raise InputError(f"{flag(option)} is {value!r}. Give {remedy}.")
    options = Options(**values)
    if options.states == []:
        raise InputError(f"{flag('states')} is empty. Name at least one column, or leave it out.")
    if options.time_unit and options.dt:
        raise InputError(f"{flag('time_unit')} and {flag('dt')} both scale the time. Give one.")
    named = [*options.data_names, *filter(None, (options.time, options.trajectory))]
    for name in named:
        if named.count(name) > 1:
            raise InputError(
                f"{quote(name)} is given twice. Name each column once, in one of {flag('time')}, "
                f"{flag('states')}, {flag('inputs')} and {flag('trajectory')}."
            )
    return options


def _name(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _names(value: object) -> list[str] | None:
    if isinstance(value, str):
        return [value]
    if isinstance(value, bytes | set) or not isinstance(value, Iterable):
        return None
    listed = list(value)
    return listed if all(isinstance(name, str) for name in listed) else None


def _step(value: object) -> float | None:
    return float(value) if isinstance(value, Real) and 1e-100 < float(value) < 1e100 else None


def _count(value: object) -> int | None:
    return int(value) if isinstance(value, Integral) and 0 <= int(value) < 2**31 else None


def _separator(value: object) -> str | None:
    spelled = {name: mark for mark, name in SEPARATOR_NAMES.items()} | {"\\t": "\t"}
    mark = spelled.get(value.lower(), value) if isinstance(value, str) else ""
    return mark if len(mark) == 1 and mark in ",;\t| :/~!@$&*=_^" else None


def _decimal(value: object) -> str | None:
    return {".": ".", "point": ".", ",": ",", "comma": ","}.get(str(value))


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


_ONE, _SEVERAL = "a column's name, as a string", "a column's name or a list of names, as strings"
_CHECKS: dict[str, tuple[Any, str]] = {
    "time": (_name, _ONE),
    "states": (_names, _SEVERAL),
    "inputs": (_names, _SEVERAL),
    "trajectory": (_name, _ONE),
    "dt": (_step, "a positive number of seconds"),
    "separator": (_separator, "one punctuation mark such as ';', or 'tab' or 'space'"),
    "decimal": (_decimal, "'.' or ','"),
    "encoding": (_encoding, "the name of an encoding, such as 'utf-8', 'cp1251' or 'shift_jis'"),
    "skip": (_count, "the number of lines above the header"),
    "header_rows": (_count, "the number of rows of names and units, or 0 for none"),
    "time_unit": (_time_unit, "one of s, ms, us, ns, min, h and d"),
    "sheet": (_sheet, "the name of a worksheet or a variable, or its number from 1"),
}
