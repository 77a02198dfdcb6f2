"""The recorded runs that a model keeps, so that it can say how far it may be off."""

from dataclasses import dataclass

import numpy as np

from chyll.data import holdout
from chyll.data.jumps import spans
from chyll.data.marked import Marked
from chyll.data.trajectory import Trajectory

_ENOUGH_HELD_OUT = 60


@dataclass(frozen=True, eq=False)
class Trials:
    """`runs` with the times of their `jumps`, and each column's `noise`, in the user's units.

    The first `held_out` were not trained on. Twenty of those fix a 90% quantile only to about 6
    points of coverage, so where they are few, training runs follow.

    A model that was fitted on the free run has an `optimism`: how many times larger its misses
    should be on new runs. Long runs follow for it, on which its errors level off.
    """

    runs: tuple[Trajectory, ...]
    jumps: list[list[float]]
    held_out: int
    noise: np.ndarray
    optimism: float | None = None

    def inflation(self, misses: np.ndarray, run: np.ndarray) -> np.ndarray:
        """A factor for each of the `misses`, which gives training runs those of held-out ones.

        Few runs do fix the general size of the errors. `run` says where each miss is from.
        """
        new = run < self.held_out
        if self.optimism:
            return np.full(len(run), self.optimism)
        if new.all() or not new.any():
            return np.ones(len(run))
        sizes = np.log(misses)
        return np.where(new, 1, max(1, np.exp(sizes[new].mean() - sizes[~new].mean())))


def keep_trials(
    training: Marked, held_out: Marked, history: int, optimism: float | None = None
) -> Trials:
    """A jump counts as lying midway between its rows."""
    columns, new = held_out.recorded, holdout.windows(held_out.runs, history)
    runs = new + (holdout.windows(training.runs, history) if len(new) < _ENOUGH_HELD_OUT else [])
    if optimism:
        runs = new + holdout.long_runs(held_out.runs + training.runs, history, staggered=True)
    return Trials(
        tuple(run.recorded(columns) for run in runs),
        [run.t[spans(run.jump)].mean(axis=1).tolist() for run in runs],
        len(new),
        held_out.noise[:columns],
        optimism,
    )


def cautious_level(level: float, runs: int) -> float:
    """The share of a few runs to cover, so that about `level` of new ones is covered.

    Conformal prediction asks for level * (1 + 1 / runs) if each run is hit or missed as a whole.
    A run's values are missed together only in part, so half that margin is taken.
    """
    return min(level * (1 + 0.5 / runs), level + 0.6 * (1 - level))
