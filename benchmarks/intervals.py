"""How many held-out recorded values, and jump times, the 90% intervals cover.

Usage: python benchmarks/intervals.py [FOLDER]
The folder, ../shared/data by default, holds the recordings that docs/benchmarks.md credits.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
from recordings import TASKS

import chyll
from chyll import Trajectory
from chyll.systems.catalogue import random_runs
from chyll.wording import markdown_table

ENSEMBLES = (1, 4)


def noisy_ball() -> tuple[list[Trajectory], list[Trajectory], list[list[float]]]:
    """The test runs are recorded by the same noisy sensor, their first row included."""
    rng = np.random.default_rng(0)
    truth = random_runs("ball", rng, runs=1000, steps=500)
    noise = 0.01 * truth.x[:800, :201].std(axis=(0, 1))
    runs = [Trajectory(truth.t, x + noise * rng.standard_normal(x.shape)) for x in truth.x]
    return [run[:201] for run in runs[:800]], runs[800:], truth.events[800:]


def launches(folder: Path) -> tuple[list[Trajectory], list[Trajectory], list[list[float]]]:
    task = TASKS["launches"]
    runs = list(chyll.read(str(folder / task.file), states=task.states.split()))
    test = task.windows([run for k, run in enumerate(runs) if task.held_out(k)], None)
    times: list[list[float]] = [[] for _ in test]
    for run, start, stop in chyll.find_jumps(test):
        times[run].append(test[run].t[[start, stop]].mean())
    return [run for k, run in enumerate(runs) if not task.held_out(k)], test, times


def measure(training: list, test: list, jumps: list, history: int, ensemble: int) -> list[str]:
    started = time.perf_counter()
    model = chyll.fit(training, history=history, ensemble=ensemble, verbose=False)
    seconds = time.perf_counter() - started
    covered, widths, hits, spans = [], [], [], []
    for run, times in zip(test, jumps, strict=True):
        past, future = run[:history], run[history - 1 :]
        low, high = model.predict_interval(past, future.t)
        covered.append(((low <= future.x) & (future.x <= high))[1:])
        widths.append((high - low)[1:])
        for event in model.predict_events(past, future.t):
            hits.append(any(event.earliest <= moment <= event.latest for moment in times))
            spans.append(event.latest - event.earliest)
    return [
        str(ensemble),
        ", ".join(f"{share:.1%}" for share in np.concatenate(covered).mean(axis=0)),
        ", ".join(f"{width:.3g}" for width in np.concatenate(widths).mean(axis=0)),
        ", ".join(f"{width:.3g}" for width in np.median(np.concatenate(widths), axis=0)),
        f"{np.mean(hits):.1%} of {len(hits)}",
        f"{1e3 * np.median(spans):.0f}",
        f"{seconds:.0f}",
    ]


def main() -> None:
    warnings.filterwarnings("ignore", ".*far from the training data")
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "shared" / "data"
    cases = {"noisy ball: h, v": (*noisy_ball(), 1)}
    if folder.is_dir():
        cases["launches: x, y, z"] = (*launches(folder), TASKS["launches"].history)
    else:
        print(f"Skipped the launches: {folder} is absent.", file=sys.stderr)
    header = ["Data", "Members", "Covered", "Mean width", "Median width"]
    rows = [[*header, "Jump times covered", "Their median width (ms)", "Fit (s)"]]
    rows += [[name, *measure(*case, size)] for name, case in cases.items() for size in ENSEMBLES]
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
