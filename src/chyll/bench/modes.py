"""How well the systems with several modes are predicted, and their modes found."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from chyll.bench.structures import STRUCTURES
from chyll.data.trajectory import Dataset, Trajectory
from chyll.machine import machine
from chyll.model.fitting import fit
from chyll.model.model import Model, parts_of
from chyll.scoring.forecasting import predict_runs
from chyll.systems.catalogue import switched_runs
from chyll.systems.modal import MODAL
from chyll.wording import markdown_table

_RUNS, _STEPS, _SEEDS = 20, 500, 3
# The noise, and the number of training runs.
_CONDITIONS = {"Clean": (0.0, _RUNS), "1% noise": (0.01, _RUNS), "5% noise": (0.05, _RUNS)}
_CONDITIONS["1% noise, 3 runs"] = 0.01, 3
_HEADER = ["System", "Data", "RMSE", "Worst seed", "Given the structure", "Modes"]
_HEADER += ["Rows in the right mode", "Fit (s)"]


@dataclass(frozen=True)
class Result:
    """`rmse` is the median test run's, in deviations. `matched` is a share of the test rows.

    `structure_rmse` is that of the true equations, with their parameters fitted to the same runs.
    """

    system: str
    condition: str
    seed: int
    rmse: float
    modes: int
    matched: float
    fit_seconds: float
    structure_rmse: float


@dataclass(frozen=True)
class ModesReport:
    effort: str
    machine: str
    results: list[Result]

    def __str__(self) -> str:
        groups: dict[tuple[str, str], list[Result]] = {}
        for result in self.results:
            groups.setdefault((result.system, result.condition), []).append(result)
        rows = [[*names, *_summary(group)] for names, group in groups.items()]
        return f"Effort {self.effort}; {self.machine}.\n\n{markdown_table([_HEADER, *rows])}"


def _summary(seeds: list[Result]) -> list[str]:
    errors = [result.rmse for result in seeds]
    return [
        f"{np.median(errors):.2g}",
        f"{max(errors):.2g}",
        f"{np.median([result.structure_rmse for result in seeds]):.2g}",
        ", ".join(str(result.modes) for result in seeds),
        f"{min(result.matched for result in seeds):.1%}",
        f"{np.median([result.fit_seconds for result in seeds]):.0f}",
    ]


def run_modes(effort: str, quick: bool, tell: Callable[[str], None]) -> ModesReport:
    """Only the automaton is learned. A `quick` run has one seed, and no more than 1% noise."""
    results = []
    for system in MODAL:
        for seed in range(1 if quick else _SEEDS):
            for result in measure(system, seed, list(_CONDITIONS)[: 2 if quick else None], effort):
                tell(f"{system}, {result.condition.lower()}, seed {seed}: {result.rmse:.2g}")
                results.append(result)
    return ModesReport(effort, machine(), results)


def measure(system: str, seed: int, conditions: list[str], effort: str) -> list[Result]:
    rng, history, results = np.random.default_rng(seed), MODAL[system].history, []
    t, x, u, _ = switched_runs(system, rng, runs=_RUNS, steps=_STEPS)
    jitter = x.std(axis=(0, 1)) * rng.standard_normal(x.shape)
    test = switched_runs(system, rng, runs=_RUNS, steps=_STEPS)
    runs = [
        Trajectory(t, own, None if test.u is None else test.u[k]) for k, own in enumerate(test.x)
    ]
    for condition in conditions:
        (noise, count), started = _CONDITIONS[condition], time.perf_counter()
        noisy = enumerate((x + noise * jitter)[:count])
        made = tuple(Trajectory(t, own, None if u is None else u[k]) for k, own in noisy)
        training = Dataset(made, list(MODAL[system].names), [] if u is None else ["u"])
        options: dict = {"history": history, "seed": seed, "effort": effort, "verbose": False}
        model = fit(training, route="automaton", **options)
        seconds, found = time.perf_counter() - started, np.array(list(map(model.find_modes, runs)))
        scores = _rmse(model, runs), len(np.unique(found)), matched_share(found, test.modes)
        limit = _rmse(fit(training, structure=STRUCTURES[system], **options), runs)
        results.append(Result(system, condition, seed, *scores, seconds, limit))
    return results


def _rmse(model: Model, runs: list[Trajectory]) -> float:
    truth = np.array([run.x for run in runs])
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        paths = np.array(predict_runs(parts_of(model).forecast, runs, model.history))
    misses = (paths - truth[:, model.history - 1 :]) / truth.std(axis=(0, 1))
    return float(np.median(np.sqrt(np.mean(misses**2, axis=(1, 2)))))


def matched_share(found: np.ndarray, true: np.ndarray) -> float:
    """Each mode that was found stands for the true one that it most often meets."""
    hits = [
        np.unique(true[found == name], return_counts=True)[1].max() for name in np.unique(found)
    ]
    return float(sum(hits) / found.size)
