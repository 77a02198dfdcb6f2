"""From a file to its text, and from the text to TOML's tables."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from chyll.automaton.equations.limits import LONGEST_TEXT
from chyll.errors import InputError
from chyll.wording import quote

# tomllib's time grows with the square of the number of a key's parts.
_MANY_PARTS = re.compile(
    r"""^[ \t\[]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){8}""", re.M
)
_SHORTEN = f"has over {LONGEST_TEXT:,} characters, the limit for a structure."


def read_structure(path: str | os.PathLike[str]) -> str:
    """The text of a file, which is read no further than the limit."""
    name = repr(str(path))
    if Path(path).is_dir():
        raise InputError(f"{name} is a folder. Give the file that holds the equations.")
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(LONGEST_TEXT + 1)
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text. Save the equations as UTF-8.") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {name}: {reason}. Check the path.") from None
    if len(text) > LONGEST_TEXT:
        raise InputError(f"{name} {_SHORTEN} Give the file that holds the equations.")
    return text


def tables_of(text: str) -> dict[str, Any]:
    if len(text) > LONGEST_TEXT:
        raise InputError(f"The text {_SHORTEN} Shorten it.")
    text = text.removeprefix("\ufeff")
    if found := _MANY_PARTS.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise InputError(f"Line {line} of the structure has a key of too many parts. Shorten it.")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise _not_toml(text, str(error)) from None
    except (RecursionError, ValueError):
        raise InputError(
            "The structure has brackets nested too deeply, or too long a number. Simplify it."
        ) from None


def _not_toml(text: str, message: str) -> InputError:
    reason, _, where = message.rpartition(" (at ")
    found, lines = re.match(r"line (\d+)", where), text.split("\n")
    number = int(found[1]) if found else text.rstrip().count("\n") + 1
    line = lines[number - 1].strip()
    remedy = 'Write name = number, or name = "expression" in straight double quotes.'
    if re.search("twice|overwrite|Duplicate", reason):
        remedy = "Give each name and table once, and start each edge with [[edges]]."
    elif line.startswith("```"):
        remedy = "Remove the lines of backticks around the text."
    elif re.search(r"[^\S \t\r]", lines[number - 1]):
        remedy = "Replace the unusual space in it by a plain one."
    elif re.match(r"[^=\"']*[^\x00-\x7f]", line):
        remedy = 'Put a name that is not ASCII in straight double quotes, as in "µ" = 0.3.'
    elif re.search(r"= *-?\d+,\d+ *(#|$)|= *-?(\.\d|\d+\.(?!\d))", line):
        remedy = "Write a number with a point and digits on both sides of it, as in 0.5."
    elif "\n" not in text.strip() and "=" not in text:
        remedy = "Give the text of the equations itself, not the name of a file."
    return InputError(
        f"Line {number} of the structure, {quote(line)}, is not TOML: {reason[:100]}. {remedy}"
    )
