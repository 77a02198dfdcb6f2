"""Tell the user what training is doing and how long it has left."""

import sys
import time
from contextlib import suppress

# The share of a fit's time that each phase usually takes.
_PHASES = {
    "finding jumps": 0.04,
    "flow": 0.3,
    "guards and resets": 0.15,
    "gluing": 0.2,
    "latent flow": 0.21,
    "decoder": 0.05,
    "scoring": 0.05,
}
_LOG_EVERY = 10.0  # seconds, where a line cannot be rewritten
_BAR = 24


class Progress:
    """One line on standard error, rewritten in place on a terminal and repeated in a log."""

    def __init__(self, verbose: bool) -> None:
        self._stream = sys.stderr if verbose else None
        self._start = time.monotonic()
        self._logged = -_LOG_EVERY
        self._ahead = dict(_PHASES)
        self._phase = ""
        self._done = self._left = self._share_per_update = 0.0

    def begin(self, phase: str, updates: int = 1) -> None:
        """Start a phase. Any before it that were not begun are not needed."""
        self._done += self._left
        names = list(self._ahead)
        self._left = [self._ahead.pop(name) for name in names[: names.index(phase) + 1]][-1]
        self._phase, self._share_per_update = phase, self._left / max(updates, 1)
        self._show()

    def advance(self, updates: int) -> None:
        share = min(self._left, updates * self._share_per_update)
        self._done, self._left = self._done + share, self._left - share
        self._show()

    def tell(self, remark: str) -> None:
        self._write(f"{remark}\n")

    def close(self) -> None:
        if self._stream is not None and self._stream.isatty():
            self._write("\r" + " " * 79 + "\r")

    def _show(self) -> None:
        if self._stream is None:
            return
        elapsed = time.monotonic() - self._start
        done = self._done / (self._done + self._left + sum(self._ahead.values()))
        line = f"[{'#' * round(done * _BAR):<{_BAR}}] {done:4.0%} {self._phase}"
        if done > 0.06:
            line += f", about {elapsed * (1 - done) / done:.0f} s left"
        if self._stream.isatty():
            self._write(f"\r{line:<79}")
        elif elapsed - self._logged >= _LOG_EVERY or self._phase == "scoring":
            self._logged = elapsed
            self.tell(line)

    def _write(self, text: str) -> None:
        if self._stream is not None:
            with suppress(OSError):  # a closed pipe or a full log must not end the fit
                self._stream.write(text)
                self._stream.flush()
