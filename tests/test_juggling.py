"""The juggling task, on MuJoCo itself."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose
from PIL import Image

from chyll.bench import control
from chyll.bench.juggling import exact_plant, peaks, run_trials, training_runs
from chyll.control.episodes import episode
from chyll.systems import juggling


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")  # commands are in m/s
def test_it_passes_the_checker():
    check_env(gymnasium.make("chyll.systems.juggling:chyll/Juggling-v0").unwrapped)


def test_the_cost_is_equation_10():
    x = np.array([[1.2, 0, 0.5, 9], [1.2, 2, 0.9, 0], [0.2, 0, 0.05, 0]])
    assert_allclose(juggling.cost(x), [0, 2**2 + 10, 9.81**2 + 5])


def test_a_resting_paddle_returns_the_share_of_the_speed_that_the_masses_allow():
    run = episode(juggling.Juggling(), lambda _: np.zeros(1), 30, juggling.DT, seed=0)
    restitution = np.sqrt((peaks(run)[1][0] - 0.35) / (run.x[0, 0] - 0.35))
    assert restitution == pytest.approx(0.9 / 1.1, abs=0.02)  # the servo adds a little


def test_the_exact_dynamics_are_those_of_mujoco():
    runs = training_runs(8, seed=1)
    paths = [exact_plant()(np.float32(r.x[0]), np.float32(r.u[:32, None]))[:, 0] for r in runs]
    miss = np.abs(np.array(paths) - [run.x[1:33] for run in runs])
    assert sum(np.diff(run.x[:33, 1]).max() > 1 for run in runs) >= 6
    assert np.quantile(miss.max(axis=2), 0.95) < 0.02


def test_a_learned_model_juggles(run_chyll):
    scores = json.loads(run_chyll("juggle --runs 128 --trials 2 --effort quick --json").out)
    assert scores["successes"] == 2 and max(scores["costs"]) < 2
    with Image.open("chyll-juggle/juggling.gif") as gif, Image.open("chyll-juggle/juggling.png"):
        assert gif.n_frames * gif.info["duration"] == pytest.approx(10_000, abs=100)


def test_the_table_shows_that_no_action_fails():
    scores = run_trials(None, [0], steps=160)[0]
    text = str(control.ControlReport("quick", "a machine", [control.Row("No action", 0, scores)]))
    assert scores.costs[0] > 40 and f"| No action | {scores.costs[0]:.3g} | 0 |" in text
    assert "0 of 1" in text
