"""A run in the colours of its modes, and the graph of those modes."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from chyll.analysis.drawing import COLOURS, around
from chyll.analysis.labels import label, label_axes, write
from chyll.analysis.plots.layout import AHEAD, key, new_figure, remark_alone
from chyll.analysis.study import Study
from chyll.automaton.modes import Edge
from chyll.automaton.piecewise import Piecewise
from chyll.automaton.written import Written
from chyll.model.modes import edge_ends, mode_names, mode_numbers
from chyll.model.predictor import Predictor

ONE_MODE = "This model has a single mode."
NO_MODES = "This model has no automaton, and so no modes."

_MOST_STATES = 3
_MOST_ROWS = 1000
_PALETTE = [*COLOURS, "0.25", *colormaps["tab20b"](np.arange(1, 20, 2))]
_KINDS = {"switch": "-", "with a reset": "--", "by a timer": ":"}


def why_no_modes(study: Study) -> str:
    names = mode_names(study.fitted.predictor)
    return "" if names[1:] else ONE_MODE if names else NO_MODES


def draw_modes(study: Study) -> Figure:
    predictor = study.fitted.predictor
    if why_no_modes(study):
        return remark_alone(why_no_modes(study))
    case = study.examples.get("Median") or study.cases[0]
    run, shown = case.truth[:_MOST_ROWS], range(min(len(study.names), _MOST_STATES))
    names, edges = mode_names(predictor), _edges(predictor)
    colours = [_PALETTE[k % len(_PALETTE)] for k in range(len(names))]
    steps = [colours[k] for k in mode_numbers(predictor, run)[1:]]
    figure = new_figure(4.6)
    grid = figure.add_gridspec(len(shown), 2, width_ratios=[1.5, 1])
    for state in shown:
        axes, points = figure.add_subplot(grid[state, 0]), np.c_[run.t - run.t[0], run.x[:, state]]
        lines = np.stack([points[:-1], points[1:]], axis=1)
        axes.add_collection(LineCollection(list(lines), colors=steps, lw=2, capstyle="round"))
        axes.set(xlim=around(points[:, 0], 0.02), ylim=around(points[:, 1], 0.06))
        axes.locator_params("x", nbins=5)
        axes.tick_params(labelbottom=state == shown[-1])
        label_axes(axes, up=label(study.names[state], width=20))
        write(axes.title, "" if state else f"Recorded: {case.name}")
    axes.set_xlabel(AHEAD)
    _graph(figure.add_subplot(grid[:, 1]), edges, colours)
    entries = {
        f"{k + 1}: {label(name, width=20)}": Line2D([], [], color=colours[k], lw=4)
        for k, name in enumerate(names)
    }
    kinds = [kind for kind in _KINDS if any(kind in edge for edge in edges)]
    entries |= {kind: Line2D([], [], color="0.3", ls=_KINDS[kind]) for kind in kinds}
    key(figure, entries, columns=6)
    return figure


def _edges(predictor: Predictor) -> set[tuple[int, int, str]]:
    """Regions are joined where one switch lies between them."""
    if isinstance(automaton := predictor.automaton, Piecewise):
        regions = np.asarray(automaton.regions)
        pairs = np.argwhere(np.abs(regions[:, None] - regions).sum(axis=2) == 1)
        return {(source, target, "switch") for source, target in pairs.tolist()}
    if isinstance(automaton, Written):
        edges = zip(*edge_ends(predictor).tolist(), automaton.system.edges, strict=True)
        return {
            (source, target, "with a reset" if own.reset else "switch")
            for source, target, own in edges
        }
    return {(own.source, own.target, _kind(own)) for own in automaton.edges} if automaton else set()


def _kind(edge: Edge) -> str:
    return "by a timer" if edge.timed else "with a reset" if np.any(edge.reset.linear) else "switch"


def _graph(axes: Axes, edges: set[tuple[int, int, str]], colours: list) -> None:
    """The modes stand in a ring. An edge back to its own mode is a loop on the outside."""
    turns = 2 * np.pi * np.arange(len(colours)) / len(colours)
    places = np.c_[np.sin(turns), np.cos(turns)]
    axes.scatter(places[:, 0], places[:, 1], s=600, c=colours, zorder=3)
    for number, (x, y) in enumerate(places, 1):
        axes.text(x, y, str(number), color="white", weight="bold", ha="center", va="center")
    for source, target, kind in sorted(edges):
        start, end = places[source], places[target]
        style = {"arrowstyle": "-|>", "color": "0.3", "linestyle": _KINDS[kind], "lw": 1.2}
        style |= {"connectionstyle": "arc3,rad=0.15", "shrinkA": 15, "shrinkB": 15}
        if source == target:
            aside = 0.1 * start[::-1] * [1, -1]
            start, end = 1.12 * start + aside, 1.12 * start - aside
            style |= {"connectionstyle": "arc3,rad=2", "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", tuple(end), tuple(start), arrowprops=style)
    axes.set(xlim=(-1.45, 1.45), ylim=(-1.45, 1.45), aspect="equal", title="Modes and edges")
    axes.set_axis_off()
