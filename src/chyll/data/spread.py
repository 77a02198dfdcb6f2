"""Pick and weigh states so that they cover the region of the data evenly."""

import numpy as np
from scipy.spatial import KDTree

_LANDMARKS = 2000


def spread_out(x: np.ndarray, count: int, spacing: float = 1e-5) -> np.ndarray:
    """Up to `count` rows of `x`, each the farthest from those before it, `spacing` at least."""
    chosen, distance, columns = [0], np.full(len(x), np.inf), np.ascontiguousarray(x.T)
    while len(chosen) < count:
        offsets = columns - x[chosen[-1], :, None]
        np.minimum(distance, np.einsum("ij,ij->j", offsets, offsets), out=distance)
        if distance[farthest := int(distance.argmax())] < spacing**2:
            break
        chosen.append(farthest)
    return x[chosen]


def rarity(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shares that grow where samples are sparse: in transients and fast phases, and not at rest."""
    landmarks = x[rng.choice(len(x), min(len(x), _LANDMARKS), replace=False)]
    reach = KDTree(landmarks).query(x, k=[min(len(x), 4)], eps=1.0)[0][:, 0]
    weights = np.clip(reach / (reach.mean() + 1e-9), 0.1, 10)
    return weights / weights.sum()


def halves(points: np.ndarray) -> np.ndarray:
    """Which lie in one of two clusters, by 2-means, from a cut across the longest axis."""
    points = points - points.mean(axis=0)
    half = points @ np.linalg.svd(points, full_matrices=False)[2][0] > 0
    for _ in range(5 if 0 < half.sum() < len(half) else 0):
        a, b = points[half].mean(axis=0), points[~half].mean(axis=0)
        half = (points - (a + b) / 2) @ (a - b) > 0
    return half & ~half.all()
