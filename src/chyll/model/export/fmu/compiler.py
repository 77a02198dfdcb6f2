"""The user's C compiler, and what an FMU calls the libraries that it makes."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from chyll.errors import InputError
from chyll.wording import quote

_USUAL = ("cc", "gcc", "clang")
_FLAGS = ("-std=c99", "-O2", "-shared", "-fPIC", "-fvisibility=hidden")
_REMEDY = "Install gcc or clang and name it in CC, or export to a .c file, which needs no compiler."


def find_compiler() -> list[str]:
    """The command in CC, or else a usual one, with our flags and then those in CFLAGS."""
    command = _words("CC") or [name for name in _USUAL if shutil.which(name)][:1]
    if not command:
        raise InputError(f"An FMU needs a C compiler, and none was found. {_REMEDY}")
    if not shutil.which(command[0]):
        raise InputError(
            f"An FMU needs a C compiler, but CC names {quote(command[0])}, which was not found. "
            + _REMEDY
        )
    return [*command, *_FLAGS, *_words("CFLAGS")]


def library_path(identifier: str) -> str:
    """Inside the FMU."""
    known = {"win32": ("win", "dll"), "darwin": ("darwin", "dylib")}
    system, suffix = known.get(sys.platform, ("linux", "so"))
    return f"binaries/{system}{64 if sys.maxsize > 2**32 else 32}/{identifier}.{suffix}"


def build(compiler: list[str], sources: Mapping[str, str], main: str) -> bytes:
    """A shared library from the file `main`, which includes the other `sources`."""
    try:
        with TemporaryDirectory(prefix="chyll-") as folder:
            for name, text in sources.items():
                Path(folder, name).write_text(text, encoding="ascii")
            library = Path(folder, Path(library_path(Path(main).stem)).name)
            done = subprocess.run(
                [*compiler, str(Path(folder, main)), "-o", str(library), "-lm"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
            )
            if not done.returncode and library.is_file():
                return library.read_bytes()
        fault = f"it ended with status {done.returncode}" if done.returncode else "it wrote nothing"
        said = "".join(f"\n    {line[:200]}" for line in done.stdout.splitlines()[:10])
    except OSError as error:
        fault, said = error.strerror or str(error), ""
    raise InputError(
        f"The C compiler {quote(compiler[0])} could not build the FMU: {fault}. {_REMEDY}{said}"
    )


def _words(variable: str) -> list[str]:
    text = os.environ.get(variable, "")
    try:
        return [text] if shutil.which(text) else shlex.split(text)
    except ValueError as error:
        raise InputError(f"{variable}={quote(text)} cannot be read: {error}. Mend it.") from None
