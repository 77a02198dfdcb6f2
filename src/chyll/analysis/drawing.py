"""The colours and strokes that all figures share, and how they are saved."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from chyll.data.files import write_atomically

# Okabe and Ito's, which stay distinct with any kind of colour blindness.
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
BLUE, ORANGE, GREEN = COLOURS[:3]
GREY = "0.78"
TIME = "time (s)"


def truth_line(axes: Axes, *coordinates: np.ndarray, **options: Any) -> Line2D:
    """Wide and pale, so that it shows on both sides of a prediction that matches it."""
    style: dict[str, Any] = {"color": GREY, "linewidth": 4, **options}
    return axes.plot(*coordinates, **style)[0]


def around(values: np.ndarray, margin: float) -> tuple[float, float]:
    """Limits with room to spare, as a share of the range. A path that runs away leaves them."""
    low, high = np.nanmin(values), np.nanmax(values)
    room = margin * (high - low if high - low > 1e-12 * abs(high) else abs(high) or 1)
    return low - room, high + room


def room_for(recorded: np.ndarray, *guesses: np.ndarray) -> tuple[float, float]:
    """Limits that also hold the `guesses`, unless those run far from what was `recorded`."""
    return around(np.concatenate([recorded, *guesses]).clip(*around(recorded, 0.6)), 0.06)


def principal_components(codes: Sequence[np.ndarray], among: np.ndarray) -> list[np.ndarray]:
    """`codes` along the three directions in which the cloud `among` spreads most, widest first."""
    centred = among - among.mean(axis=0)
    directions = np.linalg.eigh(centred.T @ centred)[1][:, :-4:-1]
    return [(z - among.mean(axis=0)) @ directions for z in codes]


def path_with_jumps(axes: Axes, path: np.ndarray, ends: np.ndarray, cloud: np.ndarray) -> None:
    """One path over a cloud of others. `ends` has the rows before and after each of its jumps."""
    axes.plot(*cloud.T, ".", color=GREY, markersize=1)
    ends = ends.reshape(-1, 2)
    for piece in np.split(path, ends[:, 1]):
        axes.plot(*piece.T, color=BLUE, linewidth=1.2)
    for index, jump in enumerate(ends):
        axes.plot(*path[jump].T, "o-", color=ORANGE, markersize=3, label=None if index else "jump")


def picture(figure: Figure, kind: str, **options: Any) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, **options)
    return content.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    write_atomically(path, picture(figure, path.suffix[1:].lower()))
