"""Each baseline on a system that suits it."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from chyll.bench import control
from chyll.bench.baselines import Fitted
from chyll.bench.baselines.event import EventODE
from chyll.bench.methods import BASELINES
from chyll.control.episodes import random_actions
from chyll.core.maps import Network, single
from chyll.data.arrays import as_dataset
from chyll.data.scaling import Scaling

T = np.tile(np.arange(31) * 0.1, (40, 1))
NO_INPUTS = np.zeros((40, 30, 0))


@pytest.fixture(scope="module")
def lags():
    """x' = u - x"""
    rng = np.random.default_rng(0)
    u = np.array([random_actions(-np.ones(1), np.ones(1), 30, rng) for _ in T])
    x = [rng.uniform(-1, 1, (40, 1))]
    for held in u.swapaxes(0, 1):
        x.append(held + (x[-1] - held) * np.exp(-0.1))
    return np.stack(x, axis=1), u


def briefly(baseline):
    return replace(baseline, curriculum=((30, 400),), batch=8)


@pytest.mark.parametrize("name", [name for name in BASELINES if name != "Event ODE"])
def test_the_smooth_baselines_learn_a_linear_system(name, lags):
    x, u = lags
    fitted = briefly(BASELINES[name]).fit(as_dataset(x[5:], 0.1, u[5:]), seed=0)
    assert np.mean((fitted.predict(x[:5, 0], T[:5], u[:5]) - x[:5]) ** 2) < 0.02 * x.var()


@pytest.mark.parametrize("name", control.BASELINES)
def test_those_of_control_give_a_plant(name, lags):
    x, u = lags
    plant = briefly(control.BASELINES[name]).fit(as_dataset(x[1:], 0.1, u[1:]), seed=0).plant(0.1)
    start = (x[0, 0] - plant.states[0]) / plant.states[1]
    assert_allclose(plant(start, single(u[0, :, None]))[:, 0], x[0, 1:], atol=0.05)


def test_the_event_ode_learns_a_sawtooth():
    x = (np.random.default_rng(0).random((40, 1, 1)) + 0.53 * T[..., None]) % 1
    baseline = replace(briefly(BASELINES["Event ODE"]), flagged_updates=600)
    fitted = baseline.fit(as_dataset(x[5:], 0.1), seed=0)
    miss = np.abs(fitted.predict(x[:, 0], T, NO_INPUTS) - x)[:5]
    assert np.quantile(miss, 0.9) < 0.02 and not fitted.capped(x[:, 0], T, NO_INPUTS).any()


def sawtooth(speed, top, drop):
    parts = [[0], [speed]], [[1], [-top]], [[0], [-drop]]
    return EventODE(*(Network((jax.numpy.array(rows, "float32"),)) for rows in parts))


def test_the_gradient_passes_through_the_time_of_an_event():
    # From 0.9 it meets the top, is halved there, and goes on: x = top / 2 + 1.1 - top.
    def end(top):
        model = replace(sawtooth(1, top, 0), shift=Network((single([[-0.5], [0]]),)))
        return model.step(single([0.9, 0]), single(0.2), single([]))[0][0]

    assert_allclose(jax.value_and_grad(end)(1.0), [0.6, -0.5], atol=1e-4)


def test_chattering_ends_and_is_reported():
    fitted = Fitted(
        replace(sawtooth(1, 1, 1e-4), largest_step=0.1), Scaling(np.zeros(1), np.ones(1), 1.0)
    )
    request = np.array([[0.05], [-9]]), T[:2], NO_INPUTS[:2]
    assert fitted.capped(*request)[:, -1].tolist() == [True, False]
    assert fitted.predict(*request)[0, -1, 0] == pytest.approx(1, abs=1e-3)
