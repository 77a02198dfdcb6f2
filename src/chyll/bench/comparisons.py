"""Which jobs make up the paper's Tables 1 and 2, and the comparison on a user's own data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from chyll.bench.methods import METHODS, Job, run_job
from chyll.bench.results import Comparison, Outcome, summarise
from chyll.bench.runner import Task, run_tasks
from chyll.bench.trial import TEST_RUNS, TEST_STEPS, TRAINING_RUNS, TRAINING_STEPS
from chyll.data import holdout
from chyll.data.digests import digest_fit
from chyll.data.trajectory import Dataset, Trajectory
from chyll.errors import InputError
from chyll.latent.paper import PAPER_EFFORTS
from chyll.systems.catalogue import record

_SYSTEMS = ("ball", "torus", "klein", "walker")
_SEEDS, _RECIPE_SEEDS = 3, 5
_FEWEST_ROWS = 40
_WALKER_HORIZON = 150  # where the paper ends its curriculum for that system

_ABLATIONS: dict[str, dict[str, dict[str, Any]]] = {
    "paper": {
        "": {},
        **{f"{term} off": {"without": term} for term in ("gluing", "conformal", "collapse")},
        **{f"latent size {size}": {"latent_size": size} for size in (3, 8)},
    },
    "default": {
        "": {},
        **{
            f"{part} off": {"without": part}
            for part in ("gluing", "stretch", "collapse", "rollouts", "imitation")
        },
        "two-sigma rule": {"without": "local jumps"},
        "Adam": {"optimiser": "adam"},
        "latent size 3": {"latent_size": 3},
    },
}

Planned = Iterator[tuple[str, str, Job]]  # the case, the variant of the method, and the job


@dataclass(frozen=True)
class Request:
    """`quick` takes one seed and fewer systems. `data` are the user's own."""

    table: str
    effort: str
    quick: bool
    data: Dataset | None = None


def run_comparison(
    request: Request, folder: Path, scheduler: str | None, tell: Callable[[str], None]
) -> tuple[Comparison, list[Outcome]]:
    if request.effort not in PAPER_EFFORTS:
        raise InputError(
            f"There is no effort {request.effort!r}. Choose from {', '.join(PAPER_EFFORTS)}."
        )
    planned = sorted(PLANS[request.table](request), key=lambda plan: plan[2].seed)
    tasks = [
        Task(
            _key(job),
            f"{case}, {job.method} {variant}".strip() + f", seed {job.seed}",
            partial(run_job, job),
        )
        for case, variant, job in planned
    ]
    results = run_tasks(tasks, folder / "jobs", scheduler, tell)
    outcomes = [Outcome(*plan, result) for plan, result in zip(planned, results, strict=True)]
    return summarise(request.table, request.effort, outcomes), outcomes


def _accuracy(request: Request) -> Planned:
    for system in _SYSTEMS[:2] if request.quick else _SYSTEMS:
        for method in METHODS:
            seeds = _RECIPE_SEEDS if method in _ABLATIONS else _SEEDS
            changes = (
                {"longest": _WALKER_HORIZON} if (method, system) == ("paper", "walker") else {}
            )
            for seed in range(1 if request.quick else seeds):
                yield system, "", _job(request, method, seed, *_simulated(system, seed), changes)


def _ablation(request: Request) -> Planned:
    for system in ("torus",) if request.quick else _SYSTEMS[:3]:
        for method, variants in _ABLATIONS.items():
            for variant, changes in variants.items():
                for seed in range(1 if request.quick else _SEEDS):
                    split = _simulated(system, seed)
                    yield system, variant, _job(request, method, seed, *split, changes)


def _compare(request: Request) -> Planned:
    """Each seed holds out other runs."""
    if request.data is None:
        raise InputError("Name the recordings to compare on: chyll bench compare DATA.")
    runs = [run for run in request.data if len(run) > 1]
    if (rows := sum(map(len, runs))) < _FEWEST_ROWS:
        raise InputError(f"Too few rows: {rows}, and a comparison needs at least {_FEWEST_ROWS}.")
    for seed in range(1 if request.quick else _SEEDS):
        training, held_out = holdout.split(runs, np.random.default_rng(seed))
        split = replace(request.data, runs=tuple(training)), holdout.windows(held_out)
        for method in METHODS:
            yield "data", "", _job(request, method, seed, *split, {})


PLANS = {"accuracy": _accuracy, "ablation": _ablation, "compare": _compare}


def _job(request: Request, method: str, seed: int, *rest: Any) -> Job:
    """The default recipe has no published budget, and keeps its own."""
    unpublished = (method, request.effort) == ("default", "published")
    return Job(method, seed, "default" if unpublished else request.effort, *rest)


@cache
def _simulated(system: str, seed: int) -> tuple[Dataset, list[Trajectory]]:
    data = record(system, runs=TRAINING_RUNS + TEST_RUNS, steps=TEST_STEPS, seed=seed)
    training = tuple(run[: TRAINING_STEPS + 1] for run in data.runs[:TRAINING_RUNS])
    return replace(data, runs=training), list(data.runs[TRAINING_RUNS:])


def _key(job: Job) -> str:
    settings = job.method, job.seed, job.effort, job.changes, len(job.training)
    source = "bench/baselines/*.py", "bench/methods.py"
    return digest_fit([*job.training, *job.test], settings, *source)[:24]
