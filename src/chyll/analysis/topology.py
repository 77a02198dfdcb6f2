"""The shape of the space that a model has glued together: section 6.2 of the paper."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from chyll.analysis.encoding import encode_runs
from chyll.analysis.gluing import Gluing, measure_gluing
from chyll.analysis.landmarks import choose_landmarks
from chyll.analysis.persistence import Betti, diagrams, load_ripser, read_betti
from chyll.data.arrays import as_dataset
from chyll.data.scaling import column_scales
from chyll.model.model import Model

_FIELDS = (2, 3)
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
    at the scale `reach` die there. `surface` is named only if the cloud's `dimension` is 2.
    `gluing` is None if there is no model.
    """

    betti: dict[int, Betti | None]
    margin: dict[int, float]
    surface: str | None
    dimension: int
    threshold: float
    reach: float
    diagrams: dict[int, list[list[list[float]]]]
    gluing: Gluing | None

    def __str__(self) -> str:
        lines = ["Betti numbers (pieces, loops, voids):"]
        for field, betti in self.betti.items():
            lines.append(f"  over Z/{field}: {betti or 'unclear'}, margin {self.margin[field]:.2f}")
        lines.append(f"Surface: {self.surface or 'none named'}.")
        return "\n".join(lines + ([str(self.gluing)] if self.gluing else []))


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
    states = [run.x for run in as_dataset(data, 1.0 if isinstance(data, np.ndarray) else t, u)]
    mean, deviation = column_scales(states)
    return (np.concatenate(states) - mean) / deviation


def _analyse(cloud: np.ndarray, gluing: Gluing | None) -> Topology:
    landmarks = choose_landmarks(cloud)
    threshold = 1.5 * landmarks.spacing or 1.0
    reach = 4 * threshold
    found = {field: diagrams(landmarks.distances, field, reach) for field in _FIELDS}
    read = {field: read_betti(found[field], threshold) for field in _FIELDS}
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
    )
