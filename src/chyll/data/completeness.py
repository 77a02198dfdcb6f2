"""Do the columns determine the future? Compare how runs go on from nearly the same state."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from chyll.data.randomness import is_noise, is_random_walk
from chyll.data.samples import Samples

_MOST_ROWS = 40_000
_PROBES = 4000
_NEIGHBOURS = 24
_CLOSEST = 0.15  # the share of the pairs that is judged
_STEEPEST = 3.0  # how much faster than the states their velocities may part, in standard units
_CLOSE = 0.25  # in deviations: pairs farther apart than this show nothing
_UNEXPLAINED = 0.03  # of the usual speed
_ELSEWHERE = 2.0  # deviations that a run must travel before it comes by again
_TOO_MANY = 0.15

_NOISE = (
    "The columns look like noise: a row shows no trace of the rows or inputs before it, so no "
    "model will beat their mean. Check the choice of columns, or record at a higher rate."
)
_RANDOM_WALK = (
    "The columns look like a random walk: a step shows no trace of the steps or inputs before it, "
    "so no model will beat holding the last value. Record whatever drives them, and name it with "
    "--inputs (inputs=)."
)


@dataclass(frozen=True)
class Completeness:
    """Of `pairs` close pairs of states, the share `parting` go on differently.

    `chance` says so if the data follow no rule at all. Pairs show nothing if they are too `rough`.
    """

    pairs: int = 0
    parting: float = 0.0
    chance: str = ""
    rough: bool = False

    @property
    def is_known(self) -> bool:
        return self.pairs >= 20 or bool(self.chance)

    @property
    def is_lacking(self) -> bool:
        return bool(self.chance) or (self.is_known and self.parting > _TOO_MANY)

    def __str__(self) -> str:
        if self.chance:
            return self.chance
        if self.rough:
            return (
                "A column is too noisy, or sampled too slowly, to tell whether the state is full."
            )
        if not self.is_known:
            return "The runs come too seldom near the same state to tell whether it is a full one."
        if not self.is_lacking:
            return "The columns look like a full state: similar states have similar futures."
        return (
            f"Similar states have different futures ({self.parting:.0%} of close pairs), so the "
            "columns are not a full state. If they are positions only, fit with --history 10 "
            "(history=10)."
        )


def completeness(samples: Samples) -> Completeness:
    if is_noise(samples):
        return Completeness(chance=_NOISE)
    if is_random_walk(samples):
        return Completeness(chance=_RANDOM_WALK)
    if samples.noise.max() > _CLOSE:
        return Completeness(rough=True)
    noise = np.linalg.norm(samples.noise)
    stride = samples.steady_steps(min(round(30 * noise / samples.usual_step), 16))
    rows = np.flatnonzero(samples.steps_ahead() >= stride)
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    if len(rows) < 2 * _NEIGHBOURS:
        return Completeness()
    clock = samples.clock
    span = clock[rows + stride] - clock[rows]
    middle = (samples.x[rows + stride] + samples.x[rows]) / 2
    x = np.hstack([middle, samples.mean_inputs(rows, rows + stride)])
    velocity = (samples.x[rows + stride] - samples.x[rows]) / span[:, None]
    affine = np.c_[x, np.ones(len(x))]
    bent = velocity - affine @ np.linalg.lstsq(affine, velocity, rcond=1e-5)[0]

    # Rest would supply any number of perfect pairs.
    speed = np.linalg.norm(velocity, axis=1)
    probes = np.flatnonzero(speed > 0.2 + 2 * noise / span)
    probes = probes[:: 1 + len(probes) // _PROBES]
    distance, near = KDTree(x).query(x[probes], k=_NEIGHBOURS, eps=0.5)
    run = np.cumsum(samples.dt == 0)[rows]
    # The same pass of the same run is no second opinion.
    travel = np.cumsum(np.linalg.norm(np.diff(middle, axis=0, prepend=0), axis=1))
    between = np.abs(travel[near] - travel[probes, None])
    distance[(run[near] == run[probes, None]) & (between < _ELSEWHERE)] = np.inf
    partner = near[np.arange(len(probes)), distance.argmin(axis=1)]
    apart = distance.min(axis=1)
    closest = np.argsort(apart)[: max(round(_CLOSEST * len(apart)), 30)]
    closest = closest[apart[closest] < _CLOSE]
    a, b = probes[closest], partner[closest]
    parted = np.minimum(*(np.linalg.norm(v[a] - v[b], axis=1) for v in (velocity, bent)))
    allowed = _STEEPEST * (apart[closest] + noise) + _UNEXPLAINED + 3 * noise / span[a]
    return Completeness(len(a), float(np.mean(parted > allowed)) if len(a) else 0.0)
