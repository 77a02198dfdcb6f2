"""The best automaton: on the columns and their rates or with hidden states, with delays or none."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.learning.hidden.pieces import stretches_of
from chyll.automaton.learning.hidden.steps import MANY_RUNS, Chosen, Wanted, choose_hidden
from chyll.automaton.learning.maps import is_map
from chyll.automaton.learning.steps import learn_automaton, with_one_mode
from chyll.automaton.piecewise import Piecewise
from chyll.core.maps import single
from chyll.core.training.effort import EFFORTS, Effort
from chyll.data.delays import suspected_delays
from chyll.data.samples import Samples, thinned, to_samples
from chyll.errors import InputError
from chyll.model.judging import typical_error
from chyll.model.options import MOST_HIDDEN
from chyll.model.predictor import Predictor
from chyll.model.task import Task
from chyll.wording import flag

_CLEARLY = 0.9  # of the error: what a model with more to it must stay under
_ONLY_NOISE, _EXACT = 1.3, 1e-3  # times the noise, and in deviations: errors that leave no room
_MOST_COLUMNS, _MOST_INPUTS = 4, 6
_FAIR = 0.3  # in deviations: an error
_MISFITS = (1, 0.2, 0.03, 0.003)  # of a whole free run's: how closely one may follow a short past


@dataclass(frozen=True, eq=False)
class Found:
    """The `predictor` was learned for the `task` and saw none of its held-out runs.

    The `samples` have any jumps that its flow saw. If it has hidden states, they were `chosen`.
    """

    task: Task
    predictor: Predictor
    samples: Samples
    chosen: Chosen | None = None

    @cached_property
    def long_error(self) -> float:
        return long_error(self.predictor, self.task)

    def on_all_rows(self, leader: Predictor) -> Predictor:
        """A fifth of one record is too much to waste, once it has been scored on."""
        task = self.task
        if not (leader.find(Piecewise) and _has_few_runs(task)):
            return leader
        whole = self._refitted(to_samples(task.given, task.scaling), task.effort)
        routes = (whole if isinstance(own, Piecewise) else own for own in leader.routes)
        return replace(leader, routes=tuple(routes))

    def on_some_rows(self, effort: Effort) -> Piecewise:
        training = to_samples(self.task.training, self.task.scaling)
        some = thinned(training, effort.stream("thinning"))
        return self._refitted(some if stretches_of(some) else training, effort)

    def _refitted(self, samples: Samples, effort: Effort) -> Piecewise:
        twin = self.predictor.find(Piecewise)
        assert twin and self.chosen
        return _with_misfit(self.chosen.on(samples, effort), np.asarray(twin.origin.misfit))


def best_automaton(task: Task, hidden: bool = True) -> Found:
    """One record of a driven rig mostly has hidden states, so there they are tried first."""
    options, progress = task.options, task.effort.monitor.progress
    runs = [run.recorded(task.training.recorded) for run in task.training.runs]
    suspected = suspected_delays(runs, 1 if options.history == 1 else 2) or task.delays
    hidden, fuller = hidden and _allows_hidden(task), None
    if first := hidden and bool(options.hidden or (task.delays and _has_few_runs(task))):
        fuller = _with_hidden(task, suspected, np.inf)
        if options.hidden and not fuller:
            raise InputError(f"The runs are too short for {flag('hidden')}. Leave it out.")
        if fuller and (options.hidden or _outclasses(fuller)):
            return fuller
    found = _plain(task)
    if any(suspected) and not _leaves_no_room(found):
        progress.tell("The inputs may act late, so that is tried too.")
        late = _plain(task.delayed(suspected))
        found = late if late.long_error < _CLEARLY * found.long_error else found
    if hidden and not (first or _is_reset(found) or _leaves_no_room(found)):
        fuller = _with_hidden(found.task, suspected, found.long_error)
    return fuller if fuller and fuller.long_error < found.long_error else found


def long_error(predictor: Predictor, task: Task) -> float:
    """Short pieces can hide a poor free run, and a long one a poor start."""
    sets = task.trials, task.long_trials or task.trials
    return sum(typical_error(predictor, runs) for runs in sets) / 2


def _plain(task: Task) -> Found:
    automaton, samples = learn_automaton(task.samples, task.checks, task.effort)
    return Found(task, task.predictor(samples, automaton), samples)


def _outclasses(found: Found) -> bool:
    """Whether an automaton without hidden states is not worth learning.

    The search for modes has no chance unless the columns are a full state. One curved flow has a
    little, so it gets a quick try if the best of all routes is wanted.
    """
    assert found.chosen
    task, error = found.task, found.long_error
    if not found.chosen.fit.draft.hidden or error > _FAIR:
        return False
    if task.options.route != "auto" or _leaves_no_room(found):
        return True
    effort = replace(task.effort, level=EFFORTS["quick"])
    automaton, samples = with_one_mode(task.samples, task.checks, effort)
    return error < long_error(task.predictor(samples, automaton), task)


def _leaves_no_room(found: Found) -> bool:
    noise = np.linalg.norm(found.samples.noise[: found.samples.recorded])
    return bool(found.long_error < _ONLY_NOISE * noise + _EXACT)


def _has_few_runs(task: Task) -> bool:
    return len(task.given.runs) < MANY_RUNS


def _is_reset(found: Found) -> bool:
    """Hidden states go with no resets. Where nothing drives a system, its jumps are such."""
    samples, automaton = found.task.samples, found.predictor.find(Automaton)
    jumps = not samples.u.size and len(samples.events) >= len(found.task.training.runs)
    return jumps or bool(automaton and is_map(automaton))


def _allows_hidden(task: Task) -> bool:
    options, samples = task.options, task.samples
    suits = samples.recorded <= _MOST_COLUMNS and samples.u.shape[1] <= _MOST_INPUTS
    suits &= not (
        samples.angles.wraps.any()
        or np.ptp(samples.x[:, samples.modes], axis=0).any()
        or samples.certain
    )
    if options.hidden and not suits:
        raise InputError(
            f"Hidden states go with up to {_MOST_COLUMNS} columns and {_MOST_INPUTS} inputs, and "
            "not with angles that wrap, columns of modes or given jumps. "
            f"Leave out {flag('hidden')}, or choose other columns."
        )
    return bool(options.hidden) or (
        suits and options.history > 1 and not task.monitor.stop.is_set()
    )


def _with_hidden(task: Task, suspected: tuple[int, ...], rival: float) -> Found | None:
    """Its form is chosen on all the rows, if the runs are few. A `rival` has that error."""
    task.monitor.progress.begin("hidden states")
    options, rates, read = task.options, len(task.samples.rated), task.samples.recorded
    counts = range(min(rates + (MOST_HIDDEN if options.hidden is None else 0), options.history) + 1)
    counts = range(rates + options.hidden, rates + options.hidden + 1) if options.hidden else counts
    zeros = task.scaling.to_standard(np.zeros(read))
    training = to_samples(task.training, task.scaling)
    searched = to_samples(task.given, task.scaling) if _has_few_runs(task) else training
    wanted = Wanted(counts, options.history, rival / np.sqrt(read), suspected, zeros)
    if not (stretches_of(training) and (chosen := choose_hidden(searched, wanted, task.effort))):
        return None
    task, twin = task.delayed(chosen.fit.draft.delays), chosen.on(training, task.effort)
    bare, misfit = task.predictor(task.samples), np.asarray(twin.origin.misfit)
    least = np.maximum(training.noise[:read], 1e-5)
    misfits = np.unique(np.maximum(np.outer(_MISFITS, misfit), least), axis=0)[::-1]
    tries = [bare.following(_with_misfit(twin, own)) for own in misfits]
    best = min(tries, key=lambda own: typical_error(own, task.familiar))
    return Found(task, best, task.samples, chosen)


def _with_misfit(automaton: Piecewise, misfit: np.ndarray) -> Piecewise:
    return replace(automaton, origin=replace(automaton.origin, misfit=single(misfit)))
