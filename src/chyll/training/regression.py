"""Fit kernel maps to few, precious examples, in float64. Affine is preferred wherever it does."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from chyll.model.maps import KernelMap, single

_MOST_BUMPS = 160
_WIDTHS = (8.0, 4.0, 2.0, 1.0, 0.5, 0.25)  # in RMS radii of the examples
_RIDGES = (1e-1, 1e-3, 1e-5, 1e-7)  # any smaller, and the heights would cancel badly in float32
_SMALLEST_RADIUS = 0.05
_CLOSE = 3e-4  # misses as a share of the usual output: too small to bend for,
_STRAY = 0.03  # and too large to trust
_FLAT = 5e-4  # a direction in which the examples spread less than this tells nothing


def with_ones(x: np.ndarray) -> np.ndarray:
    return np.hstack([x, np.ones((len(x), 1))])


@dataclass(frozen=True)
class Basis:
    """The features of a KernelMap: bumps, the chosen columns about `origin`, and a constant."""

    origin: np.ndarray
    columns: np.ndarray
    centres: np.ndarray
    width: float = 1.0

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = x[:, self.columns]
        distances = cdist(x, self.centres[:, self.columns], "sqeuclidean")
        bumps = np.exp(-0.5 * np.minimum(distances / self.width**2, 100))
        return np.hstack([bumps, with_ones(x - self.origin[self.columns])])

    def to_map(self, weights: np.ndarray) -> KernelMap:
        heights, rest = np.split(weights, [len(self.centres)])
        slopes = np.zeros((len(self.origin), weights.shape[1]))
        slopes[self.columns] = rest[:-1]
        linear = np.vstack([slopes, rest[-1] - self.origin @ slopes])
        inverse_width = np.isin(np.arange(len(self.origin)), self.columns) / self.width
        return KernelMap(*map(single, (linear, self.centres, inverse_width, heights)))


def affine_basis(x: np.ndarray) -> Basis:
    return Basis(x.mean(axis=0), np.arange(x.shape[1]), x[:0])


def spread_out(x: np.ndarray, count: int = _MOST_BUMPS, spacing: float = 1e-5) -> np.ndarray:
    """Up to `count` rows of `x`, each the farthest from those before it, `spacing` at least."""
    chosen, distance = [0], np.full(len(x), np.inf)
    while len(chosen) < count:
        distance = np.minimum(distance, np.sum((x - x[chosen[-1]]) ** 2, axis=1))
        if distance.max() < spacing**2:
            break
        chosen.append(int(distance.argmax()))
    return x[chosen]


def radius(x: np.ndarray) -> float:
    return float(np.sqrt(x.var(axis=0).sum())) + _SMALLEST_RADIUS


def least_squares(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The affine map from `x` to `y`, with its bias in the last row."""
    origin = weights @ x / weights.sum()
    weighted = (x - origin).T * weights
    slopes = np.linalg.lstsq(weighted @ (x - origin), weighted @ y, rcond=1e-10)[0]
    return np.vstack([slopes, weights @ y / weights.sum() - origin @ slopes])


@dataclass(frozen=True)
class _Fit:
    basis: Basis
    weights: np.ndarray
    misses: np.ndarray  # of each example, when it is left out


def fit_map(x: np.ndarray, y: np.ndarray) -> KernelMap:
    """The map with the least leave-one-out error. Stray examples get little weight."""
    flat = affine_basis(x)
    trust = np.ones(len(x))
    for _ in range(8):
        best = _ridge_fits(flat, x, y, trust, (1.0,))[0]
        trust = _trust(best.misses, 8 * np.median(best.misses) + 1e-6)
    size = np.median(np.linalg.norm(y, axis=1))
    if len(x) < 4 * x.shape[1] or np.quantile(best.misses, 0.9) < _CLOSE * size:
        return flat.to_map(best.weights)
    # Examples far from the rest are missed by more, yet matter most: only gross misses are stray.
    gross = _STRAY * size + 1e-6
    centres = spread_out(x)
    bases = [Basis(flat.origin, flat.columns, centres, width * radius(x)) for width in _WIDTHS]
    curved = best
    for _ in range(3):
        trust = _trust(curved.misses, max(gross, 8 * np.median(curved.misses)))
        fits = [fit for basis in bases for fit in _ridge_fits(basis, x, y, trust, _RIDGES)]
        curved = min(fits, key=lambda fit: np.log1p(fit.misses / gross).mean())
    gain = np.log1p(best.misses / gross) - np.log1p(curved.misses / gross)
    if gain.mean() > 3 * gain.std() / np.sqrt(len(gain)):
        best = curved
    return best.basis.to_map(best.weights)


def _trust(misses: np.ndarray, stray: float) -> np.ndarray:
    return 1 / (1 + (misses / stray) ** 2) ** 2 + 1e-9


def _ridge_fits(
    basis: Basis, x: np.ndarray, y: np.ndarray, trust: np.ndarray, ridges: tuple[float, ...]
) -> list[_Fit]:
    features = basis(x)
    weighted = features * trust[:, None]
    gram = weighted.T @ features
    fits = []
    for ridge in ridges:
        slopes = np.full(len(basis.columns), trust.sum() * _FLAT**2)
        penalty = np.concatenate([np.full(len(basis.centres), ridge), slopes, [1e-12]])
        influence = np.linalg.solve(gram + np.diag(penalty), weighted.T)
        leverage = np.einsum("ij,ji->i", features, influence)
        weights = influence @ y
        misses = np.linalg.norm(features @ weights - y, axis=1) / np.maximum(1 - leverage, 1e-6)
        fits.append(_Fit(basis, weights, misses))
    return fits
