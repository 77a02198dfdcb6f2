"""`chyll fit`: where the model goes, and what becomes of a fit that is stopped."""

import os
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from threading import Event
from typing import Any

import typer

from chyll.cli.printing import note, saved, show
from chyll.core.training.checkpoint import Checkpoint, checkpoint_of
from chyll.core.training.monitor import Monitor
from chyll.core.training.progress import Progress
from chyll.data.digests import digest_fit
from chyll.data.files import check_writable
from chyll.data.hints import mode_labels
from chyll.data.trajectory import Dataset
from chyll.errors import InputError

_INTERRUPTED = 128 + signal.SIGINT
_DEFAULT = Path("model.chyll")
_DEFAULT_CHECKPOINT = re.compile(r"model\d*\.chyll\.checkpoint")


def fit_and_save(
    data: Dataset, options: dict[str, Any], output: Path | None, resume: bool, as_json: bool
) -> None:
    output = output or _default_name(resume)
    _check_output(output)
    labels = mode_labels(data, options["jumps"]) if isinstance(options["jumps"], str) else ([], [])
    given = labels[0], [run.tobytes() for run in labels[1]]
    fit = digest_fit(data, (data.state_names, sorted(options.items()), given))
    checkpoint = _checkpoint(output, fit, resume)
    monitor = Monitor(Progress(True), checkpoint)
    with _stopping_gently(monitor.stop):
        from chyll.model.fitting import learn
        from chyll.model.model import parts_of
        from chyll.model.summary import summary

        model = learn(data, monitor=monitor, **options)
        stopped = parts_of(model).settings["interrupted"]
        if checkpoint:
            checkpoint.write()  # first, so that the work is kept if the model cannot be saved
        resumable = checkpoint is not None and checkpoint.exists
        # Half a fit must not replace a whole one.
        target = _unused_name(output) if stopped and output.is_file() else output
        try:
            model.save(target)
        except InputError as error:
            again = " To keep the work, repeat the command with --resume." if resumable else ""
            raise InputError(f"{error}{again}") from None
    show(model.held_out, summary(model), as_json)
    if stopped:
        note(f"Interrupted. The best model so far is in {str(target)!r}.")
        if resumable:
            note("To finish the fit, repeat the command with --resume.")
        raise typer.Exit(_INTERRUPTED)
    if checkpoint:
        checkpoint.discard()
    saved([output])


def _numbered(path: Path) -> Iterator[Path]:
    return (path.with_stem(f"{path.stem}{number if number > 1 else ''}") for number in count(1))


def _unused_name(path: Path) -> Path:
    return next(name for name in _numbered(path) if not name.exists())


def _default_name(resume: bool) -> Path:
    stopped = [path for path in Path().glob("model*") if _DEFAULT_CHECKPOINT.fullmatch(path.name)]
    if resume and stopped:
        return max(stopped, key=lambda path: path.stat().st_mtime).with_suffix("")
    return _unused_name(_DEFAULT)


def _checkpoint(output: Path, fit: str, resume: bool) -> Checkpoint | None:
    """None if the model goes to a pipe or a device, beside which nothing belongs."""
    if output.exists() and not output.is_file():
        return None
    checkpoint = Checkpoint(checkpoint_of(output), fit)
    name = repr(str(checkpoint.path))
    if resume and checkpoint.exists:
        checkpoint.read()
        note(f"Going on from {name}.")
    elif resume:
        note(f"There is no checkpoint {name}, so the fit starts anew.")
    elif checkpoint.exists:
        note(f"Starting anew, in place of the stopped fit in {name}. --resume would go on with it.")
    return checkpoint


@contextmanager
def _stopping_gently(stop: Event) -> Iterator[None]:
    """The first Ctrl-C sets `stop`, and a second one interrupts as usual."""

    def on_interrupt(*_: Any) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        # Not by `print`, which may be the very thing that was interrupted.
        with suppress(OSError):  # the same Ctrl-C ends any reader, such as `tee`
            os.write(2, b"\nStopping, to save the best model so far. Ctrl-C again quits.\n")

    usual = signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


def _check_output(path: Path) -> None:
    """A model may replace a model. Anything else at `path` may be the user's only copy."""
    check_writable(path)
    if path.is_file() and path.stat().st_size and path.suffix != ".chyll":
        with path.open("rb") as file:
            is_model = b'"chyll"' in file.read(64)
        if not is_model:
            raise InputError(
                f"{str(path)!r} is not a model file, and the model would replace it. "
                "Choose another name, such as model.chyll."
            )
