"""Error against horizon, beside the rivals."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from chyll.analysis.drawing import BLUE, COLOURS, GREEN, ORANGE
from chyll.analysis.plots.layout import AHEAD, key, new_figure
from chyll.analysis.study import Study
from chyll.analysis.trust import SHARE, TOLERANCE, Growth
from chyll.scoring.evaluation import rival_name

_RIVALS = {
    "mean": (GREEN, ":"),
    "nearest_increment": (ORANGE, "--"),
    "last_value": (COLOURS[4], ":"),
    "linear": (COLOURS[3], "-."),
}
_FLOOR, _CEILING = 1e-7, 1e3  # below is rounding, and above a prediction that ran away


def draw_horizon(study: Study) -> Figure:
    figure = new_figure(4)
    axes = figure.subplots()
    entries = {"chyll": _curve(axes, study.growth, BLUE, "-")}
    for name, growth in study.rival_growth.items():
        entries[rival_name(name)] = _curve(axes, growth, *_RIVALS[name])
    entries["tolerance"] = axes.axhline(TOLERANCE, color="black", linewidth=0.8)
    if trusted := study.growth.trusted.min():
        entries["trusted"] = axes.axvspan(0, trusted, color=BLUE, alpha=0.08, linewidth=0)
    axes.set(xlim=(0, study.growth.ends[-1]), yscale="log", xlabel=AHEAD)
    axes.set_ylabel(f"{100 * SHARE:.0f}th percentile of the error\n(standard deviations)")
    axes.grid(color="0.92")
    key(figure, entries, columns=4)
    return figure


def _curve(axes: Axes, growth: Growth, colour: str, style: str) -> Artist:
    worst = growth.worst.clip(_FLOOR, _CEILING)
    steps = np.r_[0, growth.ends], np.r_[worst[0], worst]
    return axes.step(*steps, color=colour, linestyle=style, linewidth=1.8)[0]
