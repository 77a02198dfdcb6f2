"""Find the steps at which a recording jumps.

`steps` finds breaks in the values and `kinks` breaks in their slopes. `glitches` takes out those
that are faults of the recording, and `spikes` brings back those that recur.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chyll.data.arrays import as_dataset
from chyll.data.driving import input_response
from chyll.data.jumps.glitches import credible, glitch_flags, lasting
from chyll.data.jumps.kinks import find_kinks, with_kinks
from chyll.data.jumps.motion import Break, Marks, Motion, motions, spans
from chyll.data.jumps.spikes import with_spikes
from chyll.data.jumps.steps import flag_steps
from chyll.data.noise import FEWEST_LEVELS, noise_deviations
from chyll.data.scaling import column_scales
from chyll.data.trajectory import Trajectory, row_numbers


class Jump(NamedTuple):
    """`start` is the last row of `run` before the jump, and `stop` the first row after it."""

    run: int
    start: int
    stop: int


def find_jumps(data: Any, *, t: Any = None, u: Any = None) -> list[Jump]:
    """The steps and kinks in a data set, or in arrays that go with `t` and `u`.

    A jump that is smeared over several samples counts once, as does a spike of a kind that recurs.
    Glitches and gaps do not count, nor does what a change of the inputs explains.
    """
    runs = as_dataset(data, t, u).runs
    responses = input_response(runs)
    marks = mark_runs(runs, noise_deviations(runs, responses), responses, kinks=True)
    numbers = list(map(row_numbers, runs))
    found = to_jumps([m.jump for m in marks])
    return [Jump(run, *numbers[run][[start, stop]].tolist()) for run, start, stop in found]


def to_jumps(flags: Sequence[np.ndarray]) -> list[Jump]:
    return [
        Jump(index, int(start), int(stop))
        for index, steps in enumerate(flags)
        for start, stop in spans(steps)
    ]


def mark_runs(
    runs: Sequence[Trajectory],
    noise: np.ndarray,
    responses: Sequence[np.ndarray] = (),
    *,
    kinks: bool,
    measured_on: Sequence[Trajectory] = (),
) -> list[Marks]:
    """For each run, which of its steps are jumps, glitches and gaps.

    The deviations come from the runs `measured_on`, or else from these. The `responses` to the
    inputs are fitted here unless they are given.
    """
    _, deviation = column_scales([run.x for run in measured_on or runs])
    responses = responses or input_response(runs)
    moving = motions(runs, responses, deviation, noise, mode_columns(runs, noise))
    flagged = list(map(flag_steps, moving))
    steps = credible(moving, list(map(lasting, moving, flagged)))
    marks = with_spikes(moving, list(map(_marks, moving, flagged, steps)))
    if not kinks:
        return marks
    kinked = credible(moving, list(map(find_kinks, moving, marks)), steps)
    return list(map(with_kinks, moving, marks, kinked))


def _marks(motion: Motion, flagged: np.ndarray, steps: list[Break]) -> Marks:
    jump = motion.switch & ~motion.gap
    for step in steps:
        jump[step.start : step.stop] = True
    return Marks(jump, glitch_flags(motion, flagged, jump), motion.gap)


def mode_columns(runs: Sequence[Trajectory], noise: np.ndarray) -> np.ndarray:
    """The columns that keep to a few exact values, so that every change in them is a jump."""
    x = np.concatenate([run.x for run in runs])
    held = np.sum(x[1:] == x[:-1], axis=0) > 0.75 * (len(x) - 1)
    candidates = np.flatnonzero(held & (noise == 0))
    return candidates[[len(np.unique(x[:, column])) < FEWEST_LEVELS for column in candidates]]
