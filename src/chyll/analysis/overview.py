"""One picture of a model: truth against prediction, and the same runs in the latent space."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from chyll.data.jumps import find_jumps
from chyll.data.trajectory import Trajectory
from chyll.model.model import Model

_COLOURS = ("#0072b2", "#d55e00", "#009e73")
_GREY = "0.78"


def overview(model: Model, runs: Sequence[Trajectory], labels: Sequence[str]) -> Figure:
    """For a model of two states. The first run is followed; the rest show the space around it."""
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    axes = figure.subplot_mosaic(
        [["first", "states", "latent"], ["second", "states", "latent"]],
        width_ratios=[1.5, 1, 1.1],
        per_subplot_kw={"latent": {"projection": "3d", "computed_zorder": False}},
    )
    run = runs[0]
    predicted = model.predict(run.x[0], run.t)
    for column, panel in enumerate((axes["first"], axes["second"])):
        panel.plot(run.t, run.x[:, column], color=_GREY, linewidth=4, label="truth")
        panel.plot(run.t, predicted[:, column], color=_COLOURS[0], linewidth=1.2, label="predicted")
        panel.set_ylabel(labels[column], parse_math=False)
    axes["first"].set_title("Predicted from the first state alone")
    axes["first"].legend(loc="upper right", ncols=2, frameon=False)
    axes["second"].set_xlabel("time (s)")

    ends = np.array([(jump.start, jump.stop) for jump in find_jumps(runs) if jump.run == 0], int)
    _portrait(axes["states"], [other.x for other in runs], ends)
    axes["states"].set_title("State space: the path jumps")
    axes["states"].set_xlabel(labels[0], parse_math=False)
    axes["states"].set_ylabel(labels[1], parse_math=False)
    axes["states"].legend(loc="upper right", frameon=False)

    codes = [model.encode(other.x) for other in runs]
    cloud = np.concatenate(codes)
    directions = np.linalg.eigh(np.cov(cloud.T))[1][:, -3:]
    _portrait(axes["latent"], [(z - cloud.mean(axis=0)) @ directions for z in codes], ends)
    axes["latent"].set(xticklabels=[], yticklabels=[], zticklabels=[])
    axes["latent"].set_title("Latent space: the jumps are glued")
    axes["latent"].set_xlabel("three principal components")
    return figure


def _portrait(axes: Axes, paths: list[np.ndarray], ends: np.ndarray) -> None:
    followed = paths[0]
    axes.plot(*np.concatenate(paths[1:]).T, ".", color=_GREY, markersize=1)
    for piece in np.split(followed, ends.reshape(-1, 2)[:, 1]):
        axes.plot(*piece.T, color=_COLOURS[0], linewidth=1.2)
    for index, jump in enumerate(ends):
        label = None if index else "jump"
        axes.plot(*followed[jump].T, "o-", color=_COLOURS[1], markersize=3, label=label)
