"""Set the observer of a model with history by what the training data show."""

from dataclasses import replace

import numpy as np

from chyll.data.samples import Samples
from chyll.model.observer import Observer, Past, window_lengths
from chyll.training.charting import Charted

_WINDOWS = 4000
_TRIALS = 208
_TRIAL_STEPS = 40
_FLOW_ERRORS = (0.003, 0.03, 0.2, 1.5)
_ROUNDING = 1e-4


def pasts(samples: Samples, rows: np.ndarray, length: int) -> Past:
    """The `length` recorded rows that end at each of the `rows`."""
    index = rows[:, None] + np.arange(1 - length, 1)
    t = np.cumsum(np.c_[np.zeros(len(rows)), samples.dt[index[:, :-1]]], axis=1)
    x = samples.angles.unwrap(samples.x[index])
    return Past(t - t[:, -1:], x[..., : samples.recorded], samples.u[index[:, :-1]])


def fit_observer(charted: Charted, history: int, rng: np.random.Generator) -> Observer:
    samples = charted.samples
    allowed = np.array([_allowed(samples, length, rng) for length in window_lengths(history)])
    noise = samples.noise[: samples.recorded]
    observer = Observer(
        history, samples.rated, samples.kinematics, samples.usual_step, allowed, noise, None
    )
    if not samples.is_noisy and not samples.u.size:
        return observer
    behind, ahead = samples.room()
    steps = min(_TRIAL_STEPS, ahead[behind >= history - 1].max())
    rows = rng.choice(np.flatnonzero((behind >= history - 1) & (ahead >= steps)), _TRIALS)
    past, index = pasts(samples, rows, history), rows[:, None] + np.arange(steps)

    def typical_miss(observer: Observer) -> float:
        starts = samples.angles.wrap(observer(charted.chart, charted.step, past))
        path = charted.follow(starts, samples.dt[index], samples.u[index])
        miss = samples.angles.shortest(path - samples.x[index + 1])[..., : samples.recorded]
        return float(np.log(np.linalg.norm(miss, axis=2).mean(axis=1) + 1e-9).mean())

    # A polynomial knows nothing of the inputs, so with those a filter may win on clean data too.
    errors = _FLOW_ERRORS if samples.is_noisy else (None, *_FLOW_ERRORS)
    return min((replace(observer, flow_error=error) for error in errors), key=typical_miss)


def _allowed(samples: Samples, length: int, rng: np.random.Generator) -> np.ndarray:
    """Well over what a parabola usually misses a smooth stretch of this length by."""
    wraps_too = replace(samples, smooth=samples.smooth | samples.wrap)
    rows = np.flatnonzero(wraps_too.steps_behind() >= length - 1)
    if not len(rows):
        return np.zeros(samples.recorded)
    misses = pasts(samples, rng.choice(rows, _WINDOWS), length).parabola().misses
    return 2 * np.quantile(np.abs(misses).max(axis=1), 0.98, axis=0) + _ROUNDING
