"""Find the surface between states that jump and states that do not.

Logistic regression, with the Bayesian evidence to choose the columns, the curvature and the
sharpness. Since jumps fall at all phases of a step, N of them place it to about 1/N of a step.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from chyll.model.maps import KernelMap
from chyll.training.regression import Basis, affine_basis, radius, spread_out

_WRONG_LABELS = 1e-3  # the assumed share, which bounds the pull of any one example
_SHARPNESSES = (1.0, 10.0, 100.0, 1000.0)  # prior size of the change in log odds over one step
_WIDTHS = (1.0, 0.4)
_BUMPS = 100
_MOST_COLUMN_TRIALS = 12
_CLEAN_SEPARATION = 0.01  # loss for each jump, below which no curved surface is tried


@dataclass(frozen=True)
class _Examples:
    x: np.ndarray
    sign: np.ndarray
    step: float


@dataclass(frozen=True)
class _Fit:
    basis: Basis
    weights: np.ndarray
    loss: float
    evidence: float


def fit_guard(before: np.ndarray, past: np.ndarray, elsewhere: np.ndarray) -> KernelMap:
    """A map that turns positive between each row of `before` and the same row of `past`."""
    step = past - before
    # Mirrored layers on both sides keep the surface in the middle when the states are noisy.
    inside = np.concatenate([before, before - step, elsewhere])
    outside = np.concatenate([past, past + step])
    examples = _Examples(
        np.concatenate([inside, outside]),
        np.repeat([-1.0, 1.0], [len(inside), len(outside)]),
        float(np.median(np.linalg.norm(step, axis=1))) + 1e-4,
    )
    flat = affine_basis(before)
    best = _prune(_fit(flat, examples), examples)
    if best.loss > _CLEAN_SEPARATION * len(before):
        cloud = np.concatenate([past[:1000], elsewhere[:1000]])
        curved = max(
            (_fit(_with_bumps(flat, cloud, width), examples) for width in _WIDTHS), key=_evidence
        )
        if curved.evidence > best.evidence - 30:
            best = max(best, _prune(curved, examples), key=_evidence)
    rise = np.median(np.abs((best.basis(past) - best.basis(before)) @ best.weights)) + 1e-9
    return best.basis.to_map(best.weights[:, None] * examples.step / rise)


def _with_bumps(flat: Basis, cloud: np.ndarray, width: float) -> Basis:
    return replace(flat, centres=spread_out(cloud, _BUMPS), width=width * radius(cloud))


def _evidence(fit: _Fit) -> float:
    return fit.evidence


def _prune(best: _Fit, examples: _Examples) -> _Fit:
    """Drop the columns that the guard does without, so that it holds beyond the data."""
    columns = best.basis.columns
    order = columns[np.argsort(np.abs(best.weights[-1 - len(columns) : -1]))]
    if not len(best.basis.centres):
        largest = [order[-count:] for count in range(1, min(len(order), 5))]
        fits = [_fit(replace(best.basis, columns=kept), examples) for kept in largest]
        best = max([best, *fits], key=_evidence)
    for column in order[:_MOST_COLUMN_TRIALS]:
        kept = best.basis.columns[best.basis.columns != column]
        if 0 < len(kept) < len(best.basis.columns):
            best = max(best, _fit(replace(best.basis, columns=kept), examples), key=_evidence)
    return best


def _fit(basis: Basis, examples: _Examples) -> _Fit:
    """Sharpen gradually: the bounded loss is not convex, and a soft fit finds its right basin."""
    signed = basis(examples.x) * examples.sign[:, None]
    weights = np.zeros(signed.shape[1])
    fits: list[_Fit] = []
    for sharpness in _SHARPNESSES:
        precision = (examples.step / sharpness) ** 2
        weights, curvature = _newton(signed, weights, precision)
        loss = _loss(signed @ weights)
        complexity = precision * weights @ weights + np.linalg.slogdet(curvature / precision)[1]
        fits.append(_Fit(basis, weights, loss, -loss - complexity / 2))
        if fits[-1].evidence < max(map(_evidence, fits)):
            break
    return max(fits, key=_evidence)


def _likelihood(margins: np.ndarray) -> np.ndarray:
    return _WRONG_LABELS + (1 - _WRONG_LABELS) * expit(margins)


def _loss(margins: np.ndarray) -> float:
    return float(-np.log(_likelihood(margins[margins < 20])).sum())


def _newton(
    signed: np.ndarray, weights: np.ndarray, precision: float
) -> tuple[np.ndarray, np.ndarray]:
    for _ in range(25):
        margins = signed @ weights
        close = np.abs(margins) < 15
        right, rows = expit(margins[close]), signed[close]
        pull = (1 - _WRONG_LABELS) * right / _likelihood(margins[close]) * (1 - right)
        curvature = (rows.T * (pull * right)) @ rows + precision * np.eye(len(weights))
        direction = np.linalg.solve(curvature, pull @ rows - precision * weights)
        change = signed @ direction
        lengths = (0.0, 0.01, 0.1, 0.3, 1.0, 3.0)
        costs = [
            _loss(margins + length * change)
            + precision / 2 * np.sum((weights + length * direction) ** 2)
            for length in lengths
        ]
        weights = weights + lengths[np.argmin(costs)] * direction
        if costs[0] - min(costs) < 0.01 + 1e-4 * costs[0]:
            break
    return weights, curvature
