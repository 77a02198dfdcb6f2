"""Standard errors of a fit's parameters, which allow for misses that linger from row to row.

They are the sandwich estimate, with an autoregression of the misses as its filling. What the
equations leave out then counts as the slow disturbance that it is.
"""

from dataclasses import replace

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.linalg import solve_toeplitz

from chyll.automaton.equations.system import Parameter, System
from chyll.automaton.learning.equations.fit import ROUNDING, Fit

_ORDERS = (1, 2, 4, 8, 16, 32)
_MOSTLY = 0.5
_SPARE_DIGITS = 3


def covariance_of(fit: Fit, least_noise: float = ROUNDING) -> np.ndarray:
    """In the user's units. Misses count as no smaller than the `least_noise`, in deviations."""
    (axes, blind, *_), shots = fit.normal, fit.shots
    table = fit.reduced[0] * fit.weights[0][..., None]
    filling = np.eye(len(axes))
    for column, usual in enumerate(fit.scales.columns):
        rows = table[:, :, column][shots.known[..., column]]
        if len(rows) > 1:
            # Large misses pull less than they would, so the estimate follows them less too.
            pulls = (fit.weights[0][..., column] * usual)[shots.known[..., column]] ** 2
            spread = _spread(rows[:, :-1], rows[:, -1], (least_noise / usual) ** 2)
            filling += spread * (pulls.mean() / np.mean(2 * pulls**2 - pulls)) ** 2
    filling = axes.T @ filling @ axes
    filling[blind, blind] = np.maximum(filling[blind, blind], 1)
    return axes @ filling @ axes.T * fit.strides * fit.strides[:, None]


def undetermined(fit: Fit) -> np.ndarray:
    """For each parameter, whether it can change, alone or with others, and no reading with it."""
    axes, blind, *_ = fit.normal
    return np.sum(axes[:, blind] ** 2, axis=1) > _MOSTLY * np.sum(axes**2, axis=1)


def with_errors(fit: Fit) -> System:
    """Each value has only as many digits as can matter."""
    errors = np.sqrt(np.diag(covariance_of(fit)).clip(1e-300))
    digits = np.log10(np.abs(fit.values) / errors + 1).clip(2, 6).astype(int) + _SPARE_DIGITS
    values = [float(f"{value:.{count}g}") for value, count in zip(fit.values, digits, strict=True)]
    estimates = map(Parameter, values, np.where(undetermined(fit), np.inf, errors).tolist())
    return replace(fit.system, parameters=dict(zip(fit.system.parameters, estimates, strict=True)))


def _spread(slopes: np.ndarray, misses: np.ndarray, least: float) -> np.ndarray:
    """The covariance of `misses @ slopes`, if the misses were drawn anew."""
    size = next_fast_len(2 * len(misses), real=True)
    alike = irfft(np.abs(rfft(misses, size)) ** 2, size) / len(misses) + 1e-300
    best, weights, variance = len(misses) * np.log(alike[0]), np.zeros(0), alike[0]
    for order in (order for order in _ORDERS if 10 * order < len(misses) and alike[0] > 1e-20):
        own = solve_toeplitz(alike[:order], alike[1 : order + 1])
        left = max(alike[0] - own @ alike[1 : order + 1], 1e-12 * alike[0])
        if (score := len(misses) * np.log(left) + order * np.log(len(misses))) < best:
            best, weights, variance = score, own, left
    if not len(weights):
        return slopes.T @ slopes * (variance + least)
    power = variance / np.abs(rfft(np.r_[1, -weights], size)) ** 2
    power *= alike[0] / irfft(power, size)[0]
    return slopes.T @ irfft(rfft(slopes.T, size) * (power + least), size).T[: len(misses)]
