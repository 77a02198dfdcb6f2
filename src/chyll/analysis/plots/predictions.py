"""Truth against prediction, with the band: the paper's Figures 4 to 6 and 11 to 17."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from chyll.analysis.drawing import BLUE, room_for, truth_line
from chyll.analysis.labels import column_title, label, label_axes
from chyll.analysis.plots.layout import AHEAD, key, new_figure
from chyll.analysis.study import LEVEL, Case, Study

_MOST_STATES = 14
_MOST_UPRIGHT = 3  # rows; lower ones leave no room for a name along their axis


def draw_predictions(study: Study) -> Figure:
    """A row for each state, and a column for each example."""
    size, examples = len(study.names), study.examples
    shown = np.sort(np.argsort(-np.mean(study.misses**2, axis=0), kind="stable")[:_MOST_STATES])
    row_height = float(np.clip(6 / len(shown), 0.95, 2.1))
    figure = new_figure(1.1 + row_height * len(shown))
    grid = figure.subplots(len(shown), len(examples), sharex="col", sharey="row", squeeze=False)
    for (rank, case), column in zip(examples.items(), grid.T, strict=True):
        for state, axes in zip(shown, column, strict=True):
            entries = _panel(axes, case, state)
        column_title(column[0], f"{rank or 'Predicted'}: {case.title}")
        column[-1].set_xlabel(AHEAD)
    for state, axes in zip(shown, grid[:, 0], strict=True):
        label_axes(axes, up=label(study.names[state], width=20))
        if len(shown) > _MOST_UPRIGHT:
            axes.yaxis.label.set(rotation=0, ha="right", va="center")
        axes.set_ylim(_limits(list(examples.values()), state))
    figure.align_ylabels()
    key(figure, entries)
    if len(shown) < size:
        figure.supxlabel(f"The {len(shown)} of {size} states with the largest error", size="medium")
    return figure


def _panel(axes: Axes, case: Case, state: int) -> dict[str, Artist]:
    entries: dict[str, Artist] = {
        "recorded": truth_line(axes, case.ahead, case.truth.x[:, state], color="0.68", linewidth=3),
        "predicted": axes.plot(case.ahead, case.predicted[:, state], color=BLUE, linewidth=1.1)[0],
    }
    if case.band is not None:
        low, high = (edge[:, state] for edge in case.band)
        entries[f"{LEVEL:.0%} band"] = axes.fill_between(
            case.ahead, low, high, color=BLUE, alpha=0.18, linewidth=0
        )
    return entries


def _limits(cases: list[Case], state: int) -> tuple[float, float]:
    recorded = np.concatenate([case.truth.x[:, state] for case in cases])
    guessed = [case.predicted[:, state] for case in cases]
    guessed += [case.band[..., state].ravel() for case in cases if case.band is not None]
    return room_for(recorded, *guessed)
