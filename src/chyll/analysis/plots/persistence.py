"""Persistence diagrams of the latent cloud: the paper's Figure 8a."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from chyll.analysis.drawing import BLUE, GREEN, ORANGE
from chyll.analysis.plots.layout import key, panels
from chyll.analysis.topology import Topology

_KINDS = (("pieces (H0)", BLUE, "o"), ("loops (H1)", ORANGE, "^"), ("voids (H2)", GREEN, "s"))


def draw_persistence(topology: Topology) -> Figure:
    figure, grid = panels(len(topology.diagrams), height=4.3)
    ends = np.array([-0.04, 1.06]) * topology.reach
    entries: dict[str, Artist] = {}
    for axes, (field, diagrams) in zip(grid, topology.diagrams.items(), strict=True):
        for (kind, colour, marker), diagram in zip(_KINDS, diagrams, strict=True):
            points = np.reshape(diagram, (-1, 2)).T
            entries[kind] = axes.plot(*points, marker, color=colour, markersize=5, alpha=0.7)[0]
        axes.plot(ends, ends, color="black", linewidth=0.8)
        entries["too brief to count"] = axes.fill_between(
            ends, ends, ends + topology.threshold, color="0.9", linewidth=0
        )
        entries["never dies"] = axes.axhline(topology.reach, color="0.4", ls=":", linewidth=1)
        axes.set(xlim=ends, ylim=ends, aspect="equal")
        axes.set(xlabel="birth (latent distance)", ylabel="death (latent distance)")
        axes.set_title(f"Over Z/{field}: {topology.betti[field] or 'unclear'}")
    key(figure, entries, columns=5)
    return figure
