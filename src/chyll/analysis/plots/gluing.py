"""The three diagnostics of the gluing."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from chyll.analysis.drawing import BLUE, ORANGE
from chyll.analysis.gluing import Gluing
from chyll.analysis.plots.layout import AHEAD, panels, remark

_TINY = 1e-6


def draw_gluing(gluing: Gluing) -> Figure:
    figure, (gaps, stretch, drift) = panels(3)
    gaps.set_title("Gap across a jump")
    if gluing.gaps:
        _shares(gaps, {"states": gluing.unglued_gaps, "latent": gluing.relative_gaps})
        gaps.set(xlabel="gap (ordinary steps)", ylabel="share of jumps below")
    else:
        remark(gaps, "No jumps were found.")
    values = np.array(gluing.singular_values)
    _shares(stretch, {"largest": values[:, 0], "smallest": values[:, -1]})
    stretch.set(title="Stretch of the encoder", xlabel="singular value")
    stretch.set_ylabel("share of states below")
    _drift(drift, gluing)
    for axes in (gaps, stretch, drift):
        if axes.lines:
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=2, frameon=False)
    return figure


def _shares(axes: Axes, samples: dict[str, Any]) -> None:
    """Cumulative, so that a few bad cases show as well as the many good ones."""
    axes.axvline(1, color="black", linewidth=0.8)
    for (name, values), colour, style in zip(
        samples.items(), (ORANGE, BLUE), ("--", "-"), strict=True
    ):
        axes.ecdf(np.clip(values, _TINY, 1 / _TINY), color=colour, linestyle=style, label=name)
    axes.set(xscale="log", ylim=(-0.03, 1.03))
    # Over less than a few decades, the minor ticks would get labels that run into each other.
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, 0.09), max(high, 11))


def _drift(axes: Axes, gluing: Gluing) -> None:
    worst, median = (np.maximum(values, _TINY) for values in (gluing.worst_drift, gluing.drift))
    axes.plot(gluing.times, worst, "--", color=ORANGE, label="worst")
    axes.plot(gluing.times, median, color=BLUE, label="median")
    axes.set(title="Distance from the manifold", xlabel=AHEAD, yscale="log")
    axes.set_ylabel("latent distance")
