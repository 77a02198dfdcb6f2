"""Set runs aside, so that a model is chosen and scored on data that it was not fitted to."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from chyll.data.trajectory import Trajectory

_SHARE = 0.1
_LARGEST_SHARE = 0.5
_END_SHARE = 0.2
_HORIZON = 250  # steps
_MOST_WINDOWS = 100


def split(
    runs: Sequence[Trajectory], rng: np.random.Generator
) -> tuple[list[Trajectory], list[Trajectory]]:
    """The runs to train on and those held out: a tenth of the rows, in whole runs if possible."""
    if len(runs) == 1:
        cut = len(runs[0]) - max(2, round(_END_SHARE * len(runs[0])))
        return [runs[0][:cut]], [runs[0][cut:]]
    total = sum(map(len, runs))
    held: set[int] = set()
    rows = 0
    for index in map(int, rng.permutation(len(runs))):
        if rows >= _SHARE * total or (len(held) >= _MOST_WINDOWS and rows >= _HORIZON**2 / 2):
            break
        if rows + len(runs[index]) <= _LARGEST_SHARE * total:
            held.add(index)
            rows += len(runs[index])
    return [run for k, run in enumerate(runs) if k not in held], [runs[k] for k in sorted(held)]


def windows(runs: Sequence[Trajectory]) -> list[Trajectory]:
    """Long runs in pieces. Over thousands of steps, any model of a chaotic system scores alike."""
    pieces = []
    for run in runs:
        cuts = np.linspace(0, len(run) - 1, -(-(len(run) - 1) // _HORIZON) + 1).astype(int)
        pieces += [run[first : last + 1] for first, last in pairwise(cuts)]
    return pieces[:: -(-len(pieces) // _MOST_WINDOWS)]
