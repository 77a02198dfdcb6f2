"""Recorded and predicted paths in the state space: the paper's Figure 7."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from chyll.analysis.drawing import BLUE, ORANGE, around, truth_line
from chyll.analysis.labels import label_axes
from chyll.analysis.plots.layout import broken, key, panels, wrap_rows
from chyll.analysis.plots.phases import Phases, event_rows, phases_of, planes
from chyll.analysis.study import Study
from chyll.model.modes import only_switches

_MOST_PLANES = 9


def draw_portraits(study: Study) -> Figure:
    """The median example in colour, and the other recordings faintly behind it."""
    phases = phases_of(study)
    every = planes(study, phases)
    case = study.examples.get("Median") or list(study.examples.values())[-1]
    others = np.concatenate([_line(phases, c.truth.t, c.truth.x, c.jumps) for c in study.cases])
    recorded = _line(phases, case.truth.t, case.truth.x, case.jumps)
    # The direct route's path is blurred, and has no jumps to draw.
    jumps = case.jumps[:0] if study.model.route == "direct" else event_rows(case)
    predicted = _line(phases, case.truth.t, case.predicted, jumps)
    sides = phases.path(case.truth.t, case.predicted, jumps)[jumps]
    figure, grid = panels(min(len(every), _MOST_PLANES))
    for axes, plane in zip(grid, map(list, every), strict=False):
        entries: dict[str, Artist] = {
            "other runs": truth_line(axes, *others[:, plane].T, color="0.88", linewidth=0.6),
            f"recorded, {case.name}": truth_line(axes, *recorded[:, plane].T, color="0.62"),
            "predicted": axes.plot(*predicted[:, plane].T, color=BLUE, linewidth=1.2)[0],
        }
        axes.plot(*sides[..., plane].T, ":", color=ORANGE, linewidth=1)
        axes.set(xlim=_limits(others, recorded, plane[0]), ylim=_limits(others, recorded, plane[1]))
        label_axes(axes, *map(phases.label, plane))
    if len(sides):
        kind = "switch" if only_switches(study.fitted.predictor) else "jump"
        entries[f"predicted {kind}"] = Line2D([], [], linestyle=":", color=ORANGE)
    key(figure, entries)
    if len(grid) < len(every):
        figure.supxlabel(f"The first {len(grid)} of {len(every)} pairs of states", size="medium")
    return figure


def _limits(others: np.ndarray, recorded: np.ndarray, column: int) -> tuple[float, float] | None:
    """Without the outliers of the other runs: one glitch makes a huge rate."""
    if np.isnan(others[:, column]).all():
        return None
    return around(
        np.r_[np.nanquantile(others[:, column], [0.002, 0.998]), recorded[:, column]], 0.1
    )


def _line(phases: Phases, t: np.ndarray, x: np.ndarray, jumps: np.ndarray) -> np.ndarray:
    """Broken at each jump, where an angle wraps, and at its end."""
    return broken(phases.path(t, x, jumps), np.r_[jumps[:, 1], wrap_rows(x, phases.angles), len(t)])
