"""Fit the parameters of any equations to the error of their simulations, by multiple shooting.

Each shot has a start of its own, and should end where the next begins. Loose joints forgive rough
guesses, and tight ones make the fit one to whole runs. Slopes are finite differences, and large
misses count for little.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from chyll.automaton.equations.system import Parameter, System, clocks
from chyll.automaton.learning.equations.shots import Runs, Shots, simulated
from chyll.automaton.learning.regression import solve_chain

ROUNDING = 1e-6  # in deviations: a miss that is as good as none

_NUDGE = 1e-7
STRAY = 16.0  # a squared miss, in its usual deviations, that counts half
_STEEPEST = 1e4  # in deviations: slopes beyond it, as where bounces die out, hold for no step
_FARTHEST = 1e6  # in deviations
_MOST_BOUNCES, _MOST_IDLE = 5, 0.9  # in a shot, and a share of the shots
_STILL = 2.5  # times the noise
_BLIND = 1e-4  # the share of what holds a direction in place, below which the readings do not
_HIDDEN_SLACK = 0.01
_LONGEST = 0.6  # in strides: a step, so that none leaps across a pole at zero


class Scales(NamedTuple):
    """The usual miss of each column and of each state at a joint, and which joints are stray."""

    columns: np.ndarray
    joints: np.ndarray
    stray: np.ndarray


@dataclass(frozen=True, eq=False)
class Fit:
    """Shots of a `system` from their `starts` (shots, n) and `modes`.

    The `slack` of a joint is a share of a reading's usual miss. A parameter is not expected to
    change by more than its `strides`, nor a state by more than its `sizes`. With no strides, the
    starts alone are fitted.
    """

    system: System
    shots: Shots
    starts: np.ndarray
    modes: np.ndarray
    strides: np.ndarray
    sizes: np.ndarray
    slack: float

    @property
    def values(self) -> np.ndarray:
        return np.array([own.value for own in self.system.parameters.values()])

    @cached_property
    def _runs(self) -> Runs:
        """As `simulated`, with the shots first. Each copy but the first has one nudge."""
        count, units = len(self.strides), np.r_[self.strides, self.sizes]
        nudges = _NUDGE * units[:, None] * np.eye(len(units), len(units) + 1, 1)
        values = self.values[:, None, None] + (nudges[:count, None] if count else 0)
        starts = self.starts.T[..., None] + nudges[count:, None]
        path, read, modes, bounces = simulated(self.system, self.shots, values, starts, self.modes)
        return Runs(path.transpose(2, 1, 0, 3), read.transpose(2, 1, 0, 3), modes.T, bounces)

    @property
    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The state and the mode at each row of the data. One that is in no shot has the first."""
        (path, _, modes, _), shots = self._runs, self.shots
        # A run may leave the mode that it was started in at once.
        modes = np.c_[np.where(np.roll(shots.joined, 1), *modes[:, :2].T), modes[:, 1:]]
        places = np.zeros(len(shots.data.y), int)
        places[shots.rows[shots.own]] = np.flatnonzero(shots.own)
        return np.concatenate(path[..., 0])[places], modes.ravel()[places]

    @cached_property
    def samples(self) -> np.ndarray:
        """(shots, rows, columns, k): the slopes by stride and size, and last the miss."""
        data, read = self.shots.data, self._runs.read
        misses = data.angles.shortest(data.y[self.shots.rows] - read[..., 0])
        return self._table(read, misses, data.deviation) * self.shots.known[..., None]

    @cached_property
    def joints(self) -> np.ndarray:
        """(shots, n, k), likewise."""
        ends, read = self._runs.path[:, -1], len(self.shots.data.columns)
        misses = np.roll(self.starts, -1, axis=0) - ends[..., 0]
        if (angles := self.shots.data.angles).wraps.any():
            misses[:, :read] = angles.shortest(misses[:, :read])
        return self._table(ends, misses, self.sizes) * self.shots.tied[:, None, None]

    @cached_property
    def scales(self) -> Scales:
        """In deviations and sizes."""
        misses, known = np.abs(self.samples[..., -1]).T, self.shots.known.T
        columns = ROUNDING + np.array(list(map(_usual, map(np.extract, known, misses))))
        joints = np.full(len(self.sizes), columns.mean())
        if not self.system.sensors:
            joints[: len(columns)] = columns
        # Loose joints would let a hidden state stand in for any miss, unless it is a rate.
        shown: set = {*self.shots.data.columns}
        shown |= {own.get(name) for own in self.system.modes.values() for name in shown}
        held = [name not in {*shown, *clocks(self.system)} for name in self.system.states]
        shows = np.sqrt(np.mean(self.samples[..., len(self.strides) : -1] ** 2, axis=(0, 1, 2)))
        joints *= np.where(held, min(self.slack, _HIDDEN_SLACK) / shows.clip(1), self.slack)
        usual = list(map(_usual, np.abs(self.joints[self.shots.tied, :, -1]).T))
        return Scales(columns, joints, np.maximum(usual, np.maximum(joints, 0.1 * columns.mean())))

    @cached_property
    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        """The roots of those of the samples and the joints."""
        scales, strays = (
            self.scales,
            _strays(self.samples[..., -1], self.joints[..., -1], self.scales),
        )
        roots = [1 / np.sqrt(1 + own)[..., None] for own in strays]
        return roots[0] / scales.columns, roots[1] / scales.joints * self.shots.tied[:, None]

    @cached_property
    def response(self) -> np.ndarray:
        """(shots, n, parameters + 1): the best move of the starts is the last less the others'."""
        count, (of_samples, tight) = len(self.strides), self.weights
        own, others, unit = slice(count, -1), np.r_[:count, -1], np.eye(len(self.sizes))
        rows = (self.samples * of_samples[..., None]).reshape(len(tight), -1, self.joints.shape[2])
        rows = np.hstack([rows, self.joints * tight[..., None]])
        mixed = rows[..., own].mT @ rows
        # A joint also depends on the next start, with a slope of minus one.
        of_next = -(tight**2)[..., None] * self.joints
        diagonal = mixed[..., own] + (np.roll(tight**2, 1, axis=0)[..., None] + 1) * unit
        right = (mixed + np.roll(of_next, 1, axis=0))[..., others].reshape(-1, count + 1)
        solved = solve_chain(diagonal * (1 + 1e-14 * unit), of_next[:-1, :, own], right)
        return solved.reshape(len(tight), -1, count + 1)

    @cached_property
    def reduced(self) -> tuple[np.ndarray, np.ndarray]:
        """The `samples` and `joints` in the parameters alone, if the starts always follow suit."""
        count, response = len(self.strides), self.response
        own, others = slice(count, -1), np.r_[:count, -1]
        samples = self.samples[..., others] - self.samples[..., own] @ response[:, None]
        joints = self.joints[..., others] - self.joints[..., own] @ response
        return samples, joints + np.roll(response, -1, axis=0) * self.shots.tied[:, None, None]

    @cached_property
    def normal(self) -> "Normal":
        count, pairs = len(self.strides), zip(self.reduced, self.weights, strict=True)
        rows = [(own * root[..., None]).reshape(-1, count + 1) for own, root in pairs]
        seen, *others = (own.T @ own for own in (*rows, np.concatenate(self.response)))
        whole = seen + sum(others)
        curvature = whole[:-1, :-1] + np.eye(count)
        scale = np.sqrt(np.diag(curvature))
        strengths, axes = np.linalg.eigh(curvature / scale / scale[:, None])
        white = axes / np.sqrt(strengths.clip(1e-14)) / scale[:, None]
        shares, axes = np.linalg.eigh(white.T @ seen[:-1, :-1] @ white)
        return Normal(white @ axes, shares < _BLIND, scale, whole[:-1, -1])

    def cost(self, scales: Scales) -> float:
        """As it will be once the starts move, since tight joints are far off until then."""
        samples, joints = (own[..., -1] for own in self.reduced)
        strays = _strays(samples, joints, scales)
        of_joints = np.sum((joints / scales.joints) ** 2, axis=1) / (1 + strays[1])
        of_samples = STRAY * samples.shape[2] * np.log1p(strays[0]).sum()
        return float(of_samples + of_joints.sum() + np.sum(self.response[..., -1] ** 2))

    def settled(self) -> "Fit":
        """Without the shots in which bounces die out. Slopes there hold for no useful step."""
        shots, bounces = self.shots, self._runs.bounces
        still = shots.data.y[shots.rows].std(axis=1) < _STILL * shots.data.noise
        most = np.select([still.all(axis=1), still.any(axis=1)], [0, 1], _MOST_BOUNCES)
        idle = bounces > most
        if any(edge.sampled for edge in self.system.edges) or not 0 < idle.mean() < _MOST_IDLE:
            return self
        return replace(self, shots=replace(shots, idle=idle))

    def moved(self, change: np.ndarray, share: float = 1.0) -> "Fit":
        """By so many strides. The starts follow, and make that `share` of their own best move."""
        starts = self.starts + self.response @ np.append(-change, share) * self.sizes
        values = self.values + change * self.strides if len(change) else self.values
        return replace(self, system=with_values(self.system, values), starts=starts)

    def _table(self, copies: np.ndarray, misses: np.ndarray, unit: np.ndarray) -> np.ndarray:
        table = np.empty(copies.shape)
        np.subtract(copies[..., 1:], copies[..., :1], out=table[..., :-1])
        table[..., :-1] /= _NUDGE * unit[:, None]
        table[..., -1] = misses / unit
        wild = np.abs(table[..., len(self.strides) : -1]).max(axis=-1) > _STEEPEST
        table[wild, :-1] = 0
        return table.clip(-_FARTHEST, _FARTHEST, out=table)


class Normal(NamedTuple):
    """The inverse of the curvature is `axes @ axes.T`. The readings are `blind` to some."""

    axes: np.ndarray
    blind: np.ndarray
    scale: np.ndarray
    pull: np.ndarray

    def step(self, damping: float) -> np.ndarray:
        axes = self.axes[:, ~self.blind]
        drag = damping * (axes.T * self.scale**2) @ axes
        change = axes @ np.linalg.solve(np.eye(len(drag)) + drag, self.pull @ axes)
        return change / np.abs(change / _LONGEST).max(initial=1)


def with_values(system: System, values: np.ndarray) -> System:
    parameters = zip(system.parameters, map(Parameter, values.tolist()), strict=True)
    return replace(system, parameters=dict(parameters))


def _usual(sizes: np.ndarray) -> float:
    return float(np.quantile(sizes, 0.8) / 1.28) if len(sizes) else 0.0


def _strays(samples: np.ndarray, joints: np.ndarray, scales: Scales) -> list[np.ndarray]:
    scaled = samples / scales.columns, joints / scales.stray
    return [np.mean(own**2, axis=-1) / STRAY for own in scaled]
