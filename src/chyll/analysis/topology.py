"""The shape of the space that a model has glued together: section 6.2 of the paper."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from chyll.analysis.encoding import encode_runs
from chyll.analysis.gluing import Gluing, measure_gluing
from chyll.analysis.landmarks import FIRST_SCALE, REACH, choose_landmarks
from chyll.analysis.persistence import (
    CLEAR,
    Betti,
    before_collapse,
    load_ripser,
    persistence,
    read_betti,
)
from chyll.data.arrays import as_dataset
from chyll.data.naming import is_frame
from chyll.data.scaling import column_scales
from chyll.data.trajectory import Dataset, Trajectory
from chyll.model.model import Model

_FIELDS = (2, 3)
_THRESHOLD = 1.3  # in spacings of the landmarks
_FEWEST_POINTS = 100
_SURFACES: dict[tuple[Betti | None, ...], str] = {
    ((1, 0, 0), (1, 0, 0)): "disc",
    ((1, 1, 0), (1, 1, 0)): "cylinder or Moebius band",
    ((1, 0, 1), (1, 0, 1)): "sphere",
    ((1, 2, 1), (1, 2, 1)): "torus",
    ((1, 2, 1), (1, 1, 0)): "Klein bottle",
}


@dataclass(frozen=True)
class Topology:
    """`betti`, `margin` and `diagrams` are keyed by the coefficient field, 2 or 3.

    `betti` counts the pieces, loops and voids that live longer than `threshold`, or is None where
    that is unclear. `margin` is the factor by which the threshold may move without changing the
    count. `diagrams` holds the [birth, death] of each feature of H0, H1 and H2; those still alive
    at the scale `reach` die there, and those born after a counted one has died are left out.
    `surface` is named only if the cloud's `dimension` is 2.

    Holes narrower than `resolution`, a share of the cloud's width, go unseen. `points` counts the
    distinct points used. `gluing` is None if there is no model.
    """

    betti: dict[int, Betti | None]
    margin: dict[int, float]
    surface: str | None
    dimension: int
    threshold: float
    reach: float
    diagrams: dict[int, list[list[list[float]]]]
    gluing: Gluing | None
    resolution: float
    points: int

    def __str__(self) -> str:
        lines = ["Betti numbers (pieces, loops, voids):"]
        for field, betti in self.betti.items():
            lines.append(f"  over Z/{field}: {betti or 'unclear'}, margin {self.margin[field]:.2f}")
        lines += [self._shape(), self._caveat()]
        return "\n".join(lines + ([str(self.gluing)] if self.gluing else []))

    def _shape(self) -> str:
        if self.surface:
            return f"Surface: {self.surface}."
        if None in self.betti.values():
            return "No surface is named, since the numbers are unclear."
        if self.dimension != 2:
            return f"No surface is named, since the cloud's dimension is about {self.dimension}."
        return "These numbers fit none of the surfaces that chyll names."

    def _caveat(self) -> str:
        if self.points == 1:
            return "The cloud is a single point."
        if self.points < _FEWEST_POINTS:
            return f"There are {self.points} distinct states. A shape needs {_FEWEST_POINTS}."
        rule = f"A feature counts if it lives longer than {self.threshold:.2g}."
        if None in self.betti.values():
            return f"{rule} A margin under {CLEAR} is unclear; more runs may settle it."
        if self.resolution >= 1:
            return f"{rule} The cloud is too sparse for its dimension to show any hole."
        return f"{rule} Holes under {self.resolution:.0%} of the cloud's width go unseen."


def topology(model: Model | None, data: Any, *, t: Any = None, u: Any = None) -> Topology:
    """The persistent homology of the codes of `data`, and how well the model glues their jumps.

    Arrays need their times, `t`, and any inputs, `u`. With None for the model, the states
    themselves are analysed, each column in its own deviations, and need no times.
    """
    load_ripser()
    if model is None:
        return _analyse(_standard_states(data, t, u), None)
    runs = encode_runs(model, data, t, u)
    return _analyse(np.concatenate([run.codes for run in runs]), measure_gluing(model, runs))


def _standard_states(data: Any, t: Any, u: Any) -> np.ndarray:
    first = data[0] if isinstance(data, list | tuple) and data else data
    if t is None and not (isinstance(first, Dataset | Trajectory) or is_frame(first)):
        t = 1.0
    states = [run.x for run in as_dataset(data, t, u)]
    mean, deviation = column_scales(states)
    return (np.concatenate(states) - mean) / deviation


def _analyse(cloud: np.ndarray, gluing: Gluing | None) -> Topology:
    landmarks = choose_landmarks(cloud)
    threshold, reach = _THRESHOLD * landmarks.spacing, REACH * landmarks.spacing
    found = {field: persistence(landmarks.scales, field, reach) for field in _FIELDS}
    found = before_collapse(found, threshold)
    too_few = 1 < landmarks.points < _FEWEST_POINTS
    read = {f: (None, 1.0) if too_few else read_betti(found[f], threshold) for f in _FIELDS}
    narrowest = (FIRST_SCALE + _THRESHOLD) * landmarks.spacing
    betti = {field: read[field][0] for field in _FIELDS}
    return Topology(
        betti=betti,
        margin={field: read[field][1] for field in _FIELDS},
        surface=_SURFACES.get(tuple(betti.values())) if landmarks.dimension == 2 else None,
        dimension=landmarks.dimension,
        threshold=threshold,
        reach=reach,
        diagrams={field: [diagram.tolist() for diagram in found[field]] for field in _FIELDS},
        gluing=gluing,
        resolution=narrowest / max(landmarks.width, narrowest),
        points=landmarks.points,
    )
