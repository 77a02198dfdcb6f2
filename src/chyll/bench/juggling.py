"""The juggling task's protocol: the training runs, the trials, and the exact dynamics."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import expm

from chyll.automaton.automaton import Automaton
from chyll.automaton.flow import Flow
from chyll.automaton.modes import Edge, Mode
from chyll.control.episodes import collect, episode
from chyll.control.mppi import MPPI
from chyll.control.plant import Plant, new_plant
from chyll.core.geometry import Guard
from chyll.core.maps import KernelMap, single
from chyll.core.simulator import FAR
from chyll.data.scaling import Scaling
from chyll.data.trajectory import Dataset, Trajectory
from chyll.systems import juggling as task
from chyll.wording import table

RUNS, RUN_STEPS = 1024, 60
TRIALS = range(10)  # the seeds of the starts; tuning uses others
HORIZON = 0.8

_DEEPEST = 0.02  # metres: the contact lasts 3 ms, and trials meet it at up to 6 m/s
_SETTLED = 3.0  # seconds
_ON_TARGET = 0.05  # metres


@dataclass(frozen=True)
class Scores:
    """By trial: the mean cost, that after 3 s, and the worst miss of a peak's height after 3 s.

    A miss is None if the ball had no peak. `milliseconds` are the median and the 99th percentile
    of a planning step.
    """

    costs: list[float]
    late_costs: list[float]
    peak_misses: list[float | None]
    successes: int
    milliseconds: tuple[float, float]

    def __str__(self) -> str:
        rows = [["Trial", "Cost", "After 3 s", "Worst peak (cm)"]]
        for k, row in enumerate(zip(self.costs, self.late_costs, self.peak_misses, strict=True)):
            miss = "none" if row[2] is None else f"{100 * row[2]:.1f}"
            rows.append([str(k + 1), f"{row[0]:.3f}", f"{row[1]:.2g}", miss])
        rows.append(["Mean", f"{np.mean(self.costs):.3f}", f"{np.mean(self.late_costs):.2g}"])
        median, slow = self.milliseconds
        return "\n".join(
            [
                table(rows),
                f"After 3 s, every peak was within 5 cm of {task.PEAK} m in {self.successes} of "
                f"{len(self.costs)} trials.",
                f"A planning step took {median:.1f} ms, and {slow:.1f} ms at the 99th percentile.",
            ]
        )


def training_runs(runs: int, seed: int) -> Dataset:
    data = collect(task.Juggling(wide=True), runs=runs, steps=RUN_STEPS, seed=seed)
    return replace(data, state_names=task.STATES, input_names=task.INPUTS)


def planner_for(model: Any) -> MPPI:
    """The one planner of every method: the task's cost, bounds and horizon, and the defaults."""
    return MPPI(
        model, task.cost, u_min=-task.FASTEST, u_max=task.FASTEST, horizon=HORIZON, dt=task.DT
    )


def run_trials(
    model: Any, seeds: Iterable[int] = TRIALS, steps: int = task.STEPS
) -> tuple[Scores, list[Trajectory]]:
    """With no model, the command stays at zero."""
    planner, env = None if model is None else planner_for(model), task.Juggling()
    seconds = []

    def policy(x: np.ndarray) -> np.ndarray:
        started = time.perf_counter()
        u = np.zeros(1) if planner is None else planner.command(x)
        seconds.append(time.perf_counter() - started)
        return u

    trials = []
    for seed in seeds:
        if planner:
            planner.reset()
        trials.append(episode(env, policy, steps, task.DT, seed))
    misses = [np.abs(peaks(run[round(_SETTLED / task.DT) :])[1] - task.PEAK) for run in trials]
    median, slow = 1000 * np.quantile(seconds, [0.5, 0.99])
    scores = Scores(
        costs=[float(task.cost(run.x[1:]).mean()) for run in trials],
        late_costs=[float(task.cost(run.x[run.t > _SETTLED]).mean()) for run in trials],
        peak_misses=[float(miss.max()) if len(miss) else None for miss in misses],
        successes=sum(bool(len(miss) and miss.max() <= _ON_TARGET) for miss in misses),
        milliseconds=(float(median), float(slow)),
    )
    return scores, trials


def peaks(run: Trajectory) -> tuple[np.ndarray, np.ndarray]:
    """The time and the height of the top of each flight, which falls between two samples."""
    height, velocity = run.x[:, 0], run.x[:, 1]
    rows = np.flatnonzero((velocity[:-1] > 0) & (velocity[1:] <= 0))
    rise = velocity[rows] / task.GRAVITY
    return run.t[rows] + rise, height[rows] + velocity[rows] * rise / 2


def exact_plant() -> Plant:
    """The task's equations, over (x_b, v_b, x_p, v_p, a, 1).

    MuJoCo's contact is linear too, and lasts half a swing of its spring. The reset follows it to
    its end, and then goes back by the free motion to the instant at which it began.
    """
    x_b, v_b, x_p, v_p, a, one = np.eye(6)
    ball, paddle = -task.GRAVITY * one, task.GAIN / task.PADDLE_MASS * (a - v_p)
    free = np.array([v_b, ball, v_p, paddle, 0 * one, 0 * one])
    gap = x_b - x_p - (task.BALL_RADIUS + task.PADDLE_THICKNESS / 2) * one
    parting = -task.STIFFNESS * gap - task.IMPEDANCE * (ball - paddle)
    shares = (task.PADDLE_MASS * v_b - task.BALL_MASS * v_p) / (task.PADDLE_MASS + task.BALL_MASS)
    contact, duration = free + np.outer(shares, parting), np.pi / np.sqrt(task.STIFFNESS)
    shift = expm(-free * duration) @ expm(contact * duration) - np.eye(6)

    def affine(*columns: np.ndarray) -> KernelMap:
        no_bumps = np.zeros((0, 5)), np.ones(5), np.zeros((0, len(columns)))
        return KernelMap(*map(single, (np.transpose(columns), *no_bumps)))

    guard = Guard(affine(-gap), single([_DEEPEST]))
    edge = Edge(0, 0, guard, affine(*shift[:4]), single(np.zeros((1, 5))))
    flow = Flow(single(free[:5].T), None, single([[-FAR] * 5, [FAR] * 5]))
    own_units = Scaling(np.zeros(4), np.ones(4), 1.0, np.zeros(1), np.ones(1))
    automaton = Automaton((Mode("flight", flow),), (edge,), (), single(task.DT / 2))
    return new_plant(automaton, own_units, task.DT)
