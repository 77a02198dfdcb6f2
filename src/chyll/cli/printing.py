"""Results go to standard output, and everything else to standard error."""

import dataclasses
import json
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

_BEYOND_ASCII = re.compile(r"[^\n -~]")


def show(figures: Any, text: str, as_json: bool) -> None:
    _print(json.dumps(dataclasses.asdict(figures), indent=2) if as_json else text, sys.stdout)


def show_table(text: str) -> None:
    """A pipe gets the very bytes of a file. A terminal gets nothing that it would act on."""
    if sys.stdout.isatty():
        _print(text.removesuffix("\n"), sys.stdout)
    else:
        sys.stdout.flush()
        rest = memoryview(text.encode())
        while rest:  # unbuffered, a disk that fills up takes a part and reports no fault
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.flush()


def note(text: str) -> None:
    with suppress(OSError):  # a closed pipe or a full log must not cost the result
        _print(text, sys.stderr)


def saved(files: list[Path]) -> None:
    note(f"Saved {', '.join(repr(str(file)) for file in files)}.")


def _print(text: str, stream: TextIO) -> None:
    """Control characters, and those that the stream cannot encode, are shown as escapes."""
    plain = _BEYOND_ASCII.sub(lambda c: c[0] if c[0].isprintable() else repr(c[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    print(plain.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
