"""Persistence diagrams, and the rule that reads Betti numbers off them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from chyll.errors import missing_extra

Betti = tuple[int, int, int]

CLEAR = 1.25  # the least margin at which Betti numbers are given
_WIDEST_MARGIN = 99.0


def load_ripser() -> Callable[..., Any]:
    try:
        from ripser import ripser
    except ImportError as error:
        raise missing_extra("The topology analysis", error, "topology") from None
    return ripser


def diagrams(distances: np.ndarray, field: int, reach: float) -> list[np.ndarray]:
    """The (birth, death) of each feature of H0, H1 and H2. Those that outlive `reach` die there."""
    found = load_ripser()(distances, maxdim=2, thresh=reach, coeff=field, distance_matrix=True)
    return [np.minimum(diagram, reach) for diagram in found["dgms"]]


def read_betti(diagrams: list[np.ndarray], threshold: float) -> tuple[Betti | None, float]:
    """The count of features that outlive `threshold`, and the factor by which that may move."""
    lifetimes = [diagram[:, 1] - diagram[:, 0] for diagram in diagrams]
    ratios = np.concatenate(lifetimes).clip(1e-30) / threshold
    margin = float(np.maximum(ratios, 1 / ratios).min(initial=_WIDEST_MARGIN))
    pieces, loops, voids = (int(np.sum(lives > threshold)) for lives in lifetimes)
    return (pieces, loops, voids) if margin >= CLEAR else None, margin
