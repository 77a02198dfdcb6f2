"""From a path, folder, glob, frame or list of them to files and frames."""

import glob
import os
import re
from pathlib import Path

from chyll.data.arrays import is_frame
from chyll.data.reading.table import Note
from chyll.errors import InputError
from chyll.wording import listing, quote

_KNOWN = r"(?i)\.(?:[ct]sv|txt|dat|mat|mot|sto|trc|lvm|parquet|np[yz]|xls[xm]?)(?:\.gz)?$"
_PROSE = re.compile(r"readme|licen[cs]e|notice|notes?\.", re.IGNORECASE)


def find_sources(source: object) -> tuple[dict[str, object], list[Note]]:
    """The paths and frames that `source` means, by their names in messages, and notes."""
    items = list(source) if isinstance(source, list | tuple) else [source]
    if not items:
        raise InputError("The list of files is empty. Give at least one path.")
    notes, files, found = list[Note](), dict[str, Path](), dict[str, object]()
    for number, item in enumerate(items, 1):
        if is_frame(item):
            found[f"Frame {number}" if items[1:] else "The frame"] = item
            continue
        if not isinstance(item, str | os.PathLike):
            fault = f"Cannot read an object of type {type(item).__name__}. Give a path, a folder, a"
            raise InputError(f"{fault} glob, a data frame, or a list of them. Pass arrays to fit.")
        try:
            for path in _expand(os.fsdecode(item), notes):
                if files.setdefault(os.path.realpath(path), path) is not path:
                    notes.append(Note(f"Read {str(path)!r} once, though it is given twice."))
                else:
                    found[repr(str(path))] = path
        except OSError as error:
            raise InputError(f"{quote(item)}: {error.strerror}. Check the path.") from None
    return found, notes


def _expand(name: str, notes: list[Note]) -> list[Path]:
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for an unknown user)
    if name and path.exists():
        return _folder(path, notes) if path.is_dir() else [path]
    if name and "\0" not in name:
        matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207 (absolute too)
        found = sorted(matches, key=_natural)
        if found:
            files = [match for match in found if not match.is_dir()]
            return files or [file for folder in found for file in _folder(folder, notes)]
    fault = "no file matches this pattern" if re.search(r"[*?]", name) else "there is no such file"
    raise InputError(f"{name[:300]!r}: {fault}. Check the path and the working folder.")


def _folder(folder: Path, notes: list[Note]) -> list[Path]:
    entries = sorted((p for p in folder.iterdir() if p.name[0] not in ".~"), key=_natural)
    files = [p for p in entries if re.search(_KNOWN, p.name) and not _PROSE.match(p.name)]
    if not (files := [path for path in files if not path.is_dir()]):
        fault = f"{str(folder)!r}: the folder holds no file with a known suffix, such as .csv."
        raise InputError(f"{fault} Name the files, or give a glob such as 'runs/**/*.csv'.")
    if others := sorted(path.name for path in set(entries) - set(files)):
        notes.append(Note(f"Passed over {listing(others)} in {str(folder)!r}."))
    return files


def _natural(path: Path) -> list[str]:
    """A sort key that puts run2 before run10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]
