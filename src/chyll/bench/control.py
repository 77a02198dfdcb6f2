"""The paper's Table 3: one planner juggles with each method's model of the same runs."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from chyll.bench.baselines import Baseline, RolloutLoss, smooth
from chyll.bench.juggling import RUNS, TRIALS, Scores, exact_plant, run_trials, training_runs
from chyll.control.plant import Plant
from chyll.data.trajectory import Dataset
from chyll.errors import InputError, TrainingError
from chyll.machine import machine
from chyll.model.fitting import fit
from chyll.systems.juggling import DT
from chyll.wording import markdown_table

# The settings with the least cost on other trials than the table's.
BASELINES = {
    "Deep Koopman": Baseline(
        smooth.planning_koopman, ((8, 12_000),), loss=RolloutLoss(consistency=0.1)
    ),
    "Neural ODE": Baseline(smooth.planning_ode, ((4, 14_000),), batch=128),
}

_QUICK_RUNS, _QUICK_TRIALS = 256, 2
_PLANNING = "Planning: median, 99th percentile (ms)"
_HEADER = ["Method", "Mean cost", "Deviation", "After 3 s", "Successes", _PLANNING, "Fit (s)"]


@dataclass(frozen=True)
class Row:
    method: str
    fit_seconds: float
    scores: Scores

    def summary(self) -> list[str]:
        costs, late = self.scores.costs, self.scores.late_costs
        return [
            self.method,
            *(f"{value:.3g}" for value in (np.mean(costs), np.std(costs), np.mean(late))),
            f"{self.scores.successes} of {len(costs)}",
            ", ".join(f"{value:.1f}" for value in self.scores.milliseconds),
            f"{self.fit_seconds:.0f}",
        ]


@dataclass(frozen=True)
class ControlReport:
    effort: str
    machine: str
    rows: list[Row]
    failures: list[str]

    def __str__(self) -> str:
        count = max((len(row.scores.costs) for row in self.rows), default=0)
        summary = [_HEADER, *(row.summary() for row in self.rows)]
        by_trial = [["Cost of trial", *map(str, range(1, count + 1))]]
        by_trial += [[row.method, *(f"{c:.3g}" for c in row.scores.costs)] for row in self.rows]
        title = f"Effort {self.effort}; {self.machine}."
        return "\n\n".join(
            [title, markdown_table(summary), markdown_table(by_trial), *self.failures]
        )


def _plant(baseline: Baseline, data: Dataset) -> Plant:
    return baseline.fit(data, seed=0).plant(DT)


def run_control(quick: bool, tell: Callable[[str], None]) -> ControlReport:
    effort = "quick" if quick else "default"
    runs, trials = (_QUICK_RUNS, TRIALS[:_QUICK_TRIALS]) if quick else (RUNS, TRIALS)
    tell(f"Collecting {runs} runs.")
    data = training_runs(runs, seed=0)
    learn = partial(fit, data, effort=effort, verbose=False)
    methods: dict[str, Callable[[], Any]] = {
        "chyll": learn,
        "The paper's recipe": lambda: learn(recipe="paper"),
    }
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
