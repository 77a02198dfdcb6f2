"""Fit all the weights of a sketch together, to the error of its simulations.

This is multiple shooting. Each run is cut into short shots with starts of their own, and a shot
should end where the next begins. So the fit is as exact as one to whole runs, but does not get lost
as that does. The steps are Levenberg-Marquardt's, and large misses count for little.
"""

from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from chyll.automaton.learning.modes.excerpt import NO_MODE, ranges, stretches
from chyll.automaton.learning.modes.labelled import Labelled
from chyll.automaton.learning.modes.sketch import Paths, Sketch
from chyll.automaton.learning.regression import solve_chain

_SHOT = 24  # steps
_BLOCK = 10  # shots
_MOST_SLOPES = 1_200_000  # rows times weights
_STRAY = 9.0  # a squared miss, in its usual deviations, that counts half
_JOINT = 0.03  # of a sample's usual miss: how well shots should join
_ROUNDING = 2e-6
_LEAST_DAMPING = 1e-14  # shots that run away would otherwise leave a singular system
_NEGLIGIBLE = 0.01  # the cost of a sample, where noise alone gives one
MOST_ROUNDS = 14
_STRIDE = 0.3  # the size of a change in a weight or a start that the data need not vouch for


@dataclass(frozen=True, eq=False)
class Shots:
    """Each takes `counts` steps from the row `firsts`. A `joined` one ends on the next's start."""

    seen: Labelled
    firsts: np.ndarray
    counts: np.ndarray
    joined: np.ndarray

    def some(self, rows: float) -> "Shots":
        """With about so many rows, in blocks from all over."""
        share, block = rows / self.counts.sum(), np.arange(len(self.firsts)) // _BLOCK
        kept = np.floor(block * share) != np.floor((block - 1) * share)
        joined = self.joined & np.roll(kept, -1)
        return Shots(self.seen, self.firsts[kept], self.counts[kept], joined[kept])


class Misses(NamedTuple):
    """Those of the samples and the joints, each with its slopes in the weights and the start."""

    samples: np.ndarray  # (shots, steps, n)
    slopes: np.ndarray
    joints: np.ndarray  # (shots, point)
    joint_slopes: np.ndarray


@dataclass(frozen=True, eq=False)
class Fit:
    """The weights that are `free` may move, in the directions that are the columns of `basis`."""

    sketch: Sketch
    free: np.ndarray
    basis: np.ndarray
    shots: Shots
    starts: np.ndarray
    misses: Misses

    @property
    def deviation(self) -> np.ndarray:
        """Each column's usual miss."""
        steps = np.arange(self.misses.samples.shape[1])
        own = steps <= self.shots.counts[:, None]
        known = self.shots.seen.data.known[(self.shots.firsts[:, None] + steps)[own]]
        columns = zip(np.abs(self.misses.samples[own]).T, known.T, strict=True)
        usual = [np.quantile(misses[read] if read.any() else 0, 0.8) for misses, read in columns]
        return np.array(usual) / 1.28 + _ROUNDING

    @property
    def broken(self) -> float:
        """The share of the joints that have given way."""
        return float(np.mean(_strays(self, self.deviation)[1] > 3))

    def cost(self, deviation: np.ndarray) -> float:
        return sum(self.costs(deviation))

    def costs(self, deviation: np.ndarray) -> list[float]:
        """Of the samples, and of the joints."""
        return [_STRAY * float(np.log1p(part).sum()) for part in _strays(self, deviation)]

    def with_guards(self, guards: np.ndarray) -> "Fit":
        sketch = replace(self.sketch, guards=guards)
        misses = _simulated(sketch, self.free, self.shots, self.starts)
        return replace(self, sketch=sketch, misses=misses)

    def moved(self, change: np.ndarray, starts: np.ndarray) -> "Fit":
        weights = self.sketch.weights
        weights[self.free] += change
        sketch = self.sketch.with_weights(weights)
        misses = _simulated(sketch, self.free, self.shots, starts)
        return replace(self, sketch=sketch, starts=starts, misses=misses)


class Step(NamedTuple):
    """The starts move by `alone` less `response @ change`, for a change in the free weights."""

    change: np.ndarray
    covariance: np.ndarray
    alone: np.ndarray
    response: np.ndarray

    def taken(self, fit: Fit, change: np.ndarray) -> Fit:
        return fit.moved(change, fit.starts + (self.alone - self.response @ change))


def cut_shots(seen: Labelled) -> Shots:
    """They begin well inside a stretch, where the mode is sure."""
    labels, data = seen.labels, seen.data
    firsts, lasts = stretches(labels)
    rows, depth = ranges(firsts, lasts - firsts), np.full(len(labels), -np.inf)
    inside = rows - np.repeat(firsts, lasts - firsts), np.repeat(lasts, lasts - firsts) - rows - 1
    depth[rows] = np.minimum(*inside).clip(max=_SHOT // 6)
    begins, ends = [], []
    for first, last in zip(*stretches(data.whole - 1), strict=True):
        row = first + np.argmax(labels[first:last] != NO_MODE)
        while row < last and labels[row] != NO_MODE:
            near = np.arange(row + _SHOT // 2, min(row + 5 * _SHOT // 4, last))
            fits = depth[near] - np.abs(near - row - _SHOT) / _SHOT
            end = near[fits.argmax()] if last - row > _SHOT else last
            begins.append(row)
            ends.append(end)
            row = end + np.argmax(np.append(labels[end:last] != NO_MODE, True))
    begun, ended = np.array(begins), np.array(ends)
    return Shots(seen, begun, ended - begun, np.append(ended[:-1] == begun[1:], False))


def first_fit(sketch: Sketch, shots: Shots, all_reset: bool = False) -> Fit:
    """A guard's steepest slope stays, or it could grow without end. Timers read no state."""
    free = sketch.with_weights(sketch.weights != 0)
    planes = ~free.guards[:, -2]
    free.guards[planes, :-2] |= ~shots.seen.tied[sketch.sources[planes]]
    free.guards[:, -1] = True
    free.guards[np.arange(len(planes)), np.abs(sketch.guards[:, :-1]).argmax(axis=1)] = False
    on_state = sketch.guards[:, : sketch.flows.shape[2]].any(axis=1) | ~planes
    free.guards[sketch.sampled | ~on_state] = False  # these are met only at samples
    if all_reset:
        read = np.c_[~shots.seen.tied, [[False, True]] * len(sketch.flows)]
        free.resets[:] |= read[sketch.sources, :, None]
    places = np.flatnonzero(free.weights)
    shots = shots.some(_MOST_SLOPES / (len(places) * sketch.parts))
    starts = shots.seen.points[shots.firsts]
    misses = _simulated(sketch, places, shots, starts)
    return Fit(sketch, places, _sharing(sketch, places), shots, starts, misses)


def _sharing(sketch: Sketch, free: np.ndarray) -> np.ndarray:
    """A basis in which the guards that lie in one plane stay so."""
    guards, basis = sketch.slots(free).guards, np.eye(len(free))
    for (a, b), sign in product(combinations(range(len(guards)), 2), (1, -1)):
        if (sketch.guards[a] == sign * sketch.guards[b]).all():
            one, other = guards[[a, b]][:, (guards[[a, b]] >= 0).all(axis=0)]
            basis[other] = sign * basis[one]
    return basis[:, basis.any(axis=0)]


def descended(fit: Fit, rounds: int = MOST_ROUNDS) -> Fit:
    damping, rows = 0.0, fit.shots.counts.sum()
    for _ in range(rounds):
        deviation = fit.deviation
        step = best_step(fit, damping)
        trial = step.taken(fit, step.change)
        gain = 1 - trial.cost(deviation) / fit.cost(deviation)
        fit, damping = (trial, damping / 10) if gain > 0 else (fit, max(30 * damping, 1e-4))
        if abs(gain) < 1 / rows + 3e-4 or fit.cost(fit.deviation) < _NEGLIGIBLE * rows:
            break
    return fit


def best_step(fit: Fit, damping: float = 0.0) -> Step:
    """The starts are eliminated first. Each bears on its two neighbours alone."""
    misses, deviation, count = fit.misses, fit.deviation, len(fit.free)
    shots, width = misses.joints.shape
    of_samples, of_joints = _strays(fit, deviation)
    root = 1 / np.sqrt(1 + of_samples)[..., None] / deviation
    tight = _tightness(fit, deviation) / np.sqrt(1 + of_joints)[:, None]
    rows = (misses.slopes * root[..., None]).reshape(shots, -1, count + width)
    rows = np.concatenate([rows, misses.joint_slopes * tight[..., None]], axis=1)
    wanted = np.hstack([(misses.samples * root).reshape(shots, -1), misses.joints * tight])
    by_weights, by_start = rows[..., :count].reshape(-1, count), rows[..., count:]
    mixed = by_start.mT @ np.dstack([rows, wanted])
    # A joint also depends on the next start, with a slope of minus one.
    of_next = -(tight**2)[..., None] * np.dstack([misses.joint_slopes, misses.joints])
    own, others = slice(count, -1), np.r_[:count, -1]
    diagonal = mixed[..., own] + np.roll(tight**2, 1, axis=0)[..., None] * np.eye(width)
    diagonal += ((damping + _LEAST_DAMPING) * diagonal + 1 / _STRIDE**2) * np.eye(width)
    right = (mixed + np.roll(of_next, 1, axis=0))[..., others].reshape(-1, count + 1)
    solved = solve_chain(diagonal, of_next[:-1, :, own], right)
    gram, through = by_weights.T @ by_weights, right[:, :-1].T @ solved
    gram += (damping * gram + 1 / _strides(fit) ** 2) * np.eye(count) - through[:, :-1]
    covariance = fit.basis @ np.linalg.solve(fit.basis.T @ gram @ fit.basis, fit.basis.T)
    change = covariance @ (wanted.ravel() @ by_weights - through[:, -1])
    solved = solved.reshape(shots, width, -1)
    return Step(change, covariance, solved[..., -1], solved[..., :-1])


def _strides(fit: Fit) -> np.ndarray:
    """The samples around a reset place its guard well, by a leap that no slope can show."""
    strides = fit.sketch.with_weights(np.full(len(fit.sketch.weights), _STRIDE))
    leaps = np.linalg.norm(fit.sketch.resets, axis=(1, 2)) > fit.shots.seen.data.step
    strides.guards[leaps] = fit.shots.seen.data.step / 50
    return strides.weights[fit.free]


def _tightness(fit: Fit, deviation: np.ndarray) -> np.ndarray:
    """For each entry of each joint. An age matters only to a timer."""
    timed = np.isin(
        fit.shots.seen.labels[np.roll(fit.shots.firsts, -1)],
        fit.sketch.sources[fit.sketch.guards[:, -2] != 0],
    )
    tight = np.zeros_like(fit.misses.joints)
    tight[:, : len(deviation)], tight[:, -1] = 1 / deviation, timed / deviation.mean()
    return tight * fit.shots.joined[:, None] / _JOINT


def _strays(fit: Fit, deviation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scaled = fit.misses.samples / deviation, fit.misses.joints * _tightness(fit, deviation)
    samples, joints = (np.sum(part**2, axis=-1) / (_STRAY * len(deviation)) for part in scaled)
    return samples, joints


def _simulated(sketch: Sketch, free: np.ndarray, shots: Shots, starts: np.ndarray) -> Misses:
    data, size = shots.seen.data, sketch.flows.shape[2]
    paths = Paths(sketch, sketch.slots(free), starts.copy(), shots.seen.labels[shots.firsts])
    misses = np.zeros((len(starts), shots.counts.max() + 1, size))
    slopes = np.zeros((*misses.shape, len(free) + starts.shape[1]))
    for done in range(misses.shape[1]):
        # The row at a joint is counted once, by the shot that begins there.
        runs = np.flatnonzero(done < shots.counts + ~shots.joined)
        rows = shots.firsts[runs] + done
        misses[runs, done] = (data.x[rows] - paths.points[runs, :size]) * data.known[rows]
        slopes[runs, done] = paths.slopes[runs, :size, :-1] * data.known[rows, :, None]
        runs = np.flatnonzero(done < shots.counts)
        rows = shots.firsts[runs] + done
        paths.sample(runs, data.dt[rows], data.u[rows])
    return Misses(
        misses, slopes, np.roll(starts, -1, axis=0) - paths.points, paths.slopes[..., :-1]
    )
