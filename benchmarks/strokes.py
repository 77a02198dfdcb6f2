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
RANDOM = np.random.default_rng(100).uniform(0.7, 1, 10)


def by_move(*shares: float) -> np.ndarray:
    """For each row. The servo goes one way for 510 of them."""
    return np.resize(np.repeat(shares, 510), ROWS)


MOVES = {
    "The same cycle": {},
    "The same cycle, with 0.17 N more load": {"steady": 0.17},
    "A shorter stroke inside it": {"share": 0.7, "start": 0.03},
    "A stroke 3% longer": {"share": 1.03},
    "The cycle, 5 mm farther along": {"start": 0.005},
    "The cycle, 15 mm farther along": {"start": 0.015},
    "Moves of random lengths": {"share": by_move(*RANDOM)},
    "Out to the recorded end once, then random moves": {"share": by_move(1, *RANDOM)},
    "From one home to two stations in turn": {"share": by_move(1, 1, 0.5, 0.5)},
    "A cycle that creeps on by 2 mm each time": {"creep": 0.002},
    "A cycle that creeps on by 10 mm each time": {"creep": 0.01},
}


def misses(training: Trajectory, runs: list[Trajectory]) -> np.ndarray:
    """For each run: the RMSE in mm without the stroke and with it, and the share in intervals."""
    model = chyll.fit(training, history=KNOWN, route="automaton", verbose=False)
    shedding = parts_of(model).predictor
    drifting = shedding.following(replace(shedding.dynamics, stroke=None))
    truth = np.array([run.x[KNOWN - 1 :] for run in runs])
    paths = np.array([predict_runs(own.forecast, runs, KNOWN) for own in (drifting, shedding)])
    asked = [(run[:KNOWN], run.t[KNOWN - 1 :], run.u[KNOWN - 1 :]) for run in runs]
    low, high = np.swapaxes([model.predict_interval(*own) for own in asked], 0, 1)
    inside = np.mean((low <= truth) & (truth <= high), axis=(1, 2))
    return np.c_[1000 * np.sqrt(np.mean((paths - truth) ** 2, axis=(2, 3))).T, inside]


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
        runs = [servo.run(ROWS, seed + 200, **move) for move in MOVES.values()]
        rigs.append(misses(servo.run(ROWS, seed + 100), runs))
    moves = zip(MOVES, np.swapaxes(rigs, 0, 1), strict=True)
    return {name: np.r_[gmean(own[:, :2]), own[:, 2].mean()] for name, own in moves}


def main() -> None:
    usual = Path(__file__).parents[2] / "shared" / "data" / "identification"
    file = Path(sys.argv[1] if sys.argv[1:] else usual) / "positioner_train.csv"
    warnings.filterwarnings("ignore", ".*far from the training data")
    if not file.is_file():
        print(f"Skipped the positioner: {file} is absent.", file=sys.stderr)
    results = (on_halves(file) if file.is_file() else {}) | on_servos()
    rows = [[name, f"{a:.2g}", f"{b:.2g}", f"{c:.0%}"] for name, (a, b, c) in results.items()]
    head = ["Predicted", "Without the stroke (mm)", "With it (mm)", "In 90% intervals"]
    print(markdown_table([head, *rows]))


if __name__ == "__main__":
    main()
