"""The loss of each stage of training, as it went on."""

import numpy as np
from matplotlib.figure import Figure

from chyll.analysis.drawing import BLUE
from chyll.analysis.labels import label, write
from chyll.analysis.plots.layout import panels, remark_alone
from chyll.core.training.loop import UPDATES_PER_CALL
from chyll.model.model import Model, parts_of

Curves = list[tuple[str, list[float]]]

_MOST_STAGES = 15


def curves_of(model: Model) -> Curves:
    return [(stage, losses) for stage, losses in parts_of(model).curves.items() if losses]


def followed_curves(model: Model) -> Curves:
    """Those of the route that predictions follow. An automaton is learned without any."""
    return [
        (stage, losses)
        for stage, losses in curves_of(model)
        if model.route == ("direct" if stage == "direct" else "latent")
    ]


def draw_training(curves: Curves) -> Figure:
    if not curves:
        return remark_alone("This model's file holds no training curve.")
    figure, grid = panels(min(len(curves), _MOST_STAGES), height=2.3)
    for axes, (stage, losses) in zip(grid, curves, strict=False):
        updates = UPDATES_PER_CALL * np.arange(1, len(losses) + 1)
        axes.plot(updates, losses, ".-", color=BLUE, markersize=3)
        wide = max(losses) > 10 * min(losses) > 0
        axes.set(xlabel="updates", ylabel="loss", yscale="log" if wide else "linear")
        write(axes.title, label(stage))
    if len(grid) < len(curves):
        figure.supxlabel(f"The first {len(grid)} of {len(curves)} stages", size="medium")
    return figure
