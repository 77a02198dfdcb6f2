"""Draw a comparison: every method's prediction of the first test run, with the first seed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from chyll.analysis.drawing import save_figure
from chyll.analysis.rivalry import phase_portraits, time_series
from chyll.bench.methods import RECIPES
from chyll.bench.results import Outcome
from chyll.bench.runner import Failure


def draw_comparison(outcomes: Sequence[Outcome], folder: Path) -> list[Path]:
    """Returns the files written."""
    figures = {}
    for case in dict.fromkeys(outcome.case for outcome in outcomes):
        first = [o for o in outcomes if (o.case, o.job.seed) == (case, 0)]
        groups: list[dict[str, np.ndarray]] = [{}, {}]
        for _, _, job, result in first:
            ways = {} if isinstance(result, Failure) else result["ways"]
            paths = {way: np.array(scores["example"]) for way, scores in ways.items()}
            groups[job.method not in RECIPES] |= paths
        run, names = first[0].job.test[0], first[0].job.training.state_names
        figures[folder / f"{case}.png"] = time_series(run, groups, names[:2])
        if case == "walker":
            figures[folder / "walker-portraits.png"] = phase_portraits(run, groups, names)
    for file, figure in figures.items():
        save_figure(figure, file)
    return list(figures)
