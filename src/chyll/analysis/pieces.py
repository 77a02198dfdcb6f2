"""Choose a bounded number of stretches to predict, from recordings of any size."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from chyll.data.trajectory import Trajectory
from chyll.errors import InputError
from chyll.scoring.forecasting import long_enough

Item = TypeVar("Item")

_ALWAYS_WHOLE = 1000  # steps
_SHORTEST_CUT, _LONGEST_CUT = 250, 2000
_WANTED = 20
_FEWEST, _MOST = 10, 200
_MOST_NUMBERS = 400_000
_LONG_GAP = 100  # of the model's sample steps


class Piece(NamedTuple):
    """The rows from `first` up to `stop` of a `run`, with those that a forecast starts from."""

    run: int
    first: int
    stop: int


def choose_pieces(runs: Sequence[Trajectory], history: int, sample_step: float) -> list[Piece]:
    """Whole runs where possible. Long ones are cut, since one start alone says little."""
    long_enough(runs, history)
    unbroken = [
        piece
        for index, run in enumerate(runs)
        for piece in _between_gaps(index, run, _LONG_GAP * sample_step)
        if piece.stop - piece.first > history
    ]
    if not unbroken:
        raise InputError(
            f"The rows are over {_LONG_GAP} times as far apart as the {sample_step:.3g} s that the "
            "model learned from. Are the times in seconds? Give their unit with --time-unit."
        )
    rows = sum(piece.stop - piece.first for piece in unbroken)
    steps = int(np.clip(rows // _WANTED, _SHORTEST_CUT, _LONGEST_CUT))
    pieces = [part for piece in unbroken for part in _cut(piece, history, steps)]
    affordable = _MOST_NUMBERS * len(pieces) // (rows * runs[0].x.shape[1])
    return spread(pieces, int(np.clip(affordable, _FEWEST, _MOST)))


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """At most `most`, evenly from first to last."""
    places = np.linspace(0, len(items) - 1, min(most, len(items)))
    return [items[place] for place in places.round().astype(int)]


def _between_gaps(index: int, run: Trajectory, longest: float) -> list[Piece]:
    cuts = [0, *(np.flatnonzero(np.diff(run.t) > longest) + 1).tolist(), len(run)]
    return [Piece(index, first, stop) for first, stop in pairwise(cuts)]


def _cut(piece: Piece, history: int, steps: int) -> list[Piece]:
    length = piece.stop - piece.first - history
    if length <= max(steps, _ALWAYS_WHOLE):
        return [piece]
    starts = piece.first + np.linspace(0, length, -(-length // steps) + 1).astype(int)
    return [Piece(piece.run, a, b + history) for a, b in pairwise(starts.tolist())]
