"""Simulate many runs of a hybrid system at once, locating each event inside its step."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

StateMap = Callable[[np.ndarray], np.ndarray]

EVENT_TOLERANCE = 1e-10  # seconds
MOST_EVENTS_PER_STEP = 200


@dataclass(frozen=True)
class System:
    """Each map takes states as columns, (n, runs). A run is reset when its guard turns positive."""

    state_names: tuple[str, ...]
    flow: StateMap
    guard: StateMap
    reset: StateMap
    starts: Callable[[np.random.Generator, int], np.ndarray]
    largest_step: float = 0.0025


@dataclass(frozen=True)
class Simulation:
    """States `x` (runs, T, n) at the times `t`, and each run's event times."""

    t: np.ndarray
    x: np.ndarray
    events: list[list[float]]


def uniform_starts(
    *ranges: tuple[float, float],
) -> Callable[[np.random.Generator, int], np.ndarray]:
    low, high = np.transpose(ranges)
    return lambda rng, runs: rng.uniform(low, high, (runs, len(ranges)))


def simulate(system: System, x0: np.ndarray, t: np.ndarray) -> Simulation:
    """The runs that start from the rows of `x0` at `t[0]`."""
    x = np.array(x0, dtype=float).T
    events: list[list[float]] = [[] for _ in x0]
    states = [x]
    for start, stop in pairwise(t):
        parts = max(1, int(np.ceil((stop - start) / system.largest_step - 1e-6)))
        step = (stop - start) / parts
        for part in range(parts):
            x = _advance(system, x, start + (part + 1) * step, step, events)
        states.append(x)
    return Simulation(t, np.transpose(states, (2, 0, 1)), events)


def _advance(
    system: System, x: np.ndarray, stop: float, step: float, events: list[list[float]]
) -> np.ndarray:
    result = np.empty_like(x)
    runs = np.arange(x.shape[1])
    left = np.full(len(runs), step)
    for _ in range(MOST_EVENTS_PER_STEP):
        end = rk4(system.flow, x, left)
        result[:, runs] = end
        crossed = system.guard(end) > 0
        if not crossed.any():
            return result
        runs, x, left = runs[crossed], x[:, crossed], left[crossed]
        used = _time_to_guard(system, x, left)
        x, left = system.reset(rk4(system.flow, x, used)), left - used
        for run, time in zip(runs, stop - left, strict=True):
            events[run].append(float(time))
    raise RuntimeError(f"More than {MOST_EVENTS_PER_STEP} events in the step that ends at {stop}.")


def _time_to_guard(system: System, x: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """Bisection, since a run that starts on the guard gives faster methods no bracket."""
    inside, width = np.zeros_like(limit), limit
    while width.max() > EVENT_TOLERANCE:
        width = width / 2
        beyond = system.guard(rk4(system.flow, x, inside + width)) > 0
        inside = np.where(beyond, inside, inside + width)
    return inside + width


def rk4(flow: StateMap, x: np.ndarray, h: np.ndarray | float) -> np.ndarray:
    k1 = flow(x)
    k2 = flow(x + h / 2 * k1)
    k3 = flow(x + h / 2 * k2)
    return x + h / 6 * (k1 + 2 * k2 + 2 * k3 + flow(x + h * k3))
