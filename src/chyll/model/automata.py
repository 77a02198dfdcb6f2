"""The best automaton: on the columns and their rates or with hidden states, with delays or none."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.equations.system import System
from chyll.automaton.learning.equations.stages import is_exact
from chyll.automaton.learning.equations.steps import Equations, find_equations, fit_structure
from chyll.automaton.learning.hidden.pieces import stretches_of
from chyll.automaton.learning.hidden.steps import MANY_RUNS, Chosen, Wanted, choose_hidden
from chyll.automaton.learning.maps import is_map
from chyll.automaton.learning.steps import learn_automaton, with_one_mode
from chyll.automaton.piecewise import Piecewise
from chyll.automaton.written import Written
from chyll.core.maps import single
from chyll.core.training.effort import EFFORTS, Effort
from chyll.data.delays import suspected_delays
from chyll.data.holdout import long_runs
from chyll.data.samples import Samples, thinned, to_samples
from chyll.errors import InputError
from chyll.model.judging import typical_error
from chyll.model.options import MOST_HIDDEN
from chyll.model.predictor import Predictor
from chyll.model.structure import delays_in_rows
from chyll.model.task import Task
from chyll.wording import flag

_CLEARLY = 0.9  # of the error: what a model with more to it must stay under
_MOST_COLUMNS, _MOST_INPUTS = 4, 6
_AS_WELL, _BY_CHANCE = 1.02, 1.3  # and one with less to it
_FAIR = 0.3  # in deviations: an error
_ONLY_NOISE, _EXACT = 1.3, 1e-3  # times the noise, and in deviations: errors that leave no room
_MISFITS = (1, 0.2, 0.03, 0.003)  # of a whole free run's: how closely one may follow a short past

_Traced = TypeVar("_Traced", bound=Piecewise | Written)


@dataclass(frozen=True, eq=False)
class Found:
    """The `predictor` was learned for the `task` and saw none of its held-out runs.

    The `samples` have any jumps that its flow saw. If it has hidden states, they were `chosen`.
    It may follow `equations`: the user's, or short ones for the automaton that was `learned`.
    """

    task: Task
    predictor: Predictor
    samples: Samples
    chosen: Chosen | None = None
    equations: Equations | None = None
    learned: Automaton | None = None

    @cached_property
    def long_error(self) -> float:
        return long_error(self.predictor, self.task)

    @property
    def optimism(self) -> float | None:
        """Of a fit to the free run: how many times larger its misses should be on new rows."""
        if self.equations and self.task.options.history > 1 and self.samples.u.size:
            return max(1, self.long_error / typical_error(self.predictor, self.task.familiar))
        return self.chosen.optimism if self.chosen else None

    def on_all_rows(self, leader: Predictor) -> Predictor:
        """A fifth of one record is too much to waste, once it has been scored on."""
        task, twin = self.task, self.predictor.dynamics
        if not (isinstance(twin, Piecewise | Written) and leader.automaton and _has_few_runs(task)):
            return leader
        if self.equations:
            samples = to_samples(task.acting, task.scaling)
            equations = self.equations.on(samples, task.scaling, task.effort)
            # Rows that the equations cannot follow must not undo a good fit.
            if equations.fit.scales.columns.mean() > 2 * self.equations.fit.scales.columns.mean():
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


def given_automaton(task: Task, system: System) -> Found:
    """The user's. Of its fits to shorter and longer stretches, the best predictor is kept."""
    task.monitor.progress.begin("parameters")
    task = task.delayed(delays_in_rows(system, task.samples.usual_step * task.scaling.time_unit))
    if task.samples.angles.wraps.any() and system.sensors:
        raise InputError(
            f"Angles that wrap do not go with [sensors]. Unwrap them, or leave out {flag('angles')}."
        )
    fits = fit_structure(system, task.samples, task.scaling, task.names, task.effort)
    tries = [_following(own, task, task.samples) for own in fits]
    # Equations with few parameters hardly favour the rows that they were fitted to.
    runs = [
        run.recorded(task.training.recorded)
        for run in long_runs(task.given.runs, task.options.history)
    ]
    return min(tries, key=lambda own: typical_error(own.predictor, runs)) if tries[1:] else tries[0]


def best_automaton(task: Task, to_teach: bool = False) -> Found:
    """One record of a driven rig mostly has hidden states, so there they are tried first.

    One that is only `to_teach` a latent space needs neither those nor equations.
    """
    options, progress = task.options, task.effort.monitor.progress
    runs = [run.recorded(task.training.recorded) for run in task.training.runs]
    suspected = suspected_delays(runs, 1 if options.history == 1 else 2) or task.delays
    hidden, fuller = not to_teach and _allows_hidden(task), None
    if first := hidden and bool(options.hidden or (task.delays and _has_few_runs(task))):
        fuller = _with_hidden(task, suspected, np.inf)
        if options.hidden and not fuller:
            raise InputError(f"The runs are too short for {flag('hidden')}. Leave it out.")
        if fuller and (options.hidden or _outclasses(fuller)):
            return fuller
    found = _plain(task, to_teach)
    if any(suspected) and not _leaves_no_room(found):
        progress.tell("The inputs may act late, so that is tried too.")
        late = _plain(task.delayed(suspected), to_teach)
        found = late if late.long_error < _CLEARLY * found.long_error else found
    if hidden and not (first or _is_reset(found) or _leaves_no_room(found)):
        fuller = _with_hidden(found.task, suspected, found.long_error)
    return fuller if fuller and fuller.long_error < found.long_error else found


def long_error(predictor: Predictor, task: Task) -> float:
    """Short pieces can hide a poor free run, and a long one a poor start."""
    sets = task.trials, task.long_trials or task.trials
    return sum(typical_error(predictor, runs) for runs in sets) / 2


def _plain(task: Task, to_teach: bool) -> Found:
    automaton, samples = learn_automaton(task.samples, task.checks, task.effort)

    def as_learned() -> Found:
        return Found(task, task.predictor(samples, automaton), samples)

    found = as_learned() if to_teach else _shortened(automaton, task, samples, as_learned)
    return replace(found, learned=automaton)


def _shortened(
    automaton: Automaton | Piecewise, task: Task, samples: Samples, as_learned: Callable[[], Found]
) -> Found:
    """It follows short equations, if those predict about as well."""
    if task.monitor.stop.is_set():
        return as_learned()
    task.monitor.progress.begin("equations")
    equations = find_equations(
        automaton, samples, task.scaling, task.names, task.terms, task.effort
    )
    if equations is None:
        return as_learned()
    short, exact = _following(equations, task, samples), is_exact(equations.fit)
    if exact and _leaves_no_room(short):
        return short
    # Noisy starts sway the comparison more than equations that leave only noise can.
    learned, allowed = as_learned(), _BY_CHANCE if exact else _AS_WELL
    return short if short.long_error < allowed * learned.long_error else learned


def _following(equations: Equations, task: Task, samples: Samples) -> Found:
    written, bare = equations.written(samples, task.scaling), task.predictor(samples)
    plain = task.options.history == 1 or is_exact(equations.fit)
    predictor = bare.following(written) if plain else _with_best_misfit(bare, written, task)
    return Found(task, predictor, samples, equations=equations)


def _outclasses(found: Found) -> bool:
    """Whether an automaton without hidden states is not worth learning.

    The search for modes has no chance unless the columns are a full state. One curved flow has a
    little, so it gets a quick try if the best of all routes is wanted.
    """
    task, error = found.task, found.long_error
    if task.terms or not (found.chosen and found.chosen.fit.draft.hidden) or error > _FAIR:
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
    samples, automaton = found.task.samples, found.learned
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
    found = Found(
        task, _with_best_misfit(task.predictor(task.samples), twin, task), task.samples, chosen
    )
    return _shortened(twin, task, task.samples, lambda: found) if task.terms else found


def _with_best_misfit(bare: Predictor, automaton: Piecewise | Written, task: Task) -> Predictor:
    least = np.maximum(task.samples.noise[: task.samples.recorded], 1e-5)
    misfits = np.maximum(np.outer(_MISFITS, np.asarray(automaton.origin.misfit)), least)
    tries = [
        bare.following(_with_misfit(automaton, own)) for own in np.unique(misfits, axis=0)[::-1]
    ]
    return min(tries, key=lambda own: typical_error(own, task.familiar))


def _with_misfit(automaton: _Traced, misfit: np.ndarray) -> _Traced:
    return replace(automaton, origin=replace(automaton.origin, misfit=single(misfit)))
