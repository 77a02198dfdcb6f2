"""An automaton as plain arrays, and a simulator that also gives its slopes in all their entries.

It takes the steps that `Automaton` takes. A point here is the state, the inputs, and then the age
of the mode, which a timer reads.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from chyll.automaton.automaton import MOST_JUMPS_PER_STEP
from chyll.automaton.learning.modes.excerpt import terms
from chyll.automaton.learning.regression import with_ones
from chyll.automaton.modes import parallel
from chyll.core.maps import rk4

_FAR = 1e3  # in deviations
_GRAZING = 0.01  # in deviations for each unit of time: a slower approach is taken to be this one


@dataclass(frozen=True, eq=False)
class Sketch:
    """`flows` (modes, terms, n) weigh the products of `factors`, as in `Excerpt`.

    `guards` (edges, point + 1) and `resets` (edges, point + 1, n) are affine. The other arrays say
    for each edge what those of `Edge` do, with `reaches` as slack.
    A sample takes so many `parts` of a step.
    """

    factors: np.ndarray
    flows: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    sampled: np.ndarray
    guards: np.ndarray
    reaches: np.ndarray
    resets: np.ndarray
    departures: list[np.ndarray]
    parts: int

    @property
    def weights(self) -> np.ndarray:
        return np.concatenate([part.ravel() for part in (self.flows, self.guards, self.resets)])

    def with_weights(self, weights: np.ndarray) -> "Sketch":
        flows, guards, resets = np.split(weights, np.cumsum([self.flows.size, self.guards.size]))
        guards, resets = guards.reshape(self.guards.shape), resets.reshape(self.resets.shape)
        return replace(self, flows=flows.reshape(self.flows.shape), guards=guards, resets=resets)

    def slots(self, free: np.ndarray) -> "Sketch":
        """In the place of each weight, its position among the `free` ones, or else -1."""
        slots = np.full(len(self.weights), -1)
        slots[free] = np.arange(len(free))
        return self.with_weights(slots)

    def velocity(self, points: np.ndarray, modes: np.ndarray) -> np.ndarray:
        result = np.zeros_like(points)
        result[:, -1] = 1
        weighed = terms(points, self.factors)[:, None] @ self.flows[modes]
        result[:, : self.flows.shape[2]] = weighed[:, 0]
        return result

    def flowed(self, points: np.ndarray, modes: np.ndarray, dt: np.ndarray) -> np.ndarray:
        moved = rk4(lambda x: self.velocity(x.clip(-_FAR, _FAR), modes), points, dt[:, None])
        return moved.clip(-_FAR, _FAR)

    def jacobian(self, points: np.ndarray, modes: np.ndarray) -> np.ndarray:
        """(rows, n, point)"""
        slopes = terms(points, self.factors) @ self._derivatives.reshape(len(self.factors), -1)
        return slopes.reshape(len(points), *self._derivatives.shape[1:])[
            np.arange(len(points)), modes
        ]

    @cached_property
    def _derivatives(self) -> np.ndarray:
        """(terms, modes, n, point). The slope of a term is a multiple of another."""
        places = {tuple(own): k for k, own in enumerate(self.factors.tolist())}
        result = np.zeros((len(places), *self.flows.shape[::2], self.guards.shape[1] - 1))
        for own, term in places.items():
            for k in np.flatnonzero(np.array(own) >= 0):
                result[places[-1, *own[:k], *own[k + 1 :]], ..., own[k]] += self.flows[:, term]
        return result


class Paths:
    """Many runs of a sketch. `slopes` (runs, point, k) are those of their `points`.

    `slots` is a sketch whose entries say which of the k each is. The entries of the start follow
    those, and the last, -1, stands for all that are fixed. Without `slots`, there are no slopes.
    """

    def __init__(self, sketch: Sketch, slots: Sketch | None, points: np.ndarray, modes: np.ndarray):
        self.sketch, self.slots, self.points, self.modes = sketch, slots, points, modes
        count, width = slots.weights.max() + 1 if slots else 0, points.shape[1]
        self.slopes = np.zeros((len(points), width, count + width + 1))
        self.slopes[:, :, count:-1] = np.eye(width)
        self.slopes[:, sketch.flows.shape[2] : -1] = 0  # the inputs are given

    def sample(self, runs: np.ndarray, dt: np.ndarray, u: np.ndarray) -> None:
        """Carry these `runs` on to their next rows."""
        self.points[runs, self.sketch.flows.shape[2] : -1] = u
        for part in range(self.sketch.parts if len(runs) else 0):
            self._step(runs, dt / self.sketch.parts, tick=not part)

    def _step(self, runs: np.ndarray, dt: np.ndarray, tick: bool) -> None:
        """Sampled guards are read only at a `tick`."""
        sketch, left = self.sketch, dt
        loops = sketch.sources == sketch.targets
        last, shift = np.full(len(runs), -1), np.zeros((len(runs), self.slopes.shape[2]))
        for jumps in range(MOST_JUMPS_PER_STEP + 1):
            x, modes = self.points[runs], self.modes[runs]
            end = sketch.flowed(x, modes, left)
            before, after = (with_ones(side) @ sketch.guards.T for side in (x, end))
            due = np.where(sketch.sampled, (before > 0) & (left == dt)[:, None] & tick, after > 0)
            back = (sketch.targets == sketch.sources[last, None]) & (last >= 0)[:, None]
            due &= (sketch.sources == modes[:, None]) & ~(back & (sketch.sampled | ~loops))
            due &= ((after >= before) | ~loops) & (before < sketch.reaches)
            due &= jumps < MOST_JUMPS_PER_STEP
            if not (hit := due.any(axis=1)).any():
                return self._carry(runs, end, left)
            edges, spans = (
                self._first(x[hit], due[hit], before[hit], after[hit], left[hit]),
                left + 0,
            )
            spans[hit], end[hit] = self._located(x[hit], edges, before[hit], after[hit], left[hit])
            self._carry(runs, end, spans)
            runs, dt, left, last = runs[hit], dt[hit], (left - spans)[hit], edges
            shift = self._jump(runs, edges, spans[hit] > 0, shift[hit])

    def _first(self, x: np.ndarray, due: np.ndarray, *ends: np.ndarray) -> np.ndarray:
        """The first edge that is met. Of those that share a surface, the one seen nearby."""
        before, after, left = ends
        distances = np.where(due, 0.0, np.inf)
        for edge in np.flatnonzero(due[due.sum(axis=1) > 1].any(axis=0)):
            apart = x[:, None, :-1] - self.sketch.departures[edge]
            distances[:, edge] += np.sum(apart**2, axis=2).min(axis=1)
        rivals = np.where(parallel(self.sketch.guards[:, :-1]), distances[:, None], _FAR).min(
            axis=2
        )
        times = _share(before, after) * ~self.sketch.sampled * left[:, None]
        return np.argmin(times + distances - rivals, axis=1)

    def _located(self, x: np.ndarray, edges: np.ndarray, *ends: np.ndarray) -> tuple:
        """The time until each guard is met, and the point at which it is."""
        (before, after, left), sketch, rows = ends, self.sketch, np.arange(len(x))
        modes, guards = sketch.sources[edges], sketch.guards[edges]
        spans = _share(before, after)[rows, edges] * ~sketch.sampled[edges] * left
        point = sketch.flowed(x, modes, spans)
        velocity = sketch.velocity(point, modes)
        rise = np.maximum(np.sum(guards[:, :-1] * velocity, axis=1), _GRAZING)
        newton = np.sum(guards * with_ones(point), axis=1) / rise * (spans > 0)
        sharper = (spans - newton).clip(spans / 4, left)
        return sharper, (point + velocity * (sharper - spans)[:, None]).clip(-_FAR, _FAR)

    def _carry(self, runs: np.ndarray, end: np.ndarray, spans: np.ndarray) -> None:
        """The slopes go by the midpoint rule: they need only be good enough to lead downhill."""
        sketch, modes, size = self.sketch, self.modes[runs], self.sketch.flows.shape[2]
        middle, self.points[runs] = (self.points[runs] + end) / 2, end
        if self.slots is None:
            return
        half = np.zeros((len(runs), end.shape[1], end.shape[1]))
        half[:, :size] = sketch.jacobian(middle, modes) * spans[:, None, None] / 2
        half += half @ half / 2 + np.eye(end.shape[1])
        slopes = half @ self.slopes[runs]
        own = np.arange(len(runs))[:, None, None], np.arange(size), self.slots.flows[modes]
        slopes[own] += (terms(middle, sketch.factors) * spans[:, None])[..., None]
        self.slopes[runs] = (half @ slopes).clip(-_FAR, _FAR)

    def _jump(
        self, runs: np.ndarray, edges: np.ndarray, located: np.ndarray, shift: np.ndarray
    ) -> np.ndarray:
        """The saltation. `shift` is the slope of the last jump's time, which one at once shares."""
        sketch, size, rows = self.sketch, self.sketch.flows.shape[2], np.arange(len(runs))[:, None]
        x, slopes, normals = self.points[runs], self.slopes[runs], sketch.guards[edges, :-1]
        ones, arrival = with_ones(x), sketch.velocity(x, self.modes[runs])
        x[:, :size] += (ones[:, None] @ sketch.resets[edges])[:, 0]
        x[:, -1] = 0
        self.points[runs], self.modes[runs] = x.clip(-_FAR, _FAR, out=x), sketch.targets[edges]
        if self.slots is None:
            return shift
        deeper = (normals[:, None] @ slopes)[:, 0]
        deeper[rows, self.slots.guards[edges]] += ones
        rise = np.maximum(np.sum(normals * arrival, axis=1), _GRAZING)
        shift = np.where(located[:, None], -deeper / rise[:, None], shift)
        slopes += arrival[..., None] * shift[:, None]
        slopes[:, :size] += sketch.resets[edges, :-1].mT @ slopes
        slopes[rows[..., None], np.arange(size), self.slots.resets[edges]] += ones[..., None]
        slopes[:, -1] = 0
        slopes -= sketch.velocity(x, self.modes[runs])[..., None] * shift[:, None]
        self.slopes[runs] = slopes
        return shift


def _share(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return (-before / np.maximum(after - before, 1e-30)).clip(0, 1)
