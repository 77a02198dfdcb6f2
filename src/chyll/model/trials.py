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
    """Held-out `runs`, with the times of their `jumps`, in the user's units.

    If they are few, `familiar` holds training runs too. `noise` is that of each recorded column.
    """

    runs: tuple[Trajectory, ...]
    jumps: list[list[float]]
    familiar: tuple[Trajectory, ...]
    noise: np.ndarray


def keep_trials(training: Marked, held_out: Marked, history: int) -> Trials:
    """A jump counts as lying midway between its rows."""
    columns, runs = held_out.recorded, holdout.windows(held_out.runs, history)
    familiar = holdout.windows(training.runs, history) if len(runs) < _ENOUGH_HELD_OUT else []
    return Trials(
        tuple(run.recorded(columns) for run in runs),
        [run.t[spans(run.jump)].mean(axis=1).tolist() for run in runs],
        tuple(run.recorded(columns) for run in familiar),
        held_out.noise[:columns],
    )


def cautious_level(level: float, runs: int) -> float:
    """The share of a few runs to cover, so that about `level` of new ones is covered.

    Conformal prediction asks for level * (1 + 1 / runs) if each run is hit or missed as a whole.
    A run's values are missed together only in part, so half that margin is taken.
    """
    return min(level * (1 + 0.5 / runs), level + 0.6 * (1 - level))
