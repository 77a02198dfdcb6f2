"""The Kalman filter, against weighted least squares and against a simulated ball."""

import numpy as np
from numpy.testing import assert_allclose
from parts import automaton, bouncing, flow
from scipy.linalg import expm

from chyll.core.batching import in_batches
from chyll.core.filter import Sensor, kalman
from chyll.core.maps import single
from chyll.systems.planar import BALL
from chyll.systems.simulator import simulate


def estimates(dynamics, noise, doubt, guesses, readings, t):
    sensor = Sensor(dynamics, *map(single, ([noise**2], doubt, 0.0)))
    dt = np.tile(np.diff(t), (len(guesses), 1))
    return in_batches(kalman, sensor, guesses, readings, dt, np.zeros((*dt.shape, 0)))


def test_on_a_linear_system_it_is_the_best_fit_to_all_the_readings():
    matrix, rng = np.array([[0, 1], [-4, -0.3]]), np.random.default_rng(0)
    t, guess, doubt = np.cumsum(np.r_[0, rng.uniform(0, 0.06, 30)]), np.array([0.8, 0.3]), [0.04, 1]
    t[12] = t[11]  # a reading that is skipped
    effects = np.array([expm(matrix * time)[0] for time in t[1:]])
    readings, used = effects @ [1, 0] + rng.normal(0, 0.1, 30), np.diff(t) > 0
    rows = np.vstack([effects[used] / 0.1, np.diag(1 / np.sqrt(doubt))])
    start = np.linalg.lstsq(rows, np.r_[readings[used] / 0.1, guess / np.sqrt(doubt)])[0]

    spring = automaton([flow(*matrix.T, [0, 0])])
    (state,) = estimates(spring, 0.1, doubt, guess[None], readings[None, :, None], t)
    assert_allclose(state, expm(matrix * t[-1]) @ start, atol=1e-4)


def test_it_carries_what_it_knows_across_a_bounce():
    rng, t = np.random.default_rng(0), np.arange(51) * 0.01
    x0 = np.c_[rng.uniform(0.97, 1.05, 64), np.zeros(64)]  # they land 4 to 6 samples from the end
    truth = simulate(BALL, x0, t).x
    readings = truth[:, 1:, :1] + rng.normal(0, 0.01, (64, 50, 1))
    miss = (
        estimates(bouncing(), 0.01, [0.01, 1], np.add(x0, [0.05, 0.5]), readings, t) - truth[:, -1]
    )
    # A line through the readings since the bounce would miss the velocity by 0.3.
    assert (truth[:, -1, 1] > 3).all() and np.sqrt(np.mean(miss[:, 1] ** 2)) < 0.03
