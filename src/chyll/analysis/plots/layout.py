"""The frame that the plots of a model share, so that they read alike on one page."""

from collections.abc import Mapping

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from chyll.analysis.labels import legend
from chyll.data.angles import Angles

AHEAD = "time ahead (s)"

_WIDTH = 10  # inches


def new_figure(height: float) -> Figure:
    return Figure(figsize=(_WIDTH, height), layout="constrained")


def panels(count: int, height: float = 3.1) -> tuple[Figure, list[Axes]]:
    """In rows of up to three."""
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure = new_figure(0.4 + rows * height * (1.3 if count == 1 else 1))
    grid = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    for axes in grid:
        axes.locator_params("x", nbins=14 // columns)
    return figure, grid


def key(figure: Figure, entries: Mapping[str, Artist], columns: int = 4) -> None:
    """One legend above all panels, where it hides nothing."""
    legend(figure, list(entries.values()), list(entries), loc="outside upper center", ncols=columns)


def remark(axes: Axes, words: str) -> None:
    """In place of a panel that has nothing to show."""
    axes.text(0.5, 0.5, words, ha="center", va="center", color="0.3", transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])


def remark_alone(words: str) -> Figure:
    figure = new_figure(1)
    remark(figure.subplots(), words)
    return figure


def broken(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """With a NaN before each of the `rows`, where a line through them then lifts its pen."""
    return np.insert(values, rows, np.nan, axis=0)


def wrap_rows(x: np.ndarray, angles: Angles) -> np.ndarray:
    """The rows at which an angle has just gone round."""
    steps = np.diff(x, axis=0)
    return np.flatnonzero((angles.shortest(steps) != steps).any(axis=1)) + 1
