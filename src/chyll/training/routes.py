"""Learn each way of predicting, and keep the one that does best on held-out data."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from threading import Event

import numpy as np

from chyll.data.marked import Marked, MarkedRun
from chyll.data.samples import Samples, to_samples
from chyll.data.scaling import Scaling
from chyll.data.trajectory import Trajectory
from chyll.errors import TrainingError
from chyll.model.dynamics import Dynamics
from chyll.model.predictor import Predictor
from chyll.training import holdout
from chyll.training.charting import best_chart
from chyll.training.choosing import cautious_error, typical_error
from chyll.training.directing import fit_direct
from chyll.training.embedding import compile_embedding, fit_embedding
from chyll.training.imitation import imagined, is_faithful
from chyll.training.observing import fit_observer
from chyll.training.progress import Progress
from chyll.training.recipe import Recipe

_PRECISE = 0.03  # a mean distance, in deviations, that the direct route cannot hope to beat
_STARTS = 400


def best_predictor(
    training: Marked,
    samples: Samples,
    held_out: Marked,
    scaling: Scaling,
    recipe: Recipe,
    rng: np.random.Generator,
    progress: Progress,
) -> Predictor:
    history = recipe.history
    checks = to_samples(replace(held_out, runs=holdout.windows(held_out.runs)), scaling)
    trials = as_recorded(holdout.overlapping(held_out.runs, history), held_out.recorded)
    with _second_core() as (second_core, check):
        second_core.submit(compile_embedding, samples, recipe)
        charted = best_chart(samples, checks, recipe, rng, progress)
        observer = fit_observer(charted, history, rng) if history > 1 else None
        dynamics = Dynamics(charted.chart, None, "chart", charted.step, samples.usual_step)
        best = Predictor(scaling, training.angles, observer, dynamics, None)
        precise = typical_error(best, trials) <= _PRECISE
        faithful = is_faithful(charted, rng)
        direct = None
        if not precise and not samples.u.size:
            direct = second_core.submit(
                fit_direct, samples, best.observe, recipe, rng.spawn(1)[0], check
            )
        imitates = faithful and recipe.without != "imitation"
        source = imagined(charted, rng) if imitates else charted.samples
        # A code says nothing of the inputs, on which a guard may depend.
        seams = charted.chart.seams if faithful and not samples.u.size else ()
        embedding = fit_embedding(source, seams, recipe, rng, progress)
        progress.begin("scoring")

    best = replace(best, dynamics=replace(dynamics, embedding=embedding))
    by_latent = replace(best, dynamics=replace(best.dynamics, route="latent"))
    judge = partial(typical_error, runs=trials)
    if not precise:
        familiar = as_recorded(
            holdout.overlapping(training.runs, history, _STARTS), samples.recorded
        )
        judge = partial(cautious_error, held_out=trials, familiar=familiar)
    if not np.isfinite(latent_error := judge(by_latent)):
        raise TrainingError("The model predicts non-finite states. Look for outliers in the data.")
    # A latent flow that imitates the chart beats it narrowly only by chance.
    routes = [(judge(best), best), (latent_error * (2 if faithful else 1), by_latent)]
    if direct and not isinstance(direct.exception(), TrainingError):
        by_direct = replace(best, direct=direct.result())
        routes.append((judge(by_direct), by_direct))
    return min(routes, key=lambda route: route[0])[1]


@contextmanager
def _second_core() -> Iterator[tuple[ThreadPoolExecutor, Callable[[int], None]]]:
    """A worker, and a check that ends its training once the main work fails or is interrupted."""
    abandoned = Event()

    def check(_: int) -> None:
        if abandoned.is_set():
            raise CancelledError

    with ThreadPoolExecutor(1) as worker:
        try:
            yield worker, check
        except BaseException:
            abandoned.set()
            raise


def as_recorded(runs: Sequence[MarkedRun], columns: int) -> list[Trajectory]:
    return [run.recorded(columns) for run in runs]
