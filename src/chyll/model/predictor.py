"""From recorded rows to a predicted path: the parts of a model, put together."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from chyll.data.angles import Angles
from chyll.data.scaling import Scaling
from chyll.model.direct import Direct
from chyll.model.dynamics import Dynamics, Embedding
from chyll.model.latent import Latent
from chyll.model.observer import Observer, Past
from chyll.model.rollout import FAR, roll_out


@dataclass(frozen=True, eq=False)
class Predictor:
    """`angles` has the recorded columns. `scaling` also has any rates that the `observer` adds.

    Methods take the rows `x` (N, history, n), times `t` (N, history - 1 + T) that begin
    with theirs, and the inputs `u` between those times.
    """

    scaling: Scaling
    angles: Angles
    observer: Observer | None
    dynamics: Dynamics
    direct: Direct | None

    @property
    def history(self) -> int:
        return self.observer.rows if self.observer else 1

    @property
    def route(self) -> str:
        return "direct" if self.direct else self.dynamics.route

    @property
    def embedding(self) -> Embedding:
        """The member that leads an ensemble always has one."""
        return cast(Embedding, self.dynamics.embedding)

    def by_route(self, route: str) -> "Predictor":
        """Made to follow the "chart" or the "latent" flow."""
        return replace(self.with_dynamics(route=route), direct=None)

    def with_dynamics(self, **changes: Any) -> "Predictor":
        return replace(self, dynamics=replace(self.dynamics, **changes))

    def past(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> Past:
        """Differences of time are taken in float64, so that a late start costs no precision."""
        seconds = t[:, : self.history] - t[:, [self.history - 1]]
        standard = self.scaling.to_standard(self.angles.unwrap(self.angles.wrap(x)))
        inputs = self.inputs(u[:, : self.history - 1])
        return Past(seconds / self.scaling.time_unit, np.clip(standard, -FAR, FAR), inputs)

    def inputs(self, u: np.ndarray) -> np.ndarray:
        return np.clip(self.scaling.standard_inputs(u), -FAR, FAR)

    def starts(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        """The full states at the last of the rows, in standard units."""
        return self.observe(self.past(t, x, u))

    def observe(self, past: Past) -> np.ndarray:
        if self.observer is None:
            return past.x[:, -1]
        states = self.observer(self.dynamics.chart, self.dynamics.chart_step, past)
        angles = self.angles.standard(self.scaling.mean, self.scaling.deviation)
        return angles.wrap(np.clip(states, -FAR, FAR))

    def follow(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        """The full states (N, T, d) from the last of the rows on, in standard units."""
        past = self.past(t, x, u)
        starts = self.observe(past)
        intervals = np.diff(t[:, self.history - 1 :]) / self.scaling.time_unit
        if self.direct:
            later = self.direct.follow(starts, past, intervals)
        else:
            later = self.dynamics.follow(starts, intervals, self.inputs(u[:, self.history - 1 :]))
        return np.concatenate([starts[:, None], later], axis=1)

    def latent_path(self, codes: np.ndarray, t: np.ndarray, u: np.ndarray) -> np.ndarray:
        """The latent flow (N, T, m) from the `codes` at the first of the times `t` (N, T)."""
        drive = np.diff(t) / self.scaling.time_unit, self.inputs(u), self.dynamics.latent_step
        later = roll_out(Latent.advance, self.embedding.latent, codes, *drive)
        return np.concatenate([codes[:, None], later], axis=1)

    def to_user(self, states: np.ndarray) -> np.ndarray:
        return self.angles.wrap(self.scaling.to_user(states)[..., : len(self.angles.period)])

    def forecast(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        return self.to_user(self.follow(t, x, u))
