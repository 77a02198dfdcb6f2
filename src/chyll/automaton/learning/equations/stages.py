"""From guesses to a fit: the first states, a search for thresholds, and ever tighter joints."""

from dataclasses import replace
from functools import cache

import numpy as np

from chyll.automaton.equations.expressions import names_in, parts_named
from chyll.automaton.equations.stepping import Stepper, comparisons
from chyll.automaton.equations.system import System
from chyll.automaton.learning.equations.descent import (
    converged,
    costs_by_mode,
    descended,
    in_best_modes,
)
from chyll.automaton.learning.equations.fit import Fit, with_values
from chyll.automaton.learning.equations.shots import NUMPY, Recording, cut_shots, simulated
from chyll.core.maps import rk4
from chyll.core.training.effort import Effort

SHOT, TIGHT = 24, 0.03  # steps, and the slack of a joint

_SHORT = 8  # steps
_SLACKS = (0.3, TIGHT, 0.002)
_ROUNDS = 30
_FEW_ROWS, _SCANNED_SHOTS, _MOST_SCANNED = 3000, 150, 12
_TRIES, _SEARCHES = 12, 3
_SAME = 0.02  # of the usual miss: three fits that agree so well have found the best
_LEVELS = np.array([0.005, 0.03, 0.08, 0.15, 0.25, 0.37, 0.5, 0.63, 0.75, 0.85, 0.92, 0.97, 0.995])
_SWEEPS = 6
_MOST_PARTS, _TRIALS = 16, 1000
_STEP_ERROR, _OF_NOISE = 3e-6, 0.03  # what integration may miss in a shot, in deviations
_UNSTABLE = 0.1  # in deviations: and in one step, where the flow is stiff
_NOISE_ALONE = 1.2


def first_fit(
    system: System,
    data: Recording,
    strides: np.ndarray,
    rows: tuple[np.ndarray, np.ndarray] | None = None,
    length: int = SHOT,
    slack: float = TIGHT,
) -> Fit:
    """`rows` has a guess at the state and the mode in each row. Without, they are looked for."""
    x, modes = rows or (_first_states(system, data), None)
    shots, sizes = cut_shots(data, length, modes), np.hypot(x.std(axis=0), 0.1 * x.mean(axis=0))
    sizes[sizes == 0] = 1
    plain = [k for k, name in enumerate(data.columns) if name in system.states]
    sizes[: len(plain)] = data.deviation[plain]
    tried = np.arange(len(x)) % len(system.modes) if modes is None else modes
    fit = Fit(system, shots, x[shots.firsts], tried[shots.firsts], strides, sizes, slack)
    fit = replace(fit, shots=replace(shots, parts=_parts_needed(fit, x, tried)))
    return in_best_modes(fit) if modes is None else fit


def from_guesses(system: System, data: Recording, effort: Effort) -> list[Fit]:
    """Fits with ever tighter joints. Only one, if it leaves nothing but noise.

    Until then, the search begins again from other values within a factor of two of the guesses.
    """
    guesses, few = np.array([own.value for own in system.parameters.values()]), data.some(_FEW_ROWS)
    rng, stop, tries = effort.stream("guesses"), effort.monitor.stop, []
    for number in range(round(_TRIES * effort.level**0.5) if len(guesses) else 1):
        factors = 2 ** rng.uniform(-1, 1, len(guesses)) if number else 1
        tries.append(_rough(with_values(system, guesses * factors), few, guesses))
        losses = np.array([np.log(own.scales.columns).mean() for own in tries])
        if is_exact(tries[-1]) or stop.is_set() or np.sum(losses < losses.min() + _SAME) > 2:
            break
    fit, fits = tries[losses.argmin()], []
    for slack in _SLACKS:
        rows = fit.rows if fit.shots.data is data else None
        fit = first_fit(fit.system, data, _strides(guesses, fit.values), rows, SHOT, slack)
        fits.append(fit := converged(in_best_modes(fit), _ROUNDS, choosing=slack > TIGHT))
        if stop.is_set() or (slack <= TIGHT and is_exact(fit)):
            return [fit]
    return fits


def _rough(system: System, data: Recording, guesses: np.ndarray) -> Fit:
    """At first no mode ends at a guessed threshold, and each short shot takes the best one."""
    given = set(system.parameters)
    sure = [e for e in system.edges if e.source == e.target or not given & names_in(e.guard)]
    strides = _strides(guesses, guesses)
    fit = first_fit(replace(system, edges=tuple(sure)), data, strides, None, _SHORT, 1.0)
    if len(sure) < len(system.edges):
        fit = descended(fit, _ROUNDS // 2, choosing=True)
        fit = replace(fit, system=replace(fit.system, edges=system.edges))
    for search in range(_SEARCHES):
        if (placed := _with_thresholds(fit)) is fit and search:
            break
        fit = descended(in_best_modes(placed), _ROUNDS // 3, choosing=True)
        fit = first_fit(fit.system, data, _strides(guesses, fit.values), fit.rows, _SHORT, 1.0)
    fit = first_fit(fit.system, data, fit.strides, fit.rows, SHOT, TIGHT)
    return descended(in_best_modes(fit), _ROUNDS // 2, choosing=True)


def followed(system: System, data: Recording, strides: np.ndarray, rounds: int = 8) -> Fit:
    """With its parameters as they are, and the states and modes that suit the rows."""
    fit = descended(first_fit(system, data, strides[:0], slack=1.0), rounds, choosing=True)
    fit = descended(first_fit(system, data, strides[:0], fit.rows), rounds // 2)
    return replace(fit.settled(), strides=strides)


def is_exact(fit: Fit) -> bool:
    """Whether it misses by little more than the noise."""
    data = fit.shots.data
    return bool((fit.scales.columns < _NOISE_ALONE * data.noise / data.deviation + 1e-4).all())


def _strides(guesses: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.maximum(np.abs(values), np.where(guesses == 0, 1, np.abs(guesses) / 10))


def _first_states(system: System, data: Recording) -> np.ndarray:
    """A hidden state is the slope of a column, if it is its rate. Others come from simulations."""
    x, unknown = np.zeros((len(data.y), len(system.states))), []
    moves = data.angles.shortest(np.diff(data.y, axis=0, append=data.y[-1:]))
    slopes = moves / np.where(data.dt > 0, data.dt, np.inf)[:, None]
    for k, name in enumerate(system.states):
        rated = [
            column
            for column, own in enumerate(data.columns)
            if any(rates.get(own) == name for rates in system.modes.values())
        ]
        if name in data.columns:
            x[:, k] = data.y[:, data.columns.index(name)]
        elif rated:
            x[:, k] = slopes[:, rated[0]]
        else:
            unknown.append(k)
    if not unknown:
        return x
    shots = cut_shots(data, SHOT)
    values = np.reshape([own.value for own in system.parameters.values()], (-1, 1, 1))
    starts, modes = x[shots.firsts].T[..., None], np.zeros(len(shots.firsts), int)
    for _ in range(_SWEEPS):
        path, _, along, _ = simulated(system, shots, values, starts, modes)
        path = np.where(np.abs(path) < 1e15, path, 1)[unknown]
        # The first shot of a run has none before it, and takes its own end.
        before = np.arange(len(modes)) - np.roll(shots.joined, 1)
        starts[unknown], modes = path[:, -1, before], along[-1, before]
    x[np.ix_(shots.rows[shots.own], unknown)] = path[..., 0].T[shots.own]
    return x


def _parts_needed(fit: Fit, x: np.ndarray, modes: np.ndarray) -> int:
    """By the error that two halves show in a whole step, from some of the rows."""
    data, rows = fit.shots.data, np.arange(0, len(x), 1 + len(x) // _TRIALS)
    stepper = Stepper(fit.system, NUMPY, rk4, fit.values[:, None, None], data.u[rows].T[..., None])
    allowed = max(_STEP_ERROR, _OF_NOISE * (data.noise / data.deviation).min()) / SHOT

    @cache
    def flowed(parts: int) -> np.ndarray:
        end = x[rows].T[..., None]
        for _ in range(parts):
            end = rk4(lambda x: stepper.velocity(x, modes[rows, None]), end, data.step / parts)
        return end[..., 0].T / fit.sizes

    def errors(parts: int) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.fmin(np.abs(flowed(parts) - flowed(2 * parts)).max(axis=1), 1e3)

    parts = 1
    while parts < _MOST_PARTS and (own := errors(parts)).mean() > allowed:
        # Shorter steps hardly help at a kink, but a stiff flow needs them to be stable.
        smooth = errors(2 * parts).mean() < own.mean() / 6
        if not (smooth or np.quantile(own, 0.99) > _UNSTABLE):
            break
        parts *= 2
    return parts


def _with_thresholds(fit: Fit) -> Fit:
    """A guard or a limit that is never met has no slope, so each is tried at many places."""
    system, data, shots = fit.system, fit.shots.data, fit.shots
    kinks = (own for tree in system.expressions() for own in parts_named(tree, "min", "max"))
    planes = [*comparisons(system), *dict.fromkeys(("-", *own[1:]) for own in kinks)]
    names = list(system.parameters)
    moving = [k for k, name in enumerate(names) if name in names_in(*planes)][:_MOST_SCANNED]
    if not moving:
        return fit
    some = np.arange(0, len(fit.starts), 1 + len(fit.starts) // _SCANNED_SHOTS)
    x, values = fit.rows[0].T[..., None], fit.values
    nudges = 1e-4 * fit.strides[:, None] * np.eye(len(names), len(names) + 1, 1)
    deviation = fit.scales.columns * data.deviation
    for _ in moving:
        copies = (values[:, None] + nudges)[:, None]
        stepper = Stepper(system, NUMPY, rk4, copies, data.u.T[..., None])
        with np.errstate(all="ignore"):
            depths = stepper.evaluated(planes, np.broadcast_to(x, (*x.shape[:2], len(names) + 1)))
            zeros = -depths[..., :1] * nudges.sum(axis=1) / (depths[..., 1:] - depths[..., :1])
        tries = [values] + [
            values + shift * (np.arange(len(names)) == k)
            for k in moving
            for own in zeros[..., k]
            if np.isfinite(own).all()
            for shift in np.unique(np.quantile(own, _LEVELS))
        ]
        every, each = np.tile(some, len(tries)), np.repeat(tries, len(some), axis=0).T
        costs = costs_by_mode(system, shots[every], each, fit.starts[every], deviation)[0]
        costs = costs.min(axis=0).reshape(len(tries), -1).sum(axis=1)
        if not costs.min() < 0.99 * costs[0]:
            break
        values = tries[costs.argmin()]
    return fit if (values == fit.values).all() else replace(fit, system=with_values(system, values))
