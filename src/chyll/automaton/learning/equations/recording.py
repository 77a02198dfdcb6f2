"""Recorded rows in the user's units, as a fit of equations reads them."""

from dataclasses import dataclass, replace

import numpy as np

from chyll.data.angles import Angles
from chyll.data.samples import Samples
from chyll.data.scaling import Scaling

_GAP = 30  # usual steps: across a longer one, a run is not followed
_BLOCK = 2500  # rows
_BY_ROW = ("y", "known", "u", "since", "rough", "rows")


@dataclass(frozen=True, eq=False)
class Recording:
    """The readings `y` of the `columns`, of which some are not `known`.

    Row k leads to the next in `dt[k]` seconds, about one `step`, under `u[k]`, unless that is 0.
    Its run began so many seconds `since`. The `rough` rows lie beside a jump. `rows` are the places
    of all among those that were given. Rows that follow a map `leap`, and errors grow too fast
    along them for any but the shortest shots.
    """

    columns: tuple[str, ...]
    y: np.ndarray
    known: np.ndarray
    u: np.ndarray
    dt: np.ndarray
    step: float
    since: np.ndarray
    rough: np.ndarray
    rows: np.ndarray
    deviation: np.ndarray
    noise: np.ndarray
    angles: Angles
    leap: bool = False

    def some(self, most: float) -> "Recording":
        """With about so many rows, in long blocks from all over."""
        if most >= len(self.y):
            return self
        done = since(np.roll(self.dt == 0, 1), np.arange(len(self.y)))
        block = np.cumsum(done % min(_BLOCK, int(most) // 4) == 0) - 1
        chosen = np.linspace(0, block[-1], 1 + int(block[-1] * most / len(block))).round()
        kept = np.flatnonzero(np.isin(block, chosen))
        own = {name: getattr(self, name)[kept] for name in _BY_ROW}
        return replace(self, dt=self.dt[kept] * (np.diff(kept, append=0) == 1), **own)


def since(events: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """For each row, the time since the last one that is among the `events`."""
    return clock - np.maximum.accumulate(clock * events)


def recorded(
    columns: tuple[str, ...],
    y: np.ndarray,
    u: np.ndarray,
    dt: np.ndarray,
    *,
    deviation: np.ndarray,
    noise: np.ndarray,
    angles: Angles,
    known: np.ndarray | bool = True,
    rough: np.ndarray | bool = False,
) -> Recording:
    """A long step is cut into usual ones, by rows that are not known."""
    step = float(np.median(dt[dt > 0]))
    counts = np.where(dt > _GAP * step, 1, np.rint(dt / step).clip(1)).astype(int)
    rows = np.repeat(np.arange(len(y)), counts)
    added, steps = np.diff(rows, prepend=-1) == 0, (dt / counts)[rows]
    return Recording(
        columns,
        y[rows],
        np.broadcast_to(known, y.shape)[rows] & ~added[:, None],
        u[rows],
        steps * (dt <= _GAP * step)[rows],
        step,
        since(np.roll(steps == 0, 1), np.cumsum(steps) - steps),
        np.broadcast_to(rough, len(y))[rows] | added,
        rows,
        deviation[: y.shape[1]],
        noise,
        angles,
    )


def recording_of(samples: Samples, scaling: Scaling, columns: tuple[str, ...]) -> Recording:
    read, uneven, own = samples.recorded, ~samples.smooth & (samples.dt > 0), samples.angles
    mean, deviation = scaling.mean[:read], scaling.deviation[:read]
    return recorded(
        columns,
        scaling.to_user(samples.x)[:, :read],
        samples.u * scaling.input_deviation + scaling.input_mean,
        samples.dt * scaling.time_unit,
        deviation=deviation,
        noise=samples.noise[:read] * deviation,
        angles=Angles(
            own.period[:read] * deviation, own.low[:read] * deviation + mean, own.wraps[:read]
        ),
        known=samples.readings,
        rough=uneven | np.roll(uneven, 1),
    )
