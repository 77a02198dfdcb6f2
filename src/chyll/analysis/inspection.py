"""What a data set holds, before any model is fitted to it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from chyll.data.completeness import completeness
from chyll.data.hints import angle_columns
from chyll.data.jumps import Jump, to_jumps
from chyll.data.marked import mark
from chyll.data.samples import measure_scaling, to_samples
from chyll.data.trajectory import Dataset
from chyll.wording import table

_MOST_LISTED = 20
_STEADY = 0.1  # steps that differ by less than this share are regular


@dataclass(frozen=True)
class Column:
    name: str
    low: float
    high: float
    noise: float
    kind: str


@dataclass(frozen=True)
class Inspection:
    """`steps` are the shortest, median and longest, in seconds. `full_state` is None if unknown."""

    layout: list[str]
    notes: list[str]
    runs: int
    rows: int
    duration: float
    steps: tuple[float, float, float]
    rate: float
    columns: list[Column]
    inputs: list[str]
    jumps: list[Jump]
    faulty_steps: int
    full_state: bool | None
    verdict: str

    def __str__(self) -> str:
        shortest, usual, longest = self.steps
        spread = "regular"
        if longest - shortest > _STEADY * usual:
            spread = f"steps from {shortest:.3g} to {longest:.3g} s"
        lines = [
            *self.layout,
            *(f"Note: {note}" for note in self.notes),
            f"Runs: {self.runs}, with {self.rows} rows and {self.duration:.4g} s in all",
            f"Rate: {self.rate:.4g} Hz, {spread}",
        ]
        rows = [
            [f"{c.name!r} {c.kind}", f"{c.low:.4g}", f"{c.high:.4g}", f"{c.noise:.2g}"]
            for c in self.columns[:_MOST_LISTED]
        ]
        lines.append(table([["States", "from", "to", "noise"], *rows]))
        if unlisted := len(self.columns[_MOST_LISTED:]):
            lines.append(f"  and {unlisted} more, which --json lists")
        if self.inputs:
            lines.append(f"Inputs: {self.inputs}")
        found = f"Jumps: {len(self.jumps)}"
        if self.jumps:
            width = np.median([jump.stop - jump.start for jump in self.jumps])
            found += f", in {len({jump.run for jump in self.jumps})} of the runs"
            found += ", mostly within one step" if width < 2 else f", about {width:.0f} steps long"
        lines += [found, f"Steps set aside as glitches or gaps: {self.faulty_steps}", self.verdict]
        return "\n".join(line.rstrip() for line in lines)


def inspect(data: Dataset, angles: Any = None) -> Inspection:
    marked = mark(data.runs, kinks=True, angles=angle_columns(data, angles))
    moving = replace(marked, runs=[run for run in marked.runs if len(run) > 1])
    whole = completeness(to_samples(moving, measure_scaling(moving)))
    steps = np.concatenate([np.diff(run.t) for run in data])
    x = np.concatenate([run.x for run in data])
    kinds = {int(column): "(a mode)" for column in marked.modes}
    kinds |= {int(column): "(wraps)" for column in marked.angles.columns}
    kinds |= {int(column): "(constant)" for column in np.flatnonzero(np.ptp(x, axis=0) == 0)}
    ranges = zip(data.state_names, x.min(0).tolist(), x.max(0).tolist(), strict=True)
    return Inspection(
        layout=list(data._layout),
        notes=list(data.notes),
        runs=len(data),
        rows=len(x),
        duration=float(steps.sum()),
        steps=(float(steps.min()), float(np.median(steps)), float(steps.max())),
        # Stamps are often rounded, which moves the median step but not the mean.
        rate=float(1 / steps[steps < 1.5 * np.median(steps)].mean()),
        columns=[
            Column(*entry, float(marked.noise[k]), kinds.get(k, ""))
            for k, entry in enumerate(ranges)
        ],
        inputs=list(data.input_names),
        jumps=to_jumps([run.jump for run in marked.runs]),
        faulty_steps=sum(int(run.broken.sum()) for run in marked.runs),
        full_state=not whole.is_lacking if whole.is_known else None,
        verdict=str(whole),
    )
