"""Output files that are either written whole or left as they were."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from chyll.errors import InputError


def check_writable(path: str | Path) -> None:
    """Raise InputError unless `write_atomically` could write `path`. Changes no file."""
    with _reported(path):
        target = _file_behind(path)
        if target is not None:
            with _draft_beside(target) as draft:
                draft.touch(exist_ok=False)


def files_in(folder: Path, *names: str) -> list[Path]:
    """Paths that can be written, in a folder that is made if need be."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder {str(folder)!r}: {error.strerror}. Choose another with -o."
        ) from None
    for name in names:
        check_writable(folder / name)
    return [folder / name for name in names]


def write_atomically(path: str | Path, content: bytes) -> None:
    """Write `content` to `path`, so that a failure leaves any earlier file whole."""
    with _reported(path):
        target = _file_behind(path)
        if target is None:
            Path(path).write_bytes(content)
            return
        with _draft_beside(target) as draft:
            with draft.open("xb") as stream:
                if target.exists():
                    draft.chmod(stat.S_IMODE(target.stat().st_mode))
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)


def _file_behind(path: str | Path) -> Path | None:
    """The file to replace, with links followed; None for a pipe or device, which has to stay."""
    try:
        mode = Path(path).stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        mode = None
    if mode is not None and stat.S_ISDIR(mode):
        raise InputError(f"{str(path)!r} is a folder. Give the name of a file in it.")
    # A rename would replace a read-only file without asking.
    if mode is not None and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only")
    if mode is not None and not stat.S_ISREG(mode):
        return None
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise InputError(
            f"Cannot write {str(path)!r}: the folder {str(target.parent)!r} does not exist. "
            "Create it, or choose another path."
        )
    return target


@contextmanager
def _draft_beside(target: Path) -> Iterator[Path]:
    draft = target.with_name(f".chyll-{secrets.token_hex(8)}.tmp")
    try:
        yield draft
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def _reported(path: str | Path) -> Iterator[None]:
    if "\0" in str(path):
        raise InputError(f"{str(path)!r} is not a file name. Choose another path.")
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {str(path)!r}: {error.strerror or error}. "
            "Fix that, or choose another path."
        ) from None
