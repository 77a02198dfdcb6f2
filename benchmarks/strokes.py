"""Predict positions with and without their stroke, on runs that suit it and runs that do not.

Usage: python benchmarks/strokes.py [FOLDER]
The folder, ../shared/data/identification by default, holds positioner_train.csv.
No test record is read.
"""

import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import gmean

import chyll
from chyll import Trajectory
from chyll.model.model import parts_of
from chyll.scoring.forecasting import predict_runs
from chyll.systems.servo import Servo
from chyll.wording import markdown_table

KNOWN = 20
ROWS = 5000
RIGS = range(100, 106)
# Each move's length, as a share of the recorded one, and the metres by which it is displaced.
MOVES = {
    "The same cycle": (1, 0),
    "A shorter stroke inside it": (0.7, 0.03),
    "The cycle, 5 mm farther along": (1, 0.005),
    "The cycle, 15 mm farther along": (1, 0.015),
}


def misses(training: Trajectory, runs: list[Trajectory]) -> np.ndarray:
    """For each of the runs, the RMSE in millimetres without the stroke and with it."""
    model = chyll.fit(training, history=KNOWN, route="automaton", verbose=False)
    shedding = parts_of(model).predictor
    drifting = shedding.following(replace(shedding.dynamics, stroke=None))
    truth = [run.x[KNOWN:] for run in runs]
    squares = []
    for predictor in (drifting, shedding):
        paths = predict_runs(predictor.forecast, runs, KNOWN)
        squares.append([np.mean((p[1:] - x) ** 2) for p, x in zip(paths, truth, strict=True)])
    return 1000 * np.sqrt(squares).T


def on_halves(file: Path) -> dict[str, np.ndarray]:
    (run,) = chyll.read(file, inputs=["u"]).runs
    first, second = run[: len(run) // 2], run[len(run) // 2 :]
    return {
        "The positioner's second half, from its first": misses(first, [second])[0],
        "Its first half, from its second": misses(second, [first])[0],
    }


def on_servos() -> dict[str, np.ndarray]:
    rigs = []
    for seed in RIGS:
        servo = Servo(*np.random.default_rng(seed).uniform([50, 120, 15], [120, 250, 35]))
        runs = [servo.run(ROWS, seed + 200, *move) for move in MOVES.values()]
        rigs.append(misses(servo.run(ROWS, seed + 100), runs))
    rows = {}
    for name, own in zip(MOVES, np.swapaxes(rigs, 0, 1), strict=True):
        rows[f"{name}: geometric mean"] = gmean(own)
        rows[f"{name}: the rig that it serves worst"] = own[np.argmax(own[:, 1] / own[:, 0])]
    return rows


def main() -> None:
    usual = Path(__file__).parents[2] / "shared" / "data" / "identification"
    file = Path(sys.argv[1] if sys.argv[1:] else usual) / "positioner_train.csv"
    warnings.filterwarnings("ignore", ".*far from the training data")
    if not file.is_file():
        print(f"Skipped the positioner: {file} is absent.", file=sys.stderr)
    results = (on_halves(file) if file.is_file() else {}) | on_servos()
    rows = [[name, *(f"{miss:.2g}" for miss in own)] for name, own in results.items()]
    print(markdown_table([["Predicted", "Without the stroke (mm)", "With it (mm)"], *rows]))


if __name__ == "__main__":
    main()
