"""A model's filter, compiled once and tuned on the runs that the model keeps."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from chyll.core.hypotheses import Belief, Outcome, Tuning, absorb, ignorance
from chyll.core.kernel import at_once, compiled, in_turn
from chyll.core.simulator import FAR
from chyll.core.sloped import is_shallow, sloped
from chyll.data.trajectory import Trajectory, known_cells, step_inputs
from chyll.model.fitted import Fitted
from chyll.model.spaces import space_of

_BLOCK = 32  # rows to a call
_LONGEST_GAP = 10_000  # steps, after which nothing is remembered
_ROUNDING = 1e-4  # in deviations
_ERRORS = tuple(10 ** np.arange(-4.5, 1.1, 0.5))
_LADDERS = _ERRORS, _ERRORS, (4.0, 1.0, 0.25)  # the last three fields of a Tuning
_FIRST_GUESS = 5, 5, 2
_TUNING_ROWS = 4000
_WORTH = 0.3  # the cost that a step down a ladder must save


class Manner(NamedTuple):
    """As in `Tuning`."""

    learning: float
    restart: float


_PLAIN = Manner(learning=0.0, restart=8.0)
# A filter soon gives way to the readings. A check holds to the model, while evidence gathers.
PLIANT, STUBBORN = _PLAIN._replace(learning=0.03), _PLAIN._replace(restart=30.0)

_TRACKERS: "WeakKeyDictionary[Fitted, Tracker]" = WeakKeyDictionary()


def tracker_of(fitted: Fitted) -> "Tracker":
    if fitted not in _TRACKERS:
        _TRACKERS[fitted] = Tracker(fitted)
    return _TRACKERS[fitted]


class Tracker:
    """A call takes and gives one flat vector, since each further array costs microseconds.

    A row is the time since the last, the inputs in that time, and the readings, in standard units.
    """

    def __init__(self, fitted: Fitted) -> None:
        predictor, self.trials = fitted.predictor, fitted.trials
        self.predictor, self.space = predictor, space_of(predictor)
        scaling, read, inputs = predictor.scaling, len(fitted.state_names), len(fitted.input_names)
        self._usual = fitted.settings["sample_step"] / scaling.time_unit
        self._longest = _LONGEST_GAP * fitted.finest_step / scaling.time_unit
        self._origin = np.r_[0, scaling.input_mean, scaling.mean[:read]]
        self._unit = np.r_[scaling.time_unit, scaling.input_deviation, scaling.deviation[:read]]
        noise = self.trials.noise / scaling.deviation[:read] if self.trials else np.zeros(read)
        self._variance = noise**2 + _ROUNDING**2
        state = jax.eval_shape(self.space.dynamics.init, np.zeros(len(scaling.mean), np.float32))
        self._blank, self._inputs = np.zeros(state.shape), inputs
        shown, self._belief = self.space.units.shape[1], self._ignorance(_PLAIN, _FIRST_GUESS)
        ends = np.cumsum([shown, shown, 1, 1, 1, state.size]).tolist()
        self._fields, self._width = list(map(slice, [0, *ends], ends)), ends[-1]
        self._message = np.zeros(
            1 + _BLOCK * len(self._unit) + len(_flat(self._belief)), np.float32
        )
        self._compiled = compiled(self._block, self._message, small=is_shallow(self.space.dynamics))

    def start(self, manner: Manner) -> np.ndarray:
        return _flat(self._ignorance(manner, self._errors))

    def standard(self, rows: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum((rows - self._origin) / self._unit, -FAR), FAR)

    def forgets(self, row: np.ndarray) -> bool:
        return bool(row[0] > self._longest)

    def absorb(self, belief: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Up to a block of rows, with a flat outcome for each."""
        message, size = self._message.copy(), len(belief)
        message[0], message[1 : 1 + rows.size], message[-size:] = len(rows), rows.ravel(), belief
        answer = np.asarray(self._compiled(message))
        return answer[-size:], answer[: len(rows) * self._width].reshape(len(rows), -1)

    def named(self, outcomes: np.ndarray) -> Outcome:
        return Outcome(*[outcomes[..., field] for field in self._fields])

    def misses(self, run: Trajectory, start: np.ndarray) -> np.ndarray:
        """(2, T): each row's squared misses and its cost. Both are zero where the filter starts."""
        u, x = step_inputs(run), np.where(known_cells(run), run.x, np.nan)
        u = np.vstack([u[:1] if len(u) else np.zeros((1, self._inputs)), u])
        rows = self.standard(np.c_[np.diff(run.t, prepend=run.t[0]), u, x])
        firsts = [0, *np.flatnonzero(rows[:, 0] > self._longest)]
        rows[firsts, 0], found = 0, []
        for piece in np.split(rows, firsts[1:]):
            belief = start
            for first in range(0, len(piece), _BLOCK):
                belief, outcomes = self.absorb(belief, piece[first : first + _BLOCK])
                named = self.named(outcomes)
                found.append(np.hstack([named.squares, named.cost]))
        result = np.vstack(found).astype(float)
        result[firsts] = 0
        return result.T

    def kept_runs(self, rows: int) -> Sequence[Trajectory]:
        """The first so many rows of the trials, which begin with those that were held out."""
        runs = self.trials.runs if self.trials else ()
        lefts = rows - np.cumsum([0, *map(len, runs)])
        return [run[:left] for run, left in zip(runs, lefts.tolist(), strict=False) if left > 1]

    @cached_property
    def _errors(self) -> tuple[int, ...]:
        """The rungs under which the trials are likeliest, by a search along each ladder in turn."""
        runs = self.kept_runs(_TUNING_ROWS)

        @cache
        def cost(rungs: tuple[int, ...]) -> float:
            if not all(0 <= rung < len(own) for rung, own in zip(rungs, _LADDERS, strict=True)):
                return np.inf
            start = _flat(self._ignorance(_PLAIN, rungs))
            return sum(self.misses(run, start)[1].sum() for run in runs) - _WORTH * sum(rungs)

        best: tuple[int, ...] = _FIRST_GUESS
        last, sides = None, np.eye(len(best), dtype=int)[::-1]
        while runs and best != last:
            last = best
            for step in (*-sides, *sides):
                while cost(near := tuple((best + step).tolist())) < cost(best):
                    best = near
        return best

    def _ignorance(self, manner: Manner, rungs: tuple[int, ...]) -> Belief:
        errors = (ladder[rung] for ladder, rung in zip(_LADDERS, rungs, strict=True))
        tuning = Tuning(self._variance, *manner, self._usual, *errors)
        return ignorance(self.space, self._blank, tuning)

    def _block(self, in_kernel: bool, message: Array) -> Array:
        """From the number of rows, a block of them and a belief, to their outcomes and a belief."""
        space, each = self.space, in_turn if in_kernel else at_once
        if in_kernel:
            space = replace(space, dynamics=sloped(space.dynamics))
        leaves, structure = jax.tree.flatten(self._belief)
        sizes = [1, _BLOCK * len(self._unit), *map(np.size, leaves)]
        count, rows, *parts = jnp.split(message, np.cumsum(sizes[:-1]))
        belief = jax.tree.unflatten(structure, map(jnp.reshape, parts, map(np.shape, leaves)))

        def one(k: Array, carry: tuple[Array, Belief]) -> tuple[Array, Belief]:
            dt, u, reading = jnp.split(rows.reshape(_BLOCK, -1)[k], [1, 1 + self._inputs])
            belief, outcome = absorb(space, carry[1], dt[0], u, reading, each)
            return carry[0].at[k].set(_flat(outcome, jnp)), belief

        empty = jnp.zeros((_BLOCK, self._width), message.dtype)
        return _flat(jax.lax.fori_loop(0, count[0].astype(jnp.int32), one, (empty, belief)), jnp)


def _flat(tree: Any, xp: Any = np) -> Any:
    return xp.concatenate([xp.ravel(leaf) for leaf in jax.tree.leaves(tree)], dtype=np.float32)
