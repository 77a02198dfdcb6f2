"""The times of the predicted jumps against those of the recorded ones."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from chyll.analysis.drawing import BLUE, ORANGE
from chyll.analysis.labels import drawable
from chyll.analysis.pieces import spread
from chyll.analysis.plots.layout import AHEAD, key, new_figure, remark, remark_alone
from chyll.analysis.study import LEVEL, Case, Study
from chyll.scoring.measures import nearest

NO_JUMPS = "No jumps are recorded in these runs, and none are predicted."

_MOST_RUNS = 12
_PALE_ORANGE = "#f5d0b5"


def has_jumps(study: Study) -> bool:
    return any(len(case.jumps) or case.events for case in study.cases)


def draw_timing(study: Study) -> Figure:
    cases = [case for case in study.cases if len(case.jumps) or case.events]
    if not cases:
        return remark_alone(NO_JUMPS)
    figure = new_figure(4.2)
    lines, errors = figure.subplots(1, 2, width_ratios=[1.5, 1])
    key(figure, _timelines(lines, spread(cases, _MOST_RUNS)))
    _errors(errors, cases)
    return figure


def delays(cases: list[Case]) -> np.ndarray:
    """(2, jumps): each recorded jump's time, and how much later the nearest predicted one is."""
    found = [np.zeros((2, 0))]
    for case in cases:
        if case.events:
            times, guesses = _recorded(case), _predicted(case)
            found.append(np.stack([times, nearest(guesses, times) - times]))
    return np.hstack(found)


def _recorded(case: Case) -> np.ndarray:
    return case.ahead[case.jumps].mean(axis=1)


def _predicted(case: Case) -> np.ndarray:
    return np.array([event.time for event in case.events]) - case.truth.t[0]


def _timelines(axes: Axes, cases: list[Case]) -> dict[str, Artist]:
    def dots(times: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        return np.concatenate(times), np.repeat(np.arange(len(cases)), list(map(len, times)))

    axes.hlines(range(len(cases)), 0, [case.ahead[-1] for case in cases], "0.85", lw=0.8, zorder=1)
    recorded, predicted = (dots(list(map(times, cases))) for times in (_recorded, _predicted))
    entries: dict[str, Artist] = {
        "recorded": axes.plot(*recorded, "|", color="black", markersize=12)[0],
        "predicted": axes.plot(*predicted, "o", color=ORANGE, markersize=4)[0],
    }
    if cases[0].study.fitted.trials is not None and len(predicted[0]):
        spans = [
            np.clip([event.earliest, event.latest] - case.truth.t[0], 0, case.ahead[-1])
            for case in cases
            for event in case.events
        ]
        entries[f"{LEVEL:.0%} interval"] = axes.hlines(
            predicted[1], *np.transpose(spans), color=_PALE_ORANGE, linewidth=7, zorder=1.5
        )
    runs = [case.title.split("\n")[0] for case in cases]
    names = runs if len(set(runs)) == len(runs) else [case.name for case in cases]
    axes.set_yticks(range(len(cases)), list(map(drawable, names)), parse_math=False, usetex=False)
    axes.set(xlabel=AHEAD, ylim=(len(cases) - 0.5, -0.5), title="When jumps happen")
    return entries


def _errors(axes: Axes, cases: list[Case]) -> None:
    axes.set_title("Nearest predicted jump")
    times, late = delays(cases)
    if not len(times):
        remark(axes, "No run has both a recorded\nand a predicted jump.")
        return
    axes.axhline(0, color="black", linewidth=0.8)
    axes.plot(times, late, ".", color=BLUE, alpha=0.6)
    axes.set(xlabel=AHEAD, ylabel="predicted minus recorded time (s)")
