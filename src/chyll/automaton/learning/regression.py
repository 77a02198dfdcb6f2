"""Fit kernel maps to few, precious examples, in float64. Affine is preferred wherever it does."""

from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from scipy.sparse import bsr_array
from scipy.sparse.linalg import splu
from scipy.spatial.distance import cdist

from chyll.core.maps import KernelMap, single
from chyll.core.training.devices import in_threads
from chyll.data.spread import spread_out

_MOST_BUMPS = 160
_WIDTHS = (8.0, 4.0, 2.0, 1.0, 0.5, 0.25)  # in RMS radii of the examples
_RIDGES = (1e-1, 1e-3, 1e-5, 1e-7)  # any smaller, and the heights would cancel badly in float32
_SMALLEST_RADIUS = 0.05
_CLOSE = 3e-4  # misses as a share of the usual output: too small to bend for,
_STRAY = 0.03  # and too large to trust
_FLAT = 5e-4  # a direction in which the examples spread less than this tells nothing


def with_ones(x: np.ndarray) -> np.ndarray:
    return np.hstack([x, np.ones((len(x), 1))])


def solve_chain(diagonal: np.ndarray, below: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A symmetric system, given by its blocks on the `diagonal` and just `below` it."""
    numbers = np.arange(len(diagonal) + 1)
    lower = bsr_array((below, numbers[:-2], np.r_[0, numbers[:-1]]), (len(right),) * 2)
    return splu((bsr_array((diagonal, numbers[:-1], numbers)) + lower + lower.T).tocsc()).solve(
        right
    )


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

    def linear(self, weights: np.ndarray) -> np.ndarray:
        rest = weights[len(self.centres) :]
        slopes = np.zeros((len(self.origin), weights.shape[1]))
        slopes[self.columns] = rest[:-1]
        return np.vstack([slopes, rest[-1] - self.origin @ slopes])

    def to_map(self, weights: np.ndarray) -> KernelMap:
        linear, heights = self.linear(weights), weights[: len(self.centres)]
        inverse_width = np.isin(np.arange(len(self.origin)), self.columns) / self.width
        return KernelMap(*map(single, (linear, self.centres, inverse_width, heights)))


def affine_basis(x: np.ndarray) -> Basis:
    return Basis(x.mean(axis=0), np.arange(x.shape[1]), x[:0])


def radius(x: np.ndarray) -> float:
    return float(np.sqrt(x.var(axis=0).sum())) + _SMALLEST_RADIUS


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
        best = _ridge_fits(flat, flat(x), y, trust, (1.0,))[0]
        trust = _trust(best.misses, 8 * np.median(best.misses) + 1e-6)
    size = np.median(np.linalg.norm(y, axis=1))
    if len(x) < 4 * x.shape[1] or np.quantile(best.misses, 0.9) < _CLOSE * size:
        return flat.to_map(best.weights)
    # Examples far from the rest are missed by more, yet matter most: only gross misses are stray.
    gross = _STRAY * size + 1e-6
    centres = spread_out(x, _MOST_BUMPS)
    bases = [Basis(flat.origin, flat.columns, centres, width * radius(x)) for width in _WIDTHS]
    curved, features = best, dict(in_threads(lambda basis: (basis.width, basis(x)), bases))
    for _ in range(3):
        trust = _trust(curved.misses, max(gross, 8 * np.median(curved.misses)))
        fit = partial(_ridge_fits, y=y, trust=trust, ridges=_RIDGES)
        fits = in_threads(fit, bases, [features[basis.width] for basis in bases])
        ranked = sorted(chain(*fits), key=lambda fit: np.log1p(fit.misses / gross).mean())
        # Later rounds only move the trust, which seldom changes the best width by much.
        curved, widths = ranked[0], {fit.basis.width for fit in ranked[: len(_RIDGES) + 1]}
        bases = [basis for basis in bases if basis.width in widths]
    gain = np.log1p(best.misses / gross) - np.log1p(curved.misses / gross)
    if gain.mean() > 3 * gain.std() / np.sqrt(len(gain)):
        best = curved
    return best.basis.to_map(best.weights)


def _trust(misses: np.ndarray, stray: float) -> np.ndarray:
    return 1 / (1 + (misses / stray) ** 2) ** 2 + 1e-9


def _ridge_fits(
    basis: Basis, features: np.ndarray, y: np.ndarray, trust: np.ndarray, ridges: tuple[float, ...]
) -> list[_Fit]:
    weighted = features * np.sqrt(trust)[:, None]
    gram, pull = weighted.T @ weighted, features.T @ (y * trust[:, None])
    fits = []
    for ridge in ridges:
        slopes = np.full(len(basis.columns), trust.sum() * _FLAT**2)
        penalty = np.concatenate([np.full(len(basis.centres), ridge), slopes, [1e-12]])
        root = np.linalg.inv(np.linalg.cholesky(gram + np.diag(penalty)))
        whitened, weights = weighted @ root.T, root.T @ (root @ pull)
        leverage = np.einsum("ij,ij->i", whitened, whitened)
        misses = np.linalg.norm(features @ weights - y, axis=1) / np.maximum(1 - leverage, 1e-6)
        fits.append(_Fit(basis, weights, misses))
    return fits
