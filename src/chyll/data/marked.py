"""Runs with their jumps marked, in the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from chyll.data.angles import Angles, measure_angles
from chyll.data.driving import input_response
from chyll.data.jumps import mark_runs, mode_columns
from chyll.data.jumps.motion import flag_gaps, spans
from chyll.data.noise import noise_deviations
from chyll.data.trajectory import Filled, Trajectory, step_inputs


@dataclass(frozen=True, eq=False)
class MarkedRun:
    """Input and flag k are for the step from row k to k + 1. A `broken` one is a gap or glitch."""

    t: np.ndarray
    x: np.ndarray
    u: np.ndarray
    jump: np.ndarray
    broken: np.ndarray
    labels: np.ndarray | None = None  # the number of each row's mode, if the user named them
    known: np.ndarray | None = None  # (rows, recorded columns): read, not filled in; None if all

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: slice) -> "MarkedRun":
        steps = slice(rows.start, rows.indices(len(self))[1] - 1)
        u, jump, broken = (values[steps] for values in (self.u, self.jump, self.broken))
        labels, known = (None if own is None else own[rows] for own in (self.labels, self.known))
        return MarkedRun(self.t[rows], self.x[rows], u, jump, broken, labels, known)

    def recorded(self, columns: int) -> Trajectory:
        """Without the rates, which were estimated from later samples too."""
        rows = self.t, self.x[:, :columns], self.u if self.u.shape[1] else None
        if self.known is None:
            return Trajectory(*rows)
        none = np.zeros(len(self), bool)
        return Filled(*rows, known=self.known, unsure=none, blind=none, rows=np.arange(len(self)))


@dataclass(frozen=True, eq=False)
class Marked:
    """The first `recorded` columns are the user's. Any others are the rates of those in `rated`.

    The wraps of `angles` are no jumps. Jumps that are `certain` were given by the user.
    """

    runs: list[MarkedRun]
    noise: np.ndarray
    modes: np.ndarray
    angles: Angles
    certain: bool
    rated: tuple[int, ...] = ()
    mode_names: tuple[str, ...] = ()

    @property
    def recorded(self) -> int:
        return len(self.noise) - len(self.rated)


def mark(
    runs: Sequence[Trajectory],
    *,
    kinks: bool = False,
    angles: Sequence[int] = (),
    jumps: Sequence[np.ndarray] | None = None,
) -> Marked:
    """`jumps` holds flags for the steps of each run, if they are not to be detected."""
    circles = measure_angles(runs, angles)
    unwrapped = [replace(run, x=circles.unwrap(run.x)) for run in runs] if angles else runs
    responses = input_response(runs)
    noise = noise_deviations(unwrapped, responses)
    if jumps is None:
        marks = mark_runs(unwrapped, noise, responses, kinks=kinks, measured_on=runs)
        flags = [(m.jump, m.gap | m.glitch) for m in marks]
    else:
        flags = [(given, flag_gaps(run) & ~given) for run, given in zip(runs, jumps, strict=True)]
    marked = [_marked(run, *both) for run, both in zip(runs, flags, strict=True)]
    return Marked(marked, noise, mode_columns(runs, noise), circles, jumps is not None)


def _marked(run: Trajectory, jump: np.ndarray, broken: np.ndarray) -> MarkedRun:
    """A jump in a hole may lie anywhere in it. A step under a guessed input teaches nothing."""
    if not isinstance(run, Filled):
        return MarkedRun(run.t, run.x, step_inputs(run), jump, broken)
    jump = jump.copy()
    for first, stop in spans(run.unsure[:-1] | run.unsure[1:]):
        jump[first:stop] |= jump[first:stop].any() & ~broken[first:stop]
    broken, known = broken | (run.blind[:-1] & ~jump), None if run.known.all() else run.known
    return MarkedRun(run.t, run.x, step_inputs(run), jump, broken, known=known)
