"""`rollout` and its gradients, against closed forms and finite differences."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import chyll
from chyll import InputError
from chyll.bench.trial import by_latent

FIXTURES = Path(__file__).parent / "fixtures"
T = np.arange(101) * 0.01


def after_three_bounces(x0, t):
    speed = jnp.sqrt(x0[1] ** 2 + 2 * 9.81 * x0[0])
    since = t - (x0[1] + speed * (1 + 2 * 0.9 + 2 * 0.9**2)) / 9.81
    return jnp.array([0.9**3 * speed * since - 9.81 / 2 * since**2, 0.9**3 * speed - 9.81 * since])


def test_the_gradient_through_three_bounces_is_the_closed_form(automaton_ball):
    def end(x0, t):
        return automaton_ball.rollout(x0, [0, 0.3, t])[-1]

    slopes = jax.jit(jax.jacrev(end, (0, 1)))
    for x0, t in ((jnp.array([1.0, 0.0]), 2.1), (jnp.array([0.4, -1.0]), 1.3)):
        assert len(automaton_ball.predict_events(x0, [0, t])) == 3
        truth = jax.jacrev(after_three_bounces, (0, 1))(x0, t)
        assert_allclose(np.c_[slopes(x0, t)], np.c_[truth], rtol=0.01)


def test_the_gradient_in_the_inputs_is_that_of_finite_differences():
    model, t = chyll.load(FIXTURES / "format2-driven.chyll"), np.linspace(0, 0.8, 5)
    u, nudges = np.array([1.0, 1.7, 0.8, 1.2]), 0.003 * np.eye(4)
    assert model.predict_events([0.5], t, u)

    def cost(u, follow=model.rollout):
        return (follow([0.5], t, u) ** 2).sum()

    numeric = [(cost(u + d, model.predict) - cost(u - d, model.predict)) / 0.006 for d in nudges]
    assert_allclose(jax.grad(cost)(u), numeric, rtol=0.01)
    with jax.enable_x64(True):
        assert model.rollout([0.5], t, u).dtype == np.float64


def test_it_is_predict_under_jit_and_vmap(automaton_ball):
    x0 = np.array([[1.0, 0.0], [0.5, -2.0]])
    expected = automaton_ball.predict(x0, T)
    assert_allclose(automaton_ball.rollout(x0, 1.7e6 + T), expected, atol=1e-4)
    follow = jax.jit(jax.vmap(automaton_ball.rollout))
    assert_allclose(follow(x0, np.array([T, T])), expected, atol=1e-3)
    for bad_x0, bad_t in ((x0[0], T[::-1]), (x0[0], 1e12 * T), ([np.nan, 0], T)):
        bad, good = follow(np.array([bad_x0, x0[1]]), np.array([bad_t, T]))
        assert np.isnan(bad).all() and np.isfinite(good).all()


def test_the_latent_route_rolls_out_too():
    model, x0, t = (
        by_latent(chyll.load(FIXTURES / "format1-chart.chyll")),
        np.array([1.0, 0]),
        T[:9],
    )
    path, slope = jax.jit(lambda x: jax.jvp(lambda x: model.rollout(x, t), (x,), (x,)))(x0)
    assert_allclose(path, model.predict(x0, t), atol=1e-4)
    ends = model.predict([1.02 * x0, 0.98 * x0], t)
    assert_allclose(slope, (ends[0] - ends[1]) / 0.04, atol=0.02)


def test_faults_are_named_even_under_jit(automaton_ball):
    with pytest.raises(InputError, match=r"x0 has shape \(3,\)"):
        jax.jit(automaton_ball.rollout)(np.ones(3), T)
    with pytest.raises(InputError, match="time goes back"):
        automaton_ball.rollout([1, 0], [1, 0])
    with pytest.raises(InputError, match="training data's unit"):
        automaton_ball.rollout([1, 0], [0, 1e12])
    with pytest.raises(InputError, match="history=12"):
        chyll.load(FIXTURES / "format2-history.chyll").rollout([1], T)
