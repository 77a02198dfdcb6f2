"""Find the surface between states that jump and states that do not.

Logistic regression, with the Bayesian evidence to choose the columns, the curvature and the
sharpness. Since jumps fall at all phases of a step, N of them place it to about 1/N of a step.
"""

from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit, log_expit

from chyll.automaton.learning.regression import Basis, affine_basis, radius
from chyll.core.maps import KernelMap
from chyll.data.spread import spread_out

_WRONG_LABELS = 1e-3  # the share assumed near the jumps, which bounds the pull of any one example
_NEAR = 0.5  # in deviations
_SHARPNESSES = (1.0, 10.0, 100.0, 1000.0)  # prior size of the change in log odds over one step
_WIDTHS = (1.0, 0.4)
_BUMPS = 100
_FEWEST_FOR_BUMPS = 10
_SETTLED = 15.0  # log odds beyond which an example no longer matters
_MOST_COLUMN_TRIALS = 12
_CURVED_LOSS = 0.75
_CLEAN_SEPARATION = 0.01  # loss for each jump, below which no curved surface is tried

_evidence = attrgetter("evidence")


@dataclass(frozen=True)
class _Examples:
    x: np.ndarray
    sign: np.ndarray
    log_doubt: np.ndarray  # of the chance that the sign is wrong
    step: float


@dataclass(frozen=True)
class _Fit:
    basis: Basis
    weights: np.ndarray
    loss: float
    evidence: float


def _examples(before: np.ndarray, past: np.ndarray, elsewhere: np.ndarray) -> _Examples:
    step = past - before
    # Mirrored layers on both sides keep the surface in the middle when the states are noisy.
    inside = np.concatenate([before, before - step, elsewhere])
    outside = np.concatenate([past, past + step])
    x = np.concatenate([inside, outside])
    near = np.isfinite(KDTree(before).query(x, eps=1.0, distance_upper_bound=_NEAR)[0])
    sign = np.repeat([-1.0, 1.0], [len(inside), len(outside)])
    return _Examples(
        x,
        sign,
        np.where(near | (sign > 0), np.log(_WRONG_LABELS), -np.inf),
        float(np.median(np.linalg.norm(step, axis=1))) + 1e-4,
    )


def fit_plane(before: np.ndarray, past: np.ndarray, elsewhere: np.ndarray) -> np.ndarray:
    """The slopes and the offset of a flat `fit_guard`, of any scale."""
    return _flat_guard(before, _examples(before, past, elsewhere))


def fit_border(points: np.ndarray, beyond: np.ndarray, step: float) -> np.ndarray:
    """The slopes and the offset of a plane that is positive at most of the points `beyond` it."""
    doubt = np.full(len(points), np.log(_WRONG_LABELS))
    return _flat_guard(points, _Examples(points, 2.0 * beyond - 1, doubt, step))


def _flat_guard(points: np.ndarray, examples: _Examples) -> np.ndarray:
    best = _prune(_fit(affine_basis(points), examples), examples)
    return best.basis.linear(best.weights[:, None])[:, 0]


def fit_guard(before: np.ndarray, past: np.ndarray, elsewhere: np.ndarray) -> KernelMap:
    """A map that turns positive between each row of `before` and the same row of `past`."""
    examples, flat = _examples(before, past, elsewhere), affine_basis(before)
    best = _prune(_fit(flat, examples), examples)
    if best.loss > _CLEAN_SEPARATION * len(before) and len(before) >= _FEWEST_FOR_BUMPS:
        cloud = np.concatenate([past[:1000], elsewhere[:1000]])
        curved = max(
            (_fit(_with_bumps(flat, cloud, width), examples) for width in _WIDTHS), key=_evidence
        )
        if curved.evidence > best.evidence - 30 and curved.loss < _CURVED_LOSS * best.loss:
            curved = _prune(curved, examples)
        # Noise leaves a loss that bumps can trim a little, at the price of extrapolating badly.
        if curved.evidence > best.evidence and curved.loss < _CURVED_LOSS * best.loss:
            best = curved
    rise = np.median(np.abs((best.basis(past) - best.basis(before)) @ best.weights)) + 1e-9
    return best.basis.to_map(best.weights[:, None] * examples.step / rise)


def _with_bumps(flat: Basis, cloud: np.ndarray, width: float) -> Basis:
    return replace(flat, centres=spread_out(cloud, _BUMPS), width=width * radius(cloud))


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
        weights, curvature = _newton(signed, examples.log_doubt, weights, precision)
        loss = _loss(signed @ weights, examples.log_doubt)
        complexity = precision * weights @ weights + np.linalg.slogdet(curvature / precision)[1]
        fits.append(_Fit(basis, weights, loss, -loss - complexity / 2))
        if fits[-1].evidence < max(map(_evidence, fits)):
            break
    return max(fits, key=_evidence)


def _loss(margins: np.ndarray, log_doubt: np.ndarray) -> float:
    close = margins < _SETTLED
    return float(-np.logaddexp(log_doubt[close], log_expit(margins[close])).clip(max=0).sum())


def _newton(
    signed: np.ndarray, log_doubt: np.ndarray, weights: np.ndarray, precision: float
) -> tuple[np.ndarray, np.ndarray]:
    for _ in range(25):
        margins = signed @ weights
        close = margins < _SETTLED
        right, rows = expit(margins[close]), signed[close]
        pull = expit(log_expit(margins[close]) - log_doubt[close]) * (1 - right)
        curvature = (rows.T * (pull * right)) @ rows + precision * np.eye(len(weights))
        direction = np.linalg.solve(curvature, pull @ rows - precision * weights)
        change = signed @ direction
        lengths = (0.0, 0.001, 0.01, 0.1, 0.3, 1.0, 3.0)
        costs = [
            _loss(margins + length * change, log_doubt)
            + precision / 2 * np.sum((weights + length * direction) ** 2)
            for length in lengths
        ]
        weights = weights + lengths[np.argmin(costs)] * direction
        if costs[0] - min(costs) < 0.01 + 1e-4 * costs[0]:
            break
    return weights, curvature
