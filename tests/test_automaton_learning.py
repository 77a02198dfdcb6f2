"""Learning flows, guards and resets on systems of different kinds."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from parts import bouncing

from chyll import Trajectory
from chyll.automaton.learning.flows import affine_flow, curved_flow, with_less_drift
from chyll.automaton.learning.guards import fit_guard
from chyll.automaton.learning.polish import polished
from chyll.automaton.learning.regression import fit_map
from chyll.automaton.learning.replay import outdoes
from chyll.automaton.learning.segments import LONG, cut_segments
from chyll.automaton.learning.stepping import flow_for
from chyll.automaton.learning.steps import candidate_flows, learn_automaton
from chyll.core.maps import rk4, single
from chyll.core.simulator import follow
from chyll.core.training.effort import choose_effort
from chyll.core.training.monitor import Monitor
from chyll.data.marked import mark
from chyll.data.samples import measure_scaling, to_samples
from chyll.data.scaling import Scaling
from chyll.systems.catalogue import SYSTEMS, record


@pytest.mark.parametrize(
    ("name", "noise", "edges", "limit"),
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
def test_learns_each_kind_of_jump(name, noise, edges, limit):
    marked = mark(record(name, runs=200, steps=200, noise=noise, seed=11).runs)
    scaling = measure_scaling(marked)
    parts = (replace(marked, runs=runs) for runs in (marked.runs[20:], marked.runs[:20]))
    samples, held_out = (to_samples(part, scaling) for part in parts)
    effort = choose_effort("quick", samples.x.shape, 0, Monitor())
    automaton, _ = learn_automaton(samples, held_out, effort)

    test = scaling.to_standard(np.array([r.x for r in record(name, runs=64, steps=200, seed=12)]))
    steps = np.full((64, 200), 0.01 / scaling.time_unit)
    path = follow(automaton, test[:, 0], steps, np.zeros((64, 200, 0)))
    assert len(automaton.edges) == edges
    assert np.mean((path - test[:, 1:]) ** 2) < limit
    for column in samples.modes:
        assert len(np.unique(path[..., column])) == 2


@pytest.mark.parametrize(
    ("name", "noise", "limit"), [("neuron", 0, 1e-3), ("pendulum", 0.01, 0.0012)]
)
def test_a_curved_flow_is_the_true_field_despite_stiffness_or_noise(name, noise, limit):
    marked = mark(record(name, runs=60, steps=200, noise=noise, seed=11).runs)
    scaling = measure_scaling(marked)
    samples = to_samples(marked, scaling)
    flows, _ = candidate_flows(samples, choose_effort("quick", samples.x.shape, 0, Monitor()))
    x = np.concatenate([run.x for run in record(name, runs=10, steps=200, seed=12)])
    truth = SYSTEMS[name].flow(x.T).T / scaling.deviation * scaling.time_unit
    x, h = scaling.to_standard(x), np.full(len(x), 1e-3)
    velocity = (flow_for(flows[-1], x, h, 1) - flow_for(flows[-1], x, -h, 1)) / 2e-3
    assert np.linalg.norm(velocity - truth, axis=1).mean() < limit


def test_a_long_noisy_record_gets_more_units_than_a_short_one(monkeypatch):
    monkeypatch.setattr("chyll.automaton.learning.steps._UNITS", 20)
    marked = mark(record("pendulum", runs=30, steps=200, noise=0.003, seed=11).runs)
    samples, units = to_samples(marked, measure_scaling(marked)), []
    for equations in (300, 10_000):
        monkeypatch.setattr("chyll.automaton.learning.steps._EQUATIONS", equations)
        flows, _ = candidate_flows(samples, choose_effort("default", samples.x.shape, 0, Monitor()))
        units.append(flows[-1].correction.layers[0].shape[1])
    assert units == [80, 60]


def test_a_second_layer_follows_a_sharp_ridge_that_the_first_has_found():
    rng, t = np.random.default_rng(0), np.arange(21) * 0.01
    x, u = [rng.uniform(-1, 1, (100, 2))], rng.uniform(-1, 1, (100, 1))
    for _ in t[1:]:
        x.append(rk4(lambda x: np.c_[x[:, 1], np.tanh(4 * (u - x @ [[1], [0.3]]))], x[-1], 0.01))
    marked = mark([*map(Trajectory, [t] * 100, np.stack(x, axis=1), u[:, None].repeat(21, 1))])
    segments = cut_segments(to_samples(marked, measure_scaling(marked)), 2000, rng)
    affine, columns = affine_flow(segments)
    first, left, _ = curved_flow(affine, columns, segments, 100, rng)
    assert curved_flow(first, columns, segments, 100, rng)[1] < left / 2


def test_a_fit_to_long_segments_is_dropped_if_the_short_ones_speak_against_it():
    marked = mark(record("pendulum", runs=30, steps=200, noise=0.01, seed=11).runs)
    samples, rng = to_samples(marked, measure_scaling(marked)), np.random.default_rng(0)
    short = cut_segments(samples, 2000, rng)
    affine, columns = affine_flow(short)
    curved = curved_flow(affine, columns, short, 40, rng)[0]
    for clock, kept in ((1, True), (1.1, False)):
        long = cut_segments(replace(samples, dt=samples.dt * clock), 2000, rng, LONG)
        steadier = curved_flow(affine, columns, long, 40, rng)[0]
        assert with_less_drift(curved, steadier, short) is (steadier if kept else curved)


def test_the_cosines_of_a_segment_keep_white_noise_white():
    marked = mark(record("ball", runs=5, steps=200, noise=0.01).runs)
    waves = cut_segments(
        to_samples(marked, measure_scaling(marked)), 999, np.random.default_rng(0)
    ).waves
    on_samples = np.diff(waves, axis=2, prepend=0, append=0)
    used = waves.any(axis=2)
    assert waves.shape[2] > 5 and not used.all()
    assert_allclose(on_samples @ on_samples.mT, used[..., None] * np.eye(3), atol=1e-12)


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
    right = polished(bouncing(9.78, 0.89), training, held_out, 1.0, np.random.default_rng(0))
    assert_allclose(right.modes[0].flow.linear, [[0, 0], [1, 0], [0, -9.81]], atol=0.006)
    assert right.modes[0].flow.linear[0, 1] == 0
    assert right.edges[0].reset.linear[1, 1] == pytest.approx(-1.9, abs=1e-3)


def test_a_slight_drift_counts_against_equations_only_over_many_runs():
    marked = mark(record("ball", runs=30, steps=200, noise=0.01, seed=11).runs)
    plain = Scaling(np.zeros(2), np.ones(2), 1.0, np.zeros(0), np.ones(0))
    many, one = (to_samples(replace(marked, runs=marked.runs[:n]), plain) for n in (30, 1))
    true, close = bouncing(), bouncing(gravity=9.75)
    assert outdoes(true, close, many)
    assert not outdoes(close, true, many)
    assert not outdoes(true, close, one)
