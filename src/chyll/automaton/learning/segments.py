"""Cut the smooth motion into segments, on which a flow is fitted without differentiating noise.

Under the right flow, the state less its integrated velocity is a constant plus white noise. The
slowest cosines of that sum hold nearly all that a segment can tell, free of the unknown constant.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from chyll.automaton.flow import Flow
from chyll.automaton.learning.stepping import misses
from chyll.core.training.devices import in_threads
from chyll.data.samples import Samples
from chyll.data.spread import rarity

SHORT, LONG = (0.6, 3), (4.8, 12)  # the greatest duration, in standard time, and the cosines
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Segments:
    """`rows` (segments, steps) begin their steps, and `waves` (segments, cosines, steps) sum those.

    A short segment repeats its last row, with no weight.
    """

    samples: Samples
    rows: np.ndarray
    waves: np.ndarray

    def misses(self, flow: Flow, parts: int) -> np.ndarray:
        """(segments, cosines, n): what the flow leaves unexplained."""

        def of(own: slice) -> np.ndarray:
            miss = misses(flow, self.samples, self.rows[own].ravel(), parts)
            return self.waves[own] @ miss.reshape(*self.rows[own].shape, -1)

        return self._in_blocks(of)

    def effects(self, features: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """(segments, cosines, k): what a velocity of each of k `features` of a point explains."""
        samples = self.samples

        def of(own: slice) -> np.ndarray:
            rows = self.rows[own].ravel()
            # The noise in a step's middle is unrelated to that in its change, so biases no slope.
            middle = np.hstack([(samples.x[rows] + samples.x[rows + 1]) / 2, samples.u[rows]])
            values = features(middle).reshape(*self.rows[own].shape, -1)
            weights = self.waves[own] * samples.dt[self.rows[own]][:, None]
            return weights.astype(values.dtype) @ values

        return self._in_blocks(of)

    def _in_blocks(self, function: Callable[[slice], np.ndarray]) -> np.ndarray:
        count = 1 + _ROWS_AT_ONCE // self.rows.shape[1]
        blocks = (slice(first, first + count) for first in range(0, len(self.rows), count))
        return np.concatenate(in_threads(function, blocks))

    @property
    def travel(self) -> np.ndarray:
        """The distance from end to end of each."""
        x = self.samples.x
        return np.linalg.norm(x[self.rows[:, -1] + 1] - x[self.rows[:, 0]], axis=1)


def cut_segments(
    samples: Samples, most: int, rng: np.random.Generator, size: tuple[float, int] = SHORT
) -> Segments:
    """They are single steps for clean data, and grow with the noise. They give `most` cosines."""
    ahead, (duration, cosines) = samples.steps_ahead(), size
    usual = np.median(ahead[samples.smooth])  # so that few of the rows are padding
    longest = int(np.clip(duration / samples.usual_step, 1, min(1 + samples.settling, 2 * usual)))
    orders = np.arange(1, 1 + min(longest, cosines))[:, None]
    firsts = np.flatnonzero(samples.smooth & (samples.steps_behind() % longest == 0))
    if len(firsts) > (count := most // len(orders)):
        firsts = rng.permutation(firsts)[: 3 * count]
        firsts = np.sort(rng.choice(firsts, count, False, rarity(samples.x[firsts], rng)))
    length = np.minimum(ahead[firsts], longest)[:, None, None]
    steps, angle = np.arange(1, longest + 1), np.pi * orders / (length + 1)
    waves = np.sin(angle * steps) / np.sin(angle / 2) / np.sqrt(2 * (length + 1))
    rows = firsts[:, None] + np.minimum(steps, length[:, 0]) - 1
    return Segments(samples, rows, waves * (steps <= length) * (orders <= length))
