"""Say when a prediction leaves the region of the training data.

`states` (N, T, n) and `inputs` (N, T - 1, m) are in standard units. No remark is an empty one.
"""

import numpy as np

from chyll.automaton.flow import LEEWAY
from chyll.data.angles import Angles
from chyll.scoring.rivals import Memory

# From the middle of a column's training range, in widths of that range. A flow's bounds are 1.5
# wide, so a state runs away just short of where an automaton may hold it back.
_RUNAWAY = 1.49 * (0.5 + LEEWAY)
_FAR_INPUT = 0.75


def far_input(memory: Memory, inputs: np.ndarray, names: list[str]) -> str:
    known = memory.x[:, memory.x.shape[1] - len(names) :]
    low, high = known.min(axis=0), known.max(axis=0)
    outside = np.abs(inputs - (low + high) / 2) > _FAR_INPUT * (high - low) + 1e-4
    if not outside.any():
        return ""
    return (
        f"The input {names[np.argwhere(outside)[0, -1]]!r} goes far outside its range in the "
        "training data. The prediction may be poor; check its units."
    )


def far_start(
    memory: Memory, reach: float, states: np.ndarray, inputs: np.ndarray, names: list[str]
) -> str:
    first = inputs[:, :1].sum(axis=1)  # zero, the mean, if there is no step
    distance = memory.nearest(np.hstack([states[:, 0], first]))[0]
    far = np.flatnonzero(distance > reach)
    if not len(far):
        return ""
    which = "The start" if len(states) == 1 else f"Start {far[0]}"
    others = f" (and {len(far) - 1} more)" if len(far) > 1 else ""
    return (
        f"{which}{others} is far from the training data: {distance[far[0]]:.3g} standard "
        "deviations from the nearest state. The prediction may be poor; check the units "
        f"and the order of {names}."
    )


def runaway(memory: Memory, states: np.ndarray, angles: Angles, names: list[str]) -> str:
    known = memory.x[:, : len(names)]
    low, high = known.min(axis=0), known.max(axis=0)
    excursions = np.abs(states[..., : len(names)] - (low + high) / 2).max(axis=1)
    strays = np.argwhere((excursions > _RUNAWAY * (high - low).clip(2)) & ~angles.wraps)
    if not len(strays):
        return ""
    start, column = strays[0]
    return (
        f"From start {start}, {names[column]!r} runs far outside the range of the training data. "
        "Unless it really drifts, do not trust that part."
    )
