from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose

from chyll.data.marked import mark
from chyll.data.samples import measure_scaling, to_samples
from chyll.data.trajectory import Trajectory
from chyll.model.observer import Past
from chyll.training.directing import fit_direct
from chyll.training.monitor import Monitor
from chyll.training.recipe import choose_recipe


def test_the_direct_route_follows_a_rotation_past_its_horizon():
    rng = np.random.default_rng(0)
    t = np.arange(400) * 0.01
    paths = rng.uniform(0.5, 1, (40, 1)) * np.exp(1j * (rng.uniform(0, 7, (40, 1)) + t))
    x = np.stack([paths.real, paths.imag], axis=-1)
    marked = mark([Trajectory(t[:101], run[:101]) for run in x])
    scaling = measure_scaling(marked)
    samples = to_samples(replace(marked, runs=marked.runs[5:]), scaling)
    recipe = choose_recipe("quick", 4000, 2)
    direct = fit_direct(samples, lambda past: past.x[:, -1], recipe, rng, Monitor())

    truth = scaling.to_standard(x[:5])
    past = Past(np.zeros((5, 1)), truth[:, :1], np.zeros((5, 0, 0)))
    path = direct.follow(truth[:, 0], past, np.full((5, 399), 0.01 / scaling.time_unit))
    assert_allclose(direct.horizon * scaling.time_unit, 1)
    assert_allclose(path, truth[:, 1:], atol=0.1)
    # Even from a start that it has never seen the like of, it goes on where it ended.
    around = direct.follow(
        truth[:1, 0] + 5, past.part(np.arange(1), 1), np.array([[direct.horizon - 1e-6, 2e-6]])
    )
    assert_allclose(around[0, 0], around[0, 1], atol=1e-3)
