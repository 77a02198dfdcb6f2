"""An automaton that was found, with what it takes to judge it and to fit it again."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.learning.equations.steps import Equations
from chyll.automaton.learning.hidden.pieces import stretches_of
from chyll.automaton.learning.hidden.steps import MANY_RUNS, Chosen
from chyll.automaton.piecewise import Piecewise
from chyll.automaton.written import Written
from chyll.core.maps import single
from chyll.core.training.effort import Effort
from chyll.data.samples import Samples, thinned, to_samples
from chyll.model.judging import typical_error
from chyll.model.predictor import Predictor
from chyll.model.task import Task

ONLY_NOISE, EXACT = 1.3, 1e-3  # times the noise, and in deviations: errors that leave no room

_MISFITS = (1, 0.2, 0.03, 0.003)  # of a whole free run's: how closely one may follow a short past

_Traced = TypeVar("_Traced", bound=Piecewise | Written)


@dataclass(frozen=True, eq=False)
class Found:
    """The `predictor` was learned for the `task` and saw none of its held-out runs.

    The `samples` have any jumps that its flow saw. If it has hidden states, they were `chosen`.
    It may follow `equations`: the user's, or short ones for the automaton that was `learned`.
    They may have been fitted `on_all` rows already.
    """

    task: Task
    predictor: Predictor
    samples: Samples
    chosen: Chosen | None = None
    equations: Equations | None = None
    learned: Automaton | None = None
    on_all: Equations | None = None

    @cached_property
    def long_error(self) -> float:
        return long_error(self.predictor, self.task)

    @property
    def optimism(self) -> float | None:
        """Of a fit to the free run: how many times larger its misses should be on new rows."""
        if self.equations and self.task.options.history > 1 and self.samples.u.size:
            return max(1, self.long_error / typical_error(self.predictor, self.task.familiar))
        return self.chosen.optimism if self.chosen else None

    @property
    def drifts(self) -> bool:
        """Whether its readings are positions, whose errors add up."""
        return bool(self.chosen and self.chosen.fit.record.recall)

    def on_all_rows(self, leader: Predictor) -> Predictor:
        """A fifth of one record is too much to waste, once it has been scored on."""
        task, twin = self.task, self.predictor.dynamics
        if not (isinstance(twin, Piecewise | Written) and leader.automaton and has_few_runs(task)):
            return leader
        if self.equations:
            samples = to_samples(task.acting, task.scaling)
            equations = self.on_all or self.equations.on(samples, task.scaling, task.effort)
            # Rows that the equations cannot follow must not undo a good fit.
            misses = [own.fit.scales.columns.mean() for own in (equations, self.equations)]
            if misses[0] > 2 * misses[1] and not self.on_all:
                return leader
            whole: Piecewise | Written = equations.written(samples, task.scaling)
        else:
            assert self.chosen
            whole = self.chosen.on(to_samples(task.given, task.scaling), task.effort)
        whole = _with_misfit(whole, np.asarray(twin.origin.misfit))
        routes = (whole if own is leader.automaton else own for own in leader.routes)
        return replace(leader, routes=tuple(routes))

    def other(self, effort: Effort) -> Piecewise | Written:
        """A further member for an ensemble."""
        twin = self.predictor.dynamics
        if self.equations and isinstance(twin, Written):
            return self.equations.drawn(twin, effort.stream("parameters"))
        assert self.chosen and isinstance(twin, Piecewise)
        training = to_samples(self.task.training, self.task.scaling)
        some = thinned(training, effort.stream("thinning"))
        member = self.chosen.on(some if stretches_of(some) else training, effort)
        return _with_misfit(member, np.asarray(twin.origin.misfit))


def long_error(predictor: Predictor, task: Task) -> float:
    """Short pieces can hide a poor free run, and a long one a poor start."""
    sets = task.trials, task.long_trials or task.trials
    return sum(typical_error(predictor, runs) for runs in sets) / 2


def has_few_runs(task: Task) -> bool:
    return len(task.given.runs) < MANY_RUNS


def with_best_misfit(bare: Predictor, automaton: Piecewise | Written, task: Task) -> Predictor:
    least = np.maximum(task.samples.noise[: task.samples.recorded], 1e-5)
    misfits = np.maximum(np.outer(_MISFITS, np.asarray(automaton.origin.misfit)), least)
    tries = [
        bare.following(_with_misfit(automaton, own)) for own in np.unique(misfits, axis=0)[::-1]
    ]
    return min(tries, key=lambda own: typical_error(own, task.familiar))


def _with_misfit(automaton: _Traced, misfit: np.ndarray) -> _Traced:
    return replace(automaton, origin=replace(automaton.origin, misfit=single(misfit)))
