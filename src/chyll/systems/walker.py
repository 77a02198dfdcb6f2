"""The three-link walker of Westervelt et al., with mirrored legs and a leaning torso.

The state is (a, b, c, a', b', c'): stance leg, swing leg and torso, from the vertical.
"""

import numpy as np

from chyll.systems.simulator import System, simulate

GRAVITY = 9.8
TOTAL_MASS = 35.0
MOMENTS = np.array([[32.5], [-2.5], [5.0]])  # first mass moment of each link, kg m
LEAN = np.pi / 6
STEP_ANGLE = np.pi / 8
CYCLE_PERIOD = 0.832898
CYCLE_START = np.array([-0.392566, 0.392699, 0.524007, 0.935788, -0.274537, 2.026191])
START_SPREAD = np.array([0.05, 0.05, 0.05, 0.1, 0.2, 0.2])


def _mass_matrix(q: np.ndarray) -> np.ndarray:
    a, b, c = q
    mass = np.tile(np.diag([31.25, 1.25, 2.5]), (len(a), 1, 1))
    mass[:, 0, 1] = mass[:, 1, 0] = -2.5 * np.cos(a - b)
    mass[:, 0, 2] = mass[:, 2, 0] = 5 * np.cos(a - c)
    return mass


def _swing(x: np.ndarray) -> np.ndarray:
    a, b, c, da, db, dc = x
    bias = (
        2.5 * np.sin(a - b) * (da**2 - db**2)
        + 5 * np.sin(a - c) * (dc**2 - da**2)
        - GRAVITY * (MOMENTS * np.sin(x[:3])).sum(axis=0)
    )
    s1, s2, s3 = _mass_matrix(x[:3]).sum(axis=1).T
    mirror = -100 * (a + b) - 20 * (da + db)
    torso = -100 * (c - LEAN) - 20 * dc
    stance = -(bias + s2 * mirror + s3 * torso) / (s1 - s2)
    return np.array([da, db, dc, stance, mirror - stance, torso])


def _impact(x: np.ndarray) -> np.ndarray:
    """Plastic and without slip: M v - J^T L = M v_before and J v = 0. The legs then swap names."""
    q, runs = x[:3], x.shape[1]
    links = np.stack([np.cos(q), -np.sin(q)]).transpose(2, 0, 1)
    equations = np.zeros((runs, 7, 7))
    equations[:, :3, :3] = _mass_matrix(q)
    equations[:, 3:5, :3] = links * MOMENTS.T
    equations[:, :3, 3:5] = equations[:, 3:5, :3].mT
    equations[:, 3:5, 3:5] = TOTAL_MASS * np.eye(2)
    equations[:, 5:, :3] = links * [1, -1, 0]
    equations[:, 5:, 3:5] = np.eye(2)
    equations[:, :5, 5:] = -equations[:, 5:, :5].mT
    momentum = np.zeros((runs, 7, 1))
    momentum[:, :5] = equations[:, :5, :3] @ x[3:].T[..., None]
    rates = np.linalg.solve(equations, momentum)[:, :3, 0].T
    return np.concatenate([q[[1, 0, 2]], rates[[1, 0, 2]]])


def _starts(rng: np.random.Generator, runs: int) -> np.ndarray:
    phases = rng.uniform(0, 0.9 * CYCLE_PERIOD, runs)
    order = np.argsort(phases)
    on_cycle = np.empty((runs, 6))
    on_cycle[order] = simulate(WALKER, CYCLE_START[None], np.r_[0, phases[order]]).x[0, 1:]
    return on_cycle + rng.uniform(-START_SPREAD, START_SPREAD, (runs, 6))


WALKER = System(
    state_names=("stance", "swing", "torso", "stance_rate", "swing_rate", "torso_rate"),
    flow=_swing,
    guard=lambda x: x[0] - STEP_ANGLE,
    reset=_impact,
    starts=_starts,
)
