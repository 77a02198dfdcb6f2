"""The planner, on a plant whose best commands are known, and Gymnasium."""

import re
from pathlib import Path

import equinox as eqx
import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chyll
from chyll import InputError
from chyll.control.planning import plan_weights
from chyll.control.plant import new_plant
from chyll.data.scaling import Scaling

DT = 0.1


class Integrator(eqx.Module):
    largest_step: float = DT

    def init(self, x, past=None):
        return x

    def step(self, x, dt, u):
        return x + dt * u, None

    def output(self, x):
        return x


def planner(cost=lambda x, u: x @ x, **options):
    """Of x' = u in the plane, in standard units that differ from the user's."""
    scaling = Scaling(np.ones(2), np.full(2, 6.0), 2.0, np.zeros(2), np.full(2, 3.0))
    plant = new_plant(Integrator(), scaling, DT)
    return chyll.MPPI(plant, cost, **{"u_min": -1, "u_max": 1, "horizon": 0.5, "dt": DT} | options)


def steer(mppi, x, steps=40, params=None):
    commands = []
    for _ in range(steps):
        commands.append(mppi.command(x, params))
        x = x + DT * commands[-1]
    return x, np.array(commands)


def test_weights_are_the_softmax_and_none_for_an_infinite_cost():
    weights = plan_weights(jnp.array([3.0, 1.0, jnp.inf]), jnp.array(2.0))
    assert_allclose(weights, np.array([1, np.e, 0]) / (1 + np.e), rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_it_goes_to_the_goal_as_fast_as_the_bounds_allow_whatever_the_unit_of_the_cost(unit):
    mppi = planner(lambda x, u: unit * x @ x, u_min=[-1, -0.5], u_max=[2, 0.5])
    end, commands = steer(mppi, np.array([-2.0, 1.0]))
    assert_allclose(end, 0, atol=0.02)
    assert (commands >= [-1, -0.5]).all() and (commands <= [2, 0.5]).all()
    assert commands[:5, 0].mean() > 1.7 and 1 < mppi.effective_samples < 256


def test_a_moving_setpoint_needs_no_new_compilation():
    traces = []

    def cost(x, u, params):
        traces.append(1)
        return jnp.sum((x - params["goal"]) ** 2)

    mppi, x = planner(cost), np.zeros(2)
    mppi.command(x, {"goal": [0, 0]})
    traces.clear()
    for goal in ([1.0, 0.0], np.array([0.0, -1.0])):
        x = steer(mppi, x, params={"goal": goal})[0]
        assert_allclose(x, goal, atol=0.02)
    assert not traces


def test_the_plan_is_kept_until_it_is_reset():
    mppi, x = planner(), np.array([0.05, -0.05])
    first = mppi.command(x)
    assert (mppi.command(x) != first).all()
    mppi.reset()
    assert_array_equal(mppi.command(x), first)


def test_plans_with_no_finite_cost_are_avoided_and_if_all_are_it_says_so():
    mppi = planner(lambda x, u: jnp.where(x[0] > 0.5, jnp.nan, -x[0]))
    assert 0.4 < steer(mppi, np.zeros(2))[0][0] <= 0.501
    with pytest.raises(InputError, match="All 256 rollouts have a non-finite cost"):
        mppi.command([5, 0])


def test_a_mean_that_is_forbidden_is_not_commanded():
    mppi = planner(lambda x, u: jnp.where(jnp.abs(u[0]) < 0.5, jnp.inf, 0), horizon=DT)
    assert abs(mppi.command([0, 0])[0]) >= 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"u_min": 2}, "Swap them"),
        ({"u_max": [1, 2, 3]}, r"u_max has shape \(3,\)"),
        ({"u_max": np.inf}, "inf"),
        ({"horizon": 0.01}, "horizon in seconds"),
        ({"samples": 1}, "samples=1"),
        ({"cost": lambda x, u: x[2]}, "past the end.*x has 2 entries"),
        ({"cost": lambda x, u: x @ jnp.ones(3)}, "The cost fails where x has 2"),
        ({"cost": 3}, "no function"),
        ({"cost": lambda x, u: x}, "Sum its terms"),
        ({"cost": lambda x, u: np.sin(x[0])}, "jax.numpy"),
        ({"cost": lambda x, u, goal: x[0]}, "no params were given"),
    ],
)
def test_faults_are_named(options, message):
    with pytest.raises(InputError, match=message):
        planner(**options).command([0, 0])


def test_a_model_without_inputs_cannot_be_controlled():
    model = chyll.load(Path(__file__).parent / "fixtures" / "format1-chart.chyll")
    with pytest.raises(InputError, match="nothing to control"):
        chyll.MPPI(model, lambda x, u: x[0], u_min=0, u_max=1, horizon=1)


def test_collected_runs_pair_each_action_with_its_step():
    env = gymnasium.make("Pendulum-v1")
    data = chyll.collect(env, runs=3, steps=300, seed=1)
    assert [len(run) for run in data] == [201] * 3  # the environment's own limit
    for run in data:
        free = np.abs(run.x[1:, 2]) < 8
        gained = 0.05 * (15 * run.x[:-1, 1] + 3 * run.u[:200, 0])
        assert_allclose(np.diff(run.x[:, 2])[free], gained[free], atol=1e-5)
    assert_array_equal(chyll.collect(env, runs=1, steps=300, seed=1)[0].x, data[0].x)
    with pytest.raises(InputError, match="no box"):
        chyll.collect(gymnasium.make("CartPole-v1"), runs=1, steps=1)
    with pytest.raises(InputError, match="Pass dt="):
        chyll.collect(gymnasium.make("MountainCarContinuous-v0"), runs=1, steps=1)


class Thrice(gymnasium.Wrapper):
    def step(self, action):
        for _ in range(3):
            *_, ended, _ = outcome = self.env.step(action)
            if ended:
                break
        return outcome


def test_a_repeated_action_lasts_for_all_its_steps():
    env = Thrice(gymnasium.make("Pendulum-v1", max_episode_steps=8))
    (run,) = chyll.collect(env, runs=1, steps=10)
    assert_allclose(run.t, [0, 0.15, 0.3, 0.4])  # the limit cuts the last one short
    assert "step" not in vars(env.unwrapped)
    assert_allclose(chyll.collect(env, runs=1, steps=2, dt=0.5)[0].t, [0, 0.5, 1])


def test_the_manual_swings_up_the_pendulum():
    page = (Path(__file__).parents[1] / "docs" / "control.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(import gymnasium.*?)```", page, re.DOTALL)[1]
    names = {}
    exec(example.replace("fit(data)", "fit(data, effort='quick')"), names)
    assert abs(names["state"](names["observation"])[0]) < 0.2
