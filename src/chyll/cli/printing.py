"""Results go to standard output, and everything else to standard error."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Any, TextIO


def show(figures: Any, text: str, as_json: bool) -> None:
    _print(json.dumps(dataclasses.asdict(figures), indent=2) if as_json else text, sys.stdout)


def note(text: str) -> None:
    _print(text, sys.stderr)


def saved(files: list[Path]) -> None:
    note(f"Saved {', '.join(repr(str(file)) for file in files)}.")


def _print(text: str, stream: TextIO) -> None:
    """Control characters, and those that the stream cannot encode, are shown as escapes."""
    plain = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
    encoding = stream.encoding or "utf-8"
    print(plain.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
