"""The results of a comparison's jobs, gathered over their seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from chyll.bench.methods import Job, ways_of
from chyll.bench.runner import Failure
from chyll.wording import markdown_table


class Outcome(NamedTuple):
    case: str
    variant: str
    job: Job
    result: Any  # from `run_job`, or a Failure


@dataclass(frozen=True)
class Cell:
    """One method on one case. The lists go with `seeds`, which are those that finished.

    `lowest` is the least predicted value of the first state, and `chattering` the share of the
    predictions that met the cap on events.
    """

    method: str
    case: str
    seeds: list[int] = field(default_factory=list)
    mse: list[float] = field(default_factory=list)
    standardised_mse: list[float] = field(default_factory=list)
    median_abs: list[float] = field(default_factory=list)
    lowest: list[float] = field(default_factory=list)
    chattering: list[float] = field(default_factory=list)
    fit_seconds: list[float] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def spread(self, values: list[float]) -> str:
        deviation = f" ({np.std(values, ddof=1):.2g})" if len(values) > 1 else ""
        parts = [f"{np.mean(values):.3g}{deviation}"] if values else []
        return ", ".join(parts + [f"{len(self.failures)} failed"] * bool(self.failures))


@dataclass(frozen=True)
class Comparison:
    table: str
    effort: str
    machines: list[str]
    cells: list[Cell]

    def __str__(self) -> str:
        rows: dict[str, list[Cell]] = {}
        for cell in self.cells:
            rows.setdefault(cell.method, []).append(cell)
        columns = self._columns([cell.case for cell in next(iter(rows.values()))])
        body = [[method, *(show(row) for show in columns.values())] for method, row in rows.items()]
        remarks = [
            f"- {cell.method} on {cell.case}: {remark}"
            for cell in self.cells
            for remark in cell.failures + _chattering(cell)
        ]
        title = (
            f"MSE: the mean over seeds, with their deviation in brackets. Effort {self.effort}. "
            + "".join(f"{machine}. " for machine in self.machines)
        )
        return "\n\n".join(
            [title.strip(), markdown_table([["Method", *columns], *body]), "\n".join(remarks)]
        ).strip()

    def _columns(self, cases: list[str]) -> dict[str, Callable[[list[Cell]], str]]:
        def spread(index: int, name: str) -> Callable[[list[Cell]], str]:
            return lambda row: row[index].spread(getattr(row[index], name))

        columns = {case: spread(index, "mse") for index, case in enumerate(cases)}
        if self.table == "compare":
            columns = {"MSE": spread(0, "mse"), "Standardised": spread(0, "standardised_mse")}
            columns["Median error"] = spread(0, "median_abs")
        if self.table == "accuracy":
            columns["Ball under the floor (m)"] = lambda row: _penetration(row[cases.index("ball")])
        return columns | {"Seeds": _seeds, "Fit (s)": _seconds}


def _penetration(cell: Cell) -> str:
    return f"{max(0.0, -min(cell.lowest)):.2g}" if cell.lowest else ""


def _seeds(row: list[Cell]) -> str:
    return str(len(row[0].seeds) + len(row[0].failures))


def _seconds(row: list[Cell]) -> str:
    seconds = [value for cell in row for value in cell.fit_seconds]
    return f"{np.median(seconds):.0f}" if seconds else ""


def _chattering(cell: Cell) -> list[str]:
    if not any(cell.chattering):
        return []
    return [
        f"{np.mean(cell.chattering):.1%} of the predictions chattered, up to the cap on events."
    ]


def summarise(name: str, effort: str, outcomes: Sequence[Outcome]) -> Comparison:
    cells: dict[tuple[str, str], Cell] = {}
    machines = set()
    for case, variant, job, result in outcomes:
        for way in ways_of(job.method):
            method = f"{way}; {variant}" if variant else way
            cell = cells.setdefault((method, case), Cell(method, case))
            if isinstance(result, Failure):
                cell.failures.append(f"seed {job.seed} failed. {result.cause}")
                continue
            machines.add(result["machine"])
            cell.seeds.append(job.seed)
            cell.fit_seconds.append(result["seconds"])
            cell.chattering.append(result["chattering"])
            for score in ("mse", "standardised_mse", "median_abs", "lowest"):
                getattr(cell, score).append(result["ways"][way][score])
    return Comparison(name, effort, sorted(machines), list(cells.values()))
