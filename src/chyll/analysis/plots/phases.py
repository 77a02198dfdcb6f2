"""The coordinates of portraits and guards: the recorded columns, and any rates they lack."""

from dataclasses import dataclass

import numpy as np

from chyll.analysis.labels import label, split_unit
from chyll.analysis.study import Case, Study
from chyll.data.angles import Angles

_SLOPE_ROWS = 3
_IS_RATE = 0.8  # the least correlation of a column with another's slope


@dataclass(frozen=True, eq=False)
class Phases:
    """The states, then the rates of those that are `rated`, as in the model's own full state."""

    names: list[str]
    rated: list[int]
    angles: Angles

    @property
    def size(self) -> int:
        return len(self.names) + len(self.rated)

    def label(self, column: int, qualifier: str = "") -> str:
        if column < len(self.names):
            return label(self.names[column], qualifier)
        stem, unit = split_unit(self.names[self.rated[column - len(self.names)]])
        rate = f"rate {qualifier}".strip()
        return label(f"{stem} ({unit}/s)", rate) if unit else label(stem, f"{rate} (per s)")

    def path(self, t: np.ndarray, x: np.ndarray, jumps: np.ndarray) -> np.ndarray:
        return np.hstack([x, self.slopes(t, x, jumps)[:, self.rated]])

    def slopes(self, t: np.ndarray, x: np.ndarray, jumps: np.ndarray) -> np.ndarray:
        """Over a few rows, to calm the noise, but never across one of the `jumps`: else NaN."""
        parted = np.zeros(len(t), bool)
        for start, stop in jumps:
            parted[start + 1 : stop + 1] = True
        stretch, rows = np.cumsum(parted), np.arange(len(t))
        first = np.maximum(rows - _SLOPE_ROWS, np.searchsorted(stretch, stretch))
        last = np.minimum(rows + _SLOPE_ROWS, np.searchsorted(stretch, stretch, "right") - 1)
        x, seconds = self.angles.unwrap(x), np.where(last > first, t[last] - t[first], np.nan)
        return (x[last] - x[first]) / seconds[:, None]


def phases_of(study: Study) -> Phases:
    """A single state gains its rate, so that there is a plane to draw in."""
    predictor = study.fitted.predictor
    rated = list(predictor.observer.rated) if predictor.observer else []
    return Phases(study.names, rated or [0] * (len(study.names) == 1), predictor.angles)


def event_rows(case: Case) -> np.ndarray:
    """The rows before and after each predicted jump."""
    after = np.searchsorted(case.truth.t, [event.time for event in case.events])
    return after.clip(1, len(case.truth) - 1)[:, None] + [-1, 0]


def planes(study: Study, phases: Phases) -> list[tuple[int, int]]:
    """Each coordinate with its own rate, where the data hold one; then the rest in pairs."""
    if phases.size == 2:
        return [(0, 1)]
    size = len(phases.names)
    pairs = [(column, size + k) for k, column in enumerate(phases.rated)]
    likeness = _likeness(study, phases)
    for column, rate in enumerate(likeness.argmax(axis=1).tolist()):
        if likeness[column, rate] > _IS_RATE and not {column, rate} & set(np.ravel(pairs)):
            pairs.append((column, rate))
    rest = [column for column in range(size) if column not in np.ravel(pairs)]
    if len(rest) % 2:
        rest.insert(-1, (rest[-1] - 1) % size)
    return pairs + list(zip(rest[::2], rest[1::2], strict=True))


def _likeness(study: Study, phases: Phases) -> np.ndarray:
    """The correlation of each column's slope with each other column."""
    cases = study.cases
    x = np.concatenate([case.truth.x for case in cases])
    slopes = np.concatenate([phases.slopes(c.truth.t, c.truth.x, c.jumps) for c in cases])
    smooth, size = np.isfinite(slopes[:, 0]), x.shape[1]
    if smooth.sum() < 2:
        return np.zeros((size, size))
    with np.errstate(invalid="ignore", divide="ignore"):  # a column may be constant
        both = np.corrcoef(*(part[smooth].T / study.deviation[:, None] for part in (slopes, x)))
    return np.nan_to_num(both[:size, size:]) * (1 - np.eye(size))
