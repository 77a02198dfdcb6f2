"""The first fit of equations to a recording: its states, its modes and the length of its steps."""

from dataclasses import replace
from functools import cache

import numpy as np

from chyll.automaton.equations.stepping import Stepper
from chyll.automaton.equations.system import System, clocks
from chyll.automaton.learning.equations.descent import (
    descended,
    in_best_modes,
)
from chyll.automaton.learning.equations.fit import ROUNDING, Fit
from chyll.automaton.learning.equations.recording import Recording, since
from chyll.automaton.learning.equations.shots import NUMPY, cut_shots, simulated
from chyll.core.maps import rk4

SHOT, SHORT = 24, 8  # steps
TIGHT = 0.03  # the slack of a joint

_TIGHTER = 0.008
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
    if rows is None and (blank := np.ptp(x, axis=0) == 0)[len(plain) :].any():
        # A state of which nothing is known is as large as it must be to show in the readings.
        shows = np.abs(fit.samples[..., len(strides) : -1]).max(axis=(1, 2)).mean(axis=0)
        fit = replace(fit, sizes=sizes / np.where(blank & (shows > 0), shows, 1).clip(max=1))
    return in_best_modes(fit) if modes is None else fit


def followed(system: System, data: Recording, strides: np.ndarray, rounds: int = 8) -> Fit:
    """With its parameters as they are, and the states and modes that suit the rows."""
    fit = descended(first_fit(system, data, strides[:0], slack=1.0), rounds, choosing=True)
    fit = descended(first_fit(system, data, strides[:0], fit.rows), rounds // 2)
    return replace(fit.settled(), strides=strides)


def is_exact(fit: Fit) -> bool:
    """Whether it misses by little more than the noise."""
    data = fit.shots.data
    return bool((fit.scales.columns < _NOISE_ALONE * data.noise / data.deviation + 1e-4).all())


def only_noise_is_left(fit: Fit) -> bool:
    """It is exact, and the data are not: more of them would place its parameters better."""
    return is_exact(fit) and fit.scales.columns.max() > 10 * ROUNDING


def sharpened(fit: Fit) -> Fit:
    """Equations that leave only noise can bear tighter joints, which show slow terms better."""
    if fit.shots.data.leap or not only_noise_is_left(fit):
        return fit
    tighter = descended(replace(fit, slack=_TIGHTER), _SWEEPS)
    return tighter if is_exact(tighter) else fit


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
        elif name not in clocks(system):
            unknown.append(k)
    if timers := [
        k
        for k, name in enumerate(system.states)
        if name in clocks(system) and name not in data.columns
    ]:
        rows = x, np.zeros(len(x), int)
        free = first_fit(replace(system, edges=()), data, np.zeros(0), rows, SHORT // 2, 1.0)
        changes = np.diff(in_best_modes(free).rows[1], prepend=-1) != 0
        x[:, timers] = since(changes | (data.since == 0), np.cumsum(data.dt) - data.dt)[:, None]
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
    # At zero, a state may have no slope to be moved by.
    x[np.ix_(shots.rows[shots.own], unknown)] = path[..., 0].T[shots.own] + ~path.any(
        axis=(1, 2, 3)
    )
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

    parts = min(int(np.ceil(data.step / (fit.system.period or data.step) - 0.01)) or 1, _MOST_PARTS)
    while parts < _MOST_PARTS and (own := errors(parts)).mean() > allowed:
        # Shorter steps hardly help at a kink, but a stiff flow needs them to be stable.
        smooth = errors(2 * parts).mean() < own.mean() / 6
        if not (smooth or np.quantile(own, 0.99) > _UNSTABLE):
            break
        parts *= 2
    return parts
