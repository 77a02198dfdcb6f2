"""The simulated systems by name, and recordings made from them."""

import numpy as np

from chyll.data.trajectory import Dataset, Trajectory
from chyll.errors import InputError
from chyll.systems import planar, varied, walker
from chyll.systems.modal import MODAL
from chyll.systems.simulator import Simulation, simulate
from chyll.systems.switched import Recording, run_switched

_LONGEST = 10_000  # seconds
_MOST_ROWS = 50_000_000
_MOST_SWITCHED_STEPS = 5_000_000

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
        raise InputError(f"There is no system {name!r}. Choose from {', '.join(SYSTEMS | MODAL)}.")
    if not (0 < dt * steps <= _LONGEST and runs * steps <= _MOST_ROWS):
        raise InputError(
            f"{runs} runs of {steps} steps of {dt} s cannot be simulated. Keep the step positive, "
            f"a run within {_LONGEST} s, and all runs within {_MOST_ROWS} rows."
        )
    system = SYSTEMS[name]
    return simulate(system, system.starts(rng, runs), np.arange(steps + 1) * dt)


def switched_runs(
    name: str, rng: np.random.Generator, *, runs: int, steps: int, dt: float | None = None
) -> Recording:
    """As `random_runs`, of a system with modes. Each has a usual step of its own."""
    system = MODAL[name]
    dt = system.step if dt is None else dt
    if not (dt > 0 and 0 < runs * steps * max(dt / system.step, 1) <= _MOST_SWITCHED_STEPS):
        raise InputError(
            f"{runs} runs of {steps} steps of {dt} s cannot be simulated. Keep the step positive, "
            f"and all runs within {_MOST_SWITCHED_STEPS} of this system's steps of {system.step} s."
        )
    return run_switched(system, rng, runs, steps, dt)


def record(
    name: str, *, runs: int, steps: int, dt: float | None = None, noise: float = 0.0, seed: int = 0
) -> Dataset:
    """What a sensor would give: `noise` is Gaussian, as a share of each column's deviation."""
    if not 0 <= noise < np.inf:
        raise InputError(f"The noise {noise} is not a share from 0 up. For 1%, give 0.01.")
    rng = np.random.default_rng(seed)
    if name in MODAL:
        t, x, u, _ = switched_runs(name, rng, runs=runs, steps=steps, dt=dt)
        names = MODAL[name].names
    else:
        truth = random_runs(name, rng, runs=runs, steps=steps, dt=0.01 if dt is None else dt)
        t, x, u, names = truth.t, truth.x, None, SYSTEMS[name].state_names
    x = x + noise * x.std(axis=(0, 1)) * rng.standard_normal(x.shape)
    made = (Trajectory(t, own, None if u is None else u[k]) for k, own in enumerate(x))
    return Dataset(tuple(made), list(names), [] if u is None else ["u"])
