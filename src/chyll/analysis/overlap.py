"""Recognise runs that a model was trained on, by the states that its file keeps."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from chyll.data.trajectory import Trajectory
from chyll.model.model import Model, parts_of

_ROWS = 8  # in a row that must agree to the last bit; fewer could by chance, from a coarse sensor
_LEAST_STEP = 1e-4  # deviations. All runs may come to the same rest


def count_trained_on(model: Model, runs: Sequence[Trajectory]) -> int:
    """A lower bound, since of a large data set the model keeps only a part."""
    predictor = parts_of(model).predictor
    known = set(_fingerprints(parts_of(model).memory.x[:, : len(model.state_names)]).tolist())
    standard = (predictor.scaling.to_standard(run.x) for run in runs)
    return sum(not known.isdisjoint(_fingerprints(x).tolist()) for x in standard)


def _fingerprints(x: np.ndarray) -> np.ndarray:
    """A hash of each stretch of `_ROWS` rows that keeps moving."""
    if len(x) < _ROWS:
        return np.zeros(0, np.uint64)
    x = np.ascontiguousarray(x.clip(-1e30, 1e30), np.float32)
    weights = np.random.default_rng(0).integers(2**63, size=x.shape[1] + _ROWS, dtype=np.uint64) | 1
    rows = x.view(np.uint32) @ weights[_ROWS:]
    moves = np.abs(np.diff(x, axis=0)).max(axis=1) > _LEAST_STEP
    moving = sliding_window_view(moves, _ROWS - 1).all(axis=1)
    return (sliding_window_view(rows, _ROWS) @ weights[:_ROWS])[moving]
