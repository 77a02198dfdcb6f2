"""The recorded runs that a model keeps, so that it can say how far it may be off."""

from dataclasses import dataclass

import numpy as np

from chyll.data import holdout
from chyll.data.jumps import spans
from chyll.data.marked import Marked
from chyll.data.trajectory import Trajectory

_ENOUGH_HELD_OUT = 60
_PARTS = 5


@dataclass(frozen=True, eq=False)
class Trials:
    """`runs` with the times of their `jumps`, and each column's `noise`, in the user's units.

    The first `held_out` were not trained on. Twenty of those fix a 90% quantile only to about 6
    points of coverage, so where they are few, training runs follow.

    A model that was fitted on the free run has an `optimism`: how many times larger its misses
    should be on new runs. Long runs follow for it, on which its errors level off, unless it
    `drifts`.
    """

    runs: tuple[Trajectory, ...]
    jumps: list[list[float]]
    held_out: int
    noise: np.ndarray
    optimism: float | None = None
    drifts: bool = False

    @property
    def growth(self) -> tuple[int, int]:
        """The least and the greatest power of the time by which errors grow after these runs."""
        return (1, 1) if self.drifts else (0, 1) if self.optimism else (1, 2)

    def inflation(self, misses: np.ndarray, run: np.ndarray) -> np.ndarray:
        """A factor for each of the `misses`, which gives training runs those of held-out ones.

        Few runs do fix the general size of the errors. `run` says where each miss is from.
        """
        new = run < self.held_out
        if self.optimism:  # two records' drifts add up: the one that was fitted, and the new one
            return np.full(len(run), self.optimism * np.sqrt(1 + self.drifts))
        if new.all() or not new.any():
            return np.ones(len(run))
        sizes = np.log(misses)
        return np.where(new, 1, max(1, np.exp(sizes[new].mean() - sizes[~new].mean())))


def keep_trials(
    training: Marked,
    held_out: Marked,
    history: int,
    optimism: float | None = None,
    drifts: bool = False,
) -> Trials:
    """A jump counts as lying midway between its rows.

    A fit takes up the mean drift of its record, so only parts of that show how a new one may drift.
    """
    columns, new = held_out.recorded, holdout.windows(held_out.runs, history)
    runs = new + (holdout.windows(training.runs, history) if len(new) < _ENOUGH_HELD_OUT else [])
    if optimism:
        every = held_out.runs + training.runs
        longest = history + sum(map(len, every)) // (_PARTS if drifts else 1)
        runs = new + [run[:longest] for run in holdout.long_runs(every, history, staggered=True)]
    return Trials(
        tuple(run.recorded(columns) for run in runs),
        [run.t[spans(run.jump)].mean(axis=1).tolist() for run in runs],
        len(new),
        held_out.noise[:columns],
        optimism,
        drifts,
    )


def cautious_level(level: float, runs: int) -> float:
    """The share of a few runs to cover, so that about `level` of new ones is covered.

    Conformal prediction asks for level * (1 + 1 / runs) if each run is hit or missed as a whole.
    A run's values are missed together only in part, so half that margin is taken.
    """
    return min(level * (1 + 0.5 / runs), level + 0.6 * (1 - level))
