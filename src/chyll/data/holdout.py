"""Set runs aside, so that a model is chosen and scored on data that it was not fitted to."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from chyll.data.marked import Marked, MarkedRun
from chyll.data.trajectory import Trajectory

Run = TypeVar("Run", Trajectory, MarkedRun)

HORIZON = 250  # steps

_SHARE = 0.1
_LARGEST_SHARE = 0.5
_END_SHARE = 0.2
_LONG_GAP = 30  # median steps
_MOST_WINDOWS = 100
_ENOUGH_WINDOWS = 48
_LONG_RUNS, _LONGEST = 10, 10_000  # and the steps in each


def split(
    runs: Sequence[Run], rng: np.random.Generator, history: int = 1
) -> tuple[list[Run], list[Run]]:
    """The runs to train on and those held out: a tenth of the rows, in whole runs if possible."""
    if len(runs) == 1:
        cut = len(runs[0]) - max(history + 1, round(_END_SHARE * len(runs[0])))
        return [runs[0][:cut]], [runs[0][cut:]]
    total = sum(map(len, runs))
    held: set[int] = set()
    rows = 0
    for index in map(int, rng.permutation(len(runs))):
        if rows >= _SHARE * total or (len(held) >= _MOST_WINDOWS and rows >= HORIZON**2 / 2):
            break
        if rows + len(runs[index]) <= _LARGEST_SHARE * total:
            held.add(index)
            rows += len(runs[index])
    training = [run for k, run in enumerate(runs) if k not in held]
    held_out = [runs[k] for k in sorted(held)]
    if rows < min(_SHARE * total / 3, HORIZON):  # only scraps could be spared
        longest = max(training, key=len)
        start, end = split([longest], rng, history)
        return [run for run in training if run is not longest] + start, held_out + end
    return training, held_out


def windows(runs: Sequence[Run], history: int = 1) -> list[Run]:
    """Long runs in pieces. Over thousands of steps, any model of a chaotic system scores alike."""
    pieces = []
    whole = [piece for run in runs for piece in _between_gaps(run) if len(piece) > history]
    for run in whole or [run[: history + 1] for run in runs]:
        count = -(-(len(run) - history) // HORIZON)
        cuts = np.linspace(history - 1, len(run) - 1, count + 1).astype(int)
        pieces += [run[first - history + 1 : last + 1] for first, last in pairwise(cuts)]
    return pieces[:: -(-len(pieces) // _MOST_WINDOWS)]


def long_runs(runs: Sequence[Run], history: int, staggered: bool = False) -> list[Run]:
    """A few runs, as whole as time allows. If `staggered`, fewer are repeated from later rows."""
    whole = [piece for run in runs for piece in _between_gaps(run) if len(piece) > history]
    whole = sorted(whole, key=len, reverse=True)[:_LONG_RUNS]
    copies = max(_LONG_RUNS // max(len(whole), 1) * staggered, 1)
    firsts = [(run, (len(run) - history) * k // copies) for run in whole for k in range(copies)]
    return [run[first : first + history + _LONGEST] for run, first in firsts]


def _between_gaps(run: Run) -> list[Run]:
    steps: np.ndarray = np.diff(run.t)
    cuts = [0, *(np.flatnonzero(steps > _LONG_GAP * np.median(steps)) + 1).tolist(), len(run)]
    return [run[first:last] for first, last in pairwise(cuts)]


def fair_trials(marked: Marked, history: int, enough: int = _ENOUGH_WINDOWS) -> list[Trajectory]:
    """Windows enough to choose between models by, even from one short run.

    One that starts in a glitch could outweigh all others. Such are left out, unless they are usual.
    """
    pieces = windows(marked.runs, history)
    copies = -(-enough // len(pieces))
    every = [
        piece[(len(piece) - history) * copy // (2 * copies) :]
        for piece in pieces
        for copy in range(copies)
    ]
    sound = [piece for piece in every if not piece.broken[:history].any()]
    return [
        own.recorded(marked.recorded) for own in (sound if 2 * len(sound) > len(every) else every)
    ]
