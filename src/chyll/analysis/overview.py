"""One picture of a model: truth against prediction, and the same runs in the latent space."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from chyll.analysis.drawing import BLUE, TIME, path_with_jumps, principal_components, truth_line
from chyll.analysis.labels import label, label_axes
from chyll.data.jumps import find_jumps
from chyll.data.trajectory import Trajectory
from chyll.model.model import Model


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
        truth_line(panel, run.t, run.x[:, column], label="truth")
        panel.plot(run.t, predicted[:, column], color=BLUE, linewidth=1.2, label="predicted")
        label_axes(panel, up=label(labels[column], width=20))
    axes["first"].set_title("Predicted from the first state alone")
    axes["first"].legend(loc="upper right", ncols=2, frameon=False)
    axes["second"].set_xlabel(TIME)

    ends = np.array([(jump.start, jump.stop) for jump in find_jumps(runs) if jump.run == 0], int)
    path_with_jumps(axes["states"], run.x, ends, np.concatenate([other.x for other in runs]))
    axes["states"].set_title("State space: the path jumps")
    label_axes(axes["states"], *map(label, labels))
    axes["states"].legend(loc="upper right", frameon=False)

    codes = [model.encode(other.x) for other in runs]
    cloud = np.concatenate(codes)
    path, cloud = (z[:, ::-1] for z in principal_components([codes[0], cloud], cloud))
    path_with_jumps(axes["latent"], path, ends, cloud)
    axes["latent"].set(xticklabels=[], yticklabels=[], zticklabels=[])
    axes["latent"].set_title("Latent space: the jumps are glued")
    axes["latent"].set_xlabel("three principal components")
    return figure
