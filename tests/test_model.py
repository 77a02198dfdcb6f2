"""A model that is really trained, through its public methods."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chyll
from chyll import InputError
from chyll.systems.planar import BALL
from chyll.systems.simulator import simulate

T = np.arange(101) * 0.01


def test_beats_the_rivals_beyond_the_training_horizon(ball, ball_test):
    result = chyll.evaluate(ball, ball_test)
    assert result.median_abs < 0.002
    assert result.mse < 0.05 < result.rivals["nearest_increment"] < result.rivals["mean"]
    assert result.lost_to == [] and result.jumps.missed == 0 == result.jumps.invented
    assert ball.held_out.runs == 10


def test_the_two_ends_of_a_bounce_are_glued(ball):
    speed = np.linspace(2.5, 5.5, 20)
    before, after = np.c_[0 * speed, -speed], np.c_[0 * speed, 0.9 * speed]
    gap = np.linalg.norm(ball.encode(before) - ball.encode(after), axis=1)
    # Not by collapse: the apex of the same flight stays far away.
    apex = np.c_[speed**2 / 19.62, 0 * speed]
    apart = np.linalg.norm(ball.encode(before) - ball.encode(apex), axis=1)
    assert gap.max() < 0.05 and apart.min() > 0.3


def test_the_latent_flow_alone_carries_the_ball_through_a_bounce(ball):
    x0 = np.array([[1.0, 0.0], [0.5, -2.0], [1.2, -1.0]])
    z = [ball.encode(x0)]
    for _ in T[1:]:
        z.append(np.asarray(ball.step(z[-1], 0.01)))
    truth = simulate(BALL, x0, T).x.swapaxes(0, 1)
    x = ball.decode(np.array(z))
    assert np.quantile(np.abs(x - truth), 0.98) < 0.15
    latent_steps = np.linalg.norm(np.diff(z, axis=0), axis=2)
    assert latent_steps.max() < 4 * np.median(latent_steps)
    assert np.abs(np.diff(x[..., 1], axis=0)).max(axis=0).min() > 6  # the decoded jump is sharp


def test_decode_inverts_encode(ball, ball_test):
    x = np.array([run.x for run in ball_test])
    assert np.quantile(np.abs(ball.decode(ball.encode(x)) - x), 0.99) < 1e-3
    assert ball.decode(ball.encode(x[0, 0])).shape == (2,)


def test_step_has_the_gradient_of_finite_differences(ball):
    def height(x, dt):
        return ball.decode(ball.step(ball.encode(x), dt))[0]

    x, dt, h = np.array([1.0, 1.0]), 0.03, 0.01
    by_state, by_time = jax.jit(jax.grad(height, argnums=(0, 1)))(x, dt)
    numeric = [(height(x + d, dt) - height(x - d, dt)) / (2 * h) for d in h * np.eye(2)]
    assert_allclose(by_state, numeric, atol=0.01)
    assert by_time == pytest.approx((height(x, dt + h) - height(x, dt - h)) / (2 * h), abs=0.02)


def test_any_times_and_batches_give_the_same_motion(ball):
    x0 = np.array([[1.0, 0.0], [0.5, -2.0]])
    dense = ball.predict(x0, T)
    assert dense.shape == (2, 101, 2) and dense.dtype == np.float64
    assert_array_equal(dense[:, 0], x0)
    rows = [0, 1, 30, 31, 100]
    assert_allclose(ball.predict(x0[1], 1.7e9 + T[rows]), dense[1, rows], atol=1e-3)
    assert_allclose(ball.predict(x0, [[0, 0.3], [5, 6]])[:, 1], dense[[0, 1], [30, 100]], atol=1e-3)
    assert_array_equal(ball.predict(x0[0], [3.0]), x0[:1])
    many = ball.predict(np.tile(x0, (150, 1)), T)
    assert_allclose(many[-2:], dense, atol=1e-3)


def test_a_long_rollout_ends_at_rest_above_the_floor(ball):
    path = ball.predict([2.0, 0.0], np.arange(5001) * 0.01)
    assert path[:, 0].min() > -0.005 and np.abs(path[-1000:]).max() < 0.3


def test_a_far_start_warns(ball):
    with pytest.warns(UserWarning, match="Start 1 is far from the training data"):
        assert np.isfinite(ball.predict([[1, 0], [1e30, 0]], T)).all()


@pytest.mark.parametrize(
    ("x0", "t", "message"),
    [
        ([1, 0, 0], T, r"shape \(3,\).*\['h', 'v'\]"),
        ([1, np.nan], T, r"x0\[1\] is nan"),
        (["a", 0], T, "real numbers"),
        ([1, 0], [0, 2, 1], r"t\[2\]: time goes back from 2.0 to 1.0"),
        ([1, 0], 0.01, "one vector"),
        ([1, 0], [0, 1e12], "training data's unit"),
    ],
)
def test_predict_names_the_fault(ball, x0, t, message):
    with pytest.raises(InputError, match=message):
        ball.predict(x0, t)


def test_evaluate_matches_columns_by_name(ball, ball_test, tmp_path):
    run = ball_test[0]
    for name, header in (("swapped", "t,v,h"), ("other", "t,v,y")):
        table = np.c_[run.t, run.x[:, ::-1]]
        np.savetxt(tmp_path / f"{name}.csv", table, delimiter=",", header=header, comments="")
    swapped = chyll.evaluate(ball, chyll.read(tmp_path / "swapped.csv"))
    assert swapped.per_state == pytest.approx(chyll.evaluate(ball, run).per_state)
    with pytest.raises(InputError, match=r"states are \['h', 'v'\], but the data have"):
        chyll.evaluate(ball, chyll.read(tmp_path / "other.csv"))
