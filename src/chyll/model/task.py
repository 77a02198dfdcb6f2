"""What every route is learned from and judged on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.equations.expressions import Expression
from chyll.automaton.learning.equations.steps import Names, frame_of
from chyll.core.training.effort import Effort, choose_effort
from chyll.core.training.monitor import Monitor
from chyll.data import holdout
from chyll.data.delays import Delays
from chyll.data.marked import Marked
from chyll.data.samples import Samples, measure_scaling, to_samples
from chyll.data.scaling import Scaling
from chyll.data.trajectory import Trajectory
from chyll.latent.recipe import Recipe
from chyll.model.judging import Judge, cautious_error, typical_error
from chyll.model.observer_learning import fit_observer
from chyll.model.options import Options
from chyll.model.predictor import Predictor, filtering
from chyll.model.structure import terms_for

_FAMILIAR = 400  # starts


@dataclass(frozen=True, eq=False)
class Task:
    """`given` holds the runs with their inputs as recorded. They act after `delays`, in rows.

    `mark` marks the runs anew, for other delays.
    """

    given: Marked
    mark: Callable[[tuple[int, ...]], Marked]
    delays: tuple[int, ...]
    options: Options
    monitor: Monitor
    names: Names

    def delayed(self, delays: tuple[int, ...]) -> "Task":
        return self if delays == self.delays else replace(self, delays=delays)

    @cached_property
    def effort(self) -> Effort:
        level = "thorough" if self.options.effort == "published" else self.options.effort
        return choose_effort(level, self.samples.x.shape, self.options.seed, self.monitor)

    @cached_property
    def acting(self) -> Marked:
        return self.mark(self.delays) if any(self.delays) else self.given

    @cached_property
    def _parts(self) -> list[Marked]:
        """The training and held-out runs, first with their inputs as they act, then as given."""
        acting, options = self.acting, self.options
        runs = [replace(a, u=b.u) for a, b in zip(acting.runs, self.given.runs, strict=True)]
        return [
            replace(acting, runs=part)
            for own in (acting.runs, runs)
            for part in holdout.split(own, np.random.default_rng(options.seed), options.history)
        ]

    @property
    def training(self) -> Marked:
        return self._parts[2]

    @property
    def held_out(self) -> Marked:
        return self._parts[3]

    @cached_property
    def scaling(self) -> Scaling:
        return measure_scaling(self.training)

    @cached_property
    def samples(self) -> Samples:
        """The training runs in standard units, with their inputs as they act."""
        return to_samples(self._parts[0], self.scaling)

    @cached_property
    def terms(self) -> tuple[Expression, ...]:
        if self.options.terms is None:
            return ()
        points = self.samples.points(np.arange(len(self.samples.x)))
        frame = frame_of(self.names, self.samples.rated, self.scaling, points)
        return terms_for(self.options.terms, replace(frame, points=points))

    @cached_property
    def unseen(self) -> Samples:
        """The held-out runs, likewise."""
        return to_samples(self._parts[1], self.scaling)

    @cached_property
    def checks(self) -> Samples:
        pieces = holdout.windows(self._parts[1].runs)
        return to_samples(replace(self.held_out, runs=pieces), self.scaling)

    @cached_property
    def trials(self) -> list[Trajectory]:
        return holdout.fair_trials(self.held_out, self.options.history)

    @cached_property
    def long_trials(self) -> list[Trajectory]:
        runs = holdout.long_runs(self.held_out.runs, self.options.history)
        return [run.recorded(self.held_out.recorded) for run in runs]

    @cached_property
    def familiar(self) -> list[Trajectory]:
        """As many pieces of the training runs as one batch holds."""
        runs = holdout.fair_trials(self.training, self.options.history)
        return runs[:: -(-len(runs) // 64)]

    def judge(self, precise: bool = True) -> Judge:
        if precise:
            return lambda predictor: typical_error(predictor, self.trials)
        familiar = holdout.fair_trials(self.training, self.options.history, _FAMILIAR)
        return partial(cautious_error, held_out=self.trials, familiar=familiar)

    def recipe(self, effort: Effort) -> Recipe:
        alone = self.options.route == "latent" and effort.level >= 1
        return Recipe(effort, self.samples.x.shape[1], **self.options.changes, alone=alone)

    def predictor(self, samples: Samples, automaton: Automaton | None = None) -> Predictor:
        """With its observer, and no route but any `automaton`."""
        history, rng = self.options.history, self.effort.stream("observer")
        observer = (
            fit_observer(filtering(automaton), samples, history, rng) if history > 1 else None
        )
        routes = (automaton,) if automaton else ()
        delays = Delays(self.delays, samples.usual_step) if any(self.delays) else None
        return Predictor(self.scaling, self.training.angles, observer, routes, delays)
