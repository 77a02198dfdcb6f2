"""The best automaton: on the columns and their rates or with hidden states, with delays or none."""

from dataclasses import replace

import numpy as np

from chyll.automaton.learning.hidden.pieces import stretches_of
from chyll.automaton.learning.hidden.steps import Wanted, choose_hidden
from chyll.automaton.learning.maps import is_map
from chyll.automaton.learning.modes.search import shows_modes
from chyll.automaton.learning.steps import finished, learn_automaton, with_one_mode
from chyll.core.training.effort import EFFORTS
from chyll.data.delays import suspected_delays
from chyll.data.samples import to_samples
from chyll.errors import InputError
from chyll.model.found import EXACT, ONLY_NOISE, Found, has_few_runs, long_error, with_best_misfit
from chyll.model.options import MOST_HIDDEN
from chyll.model.shortening import shortened, with_rare_modes
from chyll.model.task import Task
from chyll.wording import flag

_CLEARLY = 0.9  # of the error: what a model with more to it must stay under
_MOST_COLUMNS, _MOST_INPUTS = 4, 6

_FAIR = 0.3  # in deviations: an error


def best_automaton(task: Task, to_teach: bool = False) -> Found:
    """One record of a rig mostly has hidden states, so there they are tried first.

    An automaton that is only `to_teach` a latent space needs neither those nor equations.
    """
    options, progress = task.options, task.effort.monitor.progress
    runs = [run.recorded(task.training.recorded) for run in task.training.runs]
    suspected = suspected_delays(runs, 1 if options.history == 1 else 2) or task.delays
    hidden, fuller = not to_teach and _allows_hidden(task), None
    if first := hidden and (bool(options.hidden) or _is_rig(task)):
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


def _is_rig(task: Task) -> bool:
    """Whether a few runs have inputs, and no modes that explain them, as those of a relay do."""
    return bool(task.delays) and has_few_runs(task) and not shows_modes(task.samples, task.effort)


def _plain(task: Task, to_teach: bool) -> Found:
    automaton, samples = learn_automaton(task.samples, task.checks, task.effort)

    def as_learned(polish: bool = True) -> Found:
        own = finished(automaton, samples, task.checks, task.effort) if polish else automaton
        return Found(task, task.predictor(samples, own), samples, learned=own)

    found = as_learned() if to_teach else shortened(automaton, task, samples, as_learned)
    found = found if found.learned else replace(found, learned=automaton)
    hybrid = (automaton.sampling or found.equations) and not (to_teach or is_map(automaton))
    if hybrid and has_few_runs(task) and not (_leaves_no_room(found) or task.monitor.stop.is_set()):
        return with_rare_modes(found) or found
    return found


def _outclasses(found: Found) -> bool:
    """Whether an automaton without hidden states is not worth learning.

    The search for modes has had its try. One curved flow has a little chance, so it gets a quick
    one if the best of all routes is wanted.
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
    return bool(found.long_error < ONLY_NOISE * noise + EXACT)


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
    searched = to_samples(task.given, task.scaling) if has_few_runs(task) else training
    wanted = Wanted(counts, options.history, rival / np.sqrt(read), suspected, zeros)
    if not (stretches_of(training) and (chosen := choose_hidden(searched, wanted, task.effort))):
        return None
    task, twin = task.delayed(chosen.fit.draft.delays), chosen.on(training, task.effort)
    found = Found(
        task, with_best_misfit(task.predictor(task.samples), twin, task), task.samples, chosen
    )
    return shortened(twin, task, task.samples, lambda *_: found) if task.terms else found
