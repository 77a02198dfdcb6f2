"""`chyll check`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from chyll.cli import options as opt
from chyll.cli.printing import saved, show
from chyll.cli.reading import Reading, reads_files
from chyll.wording import counted, printable, table

_MOST_LISTED = 50


@dataclass(frozen=True)
class Stretch:
    """The rows from `start` up to `stop`, of which the first and the last have these times.

    `run` counts from 0, and the times are in seconds. The rest is as the user's file has it.
    """

    run: int
    start: int
    stop: int
    first_time: float
    last_time: float
    label: str
    first_stamp: str
    last_stamp: str


@dataclass(frozen=True)
class Findings:
    runs: int
    anomalies: list[Stretch]

    def __str__(self) -> str:
        runs = counted(self.runs, "run")
        if not self.anomalies:
            return f"No anomalies in {runs}."
        rows = [["Run", "Start row", "Stop row", "From", "To"]]
        for own in self.anomalies[:_MOST_LISTED]:
            cells = own.label, own.start, own.stop, own.first_stamp, own.last_stamp
            rows.append([printable(str(cell)) for cell in cells])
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
    from chyll.data.origins import run_labels, time_at
    from chyll.model.model import load

    loaded = load(model)
    opt.check_output(plot, (".png", ".pdf", ".svg"), [model, *data])
    checked = anomalies.check(loaded, reading.read(data, inputs=loaded.input_names))
    labels, found = run_labels(checked.data), []
    ends = ((start, stop - 1) for own in checked.stretches for start, stop in own)
    for own, (first, last) in zip(checked.anomalies, ends, strict=True):
        t = checked.data[own.run].t
        stamps = time_at(checked.data, own.run, first), time_at(checked.data, own.run, last)
        found.append(Stretch(*own, float(t[first]), float(t[last]), labels[own.run], *stamps))
    findings = Findings(len(checked.data), found)
    show(findings, str(findings), as_json)
    if plot is not None:
        from chyll.analysis.drawing import save_figure
        from chyll.analysis.plots.anomalies import draw_anomalies

        save_figure(draw_anomalies(checked), plot)
        saved([plot])
    if found:
        raise typer.Exit(1)
