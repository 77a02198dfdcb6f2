"""A run's states beside its latent codes: the paper's Figures 8b to 10 and 12 to 18."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from chyll.analysis.drawing import (
    BLUE,
    ORANGE,
    TIME,
    around,
    principal_components,
    room_for,
    truth_line,
)
from chyll.analysis.encoding import Encoded, encode_runs, latent_paths
from chyll.analysis.labels import label, label_axes
from chyll.analysis.pieces import spread
from chyll.analysis.plots.layout import broken, key, new_figure
from chyll.analysis.study import Study

_MOST_STATES = 3
_MOST_RUNS = 40
_MOST_JUMPS = 8  # past which the run that is followed is cut short


def draw_latent(study: Study) -> Figure:
    runs = encode_runs(study.model, spread(study.runs, _MOST_RUNS), None, None)
    run = _followed(runs)
    rows = run.jumps[_MOST_JUMPS, 0] + 1 if len(run.jumps) > _MOST_JUMPS else len(run.t)
    jumps, t = run.jumps[:_MOST_JUMPS], run.t[:rows] - run.t[0]
    codes = np.concatenate([other.codes for other in runs])
    (flow,) = latent_paths(study.model, [run], run.t, run.u[None, : len(run.t) - 1])
    paths = [codes, run.codes[:rows], flow[:rows]]
    cloud, encoded, flowed = principal_components(paths, codes)
    cloud = broken(cloud, np.cumsum([len(other.t) for other in runs]))

    figure = new_figure(8)
    grid = figure.add_gridspec(2, 2, height_ratios=[1.1, 1])
    left, right, below = map(figure.add_subfigure, (grid[0, 0], grid[0, 1], grid[1, :]))
    states = _leaping(run, len(study.names))
    x = study.fitted.predictor.to_user(run.states[:rows])
    for axes, state in zip(_stack(left, len(states), "States", t[jumps]), states, strict=True):
        truth_line(axes, t, x[:, state], color="0.62", linewidth=2)
        label_axes(axes, up=label(study.names[state], width=36 // len(states)))
    for k, axes in enumerate(_stack(right, cloud.shape[1], "Latent codes", t[jumps])):
        entries = _paths(axes, np.c_[t, encoded[:, k]], np.c_[t, flowed[:, k]])
        axes.set(ylabel=_component(k), ylim=room_for(encoded[:, k], flowed[:, k]))
    _projections(below, cloud, encoded, flowed, jumps)
    entries["other runs"] = Line2D([], [], color="0.85", linewidth=0.8)
    if len(jumps):
        entries["recorded jump"] = Line2D([], [], color=ORANGE, marker="o", markersize=4, lw=0.8)
    key(figure, entries)
    return figure


def _followed(runs: list[Encoded]) -> Encoded:
    """The longest of those with the usual number of jumps."""
    jumping = [run for run in runs if len(run.jumps)] or runs
    usual = np.median([len(run.jumps) for run in jumping])
    return min(jumping, key=lambda run: (abs(len(run.jumps) - usual), -len(run.t)))


def _leaping(run: Encoded, size: int) -> np.ndarray:
    """The recorded columns that take the largest steps."""
    largest = np.abs(np.diff(run.states[:, :size], axis=0)).max(axis=0)
    return np.sort(np.argsort(-largest)[:_MOST_STATES])


def _stack(part: SubFigure, count: int, title: str, jump_times: np.ndarray) -> list[Axes]:
    column = part.subplots(count, sharex=True, squeeze=False)[:, 0]
    for axes in column:
        for time in jump_times.mean(axis=1):
            axes.axvline(time, color=ORANGE, linewidth=0.8)
    column[0].set_title(title)
    column[-1].set_xlabel(TIME)
    return list(column)


def _paths(axes: Axes, encoded: np.ndarray, flowed: np.ndarray) -> dict[str, Artist]:
    return {
        "recorded": truth_line(axes, *encoded.T, color="0.62", linewidth=3),
        "latent flow from the start": axes.plot(*flowed.T, color=BLUE, linewidth=1.1)[0],
    }


def _projections(
    part: SubFigure, cloud: np.ndarray, encoded: np.ndarray, flowed: np.ndarray, jumps: np.ndarray
) -> None:
    views = [[0, 1], [0, 2], [1, 2]] if cloud.shape[1] > 2 else [[0, 1]]
    part.suptitle("Latent codes in projection")
    for axes, view in zip(part.subplots(1, len(views), squeeze=False)[0], views, strict=True):
        axes.plot(*cloud[:, view].T, color="0.85", linewidth=0.6)
        _paths(axes, encoded[:, view], flowed[:, view])
        axes.plot(*encoded[jumps][..., view].T, "o-", color=ORANGE, markersize=4, linewidth=0.8)
        axes.set(xlabel=_component(view[0]), xlim=around(cloud[:, view[0]], 0.08))
        axes.set(ylabel=_component(view[1]), ylim=around(cloud[:, view[1]], 0.08))


def _component(index: int) -> str:
    return f"component {index + 1}"
