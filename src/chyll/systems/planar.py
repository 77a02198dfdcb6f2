"""The benchmark systems with two states."""

import numpy as np

from chyll.systems.simulator import System, uniform_starts

GRAVITY = 9.81
RESTITUTION = 0.9
# Infinitely many bounces fit into a finite time. One slower than this (50 nm high) is the last.
REST_SPEED = 1e-3


def _fall(x: np.ndarray) -> np.ndarray:
    h, v = x
    return np.array([v, np.where((h == 0) & (v == 0), 0.0, -GRAVITY)])


def _bounce(x: np.ndarray) -> np.ndarray:
    v = -RESTITUTION * x[1]
    return np.array([np.zeros_like(v), np.where(v < REST_SPEED, 0.0, v)])


BALL = System(
    state_names=("h", "v"),
    flow=_fall,
    guard=lambda x: -x[0],
    reset=_bounce,
    starts=uniform_starts((0.2, 2), (-3, 3)),
    largest_step=0.01,  # RK4 is exact on a parabola
)


def _glued_square(twisted: bool) -> System:
    def reset(x: np.ndarray) -> np.ndarray:
        a, b = x
        zero = np.zeros_like(a)
        return np.where(a >= b, [zero, b], [1 - a if twisted else a, zero])

    return System(
        state_names=("x1", "x2"),
        flow=lambda x: np.ones_like(x) * [[1], [np.sqrt(5) - 1]],
        guard=lambda x: x.max(axis=0) - 1,
        reset=reset,
        starts=uniform_starts((0, 1), (0, 1)),
        largest_step=0.01,
    )


TORUS = _glued_square(twisted=False)
KLEIN = _glued_square(twisted=True)

# Only the phase wraps. Its rate relaxes towards one turn a second.
CYLINDER = System(
    state_names=("phase", "rate"),
    flow=lambda x: np.array([x[1], 0.5 * (1 - x[1])]),
    guard=lambda x: x[0] - 1,
    reset=lambda x: np.array([np.zeros_like(x[0]), x[1]]),
    starts=uniform_starts((0, 1), (0.5, 2)),
    largest_step=0.01,
)

BUCKET = System(
    state_names=("l", "q"),
    flow=lambda x: np.array([x[1], 0.5 * (1 - x[1])]),
    guard=lambda x: x[0] - 1,
    reset=lambda x: np.array([np.full_like(x[0], 0.4), 0.8 * x[1]]),
    starts=uniform_starts((0, 1), (0.5, 2)),
    largest_step=0.01,
)
