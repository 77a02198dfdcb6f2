import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

from chyll import InputError
from chyll.systems import walker
from chyll.systems.catalogue import SYSTEMS, random_runs, record
from chyll.systems.simulator import simulate

T = np.arange(501) * 0.01


def run(name, x0, t=T):
    result = simulate(SYSTEMS[name], np.array([x0]), t)
    return result.x[0], result.events[0]


def test_ball_follows_its_parabolas():
    x, events = run("ball", [1.0, 0.0])
    fall = np.sqrt(2 / 9.81)
    impacts = fall + 2 * fall * np.cumsum([0, *0.9 ** np.arange(1, len(events))])
    assert len(events) == 8
    assert_allclose(events, impacts, atol=1e-8, rtol=0)
    since, speed = T[-1] - impacts[-1], 9.81 * fall * 0.9**8
    assert_allclose(x[-1], [speed * since - 9.81 / 2 * since**2, speed - 9.81 * since], atol=1e-7)


def test_ball_comes_to_rest_when_the_series_of_bounces_ends():
    x, events = run("ball", [0.2, 0.0], np.arange(2001) * 0.01)
    assert len(events) < 100
    assert events[-1] == pytest.approx(19 * np.sqrt(0.4 / 9.81), abs=3e-3)
    assert (x[400:] == 0).all() and (x[:, 0] >= 0).all()


@pytest.mark.parametrize("name", ["torus", "klein"])
def test_squares_wrap(name):
    x, _ = run(name, [0.305, 0.6])
    assert_allclose(x[:, 1], (0.6 + (np.sqrt(5) - 1) * T) % 1, atol=1e-8)
    first, last = 0.305, 0.0
    for crossing in (np.arange(1, 7) - 0.6) / (np.sqrt(5) - 1):
        first, last = (first + crossing - last) % 1, crossing
        first = 1 - first if name == "klein" else first
    assert x[-1, 0] == pytest.approx((first + 5 - last) % 1, abs=1e-8)


def test_bucket_tips_at_the_closed_form_time():
    x, events = run("bucket", [0.1, 2.0])
    tip = brentq(lambda t: 0.1 + t + 2 * (1 - np.exp(-t / 2)) - 1, 0, 1, xtol=1e-13)
    assert events[0] == pytest.approx(tip, abs=1e-9)
    excess, since = 0.8 * (1 + np.exp(-tip / 2)) - 1, 0.6 - tip
    decay = np.exp(-since / 2)
    assert_allclose(x[60], [0.4 + since + 2 * excess * (1 - decay), 1 + excess * decay], atol=1e-8)


def test_walker_impact():
    before = np.array([[np.pi / 8, -np.pi / 8, np.pi / 6, 1.6, -1.6, 0]]).T
    after = [-np.pi / 8, np.pi / 8, np.pi / 6, 0.93658, -0.27547, 2.03231]
    assert_allclose(walker.WALKER.reset(before)[:, 0], after, atol=1e-5)


def test_walker_limit_cycle():
    start = [-0.392566, 0.392699, 0.524007, 0.935788, -0.274537, 2.026191]
    x, events = run("walker", start, np.array([0, 0.8329]))
    assert events == [pytest.approx(0.832898, abs=2e-6)]
    assert_allclose(x[-1], start, atol=2e-4)


@pytest.mark.parametrize("name", SYSTEMS)
def test_first_event_agrees_with_an_adaptive_solver(name):
    system, runs = SYSTEMS[name], random_runs(name, np.random.default_rng(0), runs=1, steps=150)

    def guard(_, x):
        return system.guard(x[:, None])[0]

    guard.terminal = True
    exact = solve_ivp(
        lambda _, x: system.flow(x[:, None])[:, 0],
        (0, 1.5),
        runs.x[0, 0],
        t_eval=runs.t,
        events=guard,
        rtol=1e-10,
        atol=1e-10,
    )
    assert_allclose(runs.events[0][:1], exact.t_events[0], atol=1e-6)
    assert_allclose(runs.x[0, : len(exact.t)], exact.y.T, atol=2e-4)


def test_noise_is_a_share_of_each_deviation():
    clean, noisy = (record("ball", runs=40, steps=100, noise=share) for share in (0, 0.1))
    clean, noisy = (np.concatenate([run.x for run in data]) for data in (clean, noisy))
    assert_allclose((noisy - clean).std(axis=0) / clean.std(axis=0), 0.1, rtol=0.05)


def test_unknown_system_lists_the_choices():
    with pytest.raises(InputError, match="Choose from ball, torus"):
        record("bal", runs=1, steps=1)
