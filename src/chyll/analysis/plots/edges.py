"""Where the model jumps and where it lands: the guard and the reset that it has learned."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.spatial import KDTree

from chyll.analysis.drawing import BLUE, ORANGE, around, room_for
from chyll.analysis.labels import label_axes
from chyll.analysis.plots.layout import key, panels, remark_alone
from chyll.analysis.plots.phases import Phases, event_rows, phases_of
from chyll.analysis.plots.timing import NO_JUMPS, has_jumps
from chyll.analysis.study import Case, Study
from chyll.automaton.automaton import Automaton
from chyll.automaton.modes import Edge
from chyll.automaton.written import Written
from chyll.core.batching import in_batches
from chyll.core.geometry import Guard
from chyll.model.model import Model, parts_of
from chyll.model.modes import only_switches

_MOST_RESETS = 2
_MOST_JUMPS = 1000
_GRID = 64
_NEAR = 0.5  # deviations from a jump, beyond which a guard is mere extrapolation


def draw_edges(study: Study) -> Figure:
    if not has_jumps(study):
        return remark_alone(NO_JUMPS)
    phases, cases = phases_of(study), study.cases
    paths = [phases.path(case.truth.t, case.truth.x, case.jumps) for case in cases]
    cloud = _some(paths, 8000)
    recorded = _some([p[case.jumps] for p, case in zip(paths, cases, strict=True)], _MOST_JUMPS)
    predicted = _some([_predicted(phases, case) for case in cases], _MOST_JUMPS)
    jumps = np.concatenate([predicted, recorded])
    if not (len(jumps) and len(cloud)):
        return remark_alone("The runs are too short to show the states around their jumps.")
    scale = np.where(np.ptp(cloud, axis=0) > 0, cloud.std(axis=0), np.inf)
    has_state = np.arange(phases.size) < len(study.fitted.predictor.scaling.mean)
    moved = np.mean(np.abs(jumps[:, 1] - jumps[:, 0]), axis=0) / scale * has_state
    resets = [k for k in np.argsort(-moved)[:_MOST_RESETS] if moved[k] >= 0.2 * moved.max()]
    plane = _plane(jumps[:, 0] / scale, np.isfinite(scale) & has_state, resets[0])
    if only_switches(study.fitted.predictor.sharp):
        resets = []

    figure, (first, *rest) = panels(1 + len(resets), height=3.9)
    entries = _guard(first, cloud[:, plane], recorded[..., plane], predicted[..., plane])
    label_axes(first, *map(phases.label, plane))
    entries |= _surfaces(first, study.model, plane, predicted[:, 0, plane])
    for axes, column in zip(rest, resets, strict=True):
        _reset(axes, recorded[..., column], predicted[..., column])
        label_axes(axes, phases.label(column, "before"), phases.label(column, "after"))
    key(figure, entries, columns=3)
    return figure


def _some(parts: list[np.ndarray], most: int) -> np.ndarray:
    rows = np.concatenate(parts)
    rows = rows[np.isfinite(rows).all(axis=tuple(range(1, rows.ndim)))]
    return rows[:: 1 + len(rows) // most]


def _predicted(phases: Phases, case: Case) -> np.ndarray:
    """An event holds the recorded columns only, so any rates come from the path around it."""
    rows = event_rows(case)
    sides = phases.path(case.truth.t, case.sharp_path if phases.rated else case.predicted, rows)[
        rows
    ]
    for side, event in zip(sides, case.events, strict=True):
        side[:, : len(phases.names)] = event.before, event.after
    return sides


def _plane(departures: np.ndarray, usable: np.ndarray, moved: int) -> list[int]:
    """The column that varies least among the departures, which the guard must be watching, and
    the one that the reset moves most."""
    spread = np.subtract(*np.quantile(departures, [0.9, 0.1], axis=0))
    order = np.lexsort([spread, ~usable])
    return sorted([moved, next(int(k) for k in order if k != moved)])


def _guard(
    axes: Axes, cloud: np.ndarray, recorded: np.ndarray, predicted: np.ndarray
) -> dict[str, Artist]:
    axes.plot(*cloud.T, ".", color="0.88", markersize=2)
    entries: dict[str, Artist] = {
        "recorded states": Line2D([], [], color="0.85", marker=".", linestyle=""),
        "recorded jump, either end": _rings(axes, recorded.reshape(-1, 2)),
        "predicted jump, before": axes.plot(*predicted[:, 0].T, ">", color=ORANGE, ms=5)[0],
        "predicted jump, after": axes.plot(*predicted[:, 1].T, "s", color=BLUE, ms=2)[0],
    }
    seen = np.concatenate([cloud, recorded.reshape(-1, 2)])
    axes.set(xlim=around(seen[:, 0], 0.1), ylim=around(seen[:, 1], 0.1), title="Guard")
    return entries


def _rings(axes: Axes, points: np.ndarray) -> Line2D:
    return axes.plot(*points.T, "o", color="0.5", markerfacecolor="none", markeredgewidth=0.7)[0]


def _reset(axes: Axes, recorded: np.ndarray, predicted: np.ndarray) -> None:
    """Both axes have one range, so that a reset to a constant looks constant."""
    _rings(axes, recorded)
    axes.plot(*predicted.T, "s", color=BLUE, markersize=3)
    limits = room_for((recorded if len(recorded) else predicted).ravel(), predicted.ravel())
    axes.plot(limits, limits, color="0.8", linewidth=0.8, zorder=0)
    axes.set(xlim=limits, ylim=limits, title="Reset")


def _surfaces(axes: Axes, model: Model, plane: list[int], starts: np.ndarray) -> dict[str, Artist]:
    """The automaton's guards, if the events come from them, with other columns at their medians.

    Equations keep no jumps from training, so theirs are drawn near the `starts` of predicted ones.
    """
    predictor = parts_of(model).predictor.sharp
    if not isinstance(automaton := predictor.dynamics, Automaton | Written):
        return {}
    scaling = predictor.scaling
    own = [k for k, column in enumerate(plane) if column < len(scaling.mean)]
    columns = [plane[k] for k in own]
    grid = np.meshgrid(np.linspace(*axes.get_xlim(), _GRID), np.linspace(*axes.get_ylim(), _GRID))
    shown = np.stack(grid, axis=-1).reshape(-1, 2)[:, own]
    shown = (shown - scaling.mean[columns]) / scaling.deviation[columns]
    entries: dict[str, Artist] = {}
    if isinstance(automaton, Written):
        x, u = (np.zeros((len(shown), len(own))) for own in (scaling.mean, scaling.input_mean))
        x[:, columns] = shown
        starts = (starts[:, own] - scaling.mean[columns]) / scaling.deviation[columns]
        near = KDTree(starts).query(shown)[0] < _NEAR
        depths = list(np.where(near, in_batches(Written.depths, automaton, x, u).T, np.nan))
    else:
        depths = [_depth_near(edge, shown, columns) for edge in automaton.edges]
    for depth in (own.reshape(_GRID, _GRID) for own in depths):
        if (depth < 0).any() and (depth > 0).any():
            axes.contour(*grid, depth, [0], colors="black", linewidths=1, zorder=3)
            entries["guard surface"] = Line2D([], [], color="black", linewidth=1)
    return entries


def _depth_near(edge: Edge, shown: np.ndarray, columns: list[int]) -> np.ndarray:
    departures = np.asarray(edge.departures, float)
    points = np.tile(np.median(departures, axis=0), (len(shown), 1))
    points[:, columns] = shown
    near = KDTree(departures[:, columns]).query(shown)[0] < _NEAR
    return np.where(near, in_batches(Guard.depth, edge.guard, points), np.nan)
