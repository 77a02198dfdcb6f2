"""Simulate a system with several modes and an input, one run at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from chyll.systems.simulator import EVENT_TOLERANCE, MOST_EVENTS_PER_STEP, rk4

Law = Callable[..., Sequence[float]]  # of the states, one by one, and then the input
Random = np.random.Generator


class Exit(NamedTuple):
    """Taken once `guard` is positive. Any `pin` is a state's position, and its new value."""

    target: str
    guard: Callable[..., float]
    pin: tuple[int, float] | None = None


@dataclass(frozen=True)
class Switched:
    """Only the states with `names` are recorded. Where those are too few, fits need `history`."""

    names: tuple[str, ...]
    step: float
    modes: dict[str, tuple[Law, list[Exit]]]
    start: Callable[[Random], tuple[str, Sequence[float]]]
    drive: Callable[[Random, int], np.ndarray] | None = None
    history: int | None = None


class Recording(NamedTuple):
    """For each run and row: the recorded states, any input, and the mode that led up to it."""

    t: np.ndarray
    x: np.ndarray
    u: np.ndarray | None
    modes: np.ndarray


def run_switched(system: Switched, rng: Random, runs: int, steps: int, dt: float) -> Recording:
    """The input keeps to its own clock, whatever `dt` is."""
    parts, t = max(1, int(np.ceil(dt / system.step - 1e-6))), np.arange(steps + 1) * dt
    ticks = (t / system.step + 1e-6).astype(int)
    x, u, modes = np.zeros((runs, len(t), len(system.names))), np.zeros((runs, len(t), 1)), []
    for run in range(runs):
        mode, start = system.start(rng)
        if system.drive:
            u[run, :, 0] = system.drive(rng, ticks[-1] + 1)[ticks]
        state = np.array(start, float)
        for row in range(len(t)):
            for _ in range(parts):
                held, span = u[run, max(row - 1, 0), 0], dt / parts if row else 0.0
                mode, state = _advance(system, mode, state, held, span)
            x[run, row] = state[: x.shape[2]]
            modes.append(mode)
    return Recording(t, x, u if system.drive else None, np.reshape(modes, x.shape[:2]))


def _advance(system: Switched, mode: str, x: np.ndarray, u: float, left: float) -> tuple:
    for _ in range(MOST_EVENTS_PER_STEP):
        law, exits = system.modes[mode]
        if not (due := _due(exits, x, u)):
            if not _due(exits, end := _flowed(law, x, u, left), u):
                return mode, end
            inside, width = 0.0, left
            while width > EVENT_TOLERANCE * system.step:
                width /= 2
                inside += 0 if _due(exits, _flowed(law, x, u, inside + width), u) else width
            x, left = _flowed(law, x, u, inside + width), max(left - inside - width, 0)
            due = _due(exits, x, u)
        if due:
            mode, x = due.target, x.copy()
            if due.pin:
                x[due.pin[0]] = due.pin[1]
    raise RuntimeError(f"More than {MOST_EVENTS_PER_STEP} switches in one step.")


def _due(exits: list[Exit], x: np.ndarray, u: float) -> Exit | None:
    return next((way for way in exits if way.guard(*x, u) > 0), None)


def _flowed(law: Law, x: np.ndarray, u: float, span: float) -> np.ndarray:
    return rk4(lambda x: np.array(law(*x, u)), x, span)
