"""The paper's Table 3: one planner juggles with each method's model of the same runs."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from chyll.bench.baselines import Baseline, RolloutLoss, smooth
from chyll.bench.juggling import RUNS, TRIALS, Scores, exact_plant, run_trials, training_runs
from chyll.bench.printing import machine, table
from chyll.control.plant import Plant
from chyll.data.trajectory import Dataset
from chyll.errors import InputError, TrainingError
from chyll.systems.juggling import DT
from chyll.training.fitting import fit

# The settings with the least cost on other trials than the table's.
BASELINES = {
    "Deep Koopman": Baseline(
        smooth.planning_koopman, ((8, 12_000),), loss=RolloutLoss(consistency=0.1)
    ),
    "Neural ODE": Baseline(smooth.planning_ode, ((4, 14_000),), batch=128),
}

_QUICK_RUNS, _QUICK_TRIALS = 256, 2


@dataclass(frozen=True)
class Row:
    method: str
    fit_seconds: float
    scores: Scores


@dataclass(frozen=True)
class ControlReport:
    effort: str
    machine: str
    rows: list[Row]
    failures: list[str]

    def __str__(self) -> str:
        trials = range(1, max((len(row.scores.costs) for row in self.rows), default=0) + 1)
        summary = [["Method", "Mean cost", "Deviation", "After 3 s", "Successes"]]
        summary[0] += ["Planning, median (ms)", "99th percentile", "Fit (s)"]
        by_trial = [["Cost of trial", *map(str, trials)]]
        for row in self.rows:
            costs, late = row.scores.costs, np.mean(row.scores.late_costs)
            summary.append(
                [row.method, *(f"{v:.3g}" for v in (np.mean(costs), np.std(costs), late))]
            )
            summary[-1] += [f"{row.scores.successes} of {len(costs)}"]
            summary[-1] += [
                *(f"{v:.1f}" for v in row.scores.milliseconds),
                f"{row.fit_seconds:.0f}",
            ]
            by_trial.append([row.method, *(f"{cost:.3g}" for cost in costs)])
        title = f"Effort {self.effort}; {self.machine}."
        return "\n\n".join([title, table(summary), table(by_trial), *self.failures])


def _plant(baseline: Baseline, data: Dataset) -> Plant:
    return baseline.fit(data, seed=0).plant(DT)


def run_control(quick: bool, tell: Callable[[str], None]) -> ControlReport:
    effort = "quick" if quick else "default"
    runs, trials = (_QUICK_RUNS, TRIALS[:_QUICK_TRIALS]) if quick else (RUNS, TRIALS)
    tell(f"Collecting {runs} runs.")
    data = training_runs(runs, seed=0)
    methods: dict[str, Callable[[], Any]] = {
        "chyll": partial(fit, data, effort=effort, verbose=False)
    }
    methods["The paper's recipe"] = partial(fit, data, effort=effort, recipe="paper", verbose=False)
    for name, baseline in BASELINES.items():
        methods[name] = partial(_plant, baseline.at_effort(effort), data)
    methods |= {"Exact dynamics": exact_plant, "No action": lambda: None}
    report = ControlReport(effort, machine(), [], [])
    for name, make in methods.items():
        started = time.perf_counter()
        try:
            model = make()
            row = Row(name, time.perf_counter() - started, run_trials(model, trials)[0])
        except (InputError, TrainingError) as error:
            report.failures.append(f"{name} failed. {error}")
            tell(report.failures[-1])
        else:
            report.rows.append(row)
            tell(f"{name}: mean cost {np.mean(row.scores.costs):.3g}")
    return report
