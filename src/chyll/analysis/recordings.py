"""A picture of recorded runs with their jumps."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from chyll.analysis.drawing import BLUE, ORANGE, TIME
from chyll.analysis.labels import column_title, label, label_axes, run_title
from chyll.data.jumps import Jump
from chyll.data.origins import run_labels
from chyll.data.trajectory import Dataset

_MOST_RUNS = 3
_MOST_COLUMNS = 8
_MOST_ROWS = 3000


def jumps_on_data(data: Dataset, jumps: Sequence[Jump]) -> Figure:
    """The start of the first, a middle and the last run, side by side."""
    shown = sorted({(len(data) - 1) * k // (_MOST_RUNS - 1) for k in range(_MOST_RUNS)})
    names, labels = data.state_names[:_MOST_COLUMNS], run_labels(data)
    figure = Figure(figsize=(13, 1.2 + 1.7 * len(names)), layout="constrained")
    grid = figure.subplots(len(names), len(shown), sharex="col", sharey="row", squeeze=False)
    for index, panels in zip(shown, grid.T, strict=True):
        run = data[index][:_MOST_ROWS]
        inside = [jump for jump in jumps if jump.run == index and jump.stop < len(run)]
        for panel, values in zip(panels, run.x.T, strict=False):
            panel.plot(run.t, values, ".-", color=BLUE, markersize=2, linewidth=0.5)
            for _, start, stop in inside:
                rows = slice(start, stop + 1)
                panel.plot(run.t[rows], values[rows], "o-", color=ORANGE, markersize=4)
        cut = f", first {len(run)} rows" if len(run) < len(data[index]) else ""
        column_title(panels[0], run_title(data, labels[index], index, 0) + cut)
        panels[-1].set_xlabel(TIME)
    for name, panel in zip(names, grid[:, 0], strict=True):
        label_axes(panel, up=label(name, width=20))
    hidden = len(data.state_names) - len(names)
    figure.suptitle("Jumps in orange" + (f" ({hidden} more states not shown)" if hidden else ""))
    return figure
