"""Predict positions with and without their stroke, on runs that suit it and runs that do not.

Usage: python benchmarks/strokes.py [FOLDER]
The folder, ../shared/data/identification by default, holds positioner_train.csv.
No test record is read.
"""

import sys
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from scipy.stats import gmean

import chyll
from chyll import Trajectory
from chyll.model.model import parts_of
from chyll.wording import markdown_table

KNOWN = 20
ROWS, STEP, SUBSTEPS = 5000, 0.005, 5
RIGS = range(100, 106)
# Each move's length, as a share of the recorded one, and the metres by which it is displaced.
MOVES = {
    "The same cycle": (1, 0),
    "A shorter stroke inside it": (0.7, 0.03),
    "The cycle, 5 mm farther along": (1, 0.005),
    "The cycle, 15 mm farther along": (1, 0.015),
}


@dataclass(frozen=True)
class Servo:
    """A mass with viscous and dry friction, which a controller takes round one cycle."""

    mass: float
    viscous: float
    dry: float

    def run(self, seed: int, share: float = 1, start: float = 0) -> Trajectory:
        """Under a load that wanders by about 0.1 N, and that is not recorded."""
        cycle = np.outer([1, -1], [0.08, 0, 0.1, 0, 0.14, 0]).repeat([150, 20] * 3, axis=1)
        speeds = share * lfilter(np.ones(20) / 20, 1, np.resize(cycle, ROWS))
        loads = lfilter([0.004], [1, -0.999], np.random.default_rng(seed).standard_normal(ROWS))
        y, v, rows = start, 0.0, []
        for place, speed, load in zip(start + STEP * np.cumsum(speeds), speeds, loads, strict=True):
            u = self.mass * (1500 * (place - y) + 50 * (speed - v))
            rows.append([y, u])
            for _ in range(SUBSTEPS):
                friction = self.viscous * v + self.dry * np.tanh(v / 0.002)
                v += STEP / SUBSTEPS * (u + load - friction) / self.mass
                y += STEP / SUBSTEPS * v
        return Trajectory(STEP * np.arange(ROWS), *np.transpose(rows))


def misses(training: Trajectory, runs: list[Trajectory]) -> np.ndarray:
    """For each of the runs, the RMSE in millimetres without the stroke and with it."""
    model = chyll.fit(training, history=KNOWN, route="automaton", verbose=False)
    shedding = parts_of(model).predictor
    drifting = shedding.following(replace(shedding.dynamics, stroke=None))
    rows = []
    for run in runs:
        asked = run.t[None], run.x[None, :KNOWN], run.u[None, :-1]
        paths = np.array([own.forecast(*asked)[0] for own in (drifting, shedding)])
        rows.append(np.sqrt(np.mean((paths[:, 1:] - run.x[KNOWN:]) ** 2, axis=(1, 2))))
    return 1000 * np.array(rows)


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
        runs = [servo.run(seed + 200, *move) for move in MOVES.values()]
        rigs.append(misses(servo.run(seed + 100), runs))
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
