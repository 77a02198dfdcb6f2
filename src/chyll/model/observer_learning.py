"""Set the observer of a model with history by what the training data show."""

from dataclasses import replace

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.core.simulator import follow
from chyll.data.past import pasts
from chyll.data.samples import Samples
from chyll.model.observer import EXACT_ROWS, Observer, window_lengths

_WINDOWS = 4000
_TRIALS = 192
_TRIAL_STEPS = 40
_FLOW_ERRORS = (0.003, 0.03, 0.2, 1.5)
_ROUNDING = 1e-4


def fit_observer(
    automaton: Automaton | None, samples: Samples, history: int, rng: np.random.Generator
) -> Observer:
    """The one from whose states the automaton forecasts best, or else with the truest states."""
    lengths, noise = window_lengths(history), samples.noise[: samples.recorded]
    allowed = np.array([_allowed(samples, length, rng) for length in lengths])
    bounds = samples.bounds[:, : samples.x.shape[1]]
    rates = samples.rated, samples.kinematics, samples.usual_step
    exact = Observer(history, *rates, bounds, allowed, noise)
    behind, ahead = samples.room()
    steps = min(_TRIAL_STEPS, ahead[behind >= history - 1].max())
    rows = rng.choice(np.flatnonzero((behind >= history - 1) & (ahead >= steps)), _TRIALS)
    past, index = pasts(samples, rows, history), rows[:, None] + np.arange(steps)

    def typical_miss(observer: Observer) -> float:
        starts = observer(automaton, samples.angles, past)
        if automaton is None:
            miss = samples.angles.shortest(starts - samples.x[rows])[:, None]
        else:
            path = follow(automaton, starts, samples.dt[index], samples.u[index])
            miss = samples.angles.shortest(path - samples.x[index + 1])[..., : samples.recorded]
        return float(np.log(np.linalg.norm(miss, axis=2).mean(axis=1) + 1e-9).mean())

    if automaton is None:
        others = [replace(exact, span=length) for length in lengths if length > EXACT_ROWS]
    else:
        others = [replace(exact, flow_error=error) for error in _FLOW_ERRORS]
    return min([exact, *others], key=typical_miss)


def _allowed(samples: Samples, length: int, rng: np.random.Generator) -> np.ndarray:
    """Well over what a parabola usually misses a smooth stretch of this length by."""
    wraps_too = replace(samples, smooth=samples.smooth | samples.wrap)
    rows = np.flatnonzero(wraps_too.steps_behind() >= length - 1)
    if not len(rows):
        return np.zeros(samples.recorded)
    misses = pasts(samples, rng.choice(rows, _WINDOWS), length).parabola().misses
    return 2 * np.quantile(np.abs(misses).max(axis=1), 0.98, axis=0) + _ROUNDING
