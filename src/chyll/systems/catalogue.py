"""The simulated systems by name, and recordings made from them."""

import numpy as np

from chyll.data.trajectory import Dataset, Trajectory
from chyll.errors import InputError
from chyll.systems import planar, varied, walker
from chyll.systems.simulator import Simulation, simulate

_LONGEST = 10_000  # seconds
_MOST_ROWS = 50_000_000

SYSTEMS = {
    "ball": planar.BALL,
    "torus": planar.TORUS,
    "klein": planar.KLEIN,
    "cylinder": planar.CYLINDER,
    "walker": walker.WALKER,
    "bucket": planar.BUCKET,
    "thermostat": varied.THERMOSTAT,
    "neuron": varied.NEURON,
    "cistern": varied.CISTERN,
    "pendulum": varied.PENDULUM,
    "billiard": varied.BILLIARD,
    "relaxation": varied.RELAXATION,
}


def random_runs(
    name: str, rng: np.random.Generator, *, runs: int, steps: int, dt: float = 0.01
) -> Simulation:
    """Runs of `steps + 1` samples from the system's own range of starts."""
    if name not in SYSTEMS:
        raise InputError(f"There is no system {name!r}. Choose from {', '.join(SYSTEMS)}.")
    if not (0 < dt * steps <= _LONGEST and runs * steps <= _MOST_ROWS):
        raise InputError(
            f"{runs} runs of {steps} steps of {dt} s cannot be simulated. Keep the step positive, "
            f"a run within {_LONGEST} s, and all runs within {_MOST_ROWS} rows."
        )
    system = SYSTEMS[name]
    return simulate(system, system.starts(rng, runs), np.arange(steps + 1) * dt)


def record(
    name: str, *, runs: int, steps: int, dt: float = 0.01, noise: float = 0.0, seed: int = 0
) -> Dataset:
    """What a sensor would give: `noise` is Gaussian, as a share of each column's deviation."""
    if not 0 <= noise < np.inf:
        raise InputError(f"The noise {noise} is not a share from 0 up. For 1%, give 0.01.")
    rng = np.random.default_rng(seed)
    truth = random_runs(name, rng, runs=runs, steps=steps, dt=dt)
    x = truth.x + noise * truth.x.std(axis=(0, 1)) * rng.standard_normal(truth.x.shape)
    return Dataset(
        tuple(Trajectory(truth.t, run) for run in x), list(SYSTEMS[name].state_names), []
    )
