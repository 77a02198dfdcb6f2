"""From data to a model: check, hold out, learn, score."""

import sys
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from chyll.automaton.learning.equations.steps import Names
from chyll.automaton.learning.maps import is_map
from chyll.core.training.monitor import Monitor
from chyll.core.training.progress import Progress
from chyll.data.arrays import as_dataset
from chyll.data.completeness import completeness
from chyll.data.samples import Samples
from chyll.data.trajectory import Dataset
from chyll.errors import InputError, TrainingError
from chyll.model.fitted import Fitted, Settings
from chyll.model.marking import marked_runs
from chyll.model.model import Model
from chyll.model.modes import hides_modes
from chyll.model.options import Options
from chyll.model.routes import learn_members
from chyll.model.scores import score, score_switches
from chyll.model.structure import structure_for
from chyll.model.summary import equations_advice, summary
from chyll.model.task import Task
from chyll.model.trials import keep_trials
from chyll.scoring.rivals import Memory, remember

_USUAL_HISTORY = 10  # rows, for a structure with hidden states
_HYSTERESIS = (
    "One row does not show the mode (hysteresis or a timer), so a prediction may start in the "
    "wrong one. Fit with --history 10 (history=10), and forecasts will infer it from the past."
)
_MAP = (
    "Each row follows from the last by a map, with no flow. If it is chaotic, long forecasts must "
    "lose to the mean, however right the map is."
)


def fit(
    data: Any,
    t: Any = None,
    u: Any = None,
    *,
    route: str = "auto",
    history: int | None = None,
    hidden: int | None = None,
    terms: Any = None,
    structure: Any = None,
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
            NaN and masked entries are values that were not recorded.
        t: For arrays: a step in seconds, one vector of times, or one for each run.
        u: For arrays: any inputs, laid out like the states. Row k holds from t[k] to t[k + 1].
        route: "auto" for the best on held-out runs, or only "automaton", "latent" or "direct".
        history: If the columns are not a full state, the number of rows to forecast from.
        hidden: With a history, the number of states beyond the columns and their rates.
            None chooses it.
        terms: Further candidates for the terms of the equations, such as ["sin(angle)"].
        structure: Your own equations, as text or a `chyll.Automaton`. Their parameters are fitted.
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
    options |= {"hidden": hidden, "terms": terms, "structure": structure}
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
    if others.get("structure") is not None:
        others["structure"] = system = structure_for(others["structure"], data)
        if others.get("history") is None and (
            system.sensors or system.states[len(data.state_names) :]
        ):
            others["history"] = _USUAL_HISTORY
    options = Options(bool(data.input_names), seed, effort, **others)
    history = options.history
    two_sigma = options.recipe == "paper" or options.changes.get("without") == "local jumps"
    mark = partial(marked_runs, data, history, angles, jumps, two_sigma)
    marked = mark()
    names = Names(tuple(data.state_names), tuple(data.input_names))
    task = Task(marked, mark, (0,) * len(data.input_names), options, monitor, names)
    samples, _ = task.samples, task.terms
    if not samples.smooth.any():
        raise InputError("Every step of the data is a jump. Record at a higher rate.")
    whole = completeness(samples)
    lacking = history == 1 and whole.is_lacking and options.structure is None
    advice = [str(whole)] if whole.chance or lacking else []
    constant = [
        f"The input {name!r} never changes, so its effect cannot be learned."
        for name, span in zip(data.input_names, np.ptp(samples.u, axis=0), strict=True)
        if span == 0
    ]
    advice += constant
    try:
        for remark in advice:
            monitor.progress.tell(remark)
        # The matrices are small. On a busy machine, threads would only wait for each other.
        with threadpool_limits(1, user_api="blas"):
            members, found = learn_members(task)
        monitor.progress.begin("scoring")
        task, first = found.task if found else task, members[0]
        samples, scaling = task.samples, task.scaling
        free_run = (found.optimism, found.drifts) if found and first.route == "automaton" else ()
        trials = keep_trials(task.training, task.held_out, history, *free_run)
        checks, memory = trials.runs[: trials.held_out], remember(samples)
        evaluation = score(checks, first.forecast, data.state_names, first, memory)
        if max(map(len, task.long_trials), default=0) > max(map(len, checks)):
            uncut = score(task.long_trials, first.forecast, data.state_names, first, memory)
            evaluation = replace(evaluation, whole=uncut)
        if isinstance(jumps, str):
            evaluation = replace(
                evaluation, jumps=score_switches(first, trials, samples.usual_step)
            )
        if found:
            with threadpool_limits(1, user_api="blas"):
                members = found.on_all_rows(first), *members[1:]
    finally:
        monitor.progress.close()
    if np.isnan(evaluation.standardised_mse):
        raise TrainingError("The model predicts non-finite states. Look for outliers in the data.")
    if history == 1 and hides_modes(first, samples):
        advice = [_HYSTERESIS, *constant]
    elif found and first.automaton and (automaton := found.learned) and is_map(automaton):
        advice = [_MAP, *constant]
        assert automaton.sampling
        trials = replace(trials, noise=np.asarray(automaton.sampling.noise) * scaling.deviation)
    advice += equations_advice(members[0], found, evaluation, options)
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
    reach, curves = _reach(memory, task.unseen), monitor.curves
    return Model(Fitted(*columns, evaluation, settings, members, memory, reach, trials, curves))


def _reach(memory: Memory, held_out: Samples) -> float:
    """Well beyond where held-out states lie, and at least one deviation."""
    rows = np.arange(0, len(held_out.x), 1 + len(held_out.x) // 25_000)
    distances = memory.nearest(held_out.points(rows))[0]
    return max(1.0, 2 * float(np.quantile(distances, 0.99)))
