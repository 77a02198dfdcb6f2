"""How well equations are found and fitted, and whether their errors are honest.

python benchmarks/equations.py drop|terms|coverage [FIRST_SEED]
python benchmarks/equations.py rigs FOLDER
"""

import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import sympy
from scipy.signal import lfilter

import chyll
from chyll.automaton.equations.public import system_of
from chyll.automaton.equations.system import Parameter
from chyll.bench.structures import STRUCTURES
from chyll.systems.catalogue import record

GRAVITY, RESTITUTION = 9.81, 0.85
HOPPER = {"g": 9.81, "k": 300, "c": 2, "leg": 0.5, "thrust": 6}
BUCK_VOLTAGE = "i / 47e-6 - v / 940e-6"
# For each system: the rates of each mode, and each guard on states with its reset.
TRUTHS = {
    "ball": ([["v", "-9.81"]], [["-h", "-0.9 * v"]]),
    "hopper": (
        [["v", "-9.81"], ["v", "140.19 - 300 * y - 2 * v"], ["v", "146.19 - 300 * y - 2 * v"]],
        [["0.5 - y"], ["v"], ["y - 0.5"]],
    ),
    "room": (
        [["(10 - temperature) / 3000"], ["(30 - temperature) / 1800"]],
        [["19 - temperature"], ["temperature - 22"]],
    ),
    "buck": (
        [
            ["(12 - v - 0.3 * i) / 1e-4", BUCK_VOLTAGE],
            ["(-0.5 - v - 0.3 * i) / 1e-4", BUCK_VOLTAGE],
            ["0", "-v / 940e-6"],
        ],
        [["-i", "0"]],
    ),
}
POSITIONER = """
    states = ["y", "v"]
    inputs = ["u"]
    parameters = { M = 95.11, Fv = 203.5, Fc = 20.39, offset = -3.16 }
    modes.moving = { y = "v", v = "(u - Fv * v - Fc * sign(v) - offset) / M" }
"""
# Torricelli's law, tanks that fill no further than their tops, part of the upper one's overflow
# caught by the lower, and a sensor with an offset. `more` is for flows that grow with the levels.
CASCADE = """
    states = ["y", "upper"]
    inputs = ["u"]
    constants = {{ brim = 10, step = 4 }}
    sensors = {{ y = "y + zero" }}
    [parameters]
    k1 = 0.05
    k2 = 0.05
    k3 = 0.05
    k4 = 0.05
    spill = 0.5
    top = 10
    zero = 1
    {guesses}
    [modes.flowing]
    upper = "min(k4 * u - k1 * sqrt(upper), (brim - upper) / step)"
    y = '''min((top - y) / step, k2 * sqrt(upper) - k3 * sqrt(y) {more}
        + spill * max(k4 * u - k1 * sqrt(upper) - (brim - upper) / step, 0))'''
"""
TORRICELLI = CASCADE.format(guesses="", more="")
EXTENDED = CASCADE.format(guesses="k5 = 0.005\nk6 = 0.005", more="+ k5 * upper - k6 * y")


def fitted(data, **options):
    return chyll.fit(data, **{"route": "automaton", "verbose": False} | options)


def off_by_two(text, rng):
    system = system_of(chyll.Automaton.parse(text))
    guesses = {
        k: Parameter(p.value * rng.choice([0.5, 2.0]).item()) for k, p in system.parameters.items()
    }
    return chyll.Automaton(replace(system, parameters=guesses))


def one_drop(seed):
    """The gravity and the restitution, or None if the equations have another form."""
    rng, t, h = np.random.default_rng(seed), np.arange(481) / 120, np.zeros(481)
    speed = np.sqrt(2 * GRAVITY * rng.uniform(1, 2))
    since = t + speed / GRAVITY
    while (since >= 0).any() and speed > 1e-3:
        h = np.maximum(h, speed * since - GRAVITY / 2 * since**2)
        since, speed = since - 2 * speed / GRAVITY, speed * RESTITUTION
    found = fitted(h[:, None] + rng.normal(0, 1e-3, (481, 1)), t=t, history=10).automaton
    right = list(found.parameters) == ["a1", "b1"] and len(found.states) == 2
    return list(found.parameters.values()) if right else None


def drop(first):
    results = [one_drop(seed) for seed in range(first, first + 100)]
    values, errors = np.transpose([own for own in results if own], (2, 0, 1))
    misses = np.abs(values - [GRAVITY, RESTITUTION])
    print(f"One drop: {len(values)} of {len(results)} give the true terms and no others")
    print("  seeds that do not:", [first + k for k, own in enumerate(results) if not own])
    print("  largest relative error of g, e:", (misses / [GRAVITY, RESTITUTION]).max(axis=0))
    print("  within two errors:", np.sum(misses < 2 * errors, axis=0))


def apart(found, true):
    """The largest relative error of a coefficient. It is infinite if the terms differ."""
    if len(found) != len(true):
        return np.inf
    worst = 0.0
    for one, other in zip(found, true, strict=True):
        one, other = (sympy.expand(own).as_coefficients_dict() for own in (one, sympy.S(other)))
        one, other = ({k: v for k, v in own.items() if v} for own in (one, other))
        if set(one) != set(other):
            return np.inf
        worst = max([worst, *(abs(float(one[k] / other[k]) - 1) for k in one)])
    return worst


def terms(first):
    for name, (flows, jumps) in TRUTHS.items():
        for seed in range(first, first + 3):
            data = record(name, runs=20, steps=500, noise=0.01, seed=seed)
            found = fitted(data, history=10 if name == "room" else None, seed=seed).automaton
            modes = [list(rates.values()) for rates in found.modes.values()]
            edges = [
                [edge.guard.gts - edge.guard.lts, *edge.reset.values()]
                for edge in found.edges
                if not {str(symbol) for symbol in edge.guard.free_symbols} <= {*found.inputs}
            ]
            worst = max(
                min(apart(own, true) for own in mine) if len(mine) == len(truths) else np.inf
                for mine, truths in ((modes, flows), (edges, jumps))
                for true in truths
            )
            print(f"{name}, seed {seed}: largest error of a coefficient {worst:.2%}", flush=True)


def coverage(first):
    """The hopper's equations, from guesses off by two, on four runs with 1% noise."""
    for lingering in (0, 0.9):
        hits = []
        for seed in range(first, first + 100):
            rng, clean = np.random.default_rng(seed), record("hopper", runs=4, steps=400, seed=seed)
            x = np.array([run.x for run in clean])
            noise = lfilter([1], [1, -lingering], rng.standard_normal(x.shape), axis=1)
            x = x + 0.01 * x.std(axis=(0, 1)) * noise * np.sqrt(1 - lingering**2)
            data = replace(clean, runs=tuple(chyll.Trajectory(clean[0].t, own) for own in x))
            found = fitted(data, structure=off_by_two(STRUCTURES["hopper"], rng)).automaton
            hits.append(
                [abs(p.value - HOPPER[k]) < 2 * p.error for k, p in found.parameters.items()]
            )
        shares = dict(zip(HOPPER, np.sum(hits, axis=0).tolist(), strict=True))
        print(f"Noise that lingers by {lingering}: of 100, within two errors {shares}", flush=True)


def rigs(folder):
    for name, text, known in (
        ("positioner", POSITIONER, 20),
        ("cascade", TORRICELLI, 50),
        ("cascade", EXTENDED, 50),
    ):
        train, (test,) = (
            chyll.read(Path(folder) / f"{name}_{part}.csv", inputs=["u"])
            for part in ("train", "test")
        )
        for seed in range(3):
            guess = off_by_two(text, np.random.default_rng(seed))
            model = fitted(train, structure=guess, history=known, seed=seed)
            path = model.forecast(test[:known], test.t[known - 1 :], test.u[known - 1 :])
            rmse = np.sqrt(np.mean((path[1:] - test.x[known:]) ** 2))
            values = {k: f"{p.value:.4g}" for k, p in model.automaton.parameters.items()}
            print(f"{name}, seed {seed}: RMSE {rmse:.3g}, {values}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table, *rest = sys.argv[1:]
    if table == "rigs":
        rigs(*rest)
    else:
        {"drop": drop, "terms": terms, "coverage": coverage}[table](int(rest[0]) if rest else 0)
