"""Several methods' predictions of one run, over the truth: the paper's Figures 4 to 7 and 19."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from chyll.analysis.drawing import COLOURS, TIME, around, truth_line
from chyll.analysis.labels import label, label_axes, legend
from chyll.data.trajectory import Trajectory

Paths = Mapping[str, np.ndarray]

_MARGIN = 0.3  # of the truth's range; a path that runs away leaves the picture


def time_series(run: Trajectory, groups: Sequence[Paths], names: Sequence[str]) -> Figure:
    """A panel for each of the `names`, which label the first states, and a row for each group."""
    labels = [(TIME, name) for name in names]
    return _overlay(run, groups, labels, lambda x, k: (run.t - run.t[0], x[:, k]))


def phase_portraits(run: Trajectory, groups: Sequence[Paths], names: Sequence[str]) -> Figure:
    """For states that are coordinates followed by their rates."""
    half = len(names) // 2
    labels = list(zip(names[:half], names[half:], strict=True))
    return _overlay(run, groups, labels, lambda x, k: (x[:, k], x[:, half + k]))


def _overlay(
    run: Trajectory,
    groups: Sequence[Paths],
    labels: Sequence[tuple[str, str]],
    curve: Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]],
) -> Figure:
    figure = Figure(figsize=(12, 2.6 * len(groups)), layout="constrained")
    rows = figure.subplots(len(groups), len(labels), squeeze=False, sharex="col", sharey="col")
    for row, paths in zip(rows, groups, strict=True):
        for index, (axes, (across, up)) in enumerate(zip(row, labels, strict=True)):
            truth_line(axes, *curve(run.x, index))
            for colour, path in zip(COLOURS, paths.values(), strict=False):
                axes.plot(*curve(path, index), color=colour, linewidth=1)
            label_axes(axes, up=label(up))
            label_axes(rows[-1, index], across=label(across))
        lines = row[-1].get_lines()
        entries = [label(name, width=40) for name in ("Truth", *paths)][: len(lines)]
        legend(row[-1], lines, entries, loc="upper left", bbox_to_anchor=(1, 1))
    for index, axes in enumerate(rows[0]):
        truth = curve(run.x, index)
        axes.set(xlim=around(truth[0], _MARGIN / 3), ylim=around(truth[1], _MARGIN))
    return figure
