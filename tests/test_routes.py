"""Each route alone, and the choice between them."""

import json
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from parts import automaton, flow

import chyll
from chyll import InputError, Trajectory
from chyll.core.maps import single
from chyll.core.training.effort import Effort
from chyll.core.training.monitor import Monitor
from chyll.data.angles import measure_angles
from chyll.data.holdout import fair_trials
from chyll.data.marked import mark
from chyll.data.past import Past
from chyll.data.samples import measure_scaling, to_samples
from chyll.data.scaling import Scaling
from chyll.data.writing import write
from chyll.direct.glitches import with_more_glitches
from chyll.direct.learning import learn_direct
from chyll.model.judging import best_route, cautious_error
from chyll.model.model import parts_of
from chyll.model.predictor import Predictor
from chyll.systems.catalogue import record
from chyll.systems.planar import BALL
from chyll.systems.simulator import simulate

FIXTURES = Path(__file__).parent / "fixtures"
T = np.arange(101) * 0.01


def kept(model):
    return [route.route for route in parts_of(model).predictor.routes]


def test_a_default_fit_against_the_truth():
    model = chyll.fit(record("ball", runs=100, steps=200, seed=21), verbose=False)
    rng, t = np.random.default_rng(22), np.arange(301) * 0.01
    truth = simulate(BALL, BALL.starts(rng, 50), t).x
    miss = model.predict(truth[:, 0], t) - truth
    assert model.route == "automaton" and kept(model) == ["written", "latent"]
    assert np.mean(miss**2) < 0.01 and np.median(np.abs(miss)) < 2e-5
    later = model.decode(model.step(model.encode(truth[:, 0]), 1.0))
    assert np.median(np.abs(later - truth[:, 100])) < 0.02


def test_the_automaton_alone_is_that_of_a_whole_fit_and_has_no_latent_space(ball, automaton_ball):
    assert kept(automaton_ball) == ["written"]
    assert_array_equal(automaton_ball.predict([1, 0], T), ball.predict([1, 0], T))
    for call in (
        lambda: automaton_ball.encode([1, 0]),
        lambda: automaton_ball.step(np.zeros(8), 0.1),
        lambda: automaton_ball.decode(np.zeros(8)),
        lambda: chyll.topology(automaton_ball, np.c_[T, T], t=T),
    ):
        with pytest.raises(InputError, match="Fit it with route='auto' or route='latent'"):
            call()


def test_the_latent_route_alone_keeps_no_automaton(ball_data, ball_test):
    model = chyll.fit(ball_data, route="latent", effort="quick", verbose=False)
    assert kept(model) == ["latent"] == [model.route]
    with pytest.raises(InputError, match="no modes"):
        model.find_modes(ball_test[0])
    by_hand = model.decode(model.step(model.encode([1, 0]), 0.6))
    assert_allclose(model.predict([1, 0], [0, 0.6])[1], by_hand, atol=1e-4)
    scores = chyll.evaluate(model, [run[:151] for run in ball_test])
    assert scores.median_abs < 0.1 and scores.mse < scores.rivals["mean"] / 3


@pytest.fixture(scope="module")
def circling():
    rng = np.random.default_rng(0)
    return rng.uniform(0.5, 1, (40, 1)) * np.exp(1j * (rng.uniform(0, 7, (40, 1)) + 4 * T))


def test_the_direct_route_alone_follows_a_rotation_past_its_horizon(circling):
    x = np.stack([circling.real, circling.imag], axis=-1)
    model = chyll.fit(x[5:, :26], 0.01, route="direct", effort="quick", verbose=False)
    assert kept(model) == ["direct"] and model.predict_events(x[0, 0], T) == []
    assert_allclose(model.predict(x[:5, 0], T), x[:5], atol=0.06)
    # A rotation by 1.2 radians, across the restart at 0.25 s.
    slope = jax.grad(lambda x0: model.rollout(x0, [0, 0.3])[1, 0])(x[0, 0])
    assert_allclose(slope, [np.cos(1.2), -np.sin(1.2)], atol=0.15)
    # Even from a start that it has never seen the like of, it goes on where it ended.
    with pytest.warns(UserWarning, match="far from"):
        around = model.predict(x[0, 0] + 5, [0, 0.25 - 1e-5, 0.25 + 1e-5])
    assert_allclose(around[1], around[2], atol=1e-2)


@pytest.mark.parametrize(("second", "winner"), [(0.9, 0), (0.999, 1)])
def test_a_second_round_of_the_direct_route_must_pay(circling, second, winner):
    runs = np.stack([circling.real, circling.imag], axis=-1)[5:, :26]
    marked = mark([Trajectory(T[:26], run) for run in runs])
    samples, judged = to_samples(marked, measure_scaling(marked)), []

    def judge(direct):
        judged.append(direct)
        return (second, 1)[len(judged) - 1]

    effort = Effort(1, 0.1, 1, (0,), Monitor())
    assert learn_direct(samples, 1, lambda past: past.x[:, -1], judge, effort) is judged[winner]
    assert not np.allclose(*(own.members[0].linear.layers[0] for own in judged))


@pytest.fixture
def glitchy(circling):
    """A quarter of the runs have a glitch in their second row."""
    runs = np.stack([circling.real, circling.imag], axis=-1)[:, :26]
    marked = mark([Trajectory(T[:26], run) for run in runs])
    for run in marked.runs[::4]:
        run.x[1, 0], run.broken[:2] = 9, True
    return marked


def test_routes_are_not_judged_on_starts_in_a_glitch(glitchy):
    assert len(fair_trials(glitchy, 3, 1)) == 30
    assert len(fair_trials(replace(glitchy, runs=glitchy.runs[::4]), 3, 1)) == 10


def test_sound_pasts_take_over_only_the_faulty_column_of_a_glitchy_one():
    x = np.arange(500.0)[:, None, None] + np.zeros((3, 2))
    x[0, 1, 1], x[1:100, 1] = -50, -70  # the others are faulty in both columns
    glitchy, past = np.arange(500) < 100, Past(np.zeros((500, 3)), x, np.zeros((500, 2, 0)))
    more, now = with_more_glitches(past, glitchy, np.random.default_rng(0))
    assert 25 < (takers := now & ~glitchy).sum() < 55
    assert (more.x[takers, :, 1] == [0, -50, 0]).all()
    assert (more.x[..., 0] == x[..., 0]).all() and (more.x[~takers] == x[~takers]).all()


def test_the_direct_route_sees_through_a_glitch_in_its_start(glitchy):
    samples = to_samples(glitchy, measure_scaling(glitchy))
    effort = Effort(0.2, 0.2, 1, (0,), Monitor())
    direct = learn_direct(samples, 1, lambda past: past.x[:, -1], lambda _: 1.0, effort)
    assert direct.members[0].bounds[1, 0] < samples.x[1, 0] / 3
    end = direct.output(
        direct.step(direct.init(single(samples.x[1])), direct.horizon / 2, single([]))[0]
    )
    assert abs(end[0]) < samples.x[1, 0] / 3


def test_without_an_automaton_noisy_rates_come_from_a_wide_polynomial(circling):
    noisy = circling.real + np.random.default_rng(1).normal(0, 0.003, circling.shape)
    options = {"route": "direct", "history": 15, "effort": "quick", "verbose": False}
    model = chyll.fit(noisy[5:, :, None], 0.01, **options)
    assert kept(model) == ["direct"] and parts_of(model).predictor.observer.span > 5
    for run, truth in zip(noisy[:5], circling.real, strict=False):
        path = model.forecast(Trajectory(T[:15], run[:15]), T[14:])
        assert_allclose(path[:, 0], truth[14:], atol=0.1)


@pytest.mark.parametrize(
    ("errors", "precise", "faithful", "winner"),
    [
        ((3, 2, 4), False, False, "latent"),
        ((3, 2, 4), False, True, "automaton"),  # an imitation must be twice as good
        ((3, 1, 4), False, True, "latent"),
        ((3, 1, 4), True, True, "automaton"),
        ((3, 4, 2), False, True, "direct"),
    ],
)
def test_the_choice_of_route(errors, precise, faithful, winner):
    predictor = parts_of(chyll.load(FIXTURES / "format2-direct.chyll")).predictor
    direct, first, latent = predictor.routes
    error = dict(zip(("automaton", "latent", "direct"), errors, strict=True))
    best = best_route(
        predictor.following(first),
        [latent, direct],
        lambda own: error[own.dynamics.route],
        precise,
        faithful,
    )
    assert best.dynamics.route == winner
    assert {route.route for route in best.routes} == {winner, "automaton", "latent"}


def test_jumps_that_no_state_announces_go_to_the_direct_route():
    """Each run falls from 1 to 0 at a random time, so the best guess is a smooth decay."""
    times = np.random.default_rng(0).exponential(0.5, (200, 1))
    x = np.stack([1.0 * (times > T) + 0.1 * T, np.tile(T, (200, 1))], axis=-1)
    model = chyll.fit(x, 0.01, effort="quick", verbose=False)
    assert model.route == "direct"
    assert 0.1 < model.predict([1, 0], [0, 0.35])[1, 0] < 0.9


def test_a_route_is_judged_by_its_worse_set_of_runs():
    still, moving = (Trajectory(np.arange(5), [0, 0, 0, 0, last]) for last in (0, 8))
    scaling, rest = Scaling(np.zeros(1), np.full(1, 2.0), 1.0), automaton([flow([0], [0])], step=1)
    holds = Predictor(scaling, measure_angles([still], []), None, (rest,))
    assert cautious_error(holds, [still], [still]) == 0
    assert cautious_error(holds, [still], [still, moving]) == pytest.approx((0 + 2) / 2)


def test_the_command_takes_a_route_and_reports_without_a_latent_space(run_chyll, ball_data):
    write(ball_data, Path("runs.npz"))
    assert "follow the automaton" in run_chyll("fit runs.npz --route automaton").out
    assert kept(chyll.load("model.chyll")) == ["written"]
    write(ball_data[:3], Path("few.npz"))
    assert json.loads(run_chyll("report model.chyll few.npz --json").out)["trusted"] == 2
    page = Path("model-report.html").read_text(encoding="utf-8")
    assert "What to try next" in page and "Latent" not in page
    assert "(--route)" in run_chyll("topology model.chyll few.npz", status=2).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"route": "chart"}, "no route 'chart'. Choose from auto, automaton, latent, direct"),
        ({"route": "automaton", "recipe": "paper"}, "only the latent route"),
        ({"route": "direct", "u": T}, "takes no inputs"),
    ],
)
def test_faults_are_named(options, message):
    with pytest.raises(InputError, match=message):
        chyll.fit(T, t=1, **options)


def test_a_slow_noisy_record_a_numpy_string_and_no_standard_error(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.stderr", None)
    t = np.arange(40_000) * 1e-3
    x = np.exp(-t / 30) + np.random.default_rng(0).normal(0, 1e-4, len(t))
    model = chyll.fit(x, t, route="automaton", effort=np.str_("quick"))
    model.save(tmp_path / "model")
    assert model.predict([1], [0, 30])[1, 0] == pytest.approx(np.exp(-1), abs=2e-3)


def test_the_version_is_that_of_the_package():
    assert chyll.__version__ == version("chyll") and "__version__" in dir(chyll)
