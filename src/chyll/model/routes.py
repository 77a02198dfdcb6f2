"""Learn the route that was asked for, or each that may win, and the members of an ensemble."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial

from chyll.automaton.automaton import Automaton
from chyll.automaton.learning.imitation import imagined, is_faithful
from chyll.automaton.learning.maps import is_map
from chyll.automaton.learning.steps import learn_automaton
from chyll.core.training.devices import in_threads
from chyll.core.training.effort import Effort
from chyll.data import holdout
from chyll.data.marked import Marked
from chyll.data.samples import Samples, thinned, to_samples
from chyll.data.scaling import Scaling
from chyll.data.trajectory import Trajectory
from chyll.direct.learning import learn_direct
from chyll.errors import TrainingError
from chyll.latent.latent import Latent
from chyll.latent.learning import compile_latent, learn_latents
from chyll.latent.paper import PAPER_EFFORTS, learn_as_published
from chyll.latent.recipe import Recipe
from chyll.model.judging import PRECISE, Judge, best_route, cautious_error, typical_error
from chyll.model.observer_learning import fit_observer
from chyll.model.options import Options
from chyll.model.predictor import Predictor, Route, filtering

_FAMILIAR = 400  # starts


@dataclass(frozen=True, eq=False)
class Task:
    """`samples` are the `training` runs in the units of `scaling`."""

    training: Marked
    held_out: Marked
    scaling: Scaling
    samples: Samples
    options: Options
    effort: Effort

    @cached_property
    def checks(self) -> Samples:
        pieces = holdout.windows(self.held_out.runs)
        return to_samples(replace(self.held_out, runs=pieces), self.scaling)

    @cached_property
    def trials(self) -> list[Trajectory]:
        runs = holdout.overlapping(self.held_out.runs, self.options.history)
        return [run.recorded(self.held_out.recorded) for run in runs]

    def judge(self, precise: bool = True) -> Judge:
        if precise:
            return lambda predictor: typical_error(predictor, self.trials)
        runs = holdout.overlapping(self.training.runs, self.options.history, _FAMILIAR)
        familiar = [run.recorded(self.training.recorded) for run in runs]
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
        return Predictor(self.scaling, self.training.angles, observer, routes)


def learn_members(task: Task) -> tuple[Predictor, ...]:
    """They all take one route. The best is first, and alone predicts: a mean would blur jumps."""
    options, judge = task.options, task.judge()
    if options.recipe == "paper":
        recipe = replace(PAPER_EFFORTS[options.effort], **options.changes)
        latents = learn_as_published(task.samples, recipe, options.ensemble, task.effort)
        members = list(map(task.predictor(task.samples).following, latents))
    else:
        if options.route == "auto":
            first, source, judge = _best_of_all(task)
        else:
            first, source = _only(options.route, task)
        members = [first, *map(first.following, _others(first, source, task))]
    leader, *others = sorted(members, key=judge) if members[1:] else members
    # The others need no more than their route, and the automaton that their observer uses.
    kinds = type(leader.dynamics), Automaton
    kept = [tuple(route for route in other.routes if isinstance(route, kinds)) for other in others]
    return leader, *(replace(leader, routes=routes) for routes in kept)


def _only(route: str, task: Task) -> tuple[Predictor, Samples]:
    """A predictor, and the samples that its route was learned from."""
    samples, effort = task.samples, task.effort
    if route == "automaton":
        automaton, samples = learn_automaton(samples, task.checks, effort)
        return task.predictor(samples, automaton), samples
    bare = task.predictor(samples)
    if route == "latent":
        source, guards, _ = _lessons(*learn_automaton(samples, task.checks, effort), task)
        return bare.following(*learn_latents([source], guards, task.recipe(effort))), source
    return bare.following(learn_direct(samples, bare.history, bare.observe, effort)), samples


def _lessons(automaton: Automaton, samples: Samples, task: Task) -> tuple[Samples, tuple, bool]:
    """The runs and guards that a latent space learns from, and if the automaton is faithful."""
    faithful = is_faithful(automaton, samples, task.effort.stream("faithfulness"))
    # A code says nothing of the inputs or the mode, on which a guard may depend.
    ends = faithful and not (samples.u.size or automaton.sampling)
    guards = tuple(edge.guard for edge in automaton.edges if ends)
    if faithful and (recipe := task.recipe(task.effort)).without != "imitation":
        runs = 1500 if recipe.alone else 384
        samples = imagined(automaton, samples, runs, task.effort.stream("imitation"))
    return samples, guards, faithful


def _best_of_all(task: Task) -> tuple[Predictor, Samples, Judge]:
    """As `_only`, with the measure that chose the route. There is always a latent space."""
    effort, beside, driven = task.effort, task.effort.aside(), bool(task.samples.u.size)
    recipe = task.recipe(effort)
    with ThreadPoolExecutor(1) as second_core, ExitStack() as on_failure:
        on_failure.callback(effort.monitor.stop.set)  # so that the worker's training ends too
        second_core.submit(compile_latent, task.samples, recipe)
        first, samples = _only("automaton", task)
        (automaton,) = first.routes
        assert isinstance(automaton, Automaton)
        # Under chaos the mean would score better than a map, and say nothing.
        mapped = is_map(automaton)
        precise = mapped or typical_error(first, task.trials) <= PRECISE
        direct = None
        if not (precise or driven):
            arguments = task.samples, first.history, first.observe, beside
            direct = second_core.submit(learn_direct, *arguments)
        source, guards, faithful = _lessons(automaton, samples, task)
        (latent,) = learn_latents([source], guards, recipe)
        effort.monitor.progress.begin("choosing a route")
        on_failure.pop_all()
    effort.monitor.curves.update(beside.monitor.curves)

    routes: list[Route] = [latent]
    if direct and not isinstance(direct.exception(), TrainingError):
        routes.append(direct.result())
    judge = task.judge(precise)
    best = best_route(first, routes, judge, precise, faithful or mapped)
    return best, source if best.dynamics is latent else samples, judge


def _others(first: Predictor, source: Samples, task: Task) -> list[Route]:
    """The first one's route, learned again from parts of its `source` for each further member."""
    count, dynamics, effort = task.options.ensemble - 1, first.dynamics, task.effort
    if not count or effort.monitor.stop.is_set():
        return []
    effort.monitor.progress.begin(f"{count} more for the ensemble, on the {dynamics.route} route")
    efforts = [effort.aside().member(number) for number in range(count)]
    subsets = [thinned(source, own.stream("thinning")) for own in efforts]
    if isinstance(dynamics, Latent):
        return [*learn_latents(subsets, dynamics.guards, task.recipe(efforts[0]))]
    if isinstance(dynamics, Automaton):
        return in_threads(lambda s, e: learn_automaton(s, task.checks, e)[0], subsets, efforts)
    pairs = zip(subsets, efforts, strict=True)
    return [learn_direct(subset, first.history, first.observe, own) for subset, own in pairs]
