"""Find periodic motions of any Space, by Newton's method on the return map."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.ndimage import maximum_filter1d

from chyll.core.batching import in_batches
from chyll.core.filter import linearised
from chyll.core.simulator import advance
from chyll.core.space import Space

_WINDOW = 100  # rows among which the section is laid
_CLOSE = 0.3  # of the farthest that a path has been: a return
_RETURNS = 6
_SHORTEST = 4  # rows in a period
_ITERATIONS = 16
_LONGEST_MOVE, _LONGEST_CHANGE = 0.5, 0.2  # in deviations, and of the period
_SETTLED, _CLOSED = 3e-6, 1e-3  # the gap after a period: in deviations, and of the cycle's size
_NEUTRAL = 1e-3  # rounding moves a multiplier by less than this
_POINTS = 400


class Orbit(NamedTuple):
    """The `path` has what is shown of the states in one period, at even times, with both ends."""

    period: float
    path: np.ndarray
    multipliers: np.ndarray

    @property
    def stable(self) -> bool:
        return bool((np.abs(self.multipliers) < 1 - _NEUTRAL).all())


@dataclass(frozen=True, eq=False)
class Search:
    """Under the inputs `u`, along paths whose rows are a `step` apart.

    A motion within the `faintest` range of each column is no cycle: no recording could show it.
    """

    space: Space
    u: np.ndarray
    step: float
    faintest: np.ndarray

    def moves(self, states: np.ndarray) -> bool:
        """Whether any free entry does so visibly. The first ones stand for the columns."""
        return self._visible(states[:, self.space.free])

    def orbits(self, states: np.ndarray) -> Iterator[Orbit]:
        """From each close return of a path of internal states to one of its first rows."""
        x = states[:, self.space.free].astype(float)
        moves = self.space.shortest(np.diff(x[: _WINDOW + 2], axis=0))
        bends = maximum_filter1d(np.linalg.norm(np.diff(moves, axis=0), axis=1), 7, mode="nearest")
        # The section lies where the motion is smoothest, away from any jump.
        row = 1 + np.argmin((bends + _SETTLED) / (np.linalg.norm(moves[1:], axis=1) + 1e-30))
        gaps = np.linalg.norm(self.space.shortest(x[row:] - x[row]), axis=1)
        modes = self._modes(states[row:])
        close = (gaps < _CLOSE * np.maximum.accumulate(gaps)) & (modes == modes[0])
        firsts = np.flatnonzero(np.diff(close, prepend=False, append=False)).reshape(-1, 2)
        for first, stop in firsts[:_RETURNS]:
            rows = int(first + gaps[first:stop].argmin())
            if self.moves(states[row : row + rows]) and (
                orbit := self._closed(states[row], rows, moves[row])
            ):
                yield orbit

    def _closed(self, state: np.ndarray, rows: float, normal: np.ndarray) -> Orbit | None:
        """The state stays on the plane across the `normal`, and the period is free.

        With a clock it is the other way round, and no multiplier is trivial.
        """
        space, size, period = self.space, len(normal), rows * self.step
        state, pieces = state.copy(), round(rows) if space.clock else 1
        fixed = np.r_[0 * normal, 1] if space.clock else np.r_[normal / np.linalg.norm(normal), 0]
        for left in range(_ITERATIONS, 0, -1):
            slopes, end, _ = self._flowed(state, period, pieces)
            gap, slopes = space.shortest((end - state)[space.free]), slopes[space.free]
            if not np.isfinite(slopes).all() or not (space.clock or period > _SHORTEST * self.step):
                return None
            if np.linalg.norm(gap) < _SETTLED or left == 1:
                break
            system = np.vstack([slopes - np.eye(size, size + 1), fixed])
            move = np.linalg.lstsq(system, -np.r_[gap, 0], rcond=_NEUTRAL / 10)[0]
            sizes = np.linalg.norm(move[:-1]) / _LONGEST_MOVE, move[-1] / period / _LONGEST_CHANGE
            move /= max(1, *np.abs(sizes))
            state[space.free] += move[:-1]
            period += 0 if space.clock else float(move[-1])
        path = self._path(state, period, pieces if space.clock else _POINTS)
        extent = np.linalg.norm(np.ptp(space.shortest(path - path[0]), axis=0))
        if not (self._meet(state, end, _CLOSED * extent) and self._visible(path)):
            return None
        for laps in range(1 if space.clock else _RETURNS, 1, -1):
            if self._meet(state, self._flowed(state, period / laps, 1)[1], _CLOSED * extent):
                return self._closed(state, period / laps / self.step, normal)
        across = np.eye(size) if space.clock else np.linalg.svd(slopes[:, -1:])[0][:, 1:]
        multipliers = np.linalg.eigvals(across.T @ slopes[:, :-1] @ across).astype(complex)
        return Orbit(period, path, multipliers[np.argsort(-np.abs(multipliers), kind="stable")])

    def _meet(self, state: np.ndarray, other: np.ndarray, within: float) -> bool:
        gap = np.linalg.norm(self.space.shortest((other - state)[self.space.free]))
        return bool(gap < within and np.ptp(self._modes(np.array([state, other]))) == 0)

    def _modes(self, states: np.ndarray) -> np.ndarray:
        return in_batches(_mode(self.space), self.u, states, sizes=(1024,))

    def _visible(self, path: np.ndarray) -> bool:
        spans = np.ptp(self.space.shortest(path - path[0]), axis=0)[: len(self.faintest)]
        return bool((spans > self.faintest[: len(spans)]).any())

    def _path(self, state: Any, period: float, count: int) -> np.ndarray:
        path = []
        for _ in range(count + 1):
            _, state, shown = self._flowed(state, period / count, 1)
            path.append(shown)
        return np.array(path, float)

    def _flowed(self, state: np.ndarray, time: float, pieces: int) -> Any:
        return jax.device_get(_flow(self.space)(state, time, pieces, self.u))


@lru_cache(4)
def _mode(space: Space) -> Any:
    return lambda u, state: space.mode(state, u)


@lru_cache(4)
def _flow(space: Space) -> Any:
    """To the end's slopes in the free entries and the time, the end, and the start as shown."""

    def flowed(state: Array, time: Array, pieces: Array, u: Array) -> tuple[Array, ...]:
        def end(change: Array) -> Array:
            dt = ((time + change[-1]) / pieces).astype(state.dtype)
            return jax.lax.fori_loop(
                0,
                pieces,
                lambda _, own: advance(space.dynamics, own, dt, u)[0],
                space.moved(state, change[:-1]),
            )

        return *linearised(end, jnp.zeros(len(space.free) + 1, state.dtype)), space.shown(state)

    return jax.jit(flowed)
