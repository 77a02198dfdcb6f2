"""Columns that are not a full state, angles, and jumps that the user supplies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chyll
from chyll import InputError, Trajectory
from chyll.data.angles import measure_angles
from chyll.data.arrays import as_dataset
from chyll.data.completeness import completeness
from chyll.data.hints import jump_flags
from chyll.data.marked import mark
from chyll.data.rates import with_rates
from chyll.data.samples import measure_scaling, to_samples
from chyll.systems.catalogue import record


def heights(data):
    return [Trajectory(run.t, run.x[:, :1]) for run in data]


@pytest.fixture(scope="module")
def model(ball_data):
    return chyll.fit(heights(ball_data), history=10, effort="quick", verbose=False)


def test_the_ball_is_forecast_from_its_height(model, ball_test):
    result = chyll.evaluate(model, [run[:210] for run in heights(ball_test)])
    assert result.mse < 1e-4 < result.rivals["nearest_increment"]
    assert result.horizon == pytest.approx(2)


@pytest.mark.parametrize("rows_since", range(1, 10))
def test_a_bounce_anywhere_in_the_past_is_not_differenced_across(model, ball_test, rows_since):
    run = heights(ball_test)[0]
    now = chyll.find_jumps(ball_test[0])[0].start + rows_since
    path = model.forecast(run[: now + 1], run.t[now : now + 60])
    assert_allclose(path, run.x[now : now + 60], atol=0.005)


def test_only_the_last_rows_count_and_they_may_be_uneven(model, ball_test):
    run = heights(ball_test)[1]
    rows = [0, 1, 3, 4, 5, 7, 8, 9, 11, 12]
    past = Trajectory(run.t[rows], run.x[rows])
    longer = Trajectory(np.r_[-0.01, past.t], np.r_[[[99.0]], past.x])
    path = model.forecast(past, run.t[12:100])
    assert_allclose(path, run.x[12:100], atol=0.005)
    assert_array_equal(model.forecast(longer, run.t[12:100]), path)
    assert_allclose(model.decode(model.encode(past)), past.x[-1], atol=0.01)


def test_events_and_intervals_start_from_a_past(model, ball_test):
    run, (_, start, stop) = heights(ball_test)[0][:150], chyll.find_jumps(ball_test[0])[0]
    first = model.predict_events(run[:10], run.t[9:])[0]
    assert run.t[start] < first.time < run.t[stop] and abs(first.before[0]) < 1e-3
    low, high = model.predict_interval(run[:10], run.t[9:], level=0.99)
    assert np.mean((low <= run.x[9:]) & (run.x[9:] <= high)) > 0.8 and np.max(high - low) < 0.05
    with pytest.raises(InputError, match=r"Give a chyll\.Trajectory"):
        model.predict_interval([1.0], run.t)


def test_a_model_with_history_is_saved_whole(model, ball_test, tmp_path):
    run = heights(ball_test)[0]
    model.save(tmp_path / "model")
    loaded = chyll.load(tmp_path / "model")
    assert_array_equal(loaded.forecast(run[:10], run.t[9:]), model.forecast(run[:10], run.t[9:]))


def test_faults_in_a_forecast_are_named(model, ball_test):
    run = heights(ball_test)[0]
    with pytest.raises(InputError, match=r"model\.forecast"):
        model.predict([1.0], run.t)
    for past, t, message in [
        (run[:5], run.t[4:], "5 rows.*history=10"),
        (run[:20], run.t[10:], "past ends at 0.19"),
        (ball_test[0][:10], run.t[9:], "2 columns"),
        (run.x[:10], run.t[9:], "Give a chyll.Trajectory"),
    ]:
        with pytest.raises(InputError, match=message):
            model.forecast(past, t)


def test_rates_are_exact_right_up_to_a_jump(ball_test):
    marked = with_rates(mark([run[:200] for run in heights(ball_test)], kinks=True))
    for lifted, run in zip(marked.runs, ball_test, strict=True):
        assert_allclose(lifted.x[5:-5], run.x[5:195], atol=1e-6)
    assert with_rates(mark(ball_test.runs)).rated == ()


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("name", ["ball", "bucket", "thermostat", "billiard"])
def test_a_missing_column_is_noticed(name, noise):
    data = record(name, runs=60, steps=200, noise=noise)
    for columns, lacking in ((slice(None), False), (slice(-1), True)):
        marked = mark([Trajectory(run.t, run.x[:, columns]) for run in data])
        verdict = completeness(to_samples(marked, measure_scaling(marked)))
        assert verdict.is_known and verdict.is_lacking == lacking


def test_fit_names_the_option_and_falls_back_on_the_expected_path(tmp_path, capsys):
    # Each run drifts at a speed of its own, which is not recorded.
    rng = np.random.default_rng(0)
    t = np.arange(101) * 0.01
    speeds = 1 + 0.5 * rng.standard_normal((60, 1, 2))
    x = rng.random((60, 1, 2)) + speeds * t[:, None]
    model = chyll.fit(x, t=t, effort="quick")
    assert "--history 10" in capsys.readouterr().err
    model.save(tmp_path / "model")
    assert_allclose(chyll.load(tmp_path / "model").predict([0.5, 0.5], t)[-1], 1.5, atol=0.35)


def test_a_noisy_angle_in_degrees_is_forecast_around_its_circle():
    rng = np.random.default_rng(0)
    t = np.arange(200) * 0.01
    turned = rng.uniform(0, 360, (50, 1)) + rng.uniform(-900, 900, (50, 1)) * (1 - np.exp(-t))
    runs = [Trajectory(t, (x + rng.normal(0, 0.2, 200)) % 360) for x in turned]
    model = chyll.fit(runs[:40], history=20, angles="x0", effort="quick", verbose=False)
    result = chyll.evaluate(model, runs[40:])
    path = model.forecast(runs[40][:20], t[19:])
    assert result.mse < 1.5**2 and path.min() >= 0 and path.max() <= 360


@pytest.mark.parametrize(("low", "period"), [(-np.pi, 2 * np.pi), (0, 2 * np.pi), (-90, 360)])
def test_the_period_of_an_angle_comes_from_its_wraps(low, period):
    t = np.arange(500) * 0.01
    angles = measure_angles([Trajectory(t, low + (0.93 * t % 1) * period)], [0])
    assert_allclose([angles.low[0], angles.period[0]], [low, period], atol=0.002 * period)
    assert_allclose(angles.shortest(np.array([0.9 * period])), -0.1 * period)


def test_constant_columns_and_constant_speeds_get_no_rate_and_spoil_none():
    t = np.arange(500) * 0.01
    marked = with_rates(mark([Trajectory(t, np.c_[np.sin(9 * t), 1.5 * t, 0 * t, 0 * t + 2])]))
    assert marked.rated == (0,) and marked.noise[:4].max() < 1e-4
    assert_allclose(marked.runs[0].x[:, -1], 9 * np.cos(9 * t), atol=1e-3)


def test_a_rounded_recording_that_comes_to_rest():
    t = np.arange(3000) * 0.01
    swing = np.exp(-0.6 * t) * np.cos(3 * t)
    runs = [Trajectory(t, np.round(size * swing, 2)) for size in (1.2, 1.7, 1.4)]
    model = chyll.fit(runs, history=20, effort="quick", verbose=False)
    path = model.forecast(Trajectory(t[:20], np.round(1.5 * swing[:20], 2)), t[19:500])
    assert_allclose(path[:, 0], 1.5 * swing[19:500], atol=0.1)


def test_jumps_that_the_user_gives_replace_those_detected():
    t = np.arange(100) * 0.01
    data = as_dataset(np.c_[t % 0.3, t >= 0.5], t)
    for jumps, steps in (("x1", [49]), ([(0, 10, 12)], [10, 11])):
        (run,) = mark(data.runs, jumps=jump_flags(data, jumps)).runs
        assert np.flatnonzero(run.jump).tolist() == steps
