"""Predicted jumps, intervals and ensembles, against the simulator's truth."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from parts import changed

import chyll
from chyll import InputError, Trajectory
from chyll.bench.trial import by_latent
from chyll.model.model import parts_of
from chyll.model.trials import Trials
from chyll.systems.catalogue import random_runs, record
from chyll.systems.planar import BALL
from chyll.systems.simulator import simulate
from chyll.systems.varied import PENDULUM

FIXTURES = Path(__file__).parent / "fixtures"
SPEED = np.sqrt(2 * 9.81)  # after a fall of 1 m
BOUNCES = SPEED / 9.81 * np.array([1, 2.8, 4.42])


@pytest.fixture(scope="module")
def ensemble():
    data = record("ball", runs=400, steps=120, noise=0.01, seed=3)
    return chyll.fit(data, route="automaton", ensemble=3, effort="quick", verbose=False)


@pytest.fixture(scope="module")
def truth():
    """Longer than the training runs. `noisy` is what the same sensor would record."""
    runs = random_runs("ball", np.random.default_rng(4), runs=80, steps=200)
    noise = 0.01 * runs.x[:, :121].std(axis=(0, 1))
    return runs, runs.x + noise * np.random.default_rng(5).standard_normal(runs.x.shape)


def test_events_are_the_bounces_however_coarse_the_times(ball):
    events = ball.predict_events([1, 0], [100, 102.2])
    assert_allclose([event.time for event in events], 100 + BOUNCES, atol=2e-3)
    assert_allclose([events[0].before, events[0].after], [[0, -SPEED], [0, 0.9 * SPEED]], atol=0.01)
    assert all(
        e.earliest < 100 + t < e.latest < e.time + 0.03
        for e, t in zip(events, BOUNCES, strict=True)
    )
    past = Trajectory([99.9, 100], [[9, 9], [1, 0]])
    assert ball.predict_events(past, [100, 102.2])[2].time == pytest.approx(events[2].time)
    assert [len(own) for own in ball.predict_events([[1, 0], [1.9, 0]], [0, 0.5])] == [1, 0]
    assert ball.predict_events([1, 0], [0]) == []


def test_a_ball_at_rest_makes_no_events(ball):
    times = [event.time for event in ball.predict_events([0.2, 0], [0, 10])]
    assert 15 < len(times) < 60 and max(times) < 4.2  # the true bounces end at 3.84 s
    assert ball.predict_events([1, 0], [0, 30])[-1].time < 9  # and these at 8.58 s


def test_the_latent_route_has_events_too(ball):
    events = by_latent(ball).predict_events([1, 0], np.r_[np.linspace(0, 0.1, 200), 1.5])
    assert_allclose([event.time for event in events], BOUNCES[:2], atol=0.05)
    assert events[0].before[1] < -4 and events[0].after[1] > 3


@pytest.mark.parametrize(("level", "least", "most"), [(0.5, 0.38, 0.65), (0.9, 0.82, 0.96)])
def test_intervals_cover_their_share_of_new_recordings(ensemble, truth, level, least, most):
    runs, noisy = truth
    low, high = ensemble.predict_interval(noisy[:, 0], runs.t, level=level)
    covered = ((low <= noisy) & (noisy <= high)).mean(axis=(0, 1))
    assert (least < covered).all() and (covered < most).all()
    assert (np.median(high - low, axis=(0, 1)) < 0.1 * noisy.std(axis=(0, 1))).all()


def test_an_interval_spans_a_jump_whose_time_is_in_doubt(ensemble):
    t = [0, 0.3, BOUNCES[0]]
    low, high = ensemble.predict_interval([1, 0], t)
    assert low[2, 1] < -4 and high[2, 1] > 3.5 and high[1, 1] - low[1, 1] < 0.3
    falling = [1 - 9.81 / 2 * 0.3**2, -9.81 * 0.3]
    assert (low[1] < falling).all() and (falling < high[1]).all() and low[2, 0] < 0 < high[2, 0]


def test_the_times_of_jumps_are_covered(ensemble, truth):
    runs, noisy = truth
    pairs = zip(ensemble.predict_events(noisy[:, 0], runs.t), runs.events, strict=True)
    events = [(event, np.array(true)) for own, true in pairs for event in own if event.time < 1.9]
    assert np.mean([((e.earliest < t) & (t < e.latest)).any() for e, t in events]) > 0.82
    assert np.median([e.latest - e.earliest for e, _ in events]) < 0.03


def test_faint_last_bounces_do_not_widen_the_bounds_on_the_first(ball):
    """The end of one drop is held out, and its bounces are too faint to have been marked."""
    drop = simulate(BALL, np.array([[1.0, 0.0]]), np.arange(1001) * 0.01)
    runs = tuple(Trajectory(drop.t, drop.x[0])[k : k + 251] for k in (750, 0, 250, 500))
    marked = [[t for t in drop.events[0] if run.t[0] < t < min(run.t[-1], 7)] for run in runs]
    model = changed(ball, trials=Trials(runs, marked, 1, np.zeros(2)))
    events = model.predict_events([1, 0], [0, 10])
    for event, time in zip(events, BOUNCES, strict=False):
        assert time - 0.02 < event.earliest < time < event.latest < time + 0.02
    assert events[-1].time + 0.5 < events[-1].latest <= 2 * events[-1].time


def test_an_ensemble_stays_sharp_and_is_saved_whole(ensemble, tmp_path):
    t = np.r_[0, BOUNCES[0] + np.linspace(-0.005, 0.005, 201)]
    assert np.abs(ensemble.predict([1, 0], t)[1:, 1]).min() > 3.5
    assert len({own.dynamics.estimates.tobytes() for own in parts_of(ensemble).members}) == 3
    ensemble.save(tmp_path / "three")
    loaded = chyll.load(tmp_path / "three")
    assert len(parts_of(loaded).members) == 3
    assert_array_equal(loaded.predict_interval([1, 0], t), ensemble.predict_interval([1, 0], t))


def test_a_file_of_format_1_gives_events_but_asks_for_a_new_fit_for_intervals():
    model = chyll.load(FIXTURES / "format1-chart.chyll")
    ((impact,),) = simulate(PENDULUM, np.array([[1.0, 0.0]]), np.arange(101) * 0.01).events
    (event,) = model.predict_events([1, 0], [0, 1])
    assert event.time == pytest.approx(impact, abs=0.01) and event.latest == np.inf
    with pytest.raises(InputError, match="Fit the model again"):
        model.predict_interval([1, 0], [0, 1])


@pytest.mark.parametrize("level", [0, 1, 90, np.nan])
def test_a_wrong_level_is_named(ball, level):
    for method in (ball.predict_interval, ball.predict_events):
        with pytest.raises(InputError, match=r"For 90%, give 0\.9"):
            method([1, 0], [0, 1], level=level)
