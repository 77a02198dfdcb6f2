"""The `chyll` command. Each command imports what it needs, so that help appears at once."""

import atexit
import errno
import gc
import sys
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from chyll.cli import options as opt
from chyll.cli.benching import bench
from chyll.cli.check import check
from chyll.cli.explain import explain
from chyll.cli.export import export
from chyll.cli.printing import note, saved, show
from chyll.cli.reading import Reading, names, reads_files
from chyll.cli.report import report
from chyll.errors import InputError, TrainingError

_OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(
    help="Learn hybrid systems, smooth motion with jumps, from time series alone.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def demo(
    output: opt.Folder = Path("chyll-demo"),
    effort: opt.Effort = "default",
    seed: opt.Seed = 0,
    as_json: opt.Json = False,
) -> None:
    """Simulate a bouncing ball, fit it, print its equations and scores, and draw it."""
    from chyll.bench.demo import run_demo

    model, evaluation, files = run_demo(output, seed, effort)
    scores = f"On new runs, longer than those trained on:\n{evaluation}"
    show(evaluation, f"{model.automaton or ''}\n{scores}", as_json)
    saved(files)


@app.command()
def simulate(
    system: Annotated[str, typer.Argument(help="ball, torus, walker, belt, hopper and more.")],
    output: opt.Table = None,
    runs: Annotated[int, typer.Option(min=1, help="Number of runs.")] = 800,
    steps: Annotated[int, typer.Option(min=1, help="Steps in each run.")] = 200,
    dt: Annotated[
        float | None, typer.Option(help="Seconds between samples; else the system's own.")
    ] = None,
    noise: Annotated[float, typer.Option(help="Share of each column's deviation.")] = 0.0,
    seed: opt.Seed = 0,
) -> None:
    """Write runs of a built-in system."""
    from chyll.systems.catalogue import record
    from chyll.systems.modal import MODAL

    opt.check_output(output, opt.TABLES)
    data = record(system, runs=runs, steps=steps, dt=dt, noise=noise, seed=seed)
    opt.write_table(data, output)
    rows = MODAL[system].history if system in MODAL else None
    if flags := ["--inputs u"] * len(data.input_names) + [f"--history {rows}"] * bool(rows):
        note(f"Fit these runs with {' '.join(flags)}.")


@app.command()
@reads_files
def inspect(
    data: opt.Data,
    reading: Reading,
    plot: Annotated[
        Path | None, typer.Option("-o", "--plot", help="Draw the jumps to a .png, .pdf or .svg.")
    ] = None,
    angles: opt.Angles = None,
    as_json: opt.Json = False,
) -> None:
    """Show how recordings are read: rate, noise, jumps, and whether they are a full state."""
    from chyll.analysis import inspection

    opt.check_output(plot, (".png", ".pdf", ".svg"))
    dataset = reading.read(data, tell=False)
    found = inspection.inspect(dataset, names(angles))
    show(found, str(found), as_json)
    if plot is not None:
        from chyll.analysis.drawing import save_figure
        from chyll.analysis.recordings import jumps_on_data

        save_figure(jumps_on_data(dataset, found.jumps), plot)
        saved([plot])


@app.command()
@reads_files
def fit(
    data: opt.Data,
    reading: Reading,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="The model file; else a new model.chyll."),
    ] = None,
    route: Annotated[
        str, typer.Option(help="auto for the best, or only automaton, latent or direct.")
    ] = "auto",
    history: Annotated[
        int | None, typer.Option(help="Rows to forecast from, if the columns are no full state.")
    ] = None,
    hidden: Annotated[
        int | None, typer.Option(help="States beyond the columns and their rates; else chosen.")
    ] = None,
    terms: Annotated[
        list[str] | None, typer.Option(help="Further candidate terms, such as 'sin(x),abs(v)*v'.")
    ] = None,
    structure: Annotated[
        Path | None, typer.Option(help="A file of your own equations, whose parameters are fitted.")
    ] = None,
    angles: opt.Angles = None,
    jumps: Annotated[
        str | None, typer.Option(help="A mode column, or a CSV file of run,start,stop.")
    ] = None,
    effort: opt.Effort = "default",
    recipe: Annotated[str, typer.Option(help="default, or paper for the paper's own.")] = "default",
    ensemble: Annotated[int, typer.Option(help="Members to train, for better intervals.")] = 1,
    seed: opt.Seed = 0,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the checkpoint of a stopped fit.")
    ] = False,
    as_json: opt.Json = False,
) -> None:
    """Learn a model from recordings, and print its error on held-out runs."""
    text, inputs = opt.given_structure(structure)
    named = reading if reading.inputs or not inputs else replace(reading, inputs=inputs)
    dataset = named.read(data)
    hints = {"history": history, "angles": names(angles), "jumps": opt.given_jumps(jumps)}
    settings = {"seed": seed, "effort": effort, "recipe": recipe, "ensemble": ensemble}

    from chyll.cli.fitting import fit_and_save

    form = {"route": route, "hidden": hidden, "terms": opt.given_terms(terms), "structure": text}
    fit_and_save(dataset, hints | settings | form, output, resume, as_json)


@app.command()
@reads_files
def predict(
    model: opt.ModelFile,
    reading: Reading,
    data: Annotated[
        list[str] | None, typer.Argument(help="Runs to predict from their first rows.")
    ] = None,
    x0: Annotated[str | None, typer.Option(help="A start instead of DATA, such as 1.0,0.")] = None,
    duration: Annotated[
        float | None, typer.Option(help="Seconds to predict from --x0, or past each run's end.")
    ] = None,
    u: Annotated[
        str | None, typer.Option(help="With --duration: the inputs to hold, such as 0.5,0.")
    ] = None,
    output: opt.Table = None,
) -> None:
    """Predict each run from its start or past its end, or predict from a state of your own."""
    from chyll.cli.predicting import after_runs, from_runs, from_start
    from chyll.model.model import load

    if bool(data) == (x0 is not None) or (x0 is not None and duration is None):
        raise InputError("Give either DATA, or --x0 with --duration.")
    if u is not None and duration is None:
        raise InputError("--u goes with --duration. Without it, the inputs are read from DATA.")
    loaded = load(model)
    opt.check_output(output, opt.TABLES, [model, *(data or [])])
    if duration is None:
        predicted = from_runs(loaded, reading.read(data or [], inputs=loaded.input_names))
    elif x0 is None:
        past_inputs = loaded.input_names if loaded.history > 1 else []
        predicted = after_runs(loaded, reading.read(data or [], inputs=past_inputs), duration, u)
    else:
        predicted = from_start(loaded, x0, duration, reading.dt, u)
    opt.write_table(predicted, output)


@app.command()
@reads_files
def evaluate(
    model: opt.ModelFile, data: opt.Data, reading: Reading, as_json: opt.Json = False
) -> None:
    """Predict each run from its start, and print the errors beside simple rivals'."""
    import chyll

    loaded = chyll.load(model)
    evaluation = chyll.evaluate(loaded, reading.read(data, inputs=loaded.input_names))
    show(evaluation, str(evaluation), as_json)


@app.command()
def juggle(
    output: opt.Folder = Path("chyll-juggle"),
    runs: Annotated[int, typer.Option(min=1, help="Random runs to learn from.")] = 1024,
    trials: Annotated[int, typer.Option(min=1, help="Trials of 10 s.")] = 10,
    effort: opt.Effort = "default",
    seed: opt.Seed = 0,
    as_json: opt.Json = False,
) -> None:
    """Learn a ball and paddle in MuJoCo from random runs, juggle, and draw the trials."""
    from chyll.bench.juggling_demo import run_juggle

    scores, files = run_juggle(output, runs, trials, seed, effort)
    show(scores, str(scores), as_json)
    saved(files)


@app.command()
@reads_files
def topology(
    model: opt.ModelFile, data: opt.Data, reading: Reading, as_json: opt.Json = False
) -> None:
    """Name the shape of the latent space, and measure how well it glues the jumps."""
    import chyll

    loaded = chyll.load(model)
    found = chyll.topology(loaded, reading.read(data, inputs=loaded.input_names))
    show(found, str(found), as_json)


app.command()(explain)
app.command()(report)
app.command()(check)
app.command()(bench)
app.command()(export)


def main() -> None:
    # Imports and tracing make many lasting objects, which are slow to search for cycles.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
    try:
        app()
    except InputError as error:
        note(f"Error: {error}")
        sys.exit(2)
    except TrainingError as error:
        note(f"Error: {error}")
        sys.exit(1)
    except OSError as error:  # of a file, it would have become an InputError that names it
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        note(f"Error: Cannot write the output: {error.strerror}. Make room, or send it elsewhere.")
        with suppress(OSError):  # or Python would try the rest again as it exits
            sys.stdout.close()
        sys.exit(2)
