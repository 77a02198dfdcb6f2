"""Systems that are driven, from the file to the forecast."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lsim

import chyll
from chyll import InputError, Trajectory
from chyll.control.episodes import random_actions

DT = 0.02
T = np.arange(101) * DT


def tank(level, inflows):
    """It fills at 0.5 + u and tips at 1, to a level that depends on u."""
    levels = [level]
    for (u,) in inflows:
        level += (0.5 + u) * DT
        level -= (0.8 - 0.3 * u) * (level >= 1)
        levels.append(level)
    return np.array(levels)[:, None]


def random_inputs(runs, seed):
    rng = np.random.default_rng(seed)
    return np.array([random_actions(np.zeros(1), np.ones(1), 100, rng) for _ in range(runs)])


def tanks(runs, seed):
    u = random_inputs(runs, seed)
    return np.array([tank(*pair) for pair in zip(np.linspace(0.2, 0.9, runs), u, strict=True)]), u


@pytest.fixture(scope="module")
def model():
    x, u = tanks(100, seed=0)
    return chyll.fit(x, t=DT, u=u, effort="quick", verbose=False)


@pytest.fixture(scope="module")
def springs():
    """A mass on a spring, of which only the position is recorded."""
    u, system = 30 * random_inputs(60, seed=0), ([[0, 1], [-25.0, -1]], [[0], [1]], [[1, 0]], 0)
    starts = np.random.default_rng(0).normal(0, [0.5, 2], (60, 2))
    return [
        Trajectory(T, lsim(system, np.r_[force[:, 0], 0], T, start, interp=False)[1], force)
        for start, force in zip(starts, u, strict=True)
    ]


def test_a_reset_that_depends_on_the_input_is_learned(model):
    x, u = tanks(16, seed=1)
    assert np.quantile(np.abs(model.predict(x[:, 0], T, u) - x), 0.99) < 1e-3
    result = chyll.evaluate(model, x, t=DT, u=u)
    assert result.mse < 1e-3 < result.rivals["nearest_increment"]


def test_each_input_holds_until_the_next_time(model):
    t, expected = [0, 0.1, 0.3], [[0.3], [0.45], [0.55]]
    for u in ([1, 0], [1, 0, 0.7], [[1], [0]]):
        assert_allclose(model.predict([0.3], t, u), expected, atol=1e-4)
    assert_allclose(model.predict([[0.3]] * 2, t, [1, 0]), [expected] * 2, atol=1e-4)
    assert_allclose(model.forecast(Trajectory([0], [[0.3]]), t, [1, 0]), expected, atol=1e-4)


def test_the_latent_step_follows_its_input_and_is_differentiable_in_it(model):
    def level(u):
        return model.decode(model.step(model.encode([0.6]), 0.1, u))[0]

    assert_allclose([level(0.1), level(0.9)], [0.66, 0.74], atol=0.02)
    z = model.encode([0.6])
    slope = jax.jacfwd(lambda u: model.step(z, 0.1, u))(0.5)
    assert_allclose(slope, (model.step(z, 0.1, 0.51) - model.step(z, 0.1, 0.49)) / 0.02, atol=2e-3)


@pytest.mark.parametrize("noise", [0, 0.001])
def test_steps_in_the_input_are_no_jumps(springs, noise):
    rng = np.random.default_rng(0)
    x, u = tanks(30, seed=2)
    found = chyll.find_jumps(x + rng.normal(0, noise, x.shape), t=DT, u=u)
    tips = np.argwhere(np.diff(x[..., 0]) < 0).tolist()
    assert [[jump.run, jump.start] for jump in found] == tips
    blurred = [Trajectory(T, r.x + rng.normal(0, noise, r.x.shape), r.u) for r in springs]
    assert chyll.find_jumps(blurred) == []


def test_an_impact_is_still_found_among_brief_forces(springs):
    run = springs[0]
    struck = Trajectory(T, run.x + 3 * (T[:, None] - 1.01).clip(0), run.u)
    assert chyll.find_jumps([struck, *springs[1:]]) == [(0, 50, 51)]


def test_history_and_inputs_together(springs):
    model = chyll.fit(springs[:50], history=10, effort="quick", verbose=False)
    for run in springs[50:]:
        assert_allclose(model.forecast(run[:10], T[9:], run.u[9:]), run.x[9:], atol=0.03)
    with pytest.raises(InputError, match="Give those that acted during it"):
        model.forecast(Trajectory(T[:10], run.x[:10]), T[9:], run.u[9:])
    planner = chyll.MPPI(model, lambda x, u: (x[0] - 9) ** 2, u_min=0, u_max=30, horizon=0.2)
    assert planner.command(run[:10])[0] > 25
    with pytest.raises(InputError, match="Trajectory"):
        planner.command(run.x[9])


def test_a_driven_model_is_saved_whole(model, tmp_path):
    model.save(tmp_path / "model")
    loaded, u = chyll.load(tmp_path / "model"), random_inputs(1, seed=3)[0]
    assert loaded.input_names == ["u0"]
    assert_array_equal(loaded.predict([0.5], T, u), model.predict([0.5], T, u))


def test_faults_in_the_inputs_are_named(model):
    for u, message in [
        (None, r"driven by the inputs \['u0'\]"),
        (np.zeros(50), r"Give \(101, 1\) or \(100, 1\)"),
        (np.zeros((101, 2)), r"u has shape \(101, 2\)"),
        (np.full(100, np.nan), "nan"),
    ]:
        with pytest.raises(InputError, match=message):
            model.predict([0.5], T, u)
    with pytest.raises(InputError, match="pass u="):
        chyll.evaluate(model, tanks(2, seed=0)[0], t=DT)
    with pytest.raises(InputError, match="one column for each"):
        chyll.evaluate(model, tanks(2, seed=0)[0], t=DT, u=np.zeros((2, 100, 3)))
    with pytest.warns(UserWarning, match="u_min and u_max"):
        chyll.MPPI(model, lambda x, u: x[0], u_min=0, u_max=50, horizon=1)
    with pytest.raises(InputError, match="Pass u="):
        model.step(model.encode([0.5]), DT)
    with pytest.warns(UserWarning, match="'u0' goes far outside"):
        model.predict([0.5], T[:2], [50])


def test_events_follow_the_inputs(model):
    (event,) = model.predict_events([0.4], [0, 0.2, 0.8], [0.0, 0.5])
    assert event.time == pytest.approx(0.7, abs=2e-3)
    assert_allclose([event.before, event.after], [[1], [0.35]], atol=5e-3)


def test_the_commands_carry_the_inputs(run_chyll):
    x, u = tanks(100, seed=0)
    rows = [f"{k},{u[k, i, 0]},{T[i]:.2f},{x[k, i, 0]}" for k, i in np.ndindex(100, 100)]
    Path("tank.csv").write_text("\n".join(["run,valve,t,level", *rows]))
    run_chyll("fit tank.csv --inputs valve --effort quick")
    assert json.loads(run_chyll("evaluate model.chyll tank.csv --json").out)["median_abs"] < 1e-4
    start = "predict model.chyll --x0 0.3 --duration 0.2"
    header, *_, last = run_chyll(f"{start} --u 1").out.splitlines()
    assert header == "trajectory,t,level,valve"
    assert float(last.split(",")[2]) == pytest.approx(0.6, abs=1e-3)
    assert "Give --u" in run_chyll(start, status=2).err
    Path("bare.csv").write_text("t,level\n0,0.3\n0.02,0.32\n0.04,0.34\n")
    assert "'valve'" in run_chyll("predict model.chyll bare.csv", status=2).err


def test_a_file_with_unnamed_inputs_is_continued(run_chyll, model):
    model.save("tank.chyll")
    Path("past.csv").write_text("t,x0,u0\n0,0.28,1\n0.02,0.3,1\n")
    last = run_chyll("predict tank.chyll past.csv --inputs u0 --duration 0.2 --u 1").out.split()[-1]
    assert float(last.split(",")[2]) == pytest.approx(0.6, abs=1e-3)
