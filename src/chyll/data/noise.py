"""Estimate each column's sensor noise from the recordings themselves."""

from collections.abc import Sequence
from math import prod

import numpy as np

from chyll.data.driving import input_response
from chyll.data.trajectory import Trajectory, known_cells

_ORDER = 4
_MOST_ROWS = 200_000
_MEDIAN_TO_DEVIATION = 1.4826
FEWEST_LEVELS = 12  # a column with fewer distinct values is a mode, not a rounded measurement


def noise_deviations(
    runs: Sequence[Trajectory], responses: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """Fourth differences cancel smooth motion and keep white noise; their median ignores jumps.

    The `responses` to the inputs are first taken out. Unless they are given, they are fitted here.
    """
    share = max(_MOST_ROWS // len(runs), 4 * _ORDER)
    used = [k for k, run in enumerate(runs[: _MOST_ROWS // share]) if len(run) > _ORDER]
    if not used:
        return np.zeros(runs[0].x.shape[1])
    heads = [runs[k][:share] if len(runs[k]) > share else runs[k] for k in used]
    responses = [responses[k][: share - 1] for k in used] if responses else input_response(heads)
    t = np.concatenate([run.t for run in heads])
    x = np.concatenate(list(map(_undriven, heads, responses)))
    run_of = np.repeat(np.arange(len(heads)), list(map(len, heads)))
    known, values = np.concatenate(list(map(known_cells, heads))), np.vstack([r.x for r in heads])
    if known.all():
        white = _white(t, x, run_of)
    else:
        white = np.hstack([_white(t[k], x[k][:, [c]], run_of[k]) for c, k in enumerate(known.T)])
    rounding = [_rounding(column[read]) for column, read in zip(values.T, known.T, strict=True)]
    return np.maximum(white, rounding)


def _white(t: np.ndarray, x: np.ndarray, run_of: np.ndarray) -> np.ndarray:
    firsts = np.flatnonzero(run_of[:-_ORDER] == run_of[_ORDER:])
    if not len(firsts):
        return np.zeros(x.shape[1])
    return _MEDIAN_TO_DEVIATION * np.median(np.abs(_unit_differences(t, x, firsts)), axis=0)


def _undriven(run: Trajectory, response: np.ndarray) -> np.ndarray:
    if not response.any():
        return run.x
    driven = np.cumsum(response * np.diff(run.t)[:, None], axis=0)
    return np.vstack([run.x[:1], run.x[1:] - driven])


def _unit_differences(t: np.ndarray, x: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """Divided differences from the rows `firsts`, scaled so that white noise keeps its size."""
    times = [t[firsts + k] for k in range(_ORDER + 1)]
    span = times[-1] - times[0]
    weights = np.array([1 / prod((a - b) / span for b in times if b is not a) for a in times])
    weights /= np.linalg.norm(weights, axis=0)
    origin = x.take(firsts, axis=0)
    differences = np.zeros_like(origin)
    for k in range(1, _ORDER + 1):
        differences += weights[k, :, None] * (x.take(firsts + k, axis=0) - origin)
    return differences


def _rounding(column: np.ndarray) -> float:
    """A coarse sensor repeats its readings, so that most differences are zero and hide it."""
    if (column[1:] != column[:-1]).all():
        return 0.0
    gaps = np.diff(np.unique(column))
    if len(gaps) < FEWEST_LEVELS or np.median(gaps) > 1.5 * gaps.min():
        return 0.0
    return float(gaps.min() / np.sqrt(12))
