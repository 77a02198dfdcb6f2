"""The report's section on a limit cycle that the recorded runs approach."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.spatial import KDTree

from chyll.analysis.cycles import Cycle, find_cycle
from chyll.analysis.drawing import BLUE, TIME, truth_line
from chyll.analysis.labels import label, label_axes
from chyll.analysis.plots.layout import AHEAD, broken, key, panels
from chyll.analysis.study import Study
from chyll.errors import InputError

TITLE = "Limit cycle"
CAPTION = (
    "The model settles into this repeating motion, and the recorded runs draw near it. Any "
    "multiplier is the share of one kind of disturbance that is left after a period: inside the "
    "circle it dies away, and the nearer to the centre, the sooner."
)

_NEAR, _NEARER = 0.2, 0.6  # how close most runs end: in deviations, or of their first distance
_LEAP = 10  # usual steps along the cycle: a jump
_MOST_ROWS = 2000


class Shown(NamedTuple):
    figure: Figure
    finding: str


def cycle_section(study: Study) -> Shown | None:
    """None unless the model has a stable cycle with no inputs, and the runs draw near it."""
    if study.model.input_names:
        return None
    case = study.examples.get("Median") or study.cases[0]
    try:
        cycle = find_cycle(study.fitted, case.run, None, thorough=False)
    except InputError:
        return None
    tree, wrap = KDTree(cycle._path / study.deviation), study.fitted.predictor.angles.wrap
    distances = [tree.query(wrap(own.truth.x) / study.deviation)[0] for own in study.cases]
    first = np.median([np.median(own[: 1 + len(own) // 4]) for own in distances])
    last = np.median([np.median(own[-len(own) // 4 :]) for own in distances])
    if not cycle.stable or last > max(_NEAR, _NEARER * first):
        return None
    finding = f"The runs approach a stable cycle with a period of {cycle.period:.5g} s."
    if len(cycle.multipliers):
        finding += f" Its largest Floquet multiplier has the size {abs(cycle.multipliers[0]):.3f}."
    return Shown(_drawn(study, cycle, distances), finding)


def _drawn(study: Study, cycle: Cycle, distances: list[np.ndarray]) -> Figure:
    """The two columns that move most, or a lone one against time."""
    figure, (shape, nearing, *circle) = panels(3 if len(cycle.multipliers) else 2)
    path, spans = cycle._path, np.ptp(cycle._path, axis=0) / study.deviation
    plane = np.sort(np.argsort(-spans)[:2])
    names = [label(study.names[column]) for column in plane]
    steps = np.linalg.norm(np.diff(path / study.deviation, axis=0), axis=1)
    points = path[:, plane] if names[1:] else np.c_[np.linspace(0, cycle.period, len(path)), path]
    for case, distance in zip(study.cases, distances, strict=True):
        rows = slice(_MOST_ROWS)
        recorded = nearing.plot(case.ahead[rows], distance[rows], color="0.7", linewidth=0.5)[0]
        if names[1:]:
            truth_line(shape, *case.truth.x[rows, plane].T, linestyle="", marker=".", markersize=1)
    leaps = np.flatnonzero(steps > _LEAP * np.quantile(steps, 0.9)) + 1
    line = shape.plot(*broken(points, leaps).T, color=BLUE, linewidth=1.8)[0]
    label_axes(shape, *(names if names[1:] else [TIME, *names]))
    nearing.set(xlabel=AHEAD, ylabel="distance from the cycle (deviations)", ylim=(0, None))
    entries = {"recorded": recorded, "the model's cycle": line}
    if circle:
        entries["multipliers"] = _multipliers(circle[0], cycle)
    key(figure, entries)
    return figure


def _multipliers(axes: Axes, cycle: Cycle) -> Line2D:
    turn = np.exp(2j * np.pi * np.linspace(0, 1, 100))
    axes.plot(turn.real, turn.imag, color="0.3", linewidth=0.8)
    axes.set(xlabel="real part", ylabel="imaginary part", aspect="equal")
    return axes.plot(cycle.multipliers.real, cycle.multipliers.imag, "x", color=BLUE)[0]
