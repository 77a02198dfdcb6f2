import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chyll
from chyll import InputError, Trajectory
from chyll.data import holdout
from chyll.model.model import parts_of
from chyll.systems.catalogue import record

T = np.arange(101) * 0.01
RAMP = np.c_[T, T]


def test_the_same_seed_gives_the_same_file(ball, ball_data, tmp_path, capsys):
    ball.save(tmp_path / "first")
    chyll.fit(ball_data, effort="quick").save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    printed = capsys.readouterr()
    assert printed.out == ""
    assert all(words in printed.err for words in ("s left", "held-out", "nearest increment"))


def test_other_units_uneven_steps_and_unequal_runs(ball_data, ball_test):
    rng = np.random.default_rng(0)
    rows = [np.flatnonzero(rng.random(rng.integers(100, 202)) < 0.7) for _ in ball_data]
    x = [run.x[kept] * [1e3, 1e-3] for run, kept in zip(ball_data, rows, strict=True)]
    t = [run.t[kept] * 1e3 + 1e12 for run, kept in zip(ball_data, rows, strict=True)]
    model = chyll.fit(x, t=t, effort="quick", verbose=False)
    test = np.array([run.x for run in ball_test]) * [1e3, 1e-3]
    assert chyll.evaluate(model, test, t=10.0).standardised_mse < 0.005


def test_one_smooth_run_with_a_constant_column():
    t = np.arange(600) * 0.02
    x = np.c_[np.exp(-0.2 * t), np.full(600, 0.1)]
    model = chyll.fit(x, t=0.02, effort="quick", verbose=False)
    path = model.predict(x[0], t)
    assert_allclose(path, x, atol=1e-3)
    assert_array_equal(path[:, 1], 0.1)
    assert model.held_out.horizon == pytest.approx(119 * 0.02)


def test_data_that_never_move():
    model = chyll.fit(np.tile([0.0, 3.0], (30, 1)), t=1, effort="quick", verbose=False)
    assert_array_equal(model.predict([0, 3], [0, 50]), [[0, 3], [0, 3]])
    assert model.held_out.lost_to == []


def test_pure_noise_gives_a_finite_model_with_an_honest_score():
    x = np.random.default_rng(0).standard_normal((10, 50, 2))
    model = chyll.fit(x, t=0.1, effort="quick", ensemble=2, verbose=False)
    first, second = (
        m.forecast(T[None, :9], x[:1, :1], np.zeros((1, 8, 0))) for m in parts_of(model).members
    )
    assert parts_of(model).members[1].dynamics.route == model.route and (first != second).any()
    assert model.held_out.mse > 0.8 and model.held_out.rivals["mean"] < 1.3
    assert np.isfinite(model.predict(x[0, 0], T)).all()


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (RAMP, {}, "Pass t="),
        (RAMP, {"t": 0}, "must be positive"),
        (RAMP, {"t": T[:-1]}, r"Run 0: x has shape \(101, 2\), but there are 100 times"),
        (RAMP, {"t": T[::-1]}, "time goes back"),
        ([RAMP, RAMP], {"t": [T, T, T]}, "3 vectors of times but x holds 2 runs"),
        ([RAMP, RAMP[:, :1]], {"t": 1}, "Run 1 has 1 columns but run 0 has 2"),
        (RAMP[:5], {"t": 1}, "Too few rows: 5"),
        (RAMP.T, {"t": 1}, "101 columns and 2 rows.*Time must run down the rows"),
        (RAMP[None, None], {"t": 1}, r"shape \(1, 1, 101, 2\)"),
        (np.where(RAMP == 0.5, np.inf, RAMP), {"t": 1}, r"x\[50, 0\] is inf"),
        ([["a", "b"]] * 30, {"t": 1}, "real numbers"),
        ([], {"t": 1}, "no runs"),
        ("runs.csv", {}, r"chyll\.read"),
        (Trajectory(T, RAMP), {"t": 1}, "Leave out t="),
        (Trajectory(T, RAMP, T), {"u": T}, "Leave out"),
        (RAMP, {"t": 1, "u": T[:50]}, r"u has shape \(50,"),
        (RAMP, {"t": 1, "effort": "max"}, "quick, default, thorough"),
        (RAMP, {"t": 1, "seed": -1}, "seed=-1"),
        (RAMP, {"t": 1, "ensemble": 0}, "ensemble=0 is not a whole number from 1 to 32"),
        (RAMP, {"t": 1, "ensemble": True}, "ensemble=True"),
        (RAMP, {"t": 1, "history": 0}, "Give 1 to 200 rows"),
        (RAMP, {"t": 1, "history": True}, "not a number of rows"),
        (RAMP, {"t": 1, "history": 50}, "Shorten the history"),
        (RAMP, {"t": 1, "angles": ["theta"]}, r"'theta'.*Choose from \['x0', 'x1'\]"),
        (RAMP, {"t": 1, "jumps": "x0"}, "is no mode"),
        (RAMP, {"t": 1, "jumps": [(0, 5)]}, "Jump 0 is"),
        (RAMP, {"t": 1, "jumps": [(0, 100, 101)]}, "lies outside the data"),
    ],
)
def test_bad_input_is_named_before_training(x, options, message, capsys):
    with pytest.raises(InputError, match=message):
        chyll.fit(x, **options)
    assert capsys.readouterr().err == ""


def test_whole_runs_are_held_out_but_never_most_of_the_rows():
    long, *short = record("torus", runs=4, steps=500).runs
    runs = [long, *(run[:20] for run in short)]
    for seed in range(10):
        training, held = holdout.split(runs, np.random.default_rng(seed))
        assert long in training and held and {*training, *held} == set(runs)
        assert len(training) + len(held) == 4


def test_scraps_and_long_gaps_do_not_decide_the_score():
    t = np.arange(1000) * 0.01 + 3600 * (np.arange(1000) >= 950)
    runs = [Trajectory(t, t), Trajectory(T[:3], T[:3])]
    pieces = holdout.windows(holdout.split(runs, np.random.default_rng(0))[1])
    assert sorted(map(len, pieces)) == [3, 50, 150]


def test_the_end_of_a_single_run_is_held_out():
    (training,), (held,) = holdout.split([Trajectory(T, RAMP)], np.random.default_rng(0))
    assert_array_equal(np.concatenate([training.t, held.t]), T)
    assert len(held) == 20
