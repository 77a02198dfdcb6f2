"""Recorded runs with the stretches that a model cannot explain, over the evidence for them."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from chyll.analysis.anomalies import Checked
from chyll.analysis.drawing import BLUE, ORANGE, TIME
from chyll.analysis.labels import column_title, label, label_axes, run_title
from chyll.analysis.plots.layout import key, new_figure
from chyll.data.origins import run_labels
from chyll.data.trajectory import known_cells
from chyll.wording import counted

_MOST_RUNS, _MOST_COLUMNS, _MOST_ROWS = 3, 6, 3000
_SHADE = 0.3


def draw_anomalies(checked: Checked) -> Figure:
    """The runs with the most evidence. A long one is cut to the rows around its peak."""
    data, names = checked.data, checked.data.state_names[:_MOST_COLUMNS]
    weights = [(np.sum(own > 1), own.max()) for own in checked.evidence]
    shown = sorted(sorted(range(len(data)), key=weights.__getitem__, reverse=True)[:_MOST_RUNS])
    labels = run_labels(data)
    figure = new_figure(1.2 + 1.5 * (len(names) + 1))
    grid = figure.subplots(len(names) + 1, len(shown), sharex="col", sharey="row", squeeze=False)
    for index, panels in zip(shown, grid.T, strict=True):
        run, evidence = data[index], checked.evidence[index]
        first = max(min(int(evidence.argmax()) - _MOST_ROWS // 2, len(run) - _MOST_ROWS), 0)
        rows = slice(first, first + _MOST_ROWS)
        t, x = run.t, np.where(known_cells(run), run.x, np.nan)
        for panel, values in zip(panels[:-1], x.T, strict=False):
            panel.plot(t[rows], values[rows], ".-", color=BLUE, markersize=1.5, linewidth=0.6)
        panels[-1].plot(t[rows], evidence[rows], color="0.2", linewidth=0.8)
        panels[-1].axhline(1, color="0.2", linestyle="--", linewidth=0.8)
        for start, stop in checked.stretches[index].clip(first, first + _MOST_ROWS):
            for panel in panels if stop > start else ():
                panel.axvspan(t[max(start - 1, first)], t[stop - 1], color=ORANGE, alpha=_SHADE)
        part = "Part of " * (len(run) > _MOST_ROWS)
        column_title(panels[0], part + run_title(data, labels[index], index, 0))
        panels[-1].set(xlabel=TIME, ylim=(0, 1.6))
    for name, panel in zip(names, grid[:, 0], strict=False):
        label_axes(panel, up=label(name, width=16))
    grid[-1, 0].set_ylabel("evidence")
    entries = {
        "recorded": Line2D([], [], color=BLUE),
        "not explained": Patch(color=ORANGE, alpha=_SHADE),
        "threshold": Line2D([], [], color="0.2", linestyle="--"),
    }
    key(figure, entries)
    notes = [f"The {len(shown)} least usual of {len(data)} runs"] * (len(shown) < len(data))
    if unseen := len(data.state_names) - len(names):
        notes.append(f"{counted(unseen, 'more state')} not shown")
    figure.supxlabel("; ".join(notes), size="medium")
    return figure
