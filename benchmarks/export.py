"""How closely the exported C and ONNX files follow `predict`.

Usage: python benchmarks/export.py [MODEL ...]
Besides any models without history that are given, it fits simulated systems at the quick effort.
"""

import ctypes
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnxruntime

import chyll
from chyll.bench.trial import by_latent
from chyll.core.simulator import follow_events
from chyll.model.export.c.source import to_c
from chyll.model.export.interface import to_onnx
from chyll.model.model import Model, parts_of
from chyll.systems.catalogue import record
from chyll.wording import markdown_table

RUNS, STEPS, HELD = 100, 500, 10
SYSTEMS = ("ball", "torus", "klein", "bucket", "thermostat", "walker")
WITH_MODES = ("hopper", "buck")


def exported_path(model: Model, x0: np.ndarray, t: np.ndarray, u: np.ndarray | None) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString(), options)
    feed, path = {"x": x0}, [x0]
    for row, dt in enumerate(np.diff(t)):
        held = {} if u is None else {"u": u[:, row]}
        x, feed["z"] = session.run(None, feed | held | {"dt": np.array([dt])})
        path.append(x)
    return np.stack(path, axis=1)


def compiled_path(model: Model, x0: np.ndarray, t: np.ndarray, u: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "m.c").write_text(to_c(model, "m"), encoding="utf-8")
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", "m.c", "-o", "m.so", "-lm"], cwd=folder, check=True
        )
        library = ctypes.CDLL(f"{folder}/m.so")
    path, state = np.repeat(x0[:, None], len(t), axis=1), np.zeros(4096).ctypes
    for rows, inputs in zip(path, u, strict=True):
        library.chyll_m_init(state, rows[0].ctypes)
        for row, dt, held in zip(rows[1:], np.diff(t), inputs, strict=True):
            library.chyll_m_step(state, ctypes.c_double(dt), held.ctypes)
            library.chyll_m_read(state, row.ctypes)
    return path


def away_from_jumps(model: Model, path: np.ndarray, dt: float, u: np.ndarray) -> np.ndarray:
    """For each row, whether no jump, however small, lies within two rows of it."""
    predictor, jumps = parts_of(model).predictor, np.zeros((RUNS, STEPS), bool)
    if model.route == "latent":
        for run, start, stop in chyll.find_jumps(path, t=dt):
            jumps[run, start:stop] = True
    elif model.route == "automaton":
        step, starts = dt / predictor.scaling.time_unit, predictor.scaling.to_standard(path[:, 0])
        drive = np.full(jumps.shape, step), predictor.inputs(u)
        for own, events in zip(
            jumps, follow_events(predictor.dynamics, starts, *drive), strict=True
        ):
            own[np.minimum(events.time // step, STEPS - 1).astype(int)] = True
    padded = np.pad(jumps, ((0, 0), (2, 2)))
    return ~np.lib.stride_tricks.sliding_window_view(padded, 4, axis=1).any(axis=2)


def measure(name: str, model: Model) -> list[str]:
    """From training states, under training inputs that are held for a few steps."""
    rng, scaling, size = (
        np.random.default_rng(0),
        parts_of(model).predictor.scaling,
        len(model.state_names),
    )
    x0 = scaling.to_user(rng.choice(parts_of(model).memory.x, RUNS)[:, :size])
    standard = rng.choice(parts_of(model).memory.x, (RUNS, STEPS // HELD))[..., size:].repeat(
        HELD, axis=1
    )
    inputs = standard * scaling.input_deviation + scaling.input_mean
    dt, u = parts_of(model).settings["sample_step"], inputs if model.input_names else None
    t = np.arange(STEPS + 1) * dt
    path = model.predict(x0, t, u)
    away = away_from_jumps(model, path, dt, inputs)

    def misses(other: np.ndarray) -> np.ndarray:
        apart = parts_of(model).predictor.angles.shortest(other - path) / scaling.deviation
        return np.abs(apart).max(axis=2) * away

    both = misses(compiled_path(model, x0, t, inputs)), misses(exported_path(model, x0, t, u))
    own = misses(model.predict(x0 + 1e-7 * scaling.deviation, t, u))
    parts = [*(miss[:, :rows] for miss in both for rows in (101, None)), own]
    return [name, model.route, *(f"{values.max():.1e}" for values in parts)]


def main() -> None:
    warnings.filterwarnings("ignore", ".*far (from|outside)")
    rows = [["Model", "Route", "C, 100 steps", "500", "ONNX, 100 steps", "500", "`predict` itself"]]
    for name in WITH_MODES:
        data = record(name, runs=20, steps=500, noise=0.01)
        rows.append(measure(name, chyll.fit(data, route="automaton", verbose=False)))
    for name in SYSTEMS:
        data, route = (
            record(name, runs=800, steps=200),
            "auto" if name in SYSTEMS[:2] else "automaton",
        )
        model = chyll.fit(data, route=route, effort="quick", verbose=False)
        rows.append(measure(name, model))
        if name in SYSTEMS[:2]:
            rows.append(measure(name, by_latent(model)))
    rows += [measure(Path(file).stem, chyll.load(file)) for file in sys.argv[1:]]
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
