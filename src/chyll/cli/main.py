"""The `chyll` command. Each command imports what it needs, so that help appears at once."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from chyll.cli import options as opt
from chyll.cli.printing import note, print_json, result
from chyll.errors import InputError, TrainingError

app = typer.Typer(
    help="Learn hybrid systems, smooth motion with jumps, from time series alone.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def demo(
    output: Annotated[Path, typer.Option("-o", "--output", help="Folder for the results.")] = Path(
        "chyll-demo"
    ),
    effort: opt.Effort = "default",
    seed: opt.Seed = 0,
    as_json: opt.Json = False,
) -> None:
    """Simulate a bouncing ball, fit it, score it, and draw the prediction and the latent space."""
    from chyll.bench.demo import run_demo
    from chyll.training.progress import on_stderr

    evaluation, files = run_demo(output, seed, effort, on_stderr(True))
    if as_json:
        print_json(evaluation)
    else:
        result(f"On new runs, longer than those trained on:\n{evaluation}")
    note(f"Saved {', '.join(repr(str(file)) for file in files)}.")


@app.command()
def simulate(
    system: Annotated[str, typer.Argument(help="ball, torus, klein, walker, bucket and more.")],
    output: opt.Table = None,
    runs: Annotated[int, typer.Option(min=1, help="Number of runs.")] = 800,
    steps: Annotated[int, typer.Option(min=1, help="Steps in each run.")] = 200,
    dt: Annotated[float, typer.Option(help="Seconds between samples.")] = 0.01,
    noise: Annotated[float, typer.Option(help="Share of each column's deviation.")] = 0.0,
    seed: opt.Seed = 0,
) -> None:
    """Write runs of a built-in system."""
    from chyll.systems.catalogue import record

    opt.check_table(output)
    opt.write_table(record(system, runs=runs, steps=steps, dt=dt, noise=noise, seed=seed), output)


@app.command()
def fit(
    data: opt.Data,
    output: Annotated[Path, typer.Option("-o", "--output", help="The model file to write.")],
    effort: opt.Effort = "default",
    seed: opt.Seed = 0,
    time: opt.Time = None,
    states: opt.States = None,
    trajectory: opt.Run = None,
    dt: opt.Step = None,
    as_json: opt.Json = False,
) -> None:
    """Learn a model from recordings, and print its error on held-out runs."""
    dataset = opt.read_data(data, time, states, trajectory, dt)
    opt.check_model_output(output)

    from chyll.training.fitting import learn, summary
    from chyll.training.progress import on_stderr

    model = learn(dataset, seed, effort, on_stderr(True))
    model.save(output)
    if as_json:
        print_json(model.held_out)
    else:
        result(summary(model))
    note(f"Saved {str(output)!r}.")


@app.command()
def predict(
    model: opt.ModelFile,
    data: Annotated[
        list[str] | None, typer.Argument(help="Runs to predict from their first rows.")
    ] = None,
    x0: Annotated[str | None, typer.Option(help="A start instead of DATA, such as 1.0,0.")] = None,
    duration: Annotated[float | None, typer.Option(help="Seconds to predict from --x0.")] = None,
    dt: Annotated[
        float | None,
        typer.Option(help="Seconds between rows. With --x0, the training data's by default."),
    ] = None,
    output: opt.Table = None,
    time: opt.Time = None,
    states: opt.States = None,
    trajectory: opt.Run = None,
) -> None:
    """Predict from a start, or from the first row of each run at that run's times."""
    from chyll.cli.predicting import from_runs, from_start
    from chyll.model.model import load

    if bool(data) == (x0 is not None) or (x0 is None) != (duration is None):
        raise InputError("Give either DATA, or --x0 with --duration.")
    opt.check_table(output, keep=[model, *(data or [])])
    loaded = load(model)
    if x0 is not None and duration is not None:
        predicted = from_start(loaded, x0, duration, dt)
    else:
        predicted = from_runs(loaded, opt.read_data(data or [], time, states, trajectory, dt))
    opt.write_table(predicted, output)


@app.command()
def evaluate(
    model: opt.ModelFile,
    data: opt.Data,
    time: opt.Time = None,
    states: opt.States = None,
    trajectory: opt.Run = None,
    dt: opt.Step = None,
    as_json: opt.Json = False,
) -> None:
    """Predict each run from its first row, and print the errors beside two simple rivals'."""
    import chyll

    evaluation = chyll.evaluate(
        chyll.load(model), opt.read_data(data, time, states, trajectory, dt)
    )
    if as_json:
        print_json(evaluation)
    else:
        result(str(evaluation))


@app.command()
def bench(
    table: Annotated[str, typer.Argument(help="fit, varied or units.")],
    quick: Annotated[bool, typer.Option("--quick", help="One seed at the quick effort.")] = False,
    as_json: opt.Json = False,
) -> None:
    """Measure accuracy, time and memory on simulated systems."""
    from chyll.bench.tables import markdown, run_table

    report = run_table(table, quick, note)
    if as_json:
        print_json(report)
    else:
        result(markdown(report))


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
    try:
        app()
    except InputError as error:
        note(f"Error: {error}")
        sys.exit(2)
    except TrainingError as error:
        note(f"Error: {error}")
        sys.exit(1)
