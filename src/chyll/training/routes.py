"""Learn each way of predicting, and keep the one that does best on held-out data."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from chyll.data import holdout
from chyll.data.marked import Marked, MarkedRun
from chyll.data.samples import Samples, to_samples
from chyll.data.scaling import Scaling
from chyll.data.trajectory import Trajectory
from chyll.errors import TrainingError
from chyll.model.dynamics import Dynamics
from chyll.model.predictor import Predictor
from chyll.training.charting import best_chart
from chyll.training.choosing import Judge, cautious_error, typical_error
from chyll.training.directing import fit_direct
from chyll.training.embedding import compile_embedding, fit_embeddings
from chyll.training.ensemble import other_members, ranked
from chyll.training.imitation import imagined, is_faithful
from chyll.training.monitor import Monitor
from chyll.training.observing import fit_observer
from chyll.training.recipe import Recipe

_PRECISE = 0.03  # a mean distance, in deviations, that the direct route cannot hope to beat
_STARTS = 400


def best_predictors(
    training: Marked,
    samples: Samples,
    held_out: Marked,
    scaling: Scaling,
    recipe: Recipe,
    count: int,
    rng: np.random.Generator,
    monitor: Monitor,
) -> list[Predictor]:
    """`count` members that all take the best route, with the best of them first."""
    history = recipe.history
    checks = to_samples(replace(held_out, runs=holdout.windows(held_out.runs)), scaling)
    trials = _as_recorded(holdout.overlapping(held_out.runs, history), held_out.recorded)
    beside = monitor.aside()
    with _second_core(monitor) as second_core:
        second_core.submit(compile_embedding, samples, recipe, monitor)
        charted = best_chart(samples, checks, recipe, rng, monitor)
        observer = fit_observer(charted, history, rng) if history > 1 else None
        dynamics = Dynamics(charted.chart, None, "chart", charted.step, samples.usual_step)
        best = Predictor(scaling, training.angles, observer, dynamics, None)
        error = typical_error(best, trials)
        precise = error <= _PRECISE
        faithful = is_faithful(charted, rng)
        direct = None
        if not precise and not samples.u.size:
            direct = second_core.submit(
                fit_direct, samples, best.observe, recipe, rng.spawn(1)[0], beside
            )
        imitates = faithful and recipe.without != "imitation"
        source = imagined(charted, rng) if imitates else charted.samples
        # A code says nothing of the inputs, on which a guard may depend.
        seams = charted.chart.seams if faithful and not samples.u.size else ()
        (embedding,) = fit_embeddings([source], seams, recipe, rng, monitor)
        monitor.progress.begin("scoring")
    monitor.curves.update(beside.curves)

    best = best.with_dynamics(embedding=embedding)
    judge: Judge = partial(typical_error, runs=trials)
    if not precise:
        familiar = holdout.overlapping(training.runs, history, _STARTS)
        judge = partial(
            cautious_error, held_out=trials, familiar=_as_recorded(familiar, training.recorded)
        )
    routes = [(error if precise else judge(best), best)]
    # A latent flow that imitates the chart beats it only by chance, unless the chart goes astray.
    if not (faithful and precise):
        by_latent = best.with_dynamics(route="latent")
        routes.append((judge(by_latent) * (2 if faithful else 1), by_latent))
    if direct and not isinstance(direct.exception(), TrainingError):
        by_direct = replace(best, direct=direct.result())
        routes.append((judge(by_direct), by_direct))
    error, best = min(routes, key=lambda route: route[0])
    if not np.isfinite(error):
        raise TrainingError("The model predicts non-finite states. Look for outliers in the data.")
    if count == 1 or monitor.stop.is_set():
        return [best]
    others = other_members(best, count - 1, charted, source, checks, recipe, rng, monitor)
    return ranked([best, *others], judge)


@contextmanager
def _second_core(monitor: Monitor) -> Iterator[ThreadPoolExecutor]:
    """A worker whose training ends once the main work fails or is interrupted."""
    with ThreadPoolExecutor(1) as worker:
        try:
            yield worker
        except BaseException:
            monitor.stop.set()
            raise


def _as_recorded(runs: Sequence[MarkedRun], columns: int) -> list[Trajectory]:
    return [run.recorded(columns) for run in runs]
