"""Users' names in C and in an FMU, as names and nothing else."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import count

_LONGEST_WORD = 40
_LONGEST_STRING = 4095  # bytes: C99 promises no more


def word(name: str) -> str:
    """ASCII letters and digits with single underscores between them, to follow a prefix."""
    letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    parts = re.findall("[A-Za-z0-9]+", "".join(letters))
    return "_".join(parts)[:_LONGEST_WORD].rstrip("_")


def distinct(names: Iterable[str]) -> list[str]:
    """A name that has come before gets a number, which no other has."""
    names = list(names)
    taken = set(names)
    for index, name in enumerate(names):
        if name in names[:index]:
            names[index] = next(new for k in count(2) if (new := f"{name}_{k}") not in taken)
            taken.add(names[index])
    return names


def string(name: str) -> str:
    """A literal in UTF-8 that is safe in a comment too: ? and * are escaped like quotes."""
    data = name.encode(errors="backslashreplace")[:_LONGEST_STRING].decode(errors="ignore").encode()
    escaped = re.sub(rb'[^ -~]|["\\?*]', lambda found: b"\\%03o" % found[0][0], data)
    return f'"{escaped.decode()}"'


def visible(name: str) -> str:
    """With escapes for line breaks and control characters, which an FMU's names cannot hold."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in name)
