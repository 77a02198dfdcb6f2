"""A bounded share of a data set, carried into a model's latent space."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from chyll.core.batching import in_batches
from chyll.core.simulator import follow, internal
from chyll.data.arrays import as_dataset, with_columns
from chyll.data.jumps import spans
from chyll.data.marked import MarkedRun, mark
from chyll.data.trajectory import Trajectory
from chyll.latent.latent import Latent
from chyll.model.model import Model, parts_of
from chyll.scoring.forecasting import long_enough

_MOST_ROWS = 200_000
_MOST_VALUES = 1_200_000  # over all columns, and all the rows of history that each state needs
_MOST_PIECES = 1000
_PIECE = 1000  # rows


@dataclass(frozen=True, eq=False)
class Encoded:
    """A stretch of a run, with its full `states` in standard units and their `codes`.

    `smooth` flags the ordinary steps, and `jumps` holds the rows (before, after) of each jump.
    """

    t: np.ndarray
    u: np.ndarray
    states: np.ndarray
    codes: np.ndarray
    smooth: np.ndarray
    jumps: np.ndarray


def encode_runs(model: Model, data: Any, t: Any, u: Any) -> list[Encoded]:
    latent = parts_of(model).latent
    data = with_columns(as_dataset(data, t, u), model.state_names, model.input_names)
    runs = long_enough(data, model.history)
    most_rows = min(_MOST_ROWS, _MOST_VALUES // (len(model.state_names) * model.history))
    pieces = _some_pieces(runs, model.history, max(most_rows, _PIECE))
    angles = parts_of(model).predictor.angles
    marked = mark(pieces, kinks=model.history > 1, angles=angles.columns.tolist()).runs
    states = _full_states(model, marked)
    codes = in_batches(Latent.init, latent, states)
    cuts = np.cumsum([len(run) - model.history + 1 for run in marked])[:-1]
    parts = zip(marked, np.split(states, cuts), np.split(codes, cuts), strict=True)
    return [_encoded(model, *part) for part in parts]


def latent_paths(model: Model, runs: list[Encoded], t: np.ndarray, u: np.ndarray) -> np.ndarray:
    """The latent flow (runs, times, m) from each run's first code, through the times `t`."""
    fitted, starts = parts_of(model), np.array([run.states[0] for run in runs])
    intervals = np.tile(np.diff(t) / fitted.predictor.scaling.time_unit, (len(runs), 1))
    later = follow(fitted.latent, starts, intervals, fitted.predictor.inputs(u), shown=internal)
    return np.hstack([np.array([run.codes[:1] for run in runs]), later])


def _some_pieces(runs: list[Trajectory], history: int, most_rows: int) -> list[Trajectory]:
    """Drawn at random, since a regular choice could keep to one phase of a repeated experiment."""
    places = [
        (run, first) for run in runs for first in range(0, len(run) - history, _PIECE - history)
    ]
    order = np.random.default_rng(0).permutation(len(places))[:_MOST_PIECES]
    rows = np.cumsum([min(len(places[k][0]) - places[k][1], _PIECE) for k in order])
    chosen = [places[k] for k in np.sort(order[rows <= most_rows])]
    return [run[first : first + _PIECE] for run, first in chosen]


def _full_states(model: Model, runs: list[MarkedRun]) -> np.ndarray:
    """At each row that has enough history, as a forecast from that row would estimate it."""
    windows = []
    for run in runs:
        rows = np.arange(len(run) - model.history + 1)[:, None] + np.arange(model.history)
        windows.append((run.t[rows], run.x[rows], run.u[rows[:, :-1]]))
    return parts_of(model).predictor.starts(*map(np.concatenate, zip(*windows, strict=True)))


def _encoded(model: Model, run: MarkedRun, states: np.ndarray, codes: np.ndarray) -> Encoded:
    run, angles = run[model.history - 1 :], parts_of(model).predictor.angles
    leaps = np.abs(np.diff(angles.wrap(run.x), axis=0)) > angles.period / 2
    jump = (run.jump | (leaps & angles.wraps).any(axis=1)) & ~run.broken
    return Encoded(run.t, run.u, states, codes, ~jump & ~run.broken, spans(jump))
