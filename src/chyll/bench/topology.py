"""Whether learned latent spaces have the Betti numbers that their systems are known to have."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from chyll.analysis.persistence import Betti, load_ripser
from chyll.analysis.topology import topology
from chyll.bench.trial import TRAINING_RUNS, TRAINING_STEPS
from chyll.machine import in_new_process, machine, peak_megabytes
from chyll.model.fitting import fit
from chyll.model.model import load
from chyll.systems.catalogue import record
from chyll.wording import markdown_table

_SEEDS = 5
_NO_HOLES = ((1, 0, 0), (1, 0, 0))
_HEADER = ["Case", "Z/2", "Z/3", "Right", "Least margin", "Analysis (s)", "Memory (MB)"]


@dataclass(frozen=True)
class Shape:
    """`betti` is the truth over Z/2 and Z/3. A case with no `system` is a Gaussian cloud."""

    name: str
    betti: tuple[Betti, Betti]
    system: str | None = None
    steps: int = TRAINING_STEPS
    glued: bool = True

    def data(self, seed: int) -> Any:
        if self.system is None:
            return np.random.default_rng(seed).standard_normal((20_000, 3))
        return record(self.system, runs=TRAINING_RUNS, steps=self.steps, seed=seed)


SHAPES = (
    Shape("ball, 5 s runs", _NO_HOLES, "ball", steps=500),  # long enough to come to rest
    Shape("torus", ((1, 2, 1), (1, 2, 1)), "torus"),
    Shape("Klein bottle", ((1, 2, 1), (1, 1, 0)), "klein"),
    Shape("cylinder", ((1, 1, 0), (1, 1, 0)), "cylinder"),
    Shape("unglued square", _NO_HOLES, "torus", glued=False),
    Shape("Gaussian cloud", _NO_HOLES, glued=False),
)


@dataclass(frozen=True)
class Finding:
    shape: Shape
    seed: int
    betti: tuple[Betti | None, ...]
    margin: float
    seconds: float
    peak_megabytes: float | None

    def __str__(self) -> str:
        numbers = " and ".join(str(betti or "unclear") for betti in self.betti)
        return f"{self.shape.name}, seed {self.seed}: {numbers}, margin {self.margin:.2f}"


@dataclass(frozen=True)
class TopologyReport:
    effort: str
    machine: str
    findings: list[Finding]

    def __str__(self) -> str:
        shapes = dict.fromkeys(finding.shape for finding in self.findings)
        rows = [_row([f for f in self.findings if f.shape == shape]) for shape in shapes]
        misses = [f"Missed: {f}." for f in self.findings if f.betti != f.shape.betti]
        title = f"Effort {self.effort}; {self.machine}."
        return "\n\n".join([title, markdown_table([_HEADER, *rows]), *misses])


def _row(findings: list[Finding]) -> list[str]:
    shape, memory = findings[0].shape, max(f.peak_megabytes or 0 for f in findings)
    return [
        shape.name,
        *map(str, shape.betti),
        f"{sum(f.betti == shape.betti for f in findings)} of {len(findings)}",
        f"{min(f.margin for f in findings):.2f}",
        f"{max(f.seconds for f in findings):.1f}",
        f"{memory:.0f}" if memory else "",
    ]


def run_topology(quick: bool, tell: Callable[[str], None]) -> TopologyReport:
    load_ripser()  # before minutes of fitting
    report = TopologyReport("quick" if quick else "default", machine(), [])
    jobs = [(shape, seed) for seed in range(1 if quick else _SEEDS) for shape in SHAPES]
    for number, (shape, seed) in enumerate(jobs, 1):
        report.findings.append(examine(shape, seed, report.effort))
        tell(f"{number}/{len(jobs)} {report.findings[-1]}")
    return report


def examine(shape: Shape, seed: int, effort: str) -> Finding:
    """The analysis has a process of its own, so that the fit's memory is not counted."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "model.chyll")
        if shape.glued:
            in_new_process(_fit, shape, seed, effort, file)
        return in_new_process(_analyse, shape, seed, file)


def _fit(shape: Shape, seed: int, effort: str, file: Path) -> None:
    fit(shape.data(seed), seed=seed, effort=effort, verbose=False).save(file)


def _analyse(shape: Shape, seed: int, file: Path) -> Finding:
    model, data = load(file) if shape.glued else None, shape.data(seed)
    started = time.perf_counter()
    found = topology(model, data)
    seconds = time.perf_counter() - started
    betti, margin = tuple(found.betti.values()), min(found.margin.values())
    return Finding(shape, seed, betti, margin, seconds, peak_megabytes())
