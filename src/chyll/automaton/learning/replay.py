"""Judge automata by how they replay recorded stretches."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from chyll.automaton.automaton import Automaton
from chyll.automaton.learning.denoising import denoised
from chyll.automaton.learning.regression import with_ones
from chyll.core.dynamics import Dynamics
from chyll.core.simulator import follow
from chyll.data.past import Past
from chyll.data.samples import Samples

_STEPS = 100
_MOST_TRIALS, _CLOSE_CALL = 192, 1536
_FIRM_START = 8  # smooth steps from which to judge a noisy start
_LEAST_GAIN = 0.015
_SURE = 0.95
_PAST = 10  # rows
AMBIGUOUS = 0.1  # of the rows


def starts_at(automaton: Automaton, samples: Samples, rows: np.ndarray) -> np.ndarray:
    if automaton.sampling:
        return samples.x[rows]
    return denoised(automaton.modes[0].flow, samples, rows, from_past=False)


def needs_past(automaton: Automaton, samples: Samples) -> bool:
    """Whether many points lie well within the walls of two modes, as under hysteresis."""
    if not automaton.modes[1:]:
        return False
    points = with_ones(samples.points(samples.smooth))
    walls = [np.asarray(mode.walls) for mode in automaton.modes]
    within = [(points @ own[:, own.any(axis=0)] < -samples.usual_step).all(axis=1) for own in walls]
    return bool(np.mean(np.sum(within, axis=0) > 1) > AMBIGUOUS)


def replay(
    dynamics: Dynamics,
    samples: Samples,
    rows: np.ndarray,
    starts: np.ndarray,
    steps: int,
    past: Past | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The predicted and the recorded path from each row. Both halt at a run's end."""
    room = samples.steps_ahead(through_jumps=True)[rows, None]
    index = rows[:, None] + np.minimum(np.arange(steps + 1), room)
    intervals = samples.dt[index[:, :-1]] * np.diff(index)
    guess = follow(dynamics, starts, intervals, samples.u[index[:, :-1]], past)
    return guess, samples.x[index[:, 1:]]


def best_of(automata: Sequence[Automaton], held_out: Samples) -> Automaton:
    """The first, unless a later one is clearly better on held-out data."""
    if len(automata) == 1:
        return automata[0]
    # Those with several modes start where one with a single flow does.
    plain = min(automata, key=lambda automaton: automaton.sampling is not None)
    rows = _trial_rows(held_out, _MOST_TRIALS)
    if any(needs_past(own, held_out) for own in automata):
        rows = rows[(behind := held_out.room()[0][rows]) >= min(_PAST - 1, behind.max())]
    starts = (starts_at(plain if own.sampling else own, held_out, rows) for own in automata)
    misses = [_misses(*own, held_out, rows) for own in zip(automata, starts, strict=True)]
    best = 0
    for index in range(1, len(automata)):
        if _clearly_smaller(misses[index], misses[best]):
            best = index
    return automata[best]


def outdoes(automaton: Automaton, equations: Dynamics, held_out: Samples) -> bool:
    """Whether it beats the `equations` that would stand for it, beyond chance.

    Stretches of one run go well or badly together, so the t-test counts runs.
    """
    rows = _trial_rows(held_out, _CLOSE_CALL)
    starts = starts_at(automaton, held_out, rows)
    own, theirs = (_misses(each, starts, held_out, rows) for each in (automaton, equations))
    runs = np.unique(np.cumsum(held_out.dt == 0)[rows], return_inverse=True)[1]
    gains = np.bincount(runs, np.log(theirs / own)) / np.bincount(runs)
    if (freedom := len(gains) - 1) < 1:
        return False
    return bool(gains.mean() > stdtrit(freedom, _SURE) * gains.std() / np.sqrt(freedom))


def _trial_rows(held_out: Samples, most: int) -> np.ndarray:
    ahead = held_out.steps_ahead()
    rows = np.flatnonzero(ahead >= min(ahead.max(), _FIRM_START, 1 + held_out.settling))
    return rows[:: -(-len(rows) // most)]


def _misses(
    dynamics: Dynamics, starts: np.ndarray, held_out: Samples, rows: np.ndarray
) -> np.ndarray:
    """The mean distance from each of the `rows` on."""
    hidden = isinstance(dynamics, Automaton) and needs_past(dynamics, held_out)
    past = _past_of(held_out, rows) if hidden else None
    guess, truth = replay(dynamics, held_out, rows, starts, _STEPS, past)
    return np.linalg.norm(guess - truth, axis=2).mean(axis=1) + 1e-5


def _past_of(samples: Samples, rows: np.ndarray) -> Past:
    """A run that is too short has its first row repeated."""
    index = rows[:, None] - np.minimum(np.arange(_PAST)[::-1], samples.room()[0][rows, None])
    t = samples.clock[index] - samples.clock[rows, None]
    return Past(t, samples.x[index, : samples.recorded], samples.u[index[:, :-1]])


def _clearly_smaller(misses: np.ndarray, than: np.ndarray) -> bool:
    """Smaller from the typical start and no larger on average, or else far smaller on average."""
    gain = np.log(than / misses)
    typically = gain.mean() > max(_LEAST_GAIN, gain.std() / np.sqrt(len(gain)))
    return bool(misses.mean() < than.mean() * (1.1 if typically else 0.5))
