"""The benchmark tables: which trials each holds, and how they are printed."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from chyll.bench.trial import Case, Trial, run_trial
from chyll.machine import in_new_process, machine
from chyll.model.options import check_effort
from chyll.wording import markdown_table

_VARIED = ("thermostat", "neuron", "cistern", "pendulum", "billiard", "relaxation")

# Each table's cases, and the number of seeds for each.
TABLES = {
    "fit": (
        [
            Case("ball", "ball", 0.025),
            Case("torus", "torus", 0.0006),
            Case("klein", "klein", 0.0012),
            Case("walker", "walker", 0.003),
            Case("bucket", "bucket", 0.0002),
            Case("ball, 1% noise", "ball", 0.07, noise=0.01),
            Case("ball, 20 runs", "ball", 0.12, runs=20),
        ],
        3,
    ),
    "varied": (
        [Case(name, name) for name in _VARIED]
        + [Case("pendulum, 1% noise", "pendulum", noise=0.01)],
        1,
    ),
    "units": (
        [
            Case("pendulum", "pendulum"),
            Case("angle x 1000", "pendulum", first_column=1000),
            Case("time x 1000", "pendulum", clock=1000),
        ],
        2,
    ),
}


@dataclass(frozen=True)
class Report:
    table: str
    effort: str
    machine: str
    trials: list[Trial]


def run_table(name: str, effort: str, quick: bool, tell: Callable[[str], None]) -> Report:
    """One trial at a time, each in a process of its own, so that its time and memory are true."""
    cases, seeds = TABLES[name]
    check_effort(effort)
    jobs = [(case, seed) for seed in range(1 if quick else seeds) for case in cases]
    trials = []
    for number, (case, seed) in enumerate(jobs, 1):
        trial = in_new_process(run_trial, case, seed, effort)
        trials.append(trial)
        tell(
            f"{number}/{len(jobs)} {case.name}, seed {seed}: "
            f"MSE {trial.scores.mse:.2g} by the {_route(trial)} route, "
            f"in {trial.fit_seconds:.0f} s"
        )
    return Report(name, effort, machine(), trials)


def _route(trial: Trial) -> str:
    return trial.route.replace("chart", "automaton")


Column = Callable[[list[Trial]], str]


def _over(pick: Callable, value: Callable[[Trial], float | None], style: str = ".2g") -> Column:
    def column(trials: list[Trial]) -> str:
        values = [v for v in map(value, trials) if v is not None]
        return format(pick(values), style) if values else ""

    return column


_ACCURACY: dict[str, Column] = {
    "Limit": _over(max, lambda t: t.case.limit),
    "MSE": _over(median, lambda t: t.scores.mse),
    "Worst seed": _over(max, lambda t: t.scores.mse),
    "Latent route": _over(median, lambda t: t.latent_mse),
    "Nearest increment": _over(median, lambda t: t.scores.rivals["nearest_increment"]),
    "Mean": _over(median, lambda t: t.scores.rivals["mean"]),
    "Route taken": lambda trials: ", ".join(sorted({_route(t) for t in trials})),
}
_DETAIL: dict[str, Column] = {
    "Standardised MSE by seed": lambda ts: ", ".join(
        f"{t.scores.standardised_mse:.2g}" for t in ts
    ),
    "Median error": _over(median, lambda t: t.scores.median_abs),
    "Jump time error (s)": _over(median, lambda t: t.scores.jumps.time_error),
    "Missed": _over(median, lambda t: t.scores.jumps.missed, ".1%"),
    "Invented": _over(median, lambda t: t.scores.jumps.invented, ".1%"),
}
_WORST: dict[str, Column] = {
    "Fit (s)": _over(max, lambda t: t.fit_seconds, ".0f"),
    "Memory (MB)": _over(max, lambda t: t.peak_megabytes, ".0f"),
    "Predict (s)": _over(max, lambda t: t.predict_seconds, ".2f"),
    "Undershoot": _over(max, lambda t: t.undershoot),
    "Overshoot": _over(max, lambda t: t.overshoot, ".1%"),
}


def markdown(report: Report) -> str:
    by_case: dict[str, list[Trial]] = {}
    for trial in report.trials:
        by_case.setdefault(trial.case.name, []).append(trial)
    blocks = [f"Effort {report.effort}; {report.machine}."]
    for columns in (_ACCURACY, _DETAIL, _WORST):
        rows = [["Case", *columns]]
        rows += [[name, *(cell(ts) for cell in columns.values())] for name, ts in by_case.items()]
        blocks.append(markdown_table(rows))
    return "\n\n".join(blocks)
