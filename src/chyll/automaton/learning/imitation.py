"""Let an automaton that matches the recordings supply other routes with more and cleaner runs."""

from dataclasses import replace

import numpy as np
from jaxtyping import Array

from chyll.automaton.automaton import Automaton
from chyll.automaton.learning.replay import replay, starts_at
from chyll.automaton.learning.stepping import flow_for
from chyll.core.batching import in_batches
from chyll.core.dynamics import Dynamics
from chyll.core.geometry import snap
from chyll.core.simulator import follow
from chyll.data.marked import mark
from chyll.data.samples import Samples, to_samples
from chyll.data.scaling import Scaling
from chyll.data.trajectory import Trajectory

_LONG, _SHORT = (250, 0.03), (24, 0.1)  # a run's steps, and how far its start is moved at random
_TRIAL_STEPS = 8
_TRIALS = 384
_FAITHFUL = 0.85  # the share of trials that must succeed, with jumps and without


def is_faithful(
    automaton: Automaton, teacher: Dynamics, samples: Samples, rng: np.random.Generator
) -> bool:
    """Whether the `teacher`, which is the automaton or its equations, reproduces short stretches
    of the data about as closely as noise allows."""
    smooth = rng.choice(np.flatnonzero(samples.smooth), _TRIALS)
    jumps = rng.permutation(samples.events)[:_TRIALS, 0]
    before_jumps = jumps - np.minimum(samples.steps_behind()[jumps], _TRIAL_STEPS // 2)
    trials = [rows for rows in (smooth, before_jumps) if len(rows)]
    return all(_success(automaton, teacher, samples, rows) >= _FAITHFUL for rows in trials)


def _success(automaton: Automaton, teacher: Dynamics, samples: Samples, rows: np.ndarray) -> float:
    starts = starts_at(automaton, samples, rows)
    predicted, recorded = replay(teacher, samples, rows, starts, _TRIAL_STEPS)
    travel = np.linalg.norm(np.diff(recorded, axis=1), axis=2).sum(axis=1)
    allowed = 0.05 * travel + samples.usual_step / 2 + 4 * np.linalg.norm(samples.noise)
    return float(np.mean(np.linalg.norm(predicted - recorded, axis=2)[:, -1] < allowed))


def imagined(
    automaton: Automaton,
    teacher: Dynamics,
    samples: Samples,
    counts: tuple[int, int],
    rng: np.random.Generator,
) -> Samples:
    """Noise-free runs of the `teacher`, under recorded inputs: so many long and short ones.

    The short ones begin around the recorded starts. Transients cover much of the space in few rows,
    and a miss in them shifts all that follows.
    """
    firsts, (long, short) = np.flatnonzero(np.roll(samples.dt == 0, 1)), counts
    rows = rng.choice(np.flatnonzero(samples.smooth), long)
    rows[::2] = rng.choice(firsts, len(rows[::2]))
    runs = _runs(automaton, teacher, samples, rows, *_LONG, rng)
    runs += _runs(automaton, teacher, samples, rng.choice(firsts, short), *_SHORT, rng)
    size, width = samples.x.shape[1], samples.u.shape[1]
    standard = Scaling(np.zeros(size), np.ones(size), 1.0, np.zeros(width), np.ones(width))
    return replace(to_samples(mark(runs), standard), noise=np.zeros(size))


def _runs(
    automaton: Automaton,
    teacher: Dynamics,
    samples: Samples,
    rows: np.ndarray,
    steps: int,
    jitter: float,
    rng: np.random.Generator,
) -> list[Trajectory]:
    flow, count = automaton.modes[0].flow, len(rows)
    size, width = samples.x.shape[1], samples.u.shape[1]
    inputs = samples.u[(rows[:, None] + np.arange(steps)) % len(samples.u)]
    x = np.hstack([starts_at(automaton, samples, rows), inputs[:, 0]])
    motion = flow_for(flow, x, np.full(count, samples.usual_step)) - x
    moves = np.abs(motion).max(axis=0) > 1e-3 * samples.usual_step
    x += jitter * moves * rng.standard_normal(x.shape)
    x = x[:, :size].clip(samples.x.min(axis=0), samples.x.max(axis=0))
    starts = in_batches(_allowed, automaton, x, inputs[:, 0])
    t = np.arange(steps + 1) * samples.usual_step
    paths = follow(teacher, starts, np.tile(np.diff(t), (count, 1)), inputs)
    if automaton.sampling:  # its first step chooses a mode, and puts any rates right
        t, starts, paths, inputs = t[:-1], paths[:, 0], paths[:, 1:], inputs[:, 1:]
    # A run that leaves the region of the data is the automaton's guess, and is cut short.
    low, high = samples.bounds[:, :size]
    strays = ((paths < low - 1e-3) | (paths > high + 1e-3)).any(axis=2)
    lengths = np.where(strays.any(axis=1), np.maximum(strays.argmax(axis=1), 1), steps)
    return [
        Trajectory(t, np.vstack([start, path]), u if width else None)[: length + 1]
        for start, path, u, length in zip(starts, paths, inputs, lengths, strict=True)
    ]


def _allowed(automaton: Automaton, x: Array, u: Array) -> Array:
    for edge in automaton.edges:
        x = edge.guard.confine(x, u)
    return snap(automaton.levels, x)
