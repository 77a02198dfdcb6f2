"""Fit measured recordings, and score held-out runs beside three simple rivals.

Usage: python benchmarks/recordings.py [FOLDER] [TASK ...] [FIFTH ...] [--seeds]
The folder, ../shared/data by default, holds the recordings that docs/benchmarks.md credits.
A FIFTH from 0 to 4 holds out every fifth run from that one on, in place of the usual runs.
With --seeds, the error and the time are medians of three fits.
"""

import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import chyll
from chyll import Trajectory
from chyll.systems.catalogue import record

HISTORY = 10
FIFTHS = ("0", "1", "2", "3", "4")
RIDGES = (1e-6, 1e-4, 1e-2, 1.0)


@dataclass(frozen=True)
class Task:
    """Forecast `steps` rows from row `first`, and from `every` rows after it if that is set."""

    file: str | None
    states: str
    held_out: Callable[[int], bool]
    aim: float
    first: int
    steps: int
    every: int | None = None
    history: int = HISTORY
    scored: slice | None = None  # the columns of one distance; else the RMSE of all
    angles: bool = False

    def windows(self, runs: list[Trajectory], every: int | None) -> list[Trajectory]:
        return [
            run[start + 1 - self.history : start + self.steps + 1]
            for run in runs
            for start in (
                range(self.first, len(run) - self.steps, every) if every else [self.first]
            )
        ]

    def error(self, windows: list[Trajectory], paths: list[np.ndarray]) -> float:
        futures = [window.x[self.history :] for window in windows]
        miss = np.concatenate([p[: len(x)] - x for p, x in zip(paths, futures, strict=True)])
        if self.angles:
            miss = (miss + np.pi) % (2 * np.pi) - np.pi
        squares = miss**2 if self.scored is None else np.sum(miss[:, self.scored] ** 2, axis=1)
        return float(np.sqrt(squares.mean()))


def fifth(run: int, first: int = 0) -> bool:
    return run % 5 == first


TASKS = {
    "launches": Task("table_tennis/launches.csv", "x y z", fifth, 0.055, 10, 140, scored=slice(3)),
    "walker": Task(
        "compass_walker/*.csv", "hip stance", lambda run: run in (4, 7, 10), 0.10, 50, 200, 50
    ),
    "pendulum": Task(
        "double_pendulum/*.gz", "theta1 theta2", lambda k: k > 16, 0.15, 200, 100, 200, angles=True
    ),
    "cube": Task(
        "cube_toss/*.gz",
        "qw qx qy qz x y z wx wy wz vx vy vz",
        fifth,
        0.020,
        first=0,
        steps=84,
        history=1,
        scored=slice(4, 7),
    ),
    "height": Task(None, "h", lambda run: run >= 800, 0.005**0.5, 9, 200),
}
TASKS["glitchy"] = replace(TASKS["launches"], states="x y z vx vy vz")


def rivals(task: Task, training: list[Trajectory], test: list[Trajectory]) -> dict[str, np.ndarray]:
    """Each maps the past to the future, from windows of the training runs."""

    def parts(windows: list[Trajectory]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = np.arange(task.history + task.steps)
        # A run that ends early goes on as it ended.
        pads = [((0, len(rows) - len(window)), (0, 0)) for window in windows]
        x = np.array(
            [
                np.pad(window.x, pad, "reflect", reflect_type="odd")
                for window, pad in zip(windows, pads, strict=True)
            ]
        )
        x = np.unwrap(x, axis=1) if task.angles else x
        past, now = x[:, : task.history], x[:, [task.history - 1]]
        where = np.concatenate([np.sin(now), np.cos(now)], axis=1) if task.angles else now
        features = np.concatenate([where, past - now], axis=1).reshape(len(x), -1)
        return features, now, x[:, task.history :] - now

    known, known_now, changes = parts(task.windows(training, task.every and task.every // 20))
    asked, now, _ = parts(test)
    mean, deviation = known.mean(axis=0), known.std(axis=0) + 1e-12
    known, asked = ((f - mean) / deviation for f in (known, asked))
    targets = (changes - changes.mean(axis=0)).reshape(len(known), -1)

    def ridge(rows: slice, strength: float) -> np.ndarray:
        normal = known[rows].T @ known[rows] + strength * len(known) * np.eye(known.shape[1])
        return np.linalg.solve(normal, known[rows].T @ targets[rows])

    def check(strength: float) -> float:
        return np.abs(known[1::2] @ ridge(slice(0, None, 2), strength) - targets[1::2]).mean()

    linear = asked @ ridge(slice(None), min(RIDGES, key=check))
    return {
        "mean": np.tile((known_now + changes).mean(axis=0), (len(test), 1, 1)),
        "nearest": now + changes[KDTree(known).query(asked)[1]],
        "ridge": now + changes.mean(axis=0) + linear.reshape(len(test), task.steps, -1),
    }


def measure(name: str, task: Task, folder: Path, seeds: int) -> str:
    if task.file is None:
        runs = [Trajectory(run.t, run.x[:, :1]) for run in record("ball", runs=1000, steps=209)]
    else:
        runs = list(chyll.read(str(folder / task.file), states=task.states.split()))
    training = [run for k, run in enumerate(runs) if not task.held_out(k)]
    test = task.windows([run for k, run in enumerate(runs) if task.held_out(k)], task.every)
    angles, fits, routes = [0, 1] if task.angles else None, [], {}
    for seed in range(seeds):
        started = time.perf_counter()
        model = chyll.fit(training, history=task.history, angles=angles, seed=seed, verbose=False)
        seconds, routes[model.route] = time.perf_counter() - started, None
        paths = [model.forecast(w[: task.history], w.t[task.history - 1 :])[1:] for w in test]
        fits.append((task.error(test, paths), seconds))
    error, seconds = np.median(fits, axis=0)
    others = [task.error(test, list(guess)) for guess in rivals(task, training, test).values()]
    errors = " | ".join(f"{own:.3g}" for own in (error, *others))
    return f"| {name} | {task.aim:.3g} | {errors} | {', '.join(routes)} | {seconds:.0f} |"


def main() -> None:
    names = [name for name in sys.argv[1:] if name in TASKS]
    firsts = [int(word) for word in sys.argv[1:] if word in FIFTHS]
    others = [word for word in sys.argv[1:] if word not in (*TASKS, *FIFTHS, "--seeds")]
    folder = Path(others[0]) if others else Path(__file__).parents[2] / "shared" / "data"
    warnings.filterwarnings("ignore", ".*far from the training data")
    print(
        "| Task | Aim | chyll | Mean | Nearest | Ridge | Route | Fit (s) |\n" + "| --- " * 8 + "|"
    )
    for name in names or TASKS:
        if TASKS[name].file and not folder.is_dir():
            print(f"Skipped {name}: {folder} is absent.", file=sys.stderr)
            continue
        splits = {f"{name}, fifth {k}": partial(fifth, first=k) for k in firsts}
        for label, held_out in (splits or {name: TASKS[name].held_out}).items():
            task = replace(TASKS[name], held_out=held_out)
            print(measure(label, task, folder, 3 if "--seeds" in sys.argv else 1), flush=True)


if __name__ == "__main__":
    main()
