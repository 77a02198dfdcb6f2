"""Automata that follow equations: the user's own, or short ones for one that was learned."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.equations.system import System
from chyll.automaton.learning.equations.stages import is_exact
from chyll.automaton.learning.equations.steps import Equations, find_equations, fit_structure
from chyll.automaton.learning.modes.search import search_modes
from chyll.automaton.learning.replay import outdoes
from chyll.automaton.piecewise import Piecewise
from chyll.data.holdout import long_runs
from chyll.data.samples import Samples, to_samples
from chyll.errors import InputError
from chyll.model.found import EXACT, ONLY_NOISE, Found, has_few_runs, long_error, with_best_misfit
from chyll.model.judging import typical_error
from chyll.model.structure import delays_in_rows
from chyll.model.task import Task
from chyll.wording import flag

_AS_WELL, _BY_CHANCE = 1.02, 1.3  # times the error of the automaton that was learned
_FAR_BETTER = 0.5  # times the error of the one that saw no held-out run
_FROM_NOISE = 6  # times the noise: an error that noisy starts usually stay under


def given_automaton(task: Task, system: System) -> Found:
    """The user's. Of its fits to shorter and longer stretches, the best predictor is kept."""
    task.monitor.progress.begin("parameters")
    task = task.delayed(delays_in_rows(system, task.samples.usual_step * task.scaling.time_unit))
    if task.samples.angles.wraps.any() and system.sensors:
        raise InputError(
            f"Wrapping angles do not go with [sensors]. Unwrap them, or leave out {flag('angles')}."
        )
    # One record may show a mode only in the part that is held out.
    few, scaling = has_few_runs(task), task.scaling
    searched = to_samples(task.acting, scaling) if few else task.samples
    best, *others = fits = fit_structure(system, searched, scaling, task.names, task.effort)
    if others:  # equations with few parameters hardly favour the rows that they were fitted to
        whole = long_runs(task.given.runs, task.options.history, staggered=True)
        runs = [run.recorded(task.training.recorded) for run in whole]
        best = min(
            fits, key=lambda own: typical_error(_following(own, task, searched).predictor, runs)
        )
    return _with_twin(best, task) if few else _following(best, task, task.samples)


def with_rare_modes(found: Found) -> Found | None:
    """From all runs, if the held-out ones show a mode that the others hardly do.

    Its equations must leave only noise.
    """
    task = found.task
    samples, effort = to_samples(task.acting, task.scaling), task.effort
    if not ((modes := search_modes(samples, effort)) and modes.exact):
        return None
    automaton = modes.automata[0]
    if long_error(task.predictor(samples, automaton), task) > _FAR_BETTER * found.long_error:
        return None
    equations = find_equations(automaton, samples, task.scaling, task.names, task.terms, effort)
    if not (equations and is_exact(equations.fit)):
        return None
    return replace(_with_twin(equations, task), learned=automaton)


def _with_twin(on_all: Equations, task: Task) -> Found:
    """What is scored has their form, with its numbers fitted to the training rows."""
    twin = on_all.on(task.samples, task.scaling, task.effort)
    return replace(_following(twin, task, task.samples), on_all=on_all)


def shortened(
    automaton: Automaton | Piecewise, task: Task, samples: Samples, as_learned: Callable[..., Found]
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
    if equations.fit.shots.data.leap:  # under chaos, long forecasts tell nothing
        return short if exact else as_learned()
    # Noisy starts sway a comparison more than equations that leave only noise can. But a start
    # may be put in the wrong mode, and a network may be better than the noise was thought to allow.
    plain = isinstance(automaton, Automaton) and not (
        automaton.modes[1:] or automaton.modes[0].flow.correction
    )
    noise = np.linalg.norm(samples.noise[: samples.recorded])
    close = exact and (
        short.long_error < noise * (_FROM_NOISE if plain else ONLY_NOISE) + EXACT / 10
        or short.long_error < _BY_CHANCE * as_learned(False).long_error
    )
    if close and not _drifts(short, automaton):
        return short
    learned = as_learned()
    return short if short.long_error < _AS_WELL * learned.long_error else learned


def _drifts(short: Found, automaton: Automaton | Piecewise) -> bool:
    """Terms that only come close to a curved flow miss each row by no more than the noise."""
    if isinstance(automaton, Piecewise) or automaton.sampling or not short.samples.settling:
        return False
    curved = automaton.modes[0].flow.correction is not None
    return curved and outdoes(automaton, short.predictor.dynamics, short.task.checks)


def _following(equations: Equations, task: Task, samples: Samples) -> Found:
    written, bare = equations.written(samples, task.scaling), task.predictor(samples)
    plain = task.options.history == 1 or is_exact(equations.fit)
    predictor = bare.following(written) if plain else with_best_misfit(bare, written, task)
    return Found(task, predictor, samples, equations=equations)
