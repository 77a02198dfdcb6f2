import numpy as np
import pytest
from numpy.testing import assert_allclose

import chyll
from chyll.data.noise import noise_deviations
from chyll.systems.catalogue import random_runs


def steps_of(jumps):
    return {(run, row) for run, start, stop in jumps for row in range(start, stop)}


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(
    "name", ["ball", "torus", "klein", "walker", "bucket", "thermostat", "pendulum", "relaxation"]
)
def test_finds_the_simulated_events(name, noise):
    rng = np.random.default_rng(3)
    runs = random_runs(name, rng, runs=12, steps=200)
    x = runs.x + noise * runs.x.std(axis=(0, 1)) * rng.standard_normal(runs.x.shape)
    truth = {(k, int(time / 0.01)) for k, times in enumerate(runs.events) for time in times}
    assert steps_of(chyll.find_jumps(x, t=runs.t)) == truth


def test_units_and_uneven_sampling_change_nothing():
    t = np.cumsum(np.random.default_rng(0).uniform(0.005, 0.02, 400))
    x = np.c_[t % 1, np.sin(3 * t)]
    expected = [(0, row, row + 1) for row in np.flatnonzero(np.diff(t // 1))]
    assert chyll.find_jumps(x, t=t) == expected
    assert chyll.find_jumps(x * [1e-6, 1e9], t=1e3 * t + 1e9) == expected


def test_adjacent_steps_are_one_jump():
    x = np.arange(60) * 0.01
    x[30:] -= 1
    x[31:] -= 1
    assert chyll.find_jumps(x, t=0.01) == [(0, 29, 31)]


def test_gaps_rounding_and_constants_are_no_jumps():
    t = np.delete(np.arange(2000) * 0.001, slice(700, 1200))
    assert chyll.find_jumps(np.c_[np.round(np.sin(3 * t), 2), np.full(len(t), 0.1)], t=t) == []


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5])
def test_very_short_runs(rows):
    assert chyll.find_jumps(np.arange(rows), t=1) == []


def test_noise_is_measured_despite_motion_jumps_and_uneven_steps():
    rng = np.random.default_rng(0)
    t = np.cumsum(rng.uniform(0.002, 0.02, 5000))
    x = np.c_[t % 1, np.sin(5 * t)] + [0.01, 0.001] * rng.standard_normal((5000, 2))
    assert_allclose(noise_deviations([chyll.Trajectory(t, x)]), [0.01, 0.001], rtol=0.1)
