"""Levenberg-Marquardt steps on a fit, and the choice of the mode in which each shot begins."""

from dataclasses import replace

import numpy as np

from chyll.automaton.equations.system import System
from chyll.automaton.learning.equations.fit import ROUNDING, STRAY, Fit, Scales
from chyll.automaton.learning.equations.shots import Shots, simulated

_HABIT = 10.0  # the cost of a shot that begins in another mode than the last one ended in


def descended(fit: Fit, rounds: int, choosing: bool = False) -> Fit:
    """While it is `choosing`, or if a step fails, each shot moves to the mode that suits it."""
    damping = 0.0
    for _ in range(rounds):
        scales = fit.scales
        trial = fit.moved(fit.normal.step(damping), 1 / (1 + damping))
        before = fit.cost(scales)
        trial = in_best_modes(trial, scales) if choosing or trial.cost(scales) > before else trial
        after = trial.cost(scales)
        fit, damping = (trial, damping / 10) if after < before else (fit, max(30 * damping, 1e-4))
        if abs(before - after) < 1 + 3e-4 * before or fit.scales.columns.max() < 1.5 * ROUNDING:
            break
    return fit


def converged(fit: Fit, rounds: int, choosing: bool = False) -> Fit:
    """As `descended`, and again without any shots that turn out to be at rest."""
    fit = descended(fit.settled(), rounds, choosing)
    return fit if (calm := fit.settled()) is fit else descended(calm, rounds, choosing)


def costs_by_mode(
    system: System, shots: Shots, values: np.ndarray, starts: np.ndarray, deviation: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(modes, shots): the cost of each if it began in each mode, and the mode that it would end in.

    `values` are (parameters, shots or 1), and a miss is measured in its `deviation`.
    """
    count, data = len(system.modes), shots.data
    copy = np.tile(np.arange(len(starts)), count)
    values, modes = values[:, copy] if values.shape[1] > 1 else values, np.arange(count)
    _, read, along, _ = simulated(
        system, shots[copy], values[..., None], starts.T[:, copy, None], modes.repeat(len(starts))
    )
    misses = data.angles.shortest(data.y[shots.rows[copy]] - read[..., 0].T) / deviation
    strays = np.mean((misses.clip(-1e30, 1e30) * shots.known[copy]) ** 2, axis=2) / STRAY
    costs = STRAY * misses.shape[2] * np.log1p(strays).sum(axis=1)
    return costs.reshape(count, -1), along[-1].reshape(count, -1)


def in_best_modes(fit: Fit, scales: Scales | None = None) -> Fit:
    """By Viterbi's algorithm. Of modes that serve alike, a shot begins in that of the last one."""
    if len(fit.system.modes) == 1:
        return fit
    deviation = (scales or fit.scales).columns * fit.shots.data.deviation
    costs, ends = costs_by_mode(fit.system, fit.shots, fit.values[:, None], fit.starts, deviation)
    habits = (
        _HABIT
        * (np.arange(len(costs))[:, None] != ends.T[:, None])
        * fit.shots.joined[:, None, None]
    )
    totals, parents = costs[:, 0], []
    for cost, habit in zip(costs.T[1:], habits, strict=False):
        parents.append((totals + habit).argmin(axis=1))
        totals = cost + (totals + habit).min(axis=1)
    modes = [totals.argmin()]
    for earlier in parents[::-1]:
        modes.append(earlier[modes[-1]])
    return fit if (fit.modes == modes[::-1]).all() else replace(fit, modes=np.array(modes[::-1]))
