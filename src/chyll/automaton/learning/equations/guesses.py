"""From the user's guesses to a fit: a search for thresholds, and ever tighter joints."""

from dataclasses import replace

import numpy as np

from chyll.automaton.equations.expressions import names_in
from chyll.automaton.equations.system import System, clocks
from chyll.automaton.learning.equations.descent import (
    converged,
    costs_by_mode,
    descended,
    in_best_modes,
)
from chyll.automaton.learning.equations.fit import Fit, with_values
from chyll.automaton.learning.equations.recording import Recording
from chyll.automaton.learning.equations.shots import NUMPY
from chyll.automaton.learning.equations.stages import (
    SHORT,
    SHOT,
    TIGHT,
    first_fit,
    is_exact,
    sharpened,
)
from chyll.automaton.learning.equations.thresholds import with_thresholds
from chyll.core.training.effort import Effort
from chyll.errors import InputError
from chyll.wording import quote

_SLACKS = (0.3, TIGHT, 0.002)
_ROUNDS = 30
_FEW_ROWS = 3000
_TRIES, _SEARCHES = 12, 5
_SAME = 0.02  # of the usual miss: three fits that agree so well have found the best
_FAIR = 0.3  # in deviations: unless they miss by more
_LONG = 120  # steps
_RARE = 0.01  # of the shots
_PRECISION = 0.03  # of a rate


def check_rates(system: System, data: Recording) -> None:
    """Those of recorded states alone must be finite, also in the single precision that predicts."""
    plain = [name for name in data.columns if name not in system.sensors]
    given: dict = {name: own.value for name, own in system.parameters.items()} | system.constants
    given |= {name: data.y[:, [data.columns.index(name)]] for name in plain}
    given |= dict(zip(system.inputs, data.u.T[..., None], strict=True))
    for mode, rates in system.modes.items():
        for state, tree in ((k, own) for k, own in rates.items() if names_in(own) <= {*given}):
            with np.errstate(all="ignore"):
                exact = NUMPY.value(tree, given)
                rounded = NUMPY.value(
                    tree,
                    {k: v if k in system.constants else np.float32(v) for k, v in given.items()},
                )
                apart = np.median(np.abs(rounded - exact) - _PRECISION * np.abs(exact))
            place = f"The rate of {quote(state)} in the mode {quote(mode)}"
            # Another mode may take the rows that this one cannot.
            if np.mean(np.isfinite(exact)) <= 0.5 / len(system.modes) ** 3:
                raise InputError(
                    f"{place} has no finite value at the recorded rows. Change it, or its guesses."
                )
            if np.isfinite(exact).all() and not apart <= 0:
                raise InputError(
                    f"{place} is lost in the single precision in which models predict. Take any "
                    "large offset from the columns, or use units in which they are nearer to 1."
                )


def from_guesses(system: System, data: Recording, effort: Effort) -> list[Fit]:
    """Fits with ever tighter joints. Only one, if it leaves nothing but noise.

    Until then, the search begins again from other values within a factor of two of the guesses.
    """
    guesses, few = np.array([own.value for own in system.parameters.values()]), data.some(_FEW_ROWS)
    rng, stop, tries = effort.stream("guesses"), effort.monitor.stop, []
    losses = np.zeros(0)
    for number in range(round(_TRIES * effort.level**0.5) if len(guesses) else 1):
        factors = 2 ** rng.uniform(-1, 1, len(guesses)) if number else 1
        tries.append(_rough(with_values(system, guesses * factors), few, guesses))
        losses = np.append(losses, _loss(tries[-1]))
        agreed = np.sum(losses < losses.min() + _SAME) > 2 and losses.min() < np.log(_FAIR)
        if is_exact(tries[-1]) or stop.is_set() or agreed:
            break
    fit, fits = tries[losses.argmin()], []
    for slack in _SLACKS:
        rows = fit.rows if fit.shots.data is data else None
        fit = first_fit(fit.system, data, _strides(guesses, fit.values), rows, SHOT, slack)
        fits.append(fit := converged(in_best_modes(fit), _ROUNDS, choosing=slack > TIGHT))
        if stop.is_set() or (slack <= TIGHT and is_exact(fit)):
            return [sharpened(fit)]
    return fits


def _loss(fit: Fit) -> float:
    """Joints that have not closed can hide a poor fit, so long shots are judged too."""
    long = first_fit(fit.system, fit.shots.data, fit.strides[:0], fit.rows, _LONG)
    return float(np.log([fit.scales.columns, long.scales.columns]).mean())


def _rough(system: System, data: Recording, guesses: np.ndarray) -> Fit:
    """At first no mode ends at a guessed threshold, and each short shot takes the best one."""
    given = set(system.parameters)
    sure = [e for e in system.edges if e.source == e.target or not given & names_in(e.guard)]
    strides = _strides(guesses, guesses)
    fit = first_fit(replace(system, edges=tuple(sure)), data, strides, None, SHORT, 1.0)
    if len(sure) < len(system.edges):
        fit = descended(_with_every_mode(fit), _ROUNDS // 2, choosing=True)
        fit = replace(fit, system=replace(fit.system, edges=system.edges))
        fit = first_fit(fit.system, data, strides, None, SHORT, 1.0) if clocks(system) else fit
    sizes = fit.sizes
    for search in range(_SEARCHES):
        # Hidden states begin at no particular size, and may need several rounds to grow.
        if (placed := with_thresholds(fit)) is fit and search and (fit.sizes < 2 * sizes).all():
            break
        sizes = fit.sizes
        fit = descended(in_best_modes(placed), _ROUNDS // 3, choosing=True)
        fit = first_fit(fit.system, data, _strides(guesses, fit.values), fit.rows, SHORT, 1.0)
    fit = first_fit(fit.system, data, fit.strides, fit.rows, SHOT, TIGHT)
    return descended(in_best_modes(fit), _ROUNDS // 2, choosing=True)


def _with_every_mode(fit: Fit) -> Fit:
    """One that suits no shot as it was guessed is first fitted to those that it suits best."""
    if np.bincount(fit.modes, minlength=len(fit.system.modes)).min() > _RARE * len(fit.modes):
        return fit
    deviation = fit.shots.data.deviation
    costs = costs_by_mode(fit.system, fit.shots, fit.values[:, None], fit.starts, deviation)[0]
    ranks = np.argsort(np.argsort(costs, axis=1), axis=1)
    fit = replace(fit, modes=ranks.argmin(axis=0))
    for _ in range(_ROUNDS // 5):
        fit = fit.moved(fit.normal.step(0.01))
    return fit


def _strides(guesses: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.maximum(np.abs(values), np.where(guesses == 0, 1, np.abs(guesses) / 10))
