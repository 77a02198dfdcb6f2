"""Estimate each column's sensor noise from the recordings themselves."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from chyll.data.driving import input_response
from chyll.data.trajectory import Trajectory

_ORDER = 4
_MOST_ROWS = 200_000
_MEDIAN_TO_DEVIATION = 1.4826
FEWEST_LEVELS = 12  # a column with fewer distinct values is a mode, not a rounded measurement


def noise_deviations(
    runs: Sequence[Trajectory], *, measured_on: Sequence[Trajectory] = ()
) -> np.ndarray:
    """Fourth differences cancel smooth motion and keep white noise; their median ignores jumps.

    The effect of inputs is first taken out, as the runs `measured_on` show it, or else these.
    """
    share = max(_MOST_ROWS // len(runs), 4 * _ORDER)

    def first_rows(runs: Sequence[Trajectory]) -> list[Trajectory]:
        return [run[:share] for run in runs[: _MOST_ROWS // share] if len(run) > _ORDER]

    if not (heads := first_rows(runs)):
        return np.zeros(runs[0].x.shape[1])
    responses = input_response(first_rows(measured_on) or heads)
    differences = np.concatenate(list(map(_unit_differences, map(_undriven, heads, responses))))
    white = _MEDIAN_TO_DEVIATION * np.median(np.abs(differences), axis=0)
    rounding = [_rounding(column) for column in np.concatenate([run.x for run in heads]).T]
    return np.maximum(white, rounding)


def _undriven(run: Trajectory, response: np.ndarray) -> Trajectory:
    driven = np.cumsum(response * np.diff(run.t)[:, None], axis=0)
    return Trajectory(run.t, np.vstack([run.x[:1], run.x[1:] - driven]))


def _unit_differences(run: Trajectory) -> np.ndarray:
    """Divided differences, scaled so that white noise passes through at its own size."""
    t = sliding_window_view(run.t, _ORDER + 1)
    gaps = (t[:, :, None] - t[:, None, :]) / (t[:, -1] - t[:, 0])[:, None, None]
    weights = 1 / (gaps + np.eye(_ORDER + 1)).prod(axis=2)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    x = sliding_window_view(run.x, _ORDER + 1, axis=0)
    return np.einsum("wk,wnk->wn", weights, x - x[..., :1])


def _rounding(column: np.ndarray) -> float:
    """A coarse sensor repeats its readings, so that most differences are zero and hide it."""
    gaps = np.diff(np.unique(column))
    if (column[1:] != column[:-1]).all():
        return 0.0
    if len(gaps) < FEWEST_LEVELS or np.median(gaps) > 1.5 * gaps.min():
        return 0.0
    return float(gaps.min() / np.sqrt(12))
