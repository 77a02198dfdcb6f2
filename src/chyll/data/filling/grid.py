"""The rows on which sensors with holes, or with clocks of their own, are brought together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from chyll.data.record import Record

# A few dropped frames leave a run whole. Training passes over such steps by itself.
LONGEST_STEP = 8
_NEAR = 0.6  # of a step


@dataclass(frozen=True, eq=False)
class Channel:
    """One column's readings: `values` at the times `t`, which are to be brought to the times `at`.

    The readings between two long holes are one `stretch`, and each of `at` lies in one.
    """

    t: np.ndarray
    values: np.ndarray
    stretch: np.ndarray
    at: np.ndarray

    @cached_property
    def before(self) -> np.ndarray:
        """For each row, the last reading that is no later."""
        return np.searchsorted(self.t, self.at, "right") - 1

    @cached_property
    def on_rows(self) -> np.ndarray:
        """Each reading on the row that is nearest to it, and NaN on the other rows."""
        closest = _nearest(self.t, self.at)
        mutual = _nearest(self.at, self.t[closest]) == np.arange(len(self.at))
        return np.where(mutual, self.values[closest], np.nan)


@dataclass(frozen=True, eq=False)
class Grid:
    """The `rows` of each `run` that are kept, end to end, with their times on one `clock`."""

    run: np.ndarray
    rows: np.ndarray
    clock: np.ndarray
    states: list[Channel]
    inputs: list[Channel]


def common_grid(records: Sequence[Record]) -> Grid:
    """The rows of the fastest sensor, and others in its holes, while all sensors are at work."""
    lengths, size = [len(record.t) for record in records], records[0].x.shape[1]
    run, rows = np.repeat(np.arange(len(records)), lengths), np.hstack([*map(np.arange, lengths)])
    spans = np.array([record.t[-1] - record.t[0] for record in records])
    # Runs lie far enough apart that no row is nearest to a reading of another.
    starts = np.cumsum(spans + 2 * np.maximum(spans, np.roll(spans, -1)))
    clock = np.hstack([r.t - r.t[0] + s for r, s in zip(records, [0, *starts], strict=False)])
    cells = np.vstack([np.hstack([record.x, record.u]) for record in records])
    kept, read, stretches = np.ones(len(clock), bool), [], []
    for column, values in enumerate(cells.T):
        own = np.flatnonzero(~np.isnan(values))
        stretch, covered = _stretches(clock, run, own, holds=column >= size)
        kept &= covered
        read.append(own)
        stretches.append(stretch)
    if kept.any():
        kept &= _spaced(clock, run, max(read, key=len))
    channels = [
        Channel(clock[own], values[own], stretch, clock[kept])
        for own, values, stretch in zip(read, cells.T, stretches, strict=True)
    ]
    return Grid(run[kept], rows[kept], clock[kept], channels[:size], channels[size:])


def _stretches(
    clock: np.ndarray, run: np.ndarray, read: np.ndarray, holds: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The stretch of each of the rows `read`, and which of all rows lie in one.

    A column that `holds` its value covers one more of its steps.
    """
    covered = np.zeros(len(clock), bool)
    covered[read] = True
    steps, inside = np.diff(clock[read]), np.diff(run[read]) == 0
    if not inside.any():
        return np.arange(len(read)), covered
    usual = np.median(steps[inside])
    bridged = np.append(inside & (steps < (LONGEST_STEP + 0.01) * usual), False)
    last = np.cumsum(covered) - 1
    soon = (clock - clock[read[last]] < 1.01 * usual) & (run == run[read[last]])
    covered |= (last >= 0) & (bridged[last] | (soon & holds))
    return np.cumsum(~bridged) - ~bridged, covered


def _spaced(clock: np.ndarray, run: np.ndarray, fastest: np.ndarray) -> np.ndarray:
    """The rows `fastest`, and those of the others that leave about a step to either side."""
    steps = np.diff(clock[fastest])[np.diff(run[fastest]) == 0]
    near, kept = _NEAR * np.median(steps) if len(steps) else 0, np.zeros(len(clock), bool)
    kept[fastest] = True
    apart = np.abs(clock - clock[fastest][_nearest(clock[fastest], clock)]) > near
    others, last = np.flatnonzero(apart), -np.inf
    for row, time in zip(others.tolist(), clock[others].tolist(), strict=True):
        if time - last > near:
            kept[row], last = True, time
    return kept


def _nearest(ascending: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.searchsorted((ascending[1:] + ascending[:-1]) / 2, values)
