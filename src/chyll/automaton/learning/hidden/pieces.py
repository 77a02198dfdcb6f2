"""Recorded runs on an even clock, cut into pieces of one length that are simulated side by side."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from chyll.automaton.learning.hidden.faults import faulty_rows
from chyll.data.delays import mean_inputs
from chyll.data.samples import Samples

_GAP = 6  # usual steps: across a longer one, the inputs are not known
_SHORTEST = 12  # rows
_MIXED = 0.3
_MOST_PIECES = 40
_FEWEST_PIECES = 4  # of a record that is too long to take whole
_SMOOTH = 0.01  # in deviations: what a straight line between the rows that are kept may miss


class Stretch(NamedTuple):
    """Rows with no gap between them. `known` is 1 for a reading and 0 for a stand-in."""

    t: np.ndarray
    y: np.ndarray
    known: np.ndarray
    u: np.ndarray


@dataclass(frozen=True, eq=False)
class Pieces:
    """The readings `y` and their `weights` are (pieces, rows, columns), `stride` samples apart.

    Each piece lies in one of the `stretches`, at the `times` (pieces, rows). The inputs act after
    their `delays`, in samples of length `sample`. With a `recall`, only what is new in an error
    counts: that of the time `recall` before is taken to linger.
    """

    stretches: tuple[Stretch, ...]
    times: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    noise: np.ndarray
    sample: float
    stride: int
    delays: tuple[int, ...]
    recall: float = 0.0

    @property
    def dt(self) -> float:
        return self.sample * self.stride

    @cached_property
    def u(self) -> np.ndarray:
        """(pieces, steps, inputs)"""
        delays = np.array(self.delays) * self.sample
        pairs = zip(self.stretches, self.times, strict=True)
        return np.array([mean_inputs(own.t, own.u, at, delays) for own, at in pairs])

    def delayed(self, delays: tuple[int, ...]) -> "Pieces":
        if delays not in self._others:
            self._others[delays] = self if delays == self.delays else replace(self, delays=delays)
        return self._others[delays]

    @cached_property
    def _others(self) -> dict[tuple[int, ...], "Pieces"]:
        return {}

    @cached_property
    def counts(self) -> np.ndarray:
        """Of each column's readings."""
        return self.weights.sum(axis=(0, 1)).clip(1e-9)

    @cached_property
    def variants(self) -> tuple["Pieces", "Pieces"]:
        """With the inputs of each piece played backwards, and with a little of that mixed in."""
        backwards, mixed = [], []
        for own, at in zip(self.stretches, self.times, strict=True):
            backwards.append(own._replace(t=at[0] + at[-1] - own.t[::-1], u=own.u[::-1]))
            other = np.roll(own.u[::-1], len(own.u) // 3, axis=0)
            mixed.append(own._replace(u=np.sqrt(1 - _MIXED**2) * own.u + _MIXED * other))
        return replace(self, stretches=tuple(backwards)), replace(self, stretches=tuple(mixed))

    def weighed(self, errors: np.ndarray) -> np.ndarray:
        """The errors (..., pieces, rows, columns) as misses that are as independent as may be."""
        lingers, weights, last = self._filter
        if self.recall:
            errors = errors - lingers * errors.reshape(*errors.shape[:-3], -1)[..., last]
        return errors * weights

    @cached_property
    def _filter(self) -> tuple[np.ndarray, ...]:
        """For each reading: the share of the last one's error that lingers, a weight, and where
        that last one is."""
        rows = np.arange(self.y.shape[1])[:, None]
        last = np.maximum.accumulate(np.where(self.weights > 0, rows, -1), axis=1)
        last = np.concatenate([np.full_like(last[:, :1], -1), last[:, :-1]], axis=1)
        fading = self.dt / self.recall if self.recall else np.inf
        lingers = np.exp(-fading * (rows - last)) * (last >= 0)
        places = np.arange(self.y.size).reshape(self.y.shape)
        return (
            lingers,
            np.sqrt(self.weights / (1 - lingers**2)),
            places - (rows - last.clip(0)) * self.y.shape[2],
        )

    def column(self, number: int) -> np.ndarray:
        return self.y[..., number][self.weights[..., number] > 0]

    def moves(self, path: np.ndarray) -> np.ndarray:
        """The size of each step of a `path` (pieces, rows, n), or zero if it ends on no reading."""
        return np.abs(np.diff(path, axis=1)) * self.weights[:, 1:].any(axis=2, keepdims=True)

    def folds(self, count: int) -> np.ndarray:
        """The fold of each row, shaped as the weights. Each is one block of the record."""
        rows = self.weights.any(axis=2, keepdims=True)
        return ((np.cumsum(rows).reshape(rows.shape) - 0.5) / rows.sum() * count).astype(int)


def stretches_of(samples: Samples) -> list[Stretch]:
    ends = (samples.dt == 0) | (samples.dt > _GAP * samples.usual_step)
    y, clock = samples.x[:, : samples.recorded], samples.clock
    known = 1.0 * samples.readings * ~faulty_rows(samples, ends)[:, None]
    return [
        Stretch(clock[a:b] - clock[a], y[a:b], known[a:b], samples.u[a : b - 1])
        for a, b in pairwise([0, *np.flatnonzero(ends) + 1])
        if b - a >= _SHORTEST
    ]


def fitting_stride(samples: Samples, rows: int) -> int:
    """The least with which the longest stretch has so many `rows`, if no detail is lost by it.

    It is zero if there is no stretch.
    """
    y, noise = (
        max((s.y for s in stretches_of(samples)), key=len, default=samples.x[:0]),
        samples.noise[: samples.recorded],
    )
    stride = -(-len(y) // rows)
    while stride > 1:
        half = (stride + 1) // 2
        bow = y[half:-half] - (y[: -2 * half] + y[2 * half :]) / 2
        if (np.mean(bow**2, axis=0) < 2 * noise**2 + _SMOOTH**2).all():
            break
        stride = stride * 2 // 3
    return stride


def cut_pieces(
    samples: Samples, stride: int, rows: int, longest: int | None = None, delay: int = 0
) -> Pieces:
    """With about so many `rows` at most, in evenly spread pieces of at most the `longest`.

    The first rows of a stretch are left out, if a `delay` makes them depend on earlier inputs.
    """
    stretches, sample = stretches_of(samples), samples.usual_step
    even = [_on_clock(own, sample, stride, delay) for own in stretches]
    lengths = np.sort([len(own.t) for own in even])
    length = lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)]
    limit = min(
        longest // stride if longest else rows, rows if length <= rows else rows // _FEWEST_PIECES
    )
    length = -(-length // -(-length // limit))
    places = [
        (k, first)
        for k, own in enumerate(even)
        for first in range(0, len(own.t) - length // 4, length)
    ]
    count = min(len(places), _MOST_PIECES, max(round(rows / length), 1))
    places = [places[int((k + 0.5) * len(places) / count)] for k in range(count)]
    times, (y, weights) = (
        np.empty((count, length)),
        np.zeros((2, count, length, even[0].y.shape[1])),
    )
    for piece, (k, first) in enumerate(places):
        part, own = slice(first, first + length), even[k]
        times[piece] = own.t[first] + np.arange(length) * sample * stride
        filled = piece, slice(len(own.y[part]))
        y[filled], weights[filled] = own.y[part], own.known[part]
    sources, delays = tuple(stretches[k] for k, _ in places), (0,) * even[0].u.shape[1]
    return Pieces(
        sources, times, y, weights, samples.noise[: samples.recorded], sample, stride, delays
    )


def _on_clock(own: Stretch, sample: float, stride: int, delay: int) -> Stretch:
    """A row that is kept stands for those around it."""
    from scipy.interpolate import PchipInterpolator  # slow to import, and most fits do without

    count = int(own.t[-1] / sample + 0.01) + 1
    t = np.arange(min(delay, count // 4), count) * sample
    nearest = np.rint(np.interp(t, own.t, np.arange(len(own.t)))).astype(int)
    known = own.known[nearest] * (np.abs(own.t[nearest] - t) < 0.75 * sample)[:, None]
    y = PchipInterpolator(own.t, own.y)(t)
    y, known = (uniform_filter1d(v, stride - 1 | 1, axis=0, mode="nearest") for v in (y, known))
    return Stretch(t[::stride], y[::stride], known[::stride], own.u)
