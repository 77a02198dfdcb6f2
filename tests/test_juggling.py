"""The juggling task, on MuJoCo itself."""

import json
import re

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose
from PIL import Image

from chyll.bench import control
from chyll.bench.juggling import exact_plant, peaks, training_runs
from chyll.control.episodes import episode
from chyll.errors import InputError, TrainingError
from chyll.systems import juggling


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")  # commands are in m/s
def test_it_passes_the_checker():
    check_env(gymnasium.make("chyll.systems.juggling:chyll/Juggling-v0").unwrapped)


def test_it_draws_the_ball_at_its_height():
    env = gymnasium.make("chyll/Juggling-v0", render_mode="rgb_array")
    height = env.reset(seed=0)[0][0]
    rows = np.nonzero((env.render() == (213, 94, 0)).all(axis=2))[0]
    assert 1.6 - 0.004 * rows.mean() == pytest.approx(height, abs=0.005)
    assert juggling.Juggling(render_mode=None).render() is None
    with pytest.raises(InputError, match="'rgb_array' or None"):
        juggling.Juggling(render_mode="ansi")


def test_the_cost_is_equation_10():
    x = np.array([[1.2, 0, 0.5, 9], [1.2, 2, 0.9, 0], [0.2, 0, 0.05, 0]])
    assert_allclose(juggling.cost(x), [0, 2**2 + 10, 9.81**2 + 5])


def test_a_resting_paddle_returns_the_share_of_the_speed_that_the_masses_allow():
    run = episode(juggling.Juggling(), lambda _: np.zeros(1), 30, juggling.DT, seed=0)
    restitution = np.sqrt((peaks(run)[1][0] - 0.35) / (run.x[0, 0] - 0.35))
    assert restitution == pytest.approx(0.9 / 1.1, abs=0.02)  # the servo adds a little


def test_the_exact_dynamics_are_those_of_mujoco():
    runs = training_runs(8, seed=1)
    plant = jax.jit(exact_plant().__call__)
    paths = [plant(np.float32(r.x[0]), np.float32(r.u[:32, None]))[:, 0] for r in runs]
    miss = np.abs(np.array(paths) - [run.x[1:33] for run in runs])
    assert sum(np.diff(run.x[:33, 1]).max() > 1 for run in runs) >= 6
    assert np.quantile(miss.max(axis=2), 0.95) < 0.02


def test_the_planner_sees_a_sample_that_falls_inside_a_contact():
    env, plant = juggling.Juggling(), jax.jit(exact_plant().__call__)
    env.reset()
    env._data.qpos[:], env._data.qvel[:] = (0.447, 0.3), (-4, 0)  # it touches after 23.5 ms
    planned = plant(np.float32([0.447, -4, 0.3, 0]), np.zeros((1, 1, 1), "float32"))[0, 0]
    real = env.step([0])[0]
    assert abs(real[1]) < 1 and planned[1] == pytest.approx(real[1], abs=0.5)


def test_a_learned_model_juggles(run_chyll):
    scores = json.loads(run_chyll("juggle --runs 128 --trials 2 --effort quick --json").out)
    assert scores["successes"] == 2 and max(scores["costs"]) < 2
    with Image.open("chyll-juggle/juggling.gif") as gif, Image.open("chyll-juggle/juggling.png"):
        assert gif.n_frames * gif.info["duration"] == pytest.approx(10_000, abs=100)


def test_the_table_has_its_references_and_shows_a_failure(run_chyll, monkeypatch):
    def diverge(*_, **__):
        raise TrainingError("It diverged.")

    for name, value in (("fit", diverge), ("BASELINES", {}), ("_QUICK_RUNS", 1)):
        monkeypatch.setattr(control, name, value)
    text = run_chyll("bench control --quick").out
    exact, idle = (re.search(rf"{name} +\| +(\S+)", text)[1] for name in ("dynamics", "No action"))
    assert float(exact) < 1 and float(idle) > 40 and "chyll failed. It diverged." in text
