"""Tell the user what a fit is doing and how long that has left."""

import sys
from contextlib import suppress
from io import StringIO, TextIOBase
from typing import Any

from rich import progress
from rich.console import Console

_LOG_EVERY = 10.0  # seconds, where a line cannot be rewritten


class _Forgiving(TextIOBase):
    """Standard error, on which a closed pipe or a full log does not end the fit."""

    encoding = property(lambda _: sys.stderr.encoding)

    def isatty(self) -> bool:
        return sys.stderr.isatty()

    def write(self, text: str) -> int:
        with suppress(OSError):
            sys.stderr.write(text)
            sys.stderr.flush()
        return len(text)


class Progress:
    """On a terminal, a bar for the present stage. In a log, a line now and then."""

    def __init__(self, verbose: bool) -> None:
        shown = verbose and sys.stderr is not None
        stream: Any = _Forgiving() if shown else StringIO()
        console = Console(file=stream, force_jupyter=False)
        self._live = shown and console.is_interactive
        self._bar = progress.Progress(
            console=console, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._task, self._logged = self._bar.add_task(""), 0.0

    def begin(self, stage: str, updates: int | None = None) -> None:
        self._bar.remove_task(self._task)
        self._task, self._logged = self._bar.add_task(stage, total=updates), -_LOG_EVERY
        if self._live:
            self._bar.start()
        else:
            self.tell(f"{stage.capitalize()}...")

    def advance(self, updates: int) -> None:
        self._bar.advance(self._task, updates)
        (task,) = self._bar.tasks
        elapsed = task.elapsed or 0.0
        if not self._live and task.time_remaining and elapsed >= self._logged + _LOG_EVERY:
            self._logged = elapsed
            self.tell(f"  {task.percentage:.0f}%, about {task.time_remaining:.0f} s left")

    def tell(self, remark: str) -> None:
        self._bar.console.out(remark, highlight=False)

    def close(self) -> None:
        self._bar.live.stop()
