"""The figures of docs/tracking.md: the filter, anomalies and limit cycles.

Usage: python benchmarks/tracking.py [--seeds 0 1 2] [--models FOLDER] [PART ...]
The parts are velocity, modes, faults, cycles, speed and memory. Speed needs FilterPy. Models are
kept in the folder, if one is given.
"""

import argparse
import resource
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import chyll
from chyll import Trajectory
from chyll.bench.modes import matched_share
from chyll.systems.catalogue import SYSTEMS, random_runs, switched_runs
from chyll.systems.modal import MODAL, ROOM
from chyll.systems.simulator import simulate
from chyll.systems.switched import run_switched
from chyll.wording import markdown_table

NOISE, RUNS, STEPS = 0.01, 20, 500
Z90 = 1.645
# The system, how many of its columns are recorded, the history, and the noise.
MODELS = {
    "ball": ("ball", 2, None, NOISE),
    "ball's height": ("ball", 1, 20, NOISE),
    "clean ball": ("ball", 2, None, 0.0),
    "hopper": ("hopper", 2, None, NOISE),
    "room": ("room", 1, ROOM.history, NOISE),
    "walker": ("walker", 6, None, 0.0),
}
WALKER_PERIOD = 0.832898


class Case:
    """A model, and the sensor with which its data were recorded."""

    def __init__(self, name: str, seed: int, folder: Path | None) -> None:
        self.system, self.columns, history, noise = MODELS[name]
        self.seed, rng = seed, np.random.default_rng(seed)
        if self.system in MODAL:
            t, x, *_ = switched_runs(self.system, rng, runs=RUNS, steps=STEPS)
        else:
            truth = random_runs(self.system, rng, runs=800, steps=200)
            t, x = truth.t, truth.x
        self.noise = noise * x.std(axis=(0, 1))
        file = folder and folder / f"{name}-{seed}.chyll"
        if file and file.exists():
            self.model = chyll.load(file)
            return
        options = {"history": history, "route": "automaton", "seed": seed, "verbose": False}
        self.model = chyll.fit(self.read(x, rng), t, **options)
        if file:
            self.model.save(file)

    def read(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return (x + self.noise * rng.standard_normal(x.shape))[..., : self.columns]

    def test(self) -> tuple:
        """Times, states, readings, any modes, and a stream for more."""
        rng, modes = np.random.default_rng([self.seed, 1]), None
        if self.system in MODAL:
            t, x, _, modes = switched_runs(self.system, rng, runs=RUNS, steps=STEPS)
        else:
            truth = random_runs(self.system, rng, runs=RUNS, steps=STEPS)
            t, x = truth.t, truth.x
        return t, x, self.read(x, rng), modes, rng

    def filtered(self, t: np.ndarray, y: np.ndarray, *fields: str) -> list[np.ndarray]:
        runs = [list(map(chyll.Filter(self.model).update, t, run)) for run in y]
        return [np.array([[getattr(now, name) for now in run] for run in runs]) for name in fields]


Cases = Callable[[str], Case]


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def velocity(case_of: Cases) -> Iterator[tuple[str, str]]:
    """All rows count. The rival is the best of lines and parabolas through the last rows."""
    case = case_of("ball's height")
    t, x, y, *_ = case.test()
    state, deviation = case.filtered(t, y, "state", "deviation")
    misses, rivals = state[..., :2] - x, []
    for rows in range(2, 16):
        windows = np.lib.stride_tricks.sliding_window_view(y[..., 0], rows, axis=1)
        slopes = [(windows[..., -1] - windows[..., 0]) / t[rows - 1]]
        for degree in range(1, min(rows, 3)):
            powers = np.vander(t[:rows] - t[rows - 1], degree + 1, increasing=True)
            slopes.append(windows @ np.linalg.pinv(powers)[1])
        rivals += [rms(slope - x[:, rows - 1 :, 1]) for slope in slopes]
    yield "Velocity RMSE (m/s)", f"{rms(misses[..., 1]):.3f}"
    yield "The best finite difference's", f"{min(rivals):.3f}"
    covered = np.mean(np.abs(misses) < Z90 * deviation[..., :2], axis=(0, 1))
    yield "Within the 90% bounds: height, velocity", f"{covered[0]:.1%}, {covered[1]:.1%}"


def modes(case_of: Cases) -> Iterator[tuple[str, str]]:
    for name in ("hopper", "room"):
        t, _, y, true, _ = case_of(name).test()
        (found,) = case_of(name).filtered(t, y, "mode")
        yield f"Rows in the right mode: {name}", f"{matched_share(found, true):.1%}"


def faults(case_of: Cases) -> Iterator[tuple[str, str]]:
    """A fault is found if a stretch overlaps the 50 rows from its first effect."""

    def found(case: Case, y: np.ndarray, firsts: np.ndarray) -> str:
        stretches = chyll.find_anomalies(case.model, y, t=t)
        hits = {k for k, start, stop in stretches if firsts[k] < stop and start < firsts[k] + 50}
        return f"{len(hits)} of {len(y)}"

    for name in ("ball", "ball's height", "hopper", "room"):
        case = case_of(name)
        t, x, y, _, rng = case.test()
        flagged = {own.run for own in chyll.find_anomalies(case.model, y, t=t)}
        yield f"Normal runs flagged: {name}", f"{len(flagged)} of {RUNS}"
        firsts = rng.integers(50, 250, RUNS)
        for run, first in zip(y, firsts, strict=True):
            run[first : first + 50, 0] = run[first - 1, 0]
        yield f"Stuck sensor found: {name}", found(case, y, firsts)
        if case.system == "ball":
            ball = SYSTEMS["ball"]
            softer = simulate(replace(ball, reset=lambda x, b=ball: 0.9 * b.reset(x)), x[:, 0], t)
            firsts = np.searchsorted(t, [times[0] for times in softer.events])
            yield f"Lower restitution found: {name}", found(case, case.read(softer.x, rng), firsts)
        if case.system == "room":
            cold, firsts = _failed_heater(x, firsts, rng)
            yield "Failed heater found: room", found(case, case.read(cold, rng), firsts)


def _failed_heater(x: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> tuple:
    """The room only cools after each of the `rows`. Also the first rows at which that shows."""
    cold, cooling = x.copy(), {"off": (ROOM.modes["off"][0], [])}
    for run, row in zip(cold, rows, strict=True):
        broken = replace(ROOM, modes=cooling, start=lambda _, now=run[row]: ("off", now))
        run[row:] = run_switched(broken, rng, 1, STEPS - row, ROOM.step).x[0]
    return cold, np.argmax(np.abs(cold - x)[..., 0] > 1e-6, axis=1)


def cycles(case_of: Cases) -> Iterator[tuple[str, str]]:
    case = case_of("walker")
    cycle = chyll.limit_cycle(case.model, case.test()[1][0, 0])
    error = cycle.period / WALKER_PERIOD - 1
    yield "Walker: period (s), and its error", f"{cycle.period:.6f}, {error:.4%}"
    yield "Walker: largest multiplier", f"{abs(cycle.multipliers[0]):.3f}"
    for name in ("clean ball", "ball", "ball's height"):
        case = case_of(name)
        t, _, y, *_ = case.test()
        try:
            answer = f"{chyll.limit_cycle(case.model, Trajectory(t, y[0])[:20]).period:.3g} s"
        except chyll.InputError:
            answer = "none"
        yield f"Cycle: {name}", answer


def speed(case_of: Cases) -> Iterator[tuple[str, str]]:
    """The two take turns, run by run. The peer's model is linear, and its Jacobians are given."""
    from filterpy.kalman import ExtendedKalmanFilter

    for name in ("ball's height", "ball", "hopper", "room", "walker"):
        case, ratios = case_of(name), []
        t, _, y, *_ = case.test()
        size = len(chyll.Filter(case.model).update(0.0, y[0, 0]).state)
        slopes = np.eye(case.columns, size)
        for run in y:
            ours, peer = chyll.Filter(case.model), ExtendedKalmanFilter(size, case.columns)
            started = time.perf_counter()
            for row in zip(t, run, strict=True):
                ours.update(*row)
            between = time.perf_counter()
            for reading in run[..., None]:
                peer.predict()
                peer.update(reading, lambda _, h=slopes: h, slopes.dot)
            ratios.append((between - started) / (time.perf_counter() - between))
        yield f"An update, over FilterPy's: {name}", f"{np.median(ratios):.1f}"


def memory(case_of: Cases) -> Iterator[tuple[str, str]]:
    """The ball is put back after each run, which the filter is not told. It reads Linux's count."""
    case, sizes = case_of("ball's height"), []
    t, _, y, *_ = case.test()
    tracker, rows = chyll.Filter(case.model), y.reshape(-1, 1)
    for row in range(1_000_000):
        now = tracker.update(row * t[1], rows[row % len(rows)])
        if row in (10_000, 999_999):
            sizes.append(int(Path("/proc/self/statm").read_text().split()[1]))
    assert np.isfinite(now.state).all()
    growth = (sizes[1] - sizes[0]) * resource.getpagesize() / 1e6
    yield "Growth of memory over a million rows (MB)", f"{growth:.1f}"


PARTS = {part.__name__: part for part in (velocity, modes, faults, cycles, speed, memory)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--models", type=Path)
    given, rows = parser.parse_args(), dict[str, list[str]]()
    warnings.filterwarnings("ignore", ".*far from the training data")
    for seed in given.seeds:
        case_of = cache(lambda name, seed=seed: Case(name, seed, given.models))
        for part in given.parts:
            for name, value in PARTS[part](case_of):
                rows.setdefault(name, []).append(value)
    header = ["", *(f"Seed {seed}" for seed in given.seeds)]
    print(markdown_table([header, *([name, *values] for name, values in rows.items())]))


if __name__ == "__main__":
    main()
