"""Systems that each pose a difficulty which the benchmark systems lack."""

import numpy as np

from chyll.systems.simulator import System, uniform_starts


def _thermostat_starts(rng: np.random.Generator, runs: int) -> np.ndarray:
    return np.c_[rng.uniform(19, 21, runs), rng.uniform(8, 14, runs), rng.integers(2, size=runs)]


# A mode column of 0 and 1, with two guards that lead back and forth.
THERMOSTAT = System(
    state_names=("room", "wall", "heating"),
    flow=lambda x: np.array(
        [0.5 * (x[1] - x[0]) + 14 * x[2], 0.2 * (x[0] + 2 - 2 * x[1]), np.zeros_like(x[2])]
    ),
    guard=lambda x: np.where(x[2] > 0.5, x[0] - 21, 19 - x[0]),
    reset=lambda x: np.array([x[0], x[1], 1 - x[2]]),
    starts=_thermostat_starts,
    largest_step=0.01,
)

# Izhikevich's neuron, slowed down: it creeps, spikes within a few samples, and is reset to a
# voltage that other runs pass through.
NEURON = System(
    state_names=("voltage", "recovery"),
    flow=lambda x: (
        15 * np.array([0.04 * x[0] ** 2 + 5 * x[0] + 155 - x[1], 0.1 * (0.2 * x[0] - x[1])])
    ),
    guard=lambda x: x[0] - 30,
    reset=lambda x: np.array([np.full_like(x[0], -60.0), x[1] + 6]),
    starts=uniform_starts((-75, -50), (-14, 0)),
    largest_step=0.001,
)


def _flush_starts(rng: np.random.Generator, runs: int) -> np.ndarray:
    return np.c_[rng.uniform(0.1, 1, runs), rng.random(runs) < 0.1]


# A cistern that fills in about a second and drains in seven samples.
CISTERN = System(
    state_names=("level", "draining"),
    flow=lambda x: np.array(
        [np.where(x[1] > 0.5, -20 * np.sqrt(np.abs(x[0])), 1.6 - x[0]), np.zeros_like(x[1])]
    ),
    guard=lambda x: np.where(x[1] > 0.5, 0.1 - x[0], x[0] - 1),
    reset=lambda x: np.array([x[0], 1 - x[1]]),
    starts=_flush_starts,
    largest_step=0.001,
)

# A nonlinear flow, and a wall whose restitution falls with the speed of the impact.
PENDULUM = System(
    state_names=("angle", "rate"),
    flow=lambda x: np.array([x[1], -20 * np.sin(x[0]) - 0.02 * x[1] * np.abs(x[1])]),
    guard=lambda x: -0.3 - x[0],
    reset=lambda x: np.array([np.full_like(x[0], -0.3), -x[1] / (1 + 0.03 * np.abs(x[1]))]),
    starts=uniform_starts((0.3, 2.2), (-2, 2)),
)


def _reflect(x: np.ndarray) -> np.ndarray:
    normal = x[:2] / np.hypot(*x[:2])
    return np.concatenate([normal, x[2:] - 1.9 * (x[2:] * normal).sum(axis=0) * normal])


# A curved guard, and a reset that depends on where it is hit.
BILLIARD = System(
    state_names=("x", "y", "vx", "vy"),
    flow=lambda x: np.concatenate([x[2:], np.zeros_like(x[2:])]),
    guard=lambda x: np.hypot(*x[:2]) - 1,
    reset=_reflect,
    starts=uniform_starts((-0.6, 0.6), (-0.6, 0.6), (-2, 2), (-2, 2)),
    largest_step=0.01,
)

# Van der Pol's relaxation oscillator: phases fast enough to pass for jumps, but none at all.
RELAXATION = System(
    state_names=("x", "y"),
    flow=lambda x: np.array([25 * (x[0] - x[0] ** 3 / 3 - x[1]), 2 * x[0]]),
    guard=lambda x: np.full_like(x[0], -1.0),
    reset=lambda x: x,
    starts=uniform_starts((-2, 2), (-1, 1)),
)
