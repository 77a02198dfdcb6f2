"""A few hundred points that stand for a cloud of any size, and the scales at which they join."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

_POOL = 12_000
_PROBES = 3000  # the points among which neighbours are counted
_CROWD, _SMALLEST_CROWD = 0.005, 10  # as a share of the probes, and in points
_LANDMARKS = 450
_TOLERANCE = 0.4  # in radii: a point this near a landmark needs none of its own
_DELAY = 1.25  # in radii: the scale at which a landmark appears
_MOST_TRIANGLES = 1_500_000  # ripser's time and memory follow their number
_FLAT = 0.2  # a direction with less variance than this, relative to the largest, is no dimension

# In spacings:
REACH = 5.0
FIRST_SCALE = 1.1
_STRIDE = 2.5  # a longer edge leaves the cloud
_PATCH = 1.5


@dataclass(frozen=True, eq=False)
class Landmarks:
    """`scales[i, j]` is that at which two landmarks are joined, and `spacing` their usual distance.

    `width` is the largest distance between two of them. `points` counts the distinct points used.
    """

    scales: np.ndarray
    spacing: float
    width: float
    dimension: int
    points: int


def choose_landmarks(cloud: np.ndarray) -> Landmarks:
    """As many as keep the complex within its budget, which is fewer in higher dimensions."""
    pool = _distinct_sample(cloud)
    radii = _radii(pool)
    if not radii.any():
        return Landmarks(np.zeros((1, 1)), 1.0, 0.0, 0, 1)
    chosen = _farthest_first(pool, radii)
    while True:
        distances = cdist(pool[chosen], pool[chosen])
        spacing = _spacing(distances, radii)
        scales = _scales(distances, radii[chosen], spacing)
        if _triangles(scales <= REACH * spacing) <= _MOST_TRIANGLES:
            dimension = _dimension(pool, chosen, spacing)
            return Landmarks(scales, spacing, float(distances.max()), dimension, len(pool))
        chosen = chosen[: len(chosen) * 5 // 6]


def _distinct_sample(cloud: np.ndarray) -> np.ndarray:
    """In random order. Repeats count once, so that time at rest does not crowd out the motion."""
    rng = np.random.default_rng(0)
    some = cloud[rng.choice(len(cloud), min(len(cloud), 4 * _POOL), replace=False)]
    return rng.permutation(np.unique(some, axis=0))[:_POOL]


def _radii(pool: np.ndarray) -> np.ndarray:
    """How far each point must reach to gather a crowd: large for outliers and stray runs."""
    probes = pool[:_PROBES]
    crowd = min(max(_SMALLEST_CROWD, int(_CROWD * len(probes))), len(probes) - 1)
    parts = np.array_split(pool, 1 + len(pool) // 1000)
    return np.concatenate([np.partition(cdist(p, probes), crowd)[:, crowd].copy() for p in parts])


def _farthest_first(pool: np.ndarray, radii: np.ndarray) -> list[int]:
    chosen, distance = [int(radii.argmin())], np.full(len(pool), np.inf)
    while len(chosen) < _LANDMARKS:
        distance = np.minimum(distance, cdist(pool[chosen[-1:]], pool)[0])
        uncovered = distance - _TOLERANCE * radii
        if uncovered.max() <= 0:
            break
        chosen.append(int(uncovered.argmax()))
    return chosen


def _spacing(distances: np.ndarray, radii: np.ndarray) -> float:
    """The usual distance to the fourth landmark, but no finer than the sample can support."""
    fourth = np.sort(distances)[:, min(4, len(distances) - 1)]
    return float(max(np.median(fourth), 1.5 * np.median(radii)))


def _scales(distances: np.ndarray, radii: np.ndarray, spacing: float) -> np.ndarray:
    """Distances along the cloud, so that a flattened tube keeps its loop.

    A landmark in a sparse part appears late, when the gaps around it are about to close anyway.
    """
    sparser = np.maximum.outer(radii, radii)
    stride = np.maximum(_STRIDE * spacing, 2 * sparser)
    along = shortest_path(distances * np.maximum(1, distances / stride), method="FW")
    return np.maximum(along, np.maximum(_DELAY * sparser, FIRST_SCALE * spacing))


def _triangles(joined: np.ndarray) -> float:
    edges = joined.astype(np.float32)
    return float(np.sum(edges @ edges * edges)) / 6


def _dimension(pool: np.ndarray, chosen: list[int], spacing: float) -> int:
    """The usual number of directions in which the cloud spreads around a landmark."""
    counts = []
    for distance in cdist(pool[chosen[:: 1 + len(chosen) // 60]], pool):
        count = max(np.sum(distance <= _PATCH * spacing), 2 * _SMALLEST_CROWD)
        patch = pool[np.argsort(distance)[:count]]
        patch = patch[:: 1 + len(patch) // 300]
        variances = np.linalg.svd(patch - patch.mean(axis=0), compute_uv=False) ** 2
        counts.append(np.sum(variances > _FLAT * variances[0]))
    return round(float(np.median(counts)))
