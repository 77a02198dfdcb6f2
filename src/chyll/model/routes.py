"""Learn the route that was asked for, or each that may win, and the members of an ensemble."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from chyll.automaton.automaton import Automaton
from chyll.automaton.learning.imitation import imagined, is_faithful
from chyll.automaton.learning.maps import is_map
from chyll.automaton.learning.steps import finished, learn_automaton
from chyll.automaton.piecewise import Piecewise
from chyll.automaton.written import Written
from chyll.core.training.devices import in_threads
from chyll.core.training.effort import Effort
from chyll.data.samples import Samples, thinned
from chyll.direct.direct import Direct
from chyll.direct.learning import learn_direct
from chyll.errors import TrainingError
from chyll.latent.latent import Latent
from chyll.latent.learning import compile_latent, learn_latents
from chyll.latent.paper import PAPER_EFFORTS, learn_as_published
from chyll.model.automata import best_automaton
from chyll.model.found import Found, long_error
from chyll.model.judging import PRECISE, Judge, best_route, typical_error
from chyll.model.predictor import Predictor, Route
from chyll.model.shortening import given_automaton
from chyll.model.task import Task


def learn_members(task: Task) -> tuple[tuple[Predictor, ...], Found | None]:
    """They all take one route. The best is first, and alone predicts: a mean would blur jumps.

    Any automaton that was found goes with them, since its task has the delays.
    """
    options, found = task.options, None
    if options.recipe == "paper":
        recipe, judge = replace(PAPER_EFFORTS[options.effort], **options.changes), task.judge()
        latents = learn_as_published(task.samples, recipe, options.ensemble, task.effort)
        members = list(map(task.predictor(task.samples).following, latents))
    else:
        if options.structure is not None:
            found = given_automaton(task, options.structure)
            first, source, judge = found.predictor, found.samples, found.task.judge()
        elif options.route == "auto":
            found, first, source, judge = _best_of_all(task)
        else:
            found, first, source = _only(options.route, task)
            judge = (found.task if found else task).judge()
        members = [first, *map(first.following, _others(first, source, found, task))]
    # Other values of the parameters of equations are only there for the intervals.
    ranked = members[1:] and not isinstance(members[0].dynamics, Written)
    leader, *others = sorted(members, key=judge) if ranked else members
    # The others need no more than their route, and the automaton that their observer uses.
    kinds = type(leader.dynamics), Automaton
    kept = [tuple(route for route in other.routes if isinstance(route, kinds)) for other in others]
    return (leader, *(replace(leader, routes=routes) for routes in kept)), found


def _only(route: str, task: Task) -> tuple[Found | None, Predictor, Samples]:
    """With a predictor go the samples that its route was learned from."""
    if route == "direct":
        bare, samples = task.predictor(task.samples), task.samples
        return None, bare.following(_direct(bare, samples, task, task.effort)), samples
    found = best_automaton(task, to_teach=route == "latent")
    if route != "latent":
        return found, found.predictor, found.samples
    task, (source, guards, _) = found.task, _lessons(found)
    latents = learn_latents([source], guards, task.recipe(task.effort))
    return found, task.predictor(task.samples).following(*latents), source


def _direct(observing: Predictor, samples: Samples, task: Task, effort: Effort) -> Direct:
    def judge(direct: Direct) -> float:
        return task.judge(precise=False)(observing.following(direct))

    return learn_direct(samples, observing.history, observing.observe, judge, effort)


def _lessons(found: Found) -> tuple[Samples, tuple, bool]:
    """The runs and guards that a latent space learns from, and if the automaton is faithful."""
    task, samples, automaton = found.task, found.samples, found.learned
    if automaton is None:
        return samples, (), False
    # Its equations are compiled already. With modes, they would start in their own way.
    teacher = found.predictor.dynamics if found.equations and not automaton.sampling else automaton
    faithful = is_faithful(automaton, teacher, samples, task.effort.stream("faithfulness"))
    # A code says nothing of the inputs or the mode, on which a guard may depend.
    ends = faithful and not (samples.u.size or automaton.sampling)
    guards = tuple(edge.guard for edge in automaton.edges if ends)
    if faithful and (recipe := task.recipe(task.effort)).without != "imitation":
        runs = (1000, 6000) if recipe.alone else (300, 1024)
        samples = imagined(automaton, teacher, samples, runs, task.effort.stream("imitation"))
    return samples, guards, faithful


def _best_of_all(task: Task) -> tuple[Found, Predictor, Samples, Judge]:
    """As `_only`, with the measure that chose the route. There is always a latent space."""
    effort, beside, driven = task.effort, task.effort.aside(), bool(task.samples.u.size)
    recipe = task.recipe(effort)
    with ThreadPoolExecutor(1) as second_core, ExitStack() as on_failure:
        on_failure.callback(effort.monitor.stop.set)  # so that the worker's training ends too
        second_core.submit(compile_latent, task.samples, recipe)
        found = best_automaton(task)
        task, first, samples = found.task, found.predictor, found.samples
        # Under chaos the mean would score better than a map, and say nothing.
        mapped = bool(found.learned and is_map(found.learned))
        precise = mapped or typical_error(first, task.trials) <= PRECISE
        direct = None
        if not (precise or driven):
            direct = second_core.submit(_direct, first, task.samples, task, beside)
        source, guards, faithful = _lessons(found)
        (latent,) = learn_latents([source], guards, recipe)
        effort.monitor.progress.begin("choosing a route")
        on_failure.pop_all()
    effort.monitor.curves.update(beside.monitor.curves)

    routes: list[Route] = [latent]
    if direct and not isinstance(direct.exception(), TrainingError):
        routes.append(direct.result())
    judge = partial(long_error, task=task) if found.chosen else task.judge(precise)
    best = best_route(first, routes, judge, precise, faithful or mapped or bool(found.chosen))
    if task.options.hidden:
        best = best.following(first.dynamics)
    return found, best, source if best.dynamics is latent else samples, judge


def _others(first: Predictor, source: Samples, found: Found | None, task: Task) -> list[Route]:
    """The first one's route, learned again from parts of its `source` for each further member."""
    task = found.task if found else task
    count, dynamics, effort = task.options.ensemble - 1, first.dynamics, task.effort
    if not count or effort.monitor.stop.is_set():
        return []
    effort.monitor.progress.begin(f"{count} more for the ensemble, on the {first.route} route")
    efforts = [effort.aside().member(number) for number in range(count)]
    if found and isinstance(dynamics, Piecewise | Written):
        return [found.other(own) for own in efforts]
    subsets = [thinned(source, own.stream("thinning")) for own in efforts]
    if isinstance(dynamics, Latent):
        return [*learn_latents(subsets, dynamics.guards, task.recipe(efforts[0]))]
    if isinstance(dynamics, Automaton):

        def member(subset: Samples, own: Effort) -> Automaton:
            return finished(*learn_automaton(subset, task.checks, own), task.checks, own)

        return in_threads(member, subsets, efforts)
    pairs = zip(subsets, efforts, strict=True)
    return [_direct(first, subset, task, own) for subset, own in pairs]
