"""Persistence diagrams, and the rule that reads Betti numbers off them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from chyll.errors import missing_extra

Betti = tuple[int, int, int]
Diagrams = list[np.ndarray]

CLEAR = 1.25  # the least margin at which Betti numbers are given


def load_ripser() -> Callable[..., Any]:
    try:
        from ripser import ripser
    except ImportError as error:
        raise missing_extra("The topology analysis", error, "topology") from None
    return ripser


def persistence(scales: np.ndarray, field: int, reach: float) -> Diagrams:
    """The (birth, death) of each feature of H0, H1 and H2. Those that outlive `reach` die there."""
    found = load_ripser()(scales, maxdim=2, thresh=reach, coeff=field, distance_matrix=True)
    capped = [np.minimum(diagram, reach) for diagram in found["dgms"]]
    return [diagram[diagram[:, 1] > diagram[:, 0]] for diagram in capped]


def before_collapse(found: dict[int, Diagrams], threshold: float) -> dict[int, Diagrams]:
    """Without the features born once a lasting one has died, over any field.

    They belong to a cruder shape: filling a Klein bottle's shorter loop encloses a void over Z/3.
    """
    births, deaths = np.concatenate([d for diagrams in found.values() for d in diagrams]).T
    collapse = deaths[deaths - births > threshold].min(initial=np.inf)
    return {field: [d[d[:, 0] < collapse] for d in diagrams] for field, diagrams in found.items()}


def read_betti(diagrams: Diagrams, threshold: float) -> tuple[Betti | None, float]:
    """The count of features that outlive `threshold`, and the factor by which that may move."""
    ratios = [(diagram[:, 1] - diagram[:, 0]) / threshold for diagram in diagrams]
    margin = float(np.exp(np.abs(np.log(np.concatenate(ratios))).min()))
    pieces, loops, voids = (int(np.sum(ratio > 1)) for ratio in ratios)
    return (pieces, loops, voids) if margin >= CLEAR else None, margin
