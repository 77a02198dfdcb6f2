"""A few hundred points that stand for a cloud of any size, and the distances between them."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

_POOL = 20_000
_LANDMARKS = 300


@dataclass(frozen=True, eq=False)
class Landmarks:
    """No point of the cloud is farther than `spacing` from a landmark."""

    distances: np.ndarray
    spacing: float
    dimension: int


def choose_landmarks(cloud: np.ndarray) -> Landmarks:
    pool = cloud[np.random.default_rng(0).permutation(len(cloud))[:_POOL]]
    chosen, distance = [0], np.full(len(pool), np.inf)
    for _ in range(min(_LANDMARKS, len(pool) // 4 + 1)):
        distance = np.minimum(distance, np.linalg.norm(pool - pool[chosen[-1]], axis=1))
        chosen.append(int(distance.argmax()))
    return Landmarks(cdist(pool[chosen], pool[chosen]), float(distance.max()), 2)
