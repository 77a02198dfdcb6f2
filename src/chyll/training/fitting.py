"""From data to a model: check, hold out, learn, score."""

import sys
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from numbers import Integral
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from chyll.data import holdout
from chyll.data.arrays import as_dataset
from chyll.data.completeness import completeness
from chyll.data.hints import angle_columns, jump_flags
from chyll.data.jumps.two_sigma import two_sigma_flags
from chyll.data.marked import Marked, mark
from chyll.data.rates import with_rates
from chyll.data.samples import Samples, measure_scaling, to_samples
from chyll.data.trajectory import Dataset
from chyll.errors import InputError, whole_number
from chyll.model.model import Model
from chyll.model.summary import summary
from chyll.model.trials import keep_trials
from chyll.scoring.evaluation import score
from chyll.scoring.rivals import Memory, remember
from chyll.training.choosing import typical_error
from chyll.training.ensemble import ranked
from chyll.training.monitor import Monitor
from chyll.training.paper import PAPER_EFFORTS, paper_predictors
from chyll.training.progress import Progress
from chyll.training.recipe import check_effort, choose_recipe
from chyll.training.routes import best_predictors

_FEWEST_ROWS = 20
_MOST_STATES = 64
_MOST_HISTORY = 200
_MOST_MEMBERS = 32


def fit(
    data: Any,
    t: Any = None,
    u: Any = None,
    *,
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
        history: If the columns are not a full state, the number of rows to forecast from.
        angles: The columns that wrap around a circle, by name or position.
        jumps: Instead of detecting them: a mode column, or records (run, start, stop).
        ensemble: The number of members. The best predicts, and all shape the intervals.
        seed: The same seed gives the same model.
        effort: "quick", "default" or "thorough"; for the paper's recipe also "published".
        recipe: "default", or "paper" for the paper's method as written, which is less accurate.
        verbose: Whether progress and the held-out error go to standard error.
    """
    hints = {"history": history, "angles": angles, "jumps": jumps}
    data, monitor = as_dataset(data, t, u), Monitor(Progress(verbose))
    model = learn(data, seed, effort, monitor, ensemble=ensemble, recipe=recipe, **hints)
    if verbose:
        print(summary(model), file=sys.stderr)
    return model


def learn(
    data: Dataset,
    seed: Any,
    effort: Any,
    monitor: Monitor,
    *,
    history: Any = None,
    angles: Any = None,
    jumps: Any = None,
    ensemble: Any = 1,
    recipe: Any = "default",
    changes: dict[str, Any] | None = None,
) -> Model:
    """`changes` replace fields of the recipe, for the benchmarks."""
    seed = whole_number(seed, "seed", 0)
    ensemble = whole_number(ensemble, "ensemble", 1, _MOST_MEMBERS)
    check_effort(effort, recipe)
    history, changes = _checked_history(history), changes or {}
    if recipe == "paper" and history > 1:
        raise InputError(
            "The paper's recipe needs a full state. Leave out the history or the recipe."
        )
    two_sigma = recipe == "paper" or changes.get("without") == "local jumps"
    marked = _marked(data, history, angles, jumps, two_sigma)
    rng = np.random.default_rng(seed)
    training, held_out = (replace(marked, runs=r) for r in holdout.split(marked.runs, rng, history))
    scaling = measure_scaling(training)
    samples = to_samples(training, scaling)
    if not samples.smooth.any():
        raise InputError("Every step of the data is a jump. Record at a higher rate.")
    advice = [str(whole)] if history == 1 and (whole := completeness(samples)).is_lacking else []
    advice += [
        f"The input {name!r} never changes, so its effect cannot be learned."
        for name, span in zip(data.input_names, np.ptp(samples.u, axis=0), strict=True)
        if span == 0
    ]
    progress, trials = monitor.progress, keep_trials(training, held_out, history)
    checks = trials.runs[: trials.held_out]
    try:
        for remark in advice:
            progress.tell(remark)
        progress.begin("finding jumps")
        # The matrices are small. On a busy machine, threads would only wait for each other.
        with threadpool_limits(1, user_api="blas"):
            if recipe == "paper":
                paper = replace(PAPER_EFFORTS[effort], **changes)
                members = paper_predictors(
                    samples, scaling, marked.angles, paper, ensemble, rng, monitor
                )
                members = ranked(members, partial(typical_error, runs=checks))
            else:
                own = replace(
                    choose_recipe(effort, len(samples.x), samples.x.shape[1], history), **changes
                )
                members = best_predictors(
                    training, samples, held_out, scaling, own, ensemble, rng, monitor
                )
        (predictor, *others), memory = members, remember(samples)
        evaluation = score(checks, predictor.forecast, data.state_names, predictor, memory)
    finally:
        progress.close()
    settings = {
        "chyll": version("chyll"),
        "seed": seed,
        "effort": effort,
        "recipe": recipe,
        "rows": len(samples.x),
        "sample_step": float(f"{samples.usual_step * scaling.time_unit:.9g}"),
        "jumps": len(samples.events),
        "advice": advice,
        "interrupted": monitor.stop.is_set(),
    }
    reach = _reach(memory, to_samples(held_out, scaling))
    return Model(
        list(data.state_names),
        list(data.input_names),
        evaluation,
        settings,
        predictor,
        memory,
        reach,
        tuple(others),
        trials,
        monitor.curves,
    )


def _checked_history(history: Any) -> int:
    if history is None:
        return 1
    if isinstance(history, bool) or not isinstance(history, Integral):
        raise InputError(f"history={history!r} is not a number of rows. Try history=10.")
    if not 1 <= int(history) <= _MOST_HISTORY:
        raise InputError(f"--history (history=) is {history}. Give 1 to {_MOST_HISTORY} rows.")
    return int(history)


def _marked(data: Dataset, history: int, angles: Any, jumps: Any, two_sigma: bool) -> Marked:
    """The runs that are long enough to learn from, with their jumps and any rates."""
    kept = [index for index, run in enumerate(data) if len(run) > history]
    rows, size = sum(len(data[index]) for index in kept), len(data.state_names)
    layout = "Time must run down the rows, with one column for each state"
    if size > _MOST_STATES:
        raise InputError(
            f"The data have {size} columns and {rows} rows; at most {_MOST_STATES} columns can be "
            f"states. {layout}. If it does, choose the states with --states (states=)."
        )
    if len(data.input_names) > _MOST_STATES:
        raise InputError(
            f"The data have {len(data.input_names)} inputs, and the limit is {_MOST_STATES}. "
            "Choose them with --inputs (inputs=)."
        )
    if rows < (fewest := max(_FEWEST_ROWS, 3 * history)):
        remedy = "Shorten the history or record" if history > 1 else "Record"
        raise InputError(
            f"Too few rows: {rows} in runs of {history + 1} or more, and a fit needs at least "
            f"{fewest}. {remedy} for longer. {layout}."
        )
    columns = angle_columns(data, angles)
    flags = None if jumps is None else jump_flags(data, jumps)
    if flags is None and two_sigma:
        flags = two_sigma_flags(data.runs)
    marked = mark(
        [data[index] for index in kept],
        kinks=history > 1,
        angles=columns,
        jumps=None if flags is None else [flags[index] for index in kept],
    )
    return with_rates(marked) if history > 1 else marked


def _reach(memory: Memory, held_out: Samples) -> float:
    """Well beyond where held-out states lie, and at least one deviation."""
    rows = np.arange(0, len(held_out.x), 1 + len(held_out.x) // 25_000)
    distances = memory.nearest(held_out.points(rows))[0]
    return max(1.0, 2 * float(np.quantile(distances, 0.99)))
