"""A guard or a limit that is never met has no slope, so each is tried at places all over the data.

It can be moved by its own parameters, or by the unit of a hidden state, which nothing else shows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from chyll.automaton.equations.expressions import Expression, names_in, parts_named
from chyll.automaton.equations.stepping import Stepper, comparisons
from chyll.automaton.learning.equations.descent import costs_by_mode
from chyll.automaton.learning.equations.fit import Fit, with_values
from chyll.automaton.learning.equations.shots import NUMPY
from chyll.core.maps import rk4

_SCANNED_SHOTS, _MOST_SCANNED = 150, 12
_LEVELS = np.array([0.005, 0.03, 0.08, 0.15, 0.25, 0.37, 0.5, 0.63, 0.75, 0.85, 0.92, 0.97, 0.995])
_NUDGE = 1e-4
_MOST_GROWTH = 1e3  # of a hidden state, or its inverse
_UNSEEN = 1e-3  # of what a change of unit does: the most that the parameters may fail to undo


class Placing(NamedTuple):
    """The `values` of the parameters, and a factor for each state."""

    values: np.ndarray
    factors: np.ndarray


Move = Callable[[Placing, float], Placing]


def with_thresholds(fit: Fit) -> Fit:
    """The same fit, if no other place is better."""
    system, shots = fit.system, fit.shots
    kinks = (own for tree in system.expressions() for own in parts_named(tree, "min", "max"))
    planes: list[Expression] = [*comparisons(system)]
    planes += dict.fromkeys(("-", *own[1:]) for own in kinks)
    moves = _moves(fit, names_in(*planes))
    some = np.arange(0, len(fit.starts), 1 + len(fit.starts) // _SCANNED_SHOTS)
    deviation = fit.scales.columns * shots.data.deviation
    first = best = Placing(fit.values, np.ones(len(system.states)))
    for _ in moves:
        tries = [best, *_crossings(fit, planes, best, moves)]
        values, factors = (np.repeat(own, len(some), axis=0) for own in zip(*tries, strict=True))
        every = np.tile(some, len(tries))
        starts = fit.starts[every] * factors
        costs = costs_by_mode(system, shots[every], values.T, starts, deviation)[0]
        costs = costs.min(axis=0).reshape(len(tries), -1).sum(axis=1)
        if not costs.min() < 0.99 * costs[0]:
            break
        best = tries[costs.argmin()]
    if best is first:
        return fit
    starts, sizes = fit.starts * best.factors, fit.sizes * best.factors
    return replace(fit, system=with_values(system, best.values), starts=starts, sizes=sizes)


def _moves(fit: Fit, named: set[str]) -> list[Move]:
    system, strides = fit.system, np.diag(fit.strides)
    shifts = [own for name, own in zip(system.parameters, strides, strict=True) if name in named]
    moves: list[Move] = [partial(_shifted, own) for own in shifts[:_MOST_SCANNED]]
    for state, name in enumerate(system.states):
        hidden = name in named and name not in fit.shots.data.columns
        if hidden and (powers := _dimensions(fit, state)) is not None:
            moves.append(partial(_grown, state, powers))
    return moves


def _shifted(stride: np.ndarray, placing: Placing, amount: float) -> Placing:
    return placing._replace(values=placing.values + amount * stride)


def _grown(state: int, powers: np.ndarray, placing: Placing, amount: float) -> Placing:
    factor = np.clip(1 + amount, 1 / _MOST_GROWTH, _MOST_GROWTH)
    own = np.arange(len(placing.factors)) == state
    return Placing(placing.values * factor**powers, placing.factors * factor**own)


def _dimensions(fit: Fit, state: int) -> np.ndarray | None:
    """The power of a state's unit that each parameter has, if the flows hold in any unit."""
    count, (x, modes) = len(fit.values), fit.rows
    factors = 1 + _NUDGE * np.eye(count + 1, count + 2, 1)
    units = np.where(np.arange(x.shape[1])[:, None, None] == state, factors[-1], 1)
    stepper, points = _stepper(fit, fit.values[:, None] * factors[:-1]), x.T[..., None] * units
    with np.errstate(all="ignore"):
        rates = stepper.velocity(points, modes[:, None]) / units * fit.shots.data.step
        read = stepper.readings(fit.shots.data.columns, points)
        sizes = np.r_[fit.sizes, fit.shots.data.deviation][:, None, None]
        shown = np.concatenate(np.concatenate([rates, read]) / sizes)
    changes = np.nan_to_num(shown[:, 1:] - shown[:, :1], posinf=0, neginf=0)
    powers = np.round(2 * np.linalg.lstsq(changes[:, :-1], -changes[:, -1])[0]) / 2
    left = np.linalg.norm(changes @ np.append(powers, 1))
    return powers if left < _UNSEEN * np.linalg.norm(changes[:, -1]) else None


def _crossings(
    fit: Fit, planes: list[Expression], placing: Placing, moves: list[Move]
) -> list[Placing]:
    """By each move, those that put a plane through the rows, with few or many on either side."""
    nudged = [placing, *(move(placing, _NUDGE) for move in moves)]
    values, factors = (np.transpose(own) for own in zip(*nudged, strict=True))
    with np.errstate(all="ignore"):
        points = fit.rows[0].T[..., None] * factors[:, None]
        depths = _stepper(fit, values).evaluated(planes, points)
        zeros = -depths[..., :1] * _NUDGE / (depths[..., 1:] - depths[..., :1])
    return [
        move(placing, amount)
        for move, of_planes in zip(moves, np.moveaxis(zeros, -1, 0), strict=True)
        for own in of_planes
        if np.isfinite(own).all()
        for amount in np.unique(np.quantile(own, _LEVELS))
    ]


def _stepper(fit: Fit, copies: np.ndarray) -> Stepper:
    return Stepper(fit.system, NUMPY, rk4, copies[:, None], fit.shots.data.u.T[..., None])
