"""The forms of `chyll bench`."""

from pathlib import Path
from typing import Annotated

import typer

from chyll.cli import options as opt
from chyll.cli.printing import note, saved, show
from chyll.cli.reading import Reading, reads_files
from chyll.errors import InputError

_COMPARISONS = ("accuracy", "ablation", "compare")
_FITS = ("fit", "varied", "units")
_TABLES = (*_FITS, "modes", "records", "control", "topology", *_COMPARISONS)


@reads_files
def bench(
    table: Annotated[str, typer.Argument(help=f"{', '.join(_TABLES)}.")],
    reading: Reading,
    data: Annotated[
        list[str] | None, typer.Argument(help="Recordings, for compare; a folder, for records.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="One seed at the quick effort.")] = False,
    effort: Annotated[
        str | None, typer.Option(help="quick, default, thorough or, of a comparison, published.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="Folder for a comparison's jobs; else chyll-bench."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="Run a comparison on the Dask cluster at this address.")
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """Measure chyll, alone or beside the paper's baselines, on simulations or your own data."""
    if table not in _TABLES:
        raise InputError(f"There is no table {table!r}. Choose from {', '.join(_TABLES)}.")
    if table == "records" and len(data or []) != 1:
        raise InputError("Give the one folder that holds the records: chyll bench records FOLDER.")
    if data and table not in ("compare", "records"):
        raise InputError(f"The table {table} simulates its data. For yours: chyll bench compare.")
    usual_effort = "quick" if quick else "default"
    if table in _COMPARISONS:
        from chyll.bench.comparisons import Request, run_comparison
        from chyll.bench.figures import draw_comparison

        effort, folder = effort or usual_effort, output or Path("chyll-bench")
        request = Request(table, effort, quick, reading.read(data) if data else None)
        comparison, outcomes = run_comparison(request, folder, scheduler, note)
        show(comparison, str(comparison), as_json)
        if table != "ablation":
            saved(draw_comparison(outcomes, folder))
        if any(cell.failures for cell in comparison.cells):
            raise typer.Exit(1)
    elif output or scheduler:
        raise InputError(f"-o and --scheduler go with {', '.join(_COMPARISONS)}.")
    elif effort and table not in (*_FITS, "modes", "records"):
        raise InputError(f"--effort goes with {', '.join(_FITS + _COMPARISONS)}, modes, records.")
    elif table == "modes":
        from chyll.bench.modes import run_modes

        modes = run_modes(effort or usual_effort, quick, note)
        show(modes, str(modes), as_json)
    elif table == "records" and data:
        from chyll.bench.records import run_records

        records = run_records(Path(data[0]), effort or usual_effort, quick, note)
        show(records, str(records), as_json)
    elif table == "control":
        from chyll.bench.control import run_control

        costs = run_control(quick, note)
        show(costs, str(costs), as_json)
    elif table == "topology":
        from chyll.bench.topology import run_topology

        shapes = run_topology(quick, note)
        show(shapes, str(shapes), as_json)
    else:
        from chyll.bench.tables import markdown, run_table

        report = run_table(table, effort or usual_effort, quick, note)
        show(report, markdown(report), as_json)
