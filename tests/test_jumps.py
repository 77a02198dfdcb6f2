import numpy as np
import pytest
from numpy.testing import assert_allclose

import chyll
from chyll.data.marked import mark
from chyll.data.noise import noise_deviations
from chyll.systems.catalogue import random_runs, record


def steps_of(jumps):
    return {(run, row) for run, start, stop in jumps for row in range(start, stop)}


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(
    "name", ["ball", "torus", "klein", "walker", "bucket", "thermostat", "cistern", "pendulum"]
)
def test_finds_the_simulated_events(name, noise):
    rng = np.random.default_rng(3)
    runs = random_runs(name, rng, runs=12, steps=200)
    x = runs.x + noise * runs.x.std(axis=(0, 1)) * rng.standard_normal(runs.x.shape)
    truth = {(k, int(time / 0.01)) for k, times in enumerate(runs.events) for time in times}
    assert steps_of(chyll.find_jumps(x, t=runs.t)) == truth


def test_fast_smooth_phases_are_no_jumps():
    assert chyll.find_jumps(record("relaxation", runs=12, steps=200, seed=3)) == []
    # Noise hides how round their corners are, so these may pass for kinks, but not for steps.
    noisy = mark(record("relaxation", runs=12, steps=200, noise=0.01, seed=3).runs)
    assert not any(run.jump.any() for run in noisy.runs)


@pytest.mark.parametrize(("noise", "slack"), [(0, 0), (0.002, 1)])
def test_bounces_are_found_from_the_height_alone(noise, slack):
    rng = np.random.default_rng(4)
    runs = random_runs("ball", rng, runs=12, steps=200)
    heights = runs.x[..., :1] + noise * rng.standard_normal((12, 201, 1))
    found = [(run, start) for run, start, _ in chyll.find_jumps(heights, t=runs.t)]
    truth = [(k, int(time / 0.01)) for k, times in enumerate(runs.events) for time in times]
    inside = [[(k, row) for k, row in jumps if 8 < row < 192] for jumps in (found, truth)]
    assert_allclose(*inside, atol=slack)


def test_a_smeared_jump_is_one_and_glitches_are_none():
    t = np.arange(400) * 0.01
    x = np.c_[np.sin(t), np.cos(t) + np.clip((np.arange(400) - 100) / 6, 0, 1)]
    x += 0.002 * np.random.default_rng(0).standard_normal(x.shape)
    x[200, 0] += 3  # one wild sample
    x[300:305, 1] -= 2  # a sensor that is wrong for a while
    assert chyll.find_jumps(x, t=t) == [(0, 100, 106)]
    (run,) = mark([chyll.Trajectory(t, x)]).runs
    assert np.flatnonzero(run.broken).tolist() == [199, 200, *range(299, 305)]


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
