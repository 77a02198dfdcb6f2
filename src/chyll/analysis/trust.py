"""How the error grows with the horizon, and how far ahead it stays small."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context

import numpy as np

TOLERANCE = 0.25  # of a state's standard deviation
SHARE = 0.9  # of the predicted values, which must be within the tolerance

_FEWEST_VALUES = 20
_GROWTH = 0.1


@dataclass(frozen=True)
class Growth:
    """`errors` (stretches, n) bounds the `SHARE` of each state's errors in a stretch of horizon.

    The stretches end at `ends`, the last of which half the runs still reach.
    """

    ends: np.ndarray
    errors: np.ndarray

    @property
    def trusted(self) -> np.ndarray:
        """For each state, the seconds until the first stretch in which it is out of tolerance."""
        good = np.cumprod(self.errors <= TOLERANCE, axis=0).sum(axis=0)
        return np.r_[0, self.ends][good]

    @property
    def worst(self) -> np.ndarray:
        """In each stretch, the error of the state that is off by most."""
        return self.errors.max(axis=1)

    @property
    def weakest(self) -> int:
        """The state that fails first or, of several, by most."""
        row = min(np.searchsorted(self.ends, self.trusted.min(), "right"), len(self.ends) - 1)
        return int(self.errors[row].argmax())


def error_growth(times: Sequence[np.ndarray], misses: np.ndarray) -> Growth:
    """`times` count from each run's start, which they leave out. `misses` has a row for each."""
    reach = np.sort([t[-1] for t in times])[len(times) // 2]
    ahead = np.concatenate(times)
    order = np.argsort(ahead)
    # Clocks that differ by rounding alone must not split one row between two stretches.
    order = order[ahead[order] <= reach * (1 + 1e-6)]
    ahead, sizes = ahead[order], np.abs(misses[order])
    stops = _stretches(ahead)
    errors = [np.quantile(part, SHARE, axis=0) for part in np.split(sizes, stops[:-1])]
    return Growth(np.minimum(ahead[stops - 1], reach), np.array(errors))


def seconds(value: float) -> str:
    """Rounded down to three digits, so that no more is claimed than was seen."""
    floored = Context(3, ROUND_FLOOR).create_decimal(f"{value:.6g}")
    return f"{float(floored):g} s"


def _stretches(ahead: np.ndarray) -> np.ndarray:
    """Where each stops. They widen, so that a horizon of any size is known to about a tenth."""
    stops = [0]
    while stops[-1] < len(ahead):
        enough = ahead[min(stops[-1] + _FEWEST_VALUES, len(ahead)) - 1]
        end = max(enough, (1 + _GROWTH) * ahead[max(stops[-1] - 1, 0)])
        stops.append(int(np.searchsorted(ahead, end * (1 + 1e-6), "right")))
    if len(stops) > 2 and stops[-1] - stops[-2] < _FEWEST_VALUES:
        del stops[-2]
    return np.array(stops[1:])
