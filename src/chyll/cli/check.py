"""`chyll check`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from chyll.cli import options as opt
from chyll.cli.printing import saved, show
from chyll.cli.reading import Reading, reads_files
from chyll.wording import counted, table

_MOST_LISTED = 50


@dataclass(frozen=True)
class Stretch:
    """The rows from `start` up to `stop`, of which the first and the last have these times."""

    run: int
    start: int
    stop: int
    first_time: float
    last_time: float


@dataclass(frozen=True)
class Findings:
    runs: int
    anomalies: list[Stretch]

    def __str__(self) -> str:
        runs = counted(self.runs, "run")
        if not self.anomalies:
            return f"No anomalies in {runs}."
        rows = [["Run", "Start row", "Stop row", "From (s)", "To (s)"]]
        for own in self.anomalies[:_MOST_LISTED]:
            times = f"{own.first_time:.12g}", f"{own.last_time:.12g}"
            rows.append([*map(str, (own.run, own.start, own.stop)), *times])
        count, flagged = len(self.anomalies), len({own.run for own in self.anomalies})
        more = f" These are the first {_MOST_LISTED}; --json has all." * (count > _MOST_LISTED)
        noun = "anomaly" if count == 1 else "anomalies"
        return f"{table(rows)}\n{count} {noun}, in {flagged} of {runs}.{more}"


@reads_files
def check(
    model: opt.ModelFile,
    data: opt.Data,
    reading: Reading,
    plot: Annotated[
        Path | None, typer.Option("-o", "--plot", help="Draw them to a .png, .pdf or .svg.")
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """List the stretches that a model cannot explain. The exit status is 1 if there are any."""
    from chyll.analysis import anomalies
    from chyll.model.model import load

    loaded = load(model)
    opt.check_output(plot, (".png", ".pdf", ".svg"), [model, *data])
    checked = anomalies.check(loaded, reading.read(data, inputs=loaded.input_names))
    times = [
        run.t[[start, stop - 1]].tolist()
        for run, stretches in zip(checked.data, checked.stretches, strict=True)
        for start, stop in stretches
    ]
    found = [Stretch(*own, *ends) for own, ends in zip(checked.anomalies, times, strict=True)]
    findings = Findings(len(checked.data), found)
    show(findings, str(findings), as_json)
    if plot is not None:
        from chyll.analysis.drawing import save_figure
        from chyll.analysis.plots.anomalies import draw_anomalies

        save_figure(draw_anomalies(checked), plot)
        saved([plot])
    if found:
        raise typer.Exit(1)
