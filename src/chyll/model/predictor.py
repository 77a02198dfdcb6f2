"""From recorded rows to a predicted path: the parts of a model, put together."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.piecewise import Piecewise
from chyll.automaton.stroke import Shedding, Stroke
from chyll.automaton.written import Written
from chyll.core.delay import Delayed
from chyll.core.dynamics import Dynamics
from chyll.core.maps import single
from chyll.core.simulator import FAR, follow
from chyll.data.angles import Angles
from chyll.data.delays import Delays, lagged
from chyll.data.past import Past
from chyll.data.scaling import Scaling
from chyll.direct.direct import Direct
from chyll.latent.latent import Latent
from chyll.model.observer import Observer

Route = Automaton | Piecewise | Written | Latent | Direct
Kind = TypeVar("Kind", Automaton, Piecewise, Written, Latent, Direct)


def filtering(automaton: Automaton | None) -> Automaton | None:
    """The one that an observer may use. One with modes tracks the past by itself, in `init`."""
    return None if automaton is None or automaton.sampling else automaton


@dataclass(frozen=True, eq=False)
class Predictor:
    """It follows the first of its `routes`, of which it has at most one of a kind.

    `angles` has the recorded columns. `scaling` also has any rates that the `observer` adds.
    Methods take the rows `x` (N, history, n), times `t` (N, history - 1 + T) that begin
    with theirs, and the inputs `u` between those times. The routes were learned from the
    inputs as they act, after any `delays`.
    """

    scaling: Scaling
    angles: Angles
    observer: Observer | None
    routes: tuple[Route, ...]
    delays: Delays | None = None

    @property
    def history(self) -> int:
        return self.observer.rows if self.observer else 1

    @property
    def dynamics(self) -> Route:
        return self.routes[0]

    @property
    def route(self) -> str:
        """As users know it: to them, all forms of automaton are one."""
        return "automaton" if self.dynamics is self.automaton else self.dynamics.route

    @property
    def driven(self) -> Dynamics:
        """The dynamics under the inputs as they are given, with any drift shed."""
        dynamics = self.delaying(self.dynamics)
        return Shedding(dynamics, self.stroke) if self.stroke else dynamics

    @property
    def automaton(self) -> Automaton | Piecewise | Written | None:
        return self.find(Automaton) or self.find(Piecewise) or self.find(Written)

    @property
    def sharp(self) -> "Predictor":
        """The direct route blurs its jumps, so any automaton stands in for it to show them."""
        automaton = self.find(Automaton) or self.find(Written)
        return self.following(automaton) if automaton and self.route == "direct" else self

    @property
    def stroke(self) -> Stroke | None:
        return self.dynamics.stroke if isinstance(self.dynamics, Piecewise) else None

    def find(self, kind: type[Kind]) -> Kind | None:
        return next((route for route in self.routes if isinstance(route, kind)), None)

    def delaying(self, dynamics: Dynamics) -> Dynamics:
        if self.delays is None:
            return dynamics
        return Delayed(dynamics, self.delays.rows, single(self.delays.step))

    def acting(self, u: np.ndarray) -> np.ndarray:
        """Inputs (..., steps, m) that are a sample apart, as they act."""
        return lagged(u, self.delays.rows) if self.delays else u

    def following(self, route: Route) -> "Predictor":
        """With this route first, in place of any other of its kind."""
        others = (other for other in self.routes if other.route != route.route)
        return replace(self, routes=(route, *others))

    def past(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> Past:
        """Differences of time are taken in float64, so that a late start costs no precision."""
        seconds = t[:, : self.history] - t[:, [self.history - 1]]
        standard = self.scaling.to_standard(self.angles.unwrap(self.angles.wrap(x)))
        inputs = self.inputs(u[:, : self.history - 1])
        return Past(seconds / self.scaling.time_unit, np.clip(standard, -FAR, FAR), inputs)

    def inputs(self, u: Any) -> Any:
        return self.scaling.standard_inputs(u).clip(-FAR, FAR)

    def drive(self, t: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The intervals after the rows, and the inputs in them, in standard units."""
        now = self.history - 1
        return np.diff(t[:, now:]) / self.scaling.time_unit, self.inputs(u[:, now:])

    def starts(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        """The full states at the last of the rows, in standard units."""
        return self.observe(self.past(t, x, u))

    def observe(self, past: Past) -> np.ndarray:
        if self.observer is None:
            return past.x[:, -1]
        angles = self.angles.standard(self.scaling.mean, self.scaling.deviation)
        past = past._replace(u=self.acting(past.u))
        return self.observer(filtering(self.find(Automaton)), angles, past)

    def follow(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        """The full states (N, T, d) from the last of the rows on, in standard units."""
        past = self.past(t, x, u)
        starts = self.observe(past)
        later = follow(self.driven, starts, *self.drive(t, u), past)
        return np.concatenate([starts[:, None], later], axis=1)

    def adrift(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        """(N, T): for how long the errors have added up, less what the turns of strokes undid."""
        elapsed, shedding = t[:, self.history - 1 :] - t[:, [self.history - 1]], self.driven
        if isinstance(shedding, Shedding) and len(shedding.stroke.columns) == x.shape[2]:
            past, drive = self.past(t, x, u), self.drive(t, u)
            shares = follow(shedding, self.observe(past), *drive, past, shown=Shedding.shares)
            elapsed[:, 1:] *= shares.max(axis=2)
        return elapsed

    def to_user(self, states: Any) -> Any:
        return self.angles.wrap(self.scaling.to_user(states)[..., : len(self.angles.period)])

    def forecast(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
        return self.to_user(self.follow(t, x, u))
