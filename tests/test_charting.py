"""Learning flows, guards and resets on systems of different kinds."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_chart import FLOOR, affine_map, flow

from chyll.data.marked import mark
from chyll.data.samples import measure_scaling, to_samples
from chyll.data.scaling import Scaling
from chyll.model.chart import Chart
from chyll.model.maps import single
from chyll.systems.catalogue import record
from chyll.training.charting import best_chart
from chyll.training.guard import fit_guard
from chyll.training.monitor import Monitor
from chyll.training.polishing import polished
from chyll.training.recipe import choose_recipe
from chyll.training.regression import fit_map


@pytest.mark.parametrize(
    ("name", "noise", "seams", "limit"),
    [
        ("klein", 0, 2, 0.005),
        ("bucket", 0, 1, 0.005),
        ("thermostat", 0, 2, 0.005),
        ("pendulum", 0, 1, 0.005),
        ("relaxation", 0, 0, 0.005),
        ("billiard", 0, 1, 0.05),
        ("ball", 0.01, 1, 0.02),
    ],
)
def test_learns_each_kind_of_jump(name, noise, seams, limit):
    marked = mark(record(name, runs=200, steps=200, noise=noise, seed=11).runs)
    scaling = measure_scaling(marked)
    parts = (replace(marked, runs=runs) for runs in (marked.runs[20:], marked.runs[:20]))
    samples, held_out = (to_samples(part, scaling) for part in parts)
    recipe = choose_recipe("quick", len(samples.x), samples.x.shape[1])
    charted = best_chart(samples, held_out, recipe, np.random.default_rng(0), Monitor())

    test = scaling.to_standard(np.array([r.x for r in record(name, runs=64, steps=200, seed=12)]))
    steps = np.full((64, 200), 0.01 / scaling.time_unit)
    path = charted.follow(test[:, 0], steps, np.zeros((64, 200, 0)))
    assert len(charted.chart.seams) == seams
    assert np.mean((path - test[:, 1:]) ** 2) < limit
    for column in samples.modes:
        assert len(np.unique(path[..., column])) == 2


def test_a_guard_is_placed_far_finer_than_a_step_and_ignores_other_columns():
    rng = np.random.default_rng(0)
    before = np.c_[1 - rng.uniform(0, 0.1, 500), rng.standard_normal((500, 2))]
    elsewhere = np.c_[rng.uniform(-1, 0.9, 2000), rng.standard_normal((2000, 2))]
    guard = fit_guard(before, before + np.array([0.1, 0, 0]), elsewhere)
    depth = guard(single([[0.999, 50, -50], [1.001, -50, 50]]))
    assert depth[0, 0] < 0 < depth[1, 0]


@pytest.mark.parametrize("truth", [lambda x: 2 * x[:, ::-1] + 1, lambda x: np.sin(2 * x) + 2])
def test_a_reset_is_fitted_despite_stray_examples(truth):
    rng = np.random.default_rng(0)
    x, probe = rng.uniform(-1, 1, (400, 2)), rng.uniform(-0.9, 0.9, (50, 2))
    y = truth(x)
    y[:8] += 3
    assert_allclose(fit_map(x, y)(single(probe)), truth(probe), atol=2e-3)


def test_polishing_recovers_the_restitution_from_noisy_bounces():
    marked = mark(record("ball", runs=60, steps=100, noise=0.01, seed=2).runs)
    scaling = Scaling(np.zeros(2), np.ones(2), 1.0)
    training, held_out = (
        to_samples(replace(marked, runs=runs), scaling)
        for runs in (marked.runs[:50], marked.runs[50:])
    )
    wrong = replace(FLOOR, shift=affine_map([0, 0], [0, -1.89], [0, 0]))
    chart = Chart(flow([0, 0], [1, 0], [0, -9.78]), (wrong,), ())
    chart = polished(chart, 0.01, training, held_out, 1.0, np.random.default_rng(0))
    assert_allclose(chart.flow.linear, [[0, 0], [1, 0], [0, -9.81]], atol=0.006)
    assert chart.flow.linear[0, 1] == 0
    assert chart.seams[0].shift.linear[1, 1] == pytest.approx(-1.9, abs=1e-3)
