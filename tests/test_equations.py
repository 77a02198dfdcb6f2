"""Equations out and physics in, against closed forms and an outside integrator."""

from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal
from parts import integrated
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

import chyll
from chyll import InputError
from chyll.automaton.equations.expressions import simplified
from chyll.automaton.equations.parsing import parse
from chyll.automaton.learning.equations.descent import descended
from chyll.automaton.learning.equations.errors import with_errors
from chyll.automaton.learning.equations.guesses import from_guesses
from chyll.automaton.learning.equations.recording import recording_of
from chyll.automaton.learning.equations.stages import first_fit
from chyll.automaton.learning.equations.steps import Equations
from chyll.bench.structures import STRUCTURES
from chyll.cli.options import given_terms
from chyll.core.training.effort import choose_effort
from chyll.core.training.monitor import Monitor
from chyll.core.training.progress import Progress
from chyll.data.marked import mark
from chyll.data.samples import measure_scaling, to_samples
from chyll.data.trajectory import Dataset
from chyll.data.writing import write
from chyll.model.summary import summary
from chyll.systems.catalogue import record

FIXTURES = Path(__file__).parent / "fixtures"
BALL = """
    states = ["v", "h"]
    parameters = { g = 20, e = 0.45 }
    modes.flight = { h = "v", v = "-g" }
    edges = [{ from = "flight", to = "flight", when = "h < 0 and v < 0", reset = { v = "-e * v" } }]
"""
SPRING = """
    states = ["x", "v"]
    parameters = { k = 3, c = 0.5 }
    modes.free = { x = "v", v = "-k * x - c * v" }
"""
T = np.arange(481) / 120


def heights(t, top, restitution=0.85):
    h, speed = np.zeros(len(t)), np.sqrt(2 * 9.81 * top)
    since = t + speed / 9.81
    for _ in range(100):
        h = np.maximum(h, speed * since - 9.81 / 2 * since**2)
        since, speed = since - 2 * speed / 9.81, speed * restitution
    return h


def named(t, x, names, u=None, inputs=()):
    return Dataset((chyll.Trajectory(t, x, u),), names, list(inputs))


def recording(data):
    marked = mark(data.runs, kinks=False, angles=[], jumps=None)
    scaling = measure_scaling(marked)
    return recording_of(to_samples(marked, scaling), scaling, tuple(data.state_names))


def estimates(text, data):
    effort = choose_effort("quick", (1000, 2), 0, Monitor(Progress(False)))
    return with_errors(from_guesses(parse(text), recording(data), effort)[-1]).parameters


def swinging(t):
    """x'' = -4.04 x - 0.4 x'"""
    return np.exp(-0.2 * t) * np.cos(2 * t)


@pytest.fixture(scope="module")
def drop():
    noisy = heights(T, 1.5) + np.random.default_rng(0).normal(0, 1e-3, len(T))
    return chyll.fit(named(T, noisy, ["h"]), structure=BALL, verbose=False)


def test_a_ball_comes_out_with_its_true_terms_and_no_others(automaton_ball):
    found, (h, v) = automaton_ball.automaton, sympy.symbols("h v")
    ((rates,), (edge,)) = found.modes.values(), found.edges
    assert found.states == ["h", "v"] and rates["h"] == v and edge.guard == (h < 0)
    assert float(rates["v"]) == pytest.approx(-9.81, rel=1e-6)
    assert list(edge.reset) == ["v"] and float(edge.reset["v"] / v) == pytest.approx(-0.9, rel=1e-6)
    assert [0 < own.error < 1e-4 for own in found.parameters.values()] == [True, True]


def test_the_model_follows_the_text_that_it_prints(automaton_ball):
    t, again = np.arange(151) * 0.01, chyll.Automaton.parse(str(automaton_ball.automaton))
    assert_allclose(automaton_ball.predict([1, 0.3], t), integrated(again, [1, 0.3], t), atol=2e-4)


def test_a_ball_comes_to_rest_on_the_floor(automaton_ball):
    path = automaton_ball.predict([0.3, 0], np.arange(1001) * 0.01)
    assert np.abs(path[-300:]).max() < 0.02 and path[:, 0].min() > -1e-4


def test_rough_guesses_find_gravity_and_restitution_in_one_drop(drop):
    found = drop.automaton
    assert found.states == ["h", "v"] and drop.route == "automaton" and drop.history == 10
    for name, truth in {"g": 9.81, "e": 0.85}.items():
        value, error = found.parameters[name]
        assert abs(value - truth) < 4 * error < 1e-3 * truth


def test_a_structure_forecasts_through_a_bounce_in_its_past_and_from_its_file(drop, tmp_path):
    run = chyll.Trajectory(T[:200], heights(T[:200], 1.2))  # it lands after 59.4 rows
    drop.save(tmp_path / "drop")
    loaded, path = chyll.load(tmp_path / "drop"), drop.forecast(run[54:64], run.t[63:])
    assert_allclose(path, run.x[63:], atol=3e-3)
    assert_array_equal(loaded.forecast(run[54:64], run.t[63:]), path)
    assert str(loaded.automaton) == str(drop.automaton)
    assert list(loaded.find_modes(run[:3])) == ["flight"] * 3


def test_thresholds_that_the_guesses_never_meet_are_found():
    text = STRUCTURES["room"].replace("low = 19, high = 22", "low = 9.5, high = 44")
    found = estimates(text, record("room", runs=3, steps=300, noise=0.01, seed=100))
    assert [found[name].value for name in ("low", "high")] == pytest.approx([19, 22], abs=0.01)


def test_a_fixed_limit_that_the_guesses_never_meet_gives_a_hidden_state_its_unit():
    text = """
        states = ["y", "z"]
        inputs = ["u"]
        parameters = { a = 0.2, b = 10 }
        modes.m = { z = "a * u - z", y = "b * min(z, 1) - 3 * y" }
    """
    t, u = np.arange(400) * 0.05, np.repeat(np.random.default_rng(0).random(20), 20)
    z = lfilter([0, 2 * -np.expm1(-0.05 / 50)], [1, -np.exp(-0.05 / 50)], np.repeat(u, 50))
    y = lfilter([0, -np.expm1(-0.15 / 50) / 3], [1, -np.exp(-0.15 / 50)], np.minimum(z, 1))[::50]
    found = estimates(text, named(t, y, ["y"], u[:, None], "u"))
    assert [own.value for own in found.values()] == pytest.approx([2, 1], rel=0.01)


def test_guards_that_are_one_when_rounded_still_give_a_start_its_mode():
    text = """
        states = ["x"]
        inputs = ["u"]
        parameters = { a = 1, p = 0.5, q = 0.500000001, r = 0.5 }
        modes = { up = { x = "a" }, down = { x = "-a" }, idle = { x = 0 } }
        edges = [
            { from = "down", to = "up", when = "u > p" },
            { from = "idle", to = "up", when = "u > q" },
            { from = "up", to = "down", when = "u < r" },
        ]
    """
    t, u = np.arange(200) * 0.01, np.arange(200) // 25 % 2.0
    data = named(t, 0.01 * np.cumsum(np.r_[0, 2 * u[:-1] - 1]), ["x"], u[:, None], "u")
    marked = mark(data.runs, kinks=False, angles=[], jumps=None)
    scaling, fit = measure_scaling(marked), first_fit(parse(text), recording(data), np.ones(4))
    written = Equations(fit, ("up", "down", "idle")).written(to_samples(marked, scaling), scaling)
    assert written.text.count('"u > 0.5"') == 2
    for level, mode in ((1.0, 0), (-1.0, 1)):
        assert written.trespass(*jax.numpy.array([[0], [level]])).argmin() == mode


def test_a_timer_is_found():
    t = np.arange(600) * 0.01
    level = np.interp(t % 1.3, [0, 0.5, 1.3], [0, 1, 0]) + np.random.default_rng(0).normal(
        0, 0.003, 600
    )
    text = """
        states = ["x", "age"]
        parameters = { up = 3, down = 1, filling = 0.3, draining = 1.2 }
        modes.fill = { x = "up", age = 1 }
        modes.drain = { x = "-down", age = 1 }
        edges = [
            { from = "fill", to = "drain", when = "age > filling", reset = { age = 0 } },
            { from = "drain", to = "fill", when = "age > draining", reset = { age = 0 } },
        ]
    """
    found = [own.value for own in estimates(text, named(t, level, ["x"])).values()]
    assert found == pytest.approx([2, 1.25, 0.5, 0.8], rel=0.01)


def test_a_sampled_edge_is_read_once_in_each_period():
    t, x = np.arange(400) * 0.01, [0.0]
    for row in range(399):
        x.append(x[-1] * (0.5 if row % 20 == 0 else 1) + 0.03)
    text = """
        states = ["x"]
        period = 0.2
        parameters = { rate = 2, kept = 0.8 }
        modes.m = { x = "rate" }
        edges = [{ from = "m", to = "m", when = "1 > 0", sampled = true, reset.x = "kept * x" }]
    """
    found = [own.value for own in estimates(text, named(t, np.array(x), ["x"])).values()]
    assert found == pytest.approx([3, 0.5], rel=1e-4)


def test_a_hidden_state_may_have_any_size_and_rows_any_spacing():
    t = np.r_[np.arange(150) * 0.02, 3 + np.arange(40) * 0.1]
    text = (
        'states = ["x", "z"]\nparameters = { b = 1 }\nmodes.m = { x = "z - 2 * x", z = "-b * z" }'
    )
    data = named(t, 1e4 * (np.exp(-0.5 * t) - np.exp(-2 * t)), ["x"])
    assert recording(data).known.sum() == len(t) and np.sum(recording(data).dt == 0) == 1
    assert estimates(text, data)["b"].value == pytest.approx(0.5, rel=1e-4)


def test_guesses_that_lead_nowhere_are_not_called_undetermined():
    t = np.arange(100) * 0.02
    text = 'states = ["x"]\nparameters = { k = 0 }\nmodes.m = { x = "-k**2 * x" }'
    model = chyll.fit(named(t, np.exp(-t), ["x"]), structure=text, effort="quick", verbose=False)
    assert "did not come to predict" in summary(model) and "cannot determine" not in summary(model)


def test_parameters_that_the_data_cannot_determine_are_named():
    t = np.arange(300) * 0.05
    text = SPRING.replace('"-k * x', '"-k / m * x').replace("k = 3", "k = 3, m = 2, idle = 1")
    data = named(t, swinging(t) + np.random.default_rng(0).normal(0, 0.003, 300), ["x"])
    found = estimates(text, data)
    assert [name for name, own in found.items() if own.error == np.inf] == ["k", "m", "idle"]
    assert found["k"].value / found["m"].value == pytest.approx(4.04, rel=0.01)
    assert abs(found["c"].value - 0.4) < 4 * found["c"].error < 0.01


@pytest.mark.parametrize("lingering", [0, 0.9])
def test_standard_errors_have_the_size_of_the_real_ones(lingering):
    """Taken as white, the noise that lingers would give scores of about 4."""
    t, rng, scores = np.arange(400) * 0.02, np.random.default_rng(0), []
    system = parse(SPRING.replace("k = 3, c = 0.5", "k = 4, c = 0.4"))
    for _ in range(16):
        noise = lfilter([1], [1, -lingering], rng.normal(0, 0.002, len(t)))
        data = recording(named(t, swinging(t) + noise, ["x"]))
        found = with_errors(descended(first_fit(system, data, np.array([4, 0.4])), 10)).parameters
        scores += [(found[k].value - v) / found[k].error for k, v in {"k": 4.04, "c": 0.4}.items()]
    assert 0.65 < np.sqrt(np.mean(np.square(scores))) < 1.6


def test_dry_friction_a_delay_and_awkward_names_through_the_command(run_chyll):
    t, rng = np.arange(1200) * 0.01, np.random.default_rng(0)
    u, v = rng.uniform(-6, 6, 30).repeat(40), np.zeros(1200)
    for k in range(1199):
        v[k + 1] = v[k]
        for _ in range(20):
            v[k + 1] += 0.0005 * (u[max(k - 3, 0)] - 1.5 * np.sign(v[k + 1])) / 2
    write(named(t, v + rng.normal(0, 0.005, 1200), ["v [m/s]"], u, ["F,x"]), Path("log.csv"))
    Path("cart.toml").write_text("""
        states = ["v [m/s]"]
        inputs = ["F,x"]
        parameters = { m = 1, friction = 3 }
        delays = { "F,x" = 0.03 }
        modes.sliding = { "v [m/s]" = "('F,x' - friction * sign('v [m/s]')) / m" }
    """)
    printed = run_chyll("fit log.csv --structure cart.toml --effort quick -o cart.chyll").out
    assert "'friction' = 1." in printed and "last value" in printed
    found = chyll.Automaton.parse(run_chyll("explain cart.chyll").out)
    assert [own.value for own in found.parameters.values()] == pytest.approx([2, 1.5], rel=0.02)
    assert found.delays == {"F,x": 0.03}


def test_a_term_of_the_users_takes_the_place_of_a_network():
    t, rng = np.arange(200) * 0.02, np.random.default_rng(0)

    def swing(start):
        def rates(_, x):
            return [x[1], -9 * np.sin(x[0]) - 0.2 * x[1] * abs(x[1])]

        return solve_ivp(rates, t[[0, -1]], start, t_eval=t, rtol=1e-9).y.T

    x = np.array([swing([angle, 0]) for angle in np.linspace(-2.8, 2.8, 8)])
    x += 0.003 * x.std(axis=(0, 1)) * rng.standard_normal(x.shape)
    data = Dataset(tuple(chyll.Trajectory(t, own) for own in x), ["a", "w"], [])
    options = {"route": "automaton", "effort": "quick", "verbose": False}
    model = chyll.fit(data, terms=["sin(a)", "w * abs(w)", "tanh(w)"], **options)
    (rates,), (a, w) = model.automaton.modes.values(), sympy.symbols("a w")
    expected = {sympy.sin(a): -9, w * abs(w): -0.2}
    found = {term: float(weight) for term, weight in rates["w"].as_coefficients_dict().items()}
    assert rates["a"] == w and found == pytest.approx(expected, rel=0.01)
    slope = jax.grad(lambda x0: model.rollout(x0, t[:51])[-1, 0])(np.array([1.0, 0]))[0]
    true = (swing([1.001, 0])[50, 0] - swing([0.999, 0])[50, 0]) / 0.002
    assert slope == pytest.approx(true, rel=0.01)


def test_a_network_is_shown_as_one():
    found = chyll.load(FIXTURES / "format2-swing.chyll").automaton
    assert "network1(" in str(found) and "learned function" in str(found)
    with pytest.raises(InputError, match="formula"):
        chyll.Automaton.parse(str(found))


def test_a_model_with_no_automaton_has_no_equations():
    assert chyll.load(FIXTURES / "format2-paper.chyll").automaton is None


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"structure": BALL.replace("h", "z").replace("wzen", "when")}, "column 'h' is none of"),
        ({"structure": f'inputs = ["push"]\n{BALL}'}, "input 'push', but the data have none"),
        ({"structure": BALL, "route": "latent"}, "Only the automaton has equations"),
        ({"structure": BALL, "terms": ["h"]}, "its own states and terms"),
        ({"structure": Path("ball.toml")}, "Give its text"),
        (
            {"structure": BALL.replace('"-g"', '"g * log(h - 50)"')},
            "'v' in the mode 'flight' has no",
        ),
        ({"structure": BALL.replace('"-g"', '"(h + g * 1e9) - g * 1e9"')}, "single precision"),
        ({"terms": ["sin(height)"]}, "height"),
        ({"terms": ["log(v)"]}, "no finite value"),
        ({"terms": ["__import__('os')"]}, "The term"),
        ({"terms": 3}, "a list"),
    ],
)
def test_faults_are_named_before_any_work(ball_data, options, fault):
    with pytest.raises(InputError, match=fault):
        chyll.fit(replace(ball_data, runs=ball_data.runs[:3]), verbose=False, **options)


def test_commas_part_terms_only_outside_brackets_and_names():
    given = ["min(x, abs(v)), sin('a,b')", "'c,(' * x"]
    assert given_terms(given) == ["min(x, abs(v))", "sin('a,b')", "'c,(' * x"]


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        (("+", ("*", 0.0, "x"), ("*", 1.0, "v")), "v"),
        (("+", "x", ("*", ("neg", "k"), "v")), ("-", "x", ("*", "k", "v"))),
        (("-", 0.0, ("neg", "x")), "x"),
        (("+", "x", ("-", "y", "z")), ("-", ("+", "x", "y"), "z")),
        (("-", "x", ("+", "y", "z")), ("-", "x", ("+", "y", "z"))),
    ],
)
def test_trees_are_tidied(tree, expected):
    assert simplified(tree) == expected
