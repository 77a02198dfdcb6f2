"""From data to a model: check, hold out, learn, score."""

import sys
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from chyll.automaton.automaton import Automaton
from chyll.automaton.learning.maps import is_map
from chyll.core.training.effort import choose_effort
from chyll.core.training.monitor import Monitor
from chyll.core.training.progress import Progress
from chyll.data import holdout
from chyll.data.arrays import as_dataset
from chyll.data.completeness import completeness
from chyll.data.samples import Samples, measure_scaling, to_samples
from chyll.data.trajectory import Dataset
from chyll.errors import InputError, TrainingError
from chyll.model.fitted import Fitted, Settings
from chyll.model.marking import marked_runs
from chyll.model.model import Model, parts_of
from chyll.model.modes import hides_modes, mode_names
from chyll.model.options import Options
from chyll.model.routes import Task, learn_members
from chyll.model.scores import score, score_switches
from chyll.model.trials import keep_trials
from chyll.scoring.rivals import Memory, remember
from chyll.wording import listing

_HYSTERESIS = (
    "One row does not show the mode (hysteresis or a timer), so a prediction may start in the "
    "wrong one. Fit with --history 10 (history=10), and forecasts will infer it from the past."
)
_MAP = (
    "Each row follows from the last by a map, with no flow. If it is chaotic, long forecasts must "
    "lose to the mean, however right the map is."
)
ROUTES = {
    "automaton": "the automaton: the learned flow, guards and resets",
    "latent": "the latent flow",
    "direct": "a direct fit of the expected path, which blurs jumps of uncertain timing",
}


def fit(
    data: Any,
    t: Any = None,
    u: Any = None,
    *,
    route: str = "auto",
    history: int | None = None,
    angles: Any = None,
    jumps: Any = None,
    ensemble: int = 1,
    seed: int = 0,
    effort: str = "default",
    recipe: str = "default",
    verbose: bool = True,
) -> Model:
    """Learn a model from a data set, or from arrays and their times.

    Args:
        data: From `chyll.read`, or arrays: (T, n), (N, T, n) or a list of (T_i, n).
        t: For arrays: a step in seconds, one vector of times, or one for each run.
        u: For arrays: any inputs, laid out like the states. Row k holds from t[k] to t[k + 1].
        route: "auto" for the best on held-out runs, or only "automaton", "latent" or "direct".
        history: If the columns are not a full state, the number of rows to forecast from.
        angles: The columns that wrap around a circle, by name or position.
        jumps: Instead of detecting them: a mode column, or records (run, start, stop).
        ensemble: The number of members. The best predicts, and all shape the intervals.
        seed: The same seed gives the same model.
        effort: "quick", "default" or "thorough"; for the paper's recipe also "published".
        recipe: "default", or "paper" for the paper's method as written, which is less accurate.
        verbose: Whether progress and the held-out error go to standard error.
    """
    data, monitor = as_dataset(data, t, u), Monitor(Progress(verbose))
    options = {"route": route, "history": history, "ensemble": ensemble, "recipe": recipe}
    model = learn(data, seed, effort, monitor, angles, jumps, **options)
    if verbose:
        print(summary(model), file=sys.stderr)
    return model


def learn(
    data: Dataset,
    seed: Any,
    effort: Any,
    monitor: Monitor,
    angles: Any = None,
    jumps: Any = None,
    **others: Any,
) -> Model:
    """The `others` are those of `Options`."""
    options = Options(bool(data.input_names), seed, effort, **others)
    history, rng = options.history, np.random.default_rng(options.seed)
    two_sigma = options.recipe == "paper" or options.changes.get("without") == "local jumps"
    marked = marked_runs(data, history, angles, jumps, two_sigma)
    training, held_out = (replace(marked, runs=r) for r in holdout.split(marked.runs, rng, history))
    scaling = measure_scaling(training)
    samples = to_samples(training, scaling)
    if not samples.smooth.any():
        raise InputError("Every step of the data is a jump. Record at a higher rate.")
    advice = [str(whole)] if history == 1 and (whole := completeness(samples)).is_lacking else []
    constant = [
        f"The input {name!r} never changes, so its effect cannot be learned."
        for name, span in zip(data.input_names, np.ptp(samples.u, axis=0), strict=True)
        if span == 0
    ]
    advice += constant
    level = "thorough" if effort == "published" else effort
    work = choose_effort(level, samples.x.shape, options.seed, monitor)
    trials, memory = keep_trials(training, held_out, history), remember(samples)
    try:
        for remark in advice:
            monitor.progress.tell(remark)
        # The matrices are small. On a busy machine, threads would only wait for each other.
        with threadpool_limits(1, user_api="blas"):
            members = learn_members(Task(training, held_out, scaling, samples, options, work))
        monitor.progress.begin("scoring")
        checks, first = trials.runs[: trials.held_out], members[0]
        evaluation = score(checks, first.forecast, data.state_names, first, memory)
        if isinstance(jumps, str):
            evaluation = replace(
                evaluation, jumps=score_switches(first, trials, samples.usual_step)
            )
    finally:
        monitor.progress.close()
    if np.isnan(evaluation.standardised_mse):
        raise TrainingError("The model predicts non-finite states. Look for outliers in the data.")
    if history == 1 and hides_modes(first, samples):
        advice = [_HYSTERESIS, *constant]
    elif (automaton := first.find(Automaton)) and is_map(automaton):
        advice = [_MAP, *constant]
        assert automaton.sampling
        trials = replace(trials, noise=np.asarray(automaton.sampling.noise) * scaling.deviation)
    settings = Settings(
        chyll=version("chyll"),
        seed=options.seed,
        effort=str(effort),
        recipe=str(options.recipe),
        rows=len(samples.x),
        sample_step=float(f"{samples.usual_step * scaling.time_unit:.9g}"),
        jumps=len(samples.events),
        advice=advice,
        interrupted=monitor.stop.is_set(),
    )
    if isinstance(jumps, str) and marked.mode_names:
        settings["mode_column"] = min(
            [*data.state_names, *data._labels],
            key=lambda n: (n != jumps, n.casefold() != jumps.casefold()),
        )
    columns = list(data.state_names), list(data.input_names)
    reach, curves = _reach(memory, to_samples(held_out, scaling)), monitor.curves
    return Model(Fitted(*columns, evaluation, settings, members, memory, reach, trials, curves))


def summary(model: Model) -> str:
    settings, count = parts_of(model).settings, len(parts_of(model).members)
    names = mode_names(parts_of(model).predictor)
    lines = [
        f"Fitted to {settings['rows']} rows with {settings['jumps']} jumps.",
        *([f"Found {len(names)} modes: {listing(names)}."] if names[1:] else []),
        f"Predictions follow {ROUTES[model.route]}.",
        *([f"They are the best of {count} members'."] if count > 1 else []),
        f"On held-out data:\n{model.held_out}",
    ]
    return "\n".join(lines + settings["advice"])


def _reach(memory: Memory, held_out: Samples) -> float:
    """Well beyond where held-out states lie, and at least one deviation."""
    rows = np.arange(0, len(held_out.x), 1 + len(held_out.x) // 25_000)
    distances = memory.nearest(held_out.points(rows))[0]
    return max(1.0, 2 * float(np.quantile(distances, 0.99)))
