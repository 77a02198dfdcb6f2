"""Where one mode gives way to another: the guard and the reset of an edge, from examples."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from chyll.automaton.learning.guards import fit_plane
from chyll.automaton.learning.modes.excerpt import inner, stretches
from chyll.automaton.learning.modes.labelled import Labelled
from chyll.automaton.learning.regression import with_ones
from chyll.core.simulator import FAR
from chyll.data.spread import halves

_OTHERS = 1500
_CLEAR = 0.01  # the share of wrong answers above which a guard of another kind is tried
_UNCLEAR = 0.15  # and a timer, which any steady cycle would suit
_LATE = 0.35  # the share that noise may add for a release, whose first steps hardly show
_SMALLEST_RESET = 0.15  # of a step


class Switch(NamedTuple):
    """It was taken between the rows `left` and `entered`. `wrong` of its guard's answers are.

    The guard holds to the depth `reach`. The mode may go on beyond there, on another side.
    """

    source: int
    target: int
    guard: np.ndarray
    reach: float
    left: np.ndarray
    entered: np.ndarray
    wrong: float


class Examples:
    """All the times that one mode gave way to one other. Methods take a mask of their `own`."""

    def __init__(self, seen: Labelled, left: np.ndarray, entered: np.ndarray, sampled: bool):
        self.seen, self.left, self.entered = seen, left, entered
        self.modes = int(seen.labels[left[0] - 1]), int(seen.labels[entered[0]])
        self.before, self.past = _sides(seen, left, entered, sampled)
        steps = np.flatnonzero(inner(seen.labels) == self.modes[0])
        self.steps = steps[:: 1 + len(steps) // _OTHERS]
        self.others = seen.points[self.steps] if sampled else _ends(seen, self.steps + 1)
        self.margin = 2 * float(np.linalg.norm(seen.data.noise))
        # A tied state cannot end the mode. A tied input may, by changing.
        tied = seen.tied[self.modes[0]]
        changed = np.mean(self.past != self.before, axis=0)[:-1] > 0.5
        changed[: seen.data.x.shape[1]] = False
        self.read = np.r_[~tied | changed | tied.all(), False, True]

    def switches(self, known: list[np.ndarray]) -> list[Switch]:
        """One with a plane for a guard, or a timer, or several if the guard has several sides."""
        every = np.ones(len(self.left), bool)
        for guard in self._surfaces():
            if (plain := self._judged(guard, every, self.others)).wrong < _UNCLEAR:
                return [plain]
        found = self._split(every, known, 2)
        releases = self._releases()
        for guards, leeway in ((map(self._shifted, releases), _LATE), (releases, _CLEAR)):
            judged = [self._judged(guard, every, self.others) for guard in guards]
            if (
                judged
                and (best := min(judged, key=attrgetter("wrong"))).wrong < _wrong(found) + leeway
            ):
                found = [best]
        timed = self.seen.known[self.left - 1]
        if timed.sum() > 2 and (len(found) > 1 or _wrong(found) > _UNCLEAR):
            dwell = np.median((self.before + self.past)[timed, -1]) / 2
            guard = np.r_[0 * self.past[0, :-1], 1, -dwell]
            timer = self._judged(guard, timed, self.others[self.seen.known[self.steps]])
            if timer.wrong < _wrong(found) + _CLEAR:
                return [timer._replace(left=self.left, entered=self.entered)]
        return found

    def _surfaces(self) -> list[np.ndarray]:
        """Planes that whole stretches show: those in which any mode sticks, and the border."""
        ties = np.concatenate(self.seen.ties[:, : self.seen.data.x.shape[1]])
        planes = [sign * tie for tie in ties[ties.any(axis=1)] for sign in (1, -1)]
        planes += [self.seen.borders[self.modes]] if self.modes in self.seen.borders else []
        guards = (np.insert(plane, -1, 0) for plane in planes)
        return [guard for guard in guards if not guard[~self.read].any()]

    def _releases(self) -> list[np.ndarray]:
        (source, target), size = self.modes, self.seen.data.x.shape[1]
        normals, points = self.seen.ties[source, :size, :size], np.vstack([self.past, self.others])
        return [
            sign * release(self.seen, target, normal, points, self.read)
            for normal in normals[normals.any(axis=1)]
            for sign in (1, -1)
        ]

    def _shifted(self, guard: np.ndarray) -> np.ndarray:
        """To where it is least wrong. Static friction holds on for longer."""
        counts = len(self.before), len(self.others), len(self.past)
        depths = np.vstack([self.before, self.others, self.past]) @ guard[:-1]
        order, gains = np.argsort(depths), np.array([1, 1, -1]) / np.maximum(counts, 1)
        last = np.cumsum(gains.repeat(counts)[order])[:-1].argmax()
        return np.append(guard[:-1], -depths[order[last : last + 2]].mean())

    def _split(self, own: np.ndarray, known: list[np.ndarray], depth: int) -> list[Switch]:
        whole = self._plane(own, known)
        if whole.wrong < _CLEAR or own.sum() < 2 or not depth:
            return [whole]
        half, motion = own.copy(), (self.past - self.before)[own, : self.seen.data.x.shape[1]]
        headings = motion / (np.linalg.norm(motion, axis=1, keepdims=True) + 1e-30)
        half[own] = halves(np.hstack([self.past[own, :-1], 2 * headings]))
        if not half.any():
            return [whole]
        parts = self._split(half, known, depth - 1) + self._split(own & ~half, known, depth - 1)
        return parts if _wrong(parts) < whole.wrong / 2 - _CLEAR else [whole]

    def _plane(self, own: np.ndarray, known: list[np.ndarray]) -> Switch:
        found = self._judged(self._regressed(own, self.others), own, self.others)
        if found.wrong > _CLEAR:
            lasts = stretches(self.seen.labels)[1]
            visits = np.isin(lasts[np.searchsorted(lasts, self.steps, "right")], self.left[own])
            if visits.any() and not visits.all():
                guard = self._regressed(own, self.others[visits])
                slab = self._judged(guard, own, self.others, slab=True)
                found = slab if slab.wrong < found.wrong / 2 else found
        if own.sum() >= 3 * len(self.read):
            return found
        # A few switches leave a plane free to turn. Modes tend to share their surfaces.
        shared = [
            sign * guard for guard in known if not guard[~self.read].any() for sign in (1, -1)
        ]
        choices = [self._judged(guard, own, self.others) for guard in shared]
        return min([*choices, found], key=lambda switch: switch.wrong)

    def _regressed(self, own: np.ndarray, others: np.ndarray) -> np.ndarray:
        guard, sets = np.zeros(len(self.read)), (self.before[own], self.past[own], others)
        guard[self.read] = fit_plane(*(points[:, self.read[:-1]] for points in sets))
        return guard

    def _judged(
        self, guard: np.ndarray, own: np.ndarray, others: np.ndarray, slab: bool = False
    ) -> Switch:
        """Under noise, a guard may be a few steps off in any one visit."""
        guard = guard / (np.abs(guard[:-1]).max() + 1e-30)
        beyond, depths = (
            with_ones(2 * self.past - self.before)[own] @ guard,
            with_ones(others) @ guard,
        )
        # An age is known only as well as the switch that it counts from.
        margin = self.seen.data.step * (1 + self.seen.data.piece / 16) if guard[-2] else self.margin
        reach, near = FAR, 2 * margin + 4 * np.median(np.abs(beyond))
        if slab and (depths > near).any():
            reach = max(near, np.quantile(depths[depths > near], 0.1) / 2)
        alarms = np.sum((depths > margin) & (depths < reach)) / max(len(depths), 1)
        missed = np.mean((beyond < -margin) | (beyond > 2 * reach))
        wrong = missed + 5 * alarms if guard[:-1].any() else 1
        return Switch(*self.modes, guard, reach, self.left[own], self.entered[own], float(wrong))


def release(
    seen: Labelled, target: int, normal: np.ndarray, points: np.ndarray, read: np.ndarray
) -> np.ndarray:
    """Filippov's rule: sliding ends where the flow of the `target` would leave the plane."""
    rises = seen.flows.velocity(points, np.full(len(points), target))[:, : len(normal)] @ normal
    guard = np.zeros(len(read))
    guard[read] = np.linalg.lstsq(with_ones(points)[:, read], rises)[0]
    return guard


def _ends(seen: Labelled, rows: np.ndarray) -> np.ndarray:
    """Where the steps before these rows ended, under the inputs and in the modes of those steps."""
    points, size = seen.points[rows - 1], seen.data.x.shape[1]
    points[:, :size] = seen.points[rows, :size]
    points[:, -1] += seen.data.dt[rows - 1]
    return points


def _sides(seen: Labelled, left: np.ndarray, entered: np.ndarray, sampled: bool) -> tuple:
    """The last points at which the guard was surely not met, and the first at which it was."""
    data, start = seen.data, _ends(seen, left)
    inputs = slice(data.x.shape[1], -1)
    if sampled:
        start[:, inputs] = data.u[left]
        return seen.points[left - 1], start
    before, start[:, inputs] = start.copy(), data.u[entered]
    span, modes = data.clock[entered] - data.clock[left], seen.labels[left - 1]
    sharp = (span == 0) * data.step / 2  # the switch lies near the row, on either side
    return seen.flows.flowed(before, modes, -sharp), seen.flows.flowed(start, modes, span + sharp)


def leaps(seen: Labelled, left: np.ndarray, entered: np.ndarray) -> np.ndarray:
    """Whether the state moved as no change from one flow to the other could move it."""
    data, size = seen.data, seen.data.x.shape[1]
    start, end = _ends(seen, left), seen.points[entered]
    old = seen.flows.velocity(start, seen.labels[left - 1])[:, :size]
    new = seen.flows.velocity(end, seen.labels[entered])[:, :size]
    span = (data.clock[entered] - data.clock[left])[:, None]
    gap = (end - start)[:, :size] - span * new
    time = np.sum(gap * (old - new), axis=1) / (np.sum((old - new) ** 2, axis=1) + 1e-12)
    gap -= time.clip(-data.step, span[:, 0] + data.step)[:, None] * (old - new)
    return np.linalg.norm(gap, axis=1) > _SMALLEST_RESET * data.step + 3 * np.linalg.norm(
        data.noise
    )


def _wrong(edges: list[Switch]) -> float:
    return float(np.average([e.wrong for e in edges], weights=[len(e.left) for e in edges]))


def fit_reset(seen: Labelled, edge: Switch, sampled: bool) -> tuple[np.ndarray, np.ndarray]:
    """Its weights, which are zero for a mere switch, and the points from which it was taken."""
    data, size, count = seen.data, seen.data.x.shape[1], len(edge.left)
    before, past = _sides(seen, edge.left, edge.entered, sampled)
    low, high = with_ones(before) @ edge.guard, with_ones(past) @ edge.guard
    share = 1 if sampled else (-low / np.maximum(high - low, 1e-30)).clip(0, 1)[:, None]
    departures = before + share * (past - before)
    weights = np.zeros((len(edge.guard), size))
    if np.mean(leaps(seen, edge.left, edge.entered)) > 0.5:
        span = data.clock[edge.entered] - data.clock[edge.left]
        back = departures[:, -1] - _ends(seen, edge.left)[:, -1] - span
        landings = seen.flows.flowed(seen.points[edge.entered], np.full(count, edge.target), back)
        x, shifts = departures[:, :-1], (landings - departures)[:, :size]
        known, trust = with_ones(x - x.mean(axis=0)), np.ones((count, 1))
        ridge = np.r_[np.full(x.shape[1], 1e-4 + np.mean(data.noise**2)), 1e-9] * count
        for _ in range(4):
            fit = np.linalg.solve(
                known.T @ (known * trust) + np.diag(ridge), known.T @ (shifts * trust)
            )
            misses = np.sum((known @ fit - shifts) ** 2, axis=1, keepdims=True)
            trust = 1 / (1 + misses / (9 * np.median(misses) + 1e-12))
        weights[:-2], weights[-1] = fit[:-1], fit[-1] - x.mean(axis=0) @ fit[:-1]
    return weights, departures[:, :-1]
