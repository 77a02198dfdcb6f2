"""The filter, anomalies and limit cycles, against simulated systems whose answers are known."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from parts import automaton, changed, edge, flow, with_predictor

import chyll
from chyll import InputError, Trajectory
from chyll.analysis.cycle_section import cycle_section
from chyll.analysis.study import Study
from chyll.core.filter import linearised
from chyll.core.kernel import compiled, in_turn
from chyll.core.maps import new_network
from chyll.core.sloped import is_shallow, sloped
from chyll.data.delays import Delays
from chyll.data.scaling import Scaling
from chyll.data.trajectory import Dataset
from chyll.data.writing import write
from chyll.model.filtering import internal_state
from chyll.model.model import parts_of
from chyll.model.spaces import space_of
from chyll.systems.catalogue import switched_runs
from chyll.systems.planar import BALL
from chyll.systems.simulator import simulate

T = np.arange(201) * 0.01
STARTS = np.c_[np.linspace(0.7, 1.6, 10), np.linspace(1, -2, 10)]
THERMOSTAT = """
states = ["x0"]
parameters = { cooling = 3e-4, heating = 6e-4 }
modes.off.x0 = "cooling * (10 - x0)"
modes.on.x0 = "heating * (30 - x0)"
edges = [
    { from = "off", to = "on", when = "x0 < 19" },
    { from = "on", to = "off", when = "x0 > 22" },
]
"""


def saved(name):
    return chyll.load(Path(__file__).parent / "fixtures" / f"{name}.chyll")


@pytest.fixture(scope="module")
def height():
    """A ball whose height alone is recorded."""
    return saved("format2-history")


@pytest.fixture(scope="module")
def rooms():
    truth = switched_runs("room", np.random.default_rng(0), runs=8, steps=250)
    return truth, truth.x + np.random.default_rng(1).normal(0, 0.01, truth.x.shape)


@pytest.fixture(scope="module")
def room(rooms):
    return chyll.fit(rooms[1][:5], rooms[0].t, structure=THERMOSTAT, verbose=False)


def drops(model, system=BALL, t=T, loudness=1):
    """The true states, and heights with the noise that the model knows."""
    x, noise = simulate(system, STARTS, t).x, loudness * parts_of(model).trials.noise
    return x, x[..., :1] + noise * np.random.default_rng(0).standard_normal((*x.shape[:2], 1))


def filtered(model, t, y, field="state"):
    runs = [map(chyll.Filter(model).update, t, run) for run in y]
    return np.array([[getattr(now, field) for now in run] for run in runs])


@pytest.mark.parametrize("loudness", [1, 10])
def test_the_velocity_is_known_through_bounces_within_its_bounds(height, loudness):
    x, y = drops(height, loudness=loudness)
    misses = (filtered(height, T, y) - x)[:, 20:, 1]
    differences = np.diff(y[..., 0])[:, 19:] / 0.01 - x[:, 20:, 1]
    assert np.sqrt(np.mean(misses**2)) < 0.5 * np.sqrt(np.mean(differences**2))
    assert (
        0.75 < np.mean(abs(misses) < 1.645 * filtered(height, T, y, "deviation")[:, 20:, 1]) < 0.97
    )


def test_rows_may_be_uneven_and_missing_even_across_a_bounce(height):
    t = np.r_[0, np.cumsum(np.random.default_rng(0).uniform(0.002, 0.03, 110))]
    x, y = drops(height, t=t)
    y[:, 20:60] = np.nan
    assert (np.diff(x[:, 20:60, 1]) > 1).any(axis=1).sum() > 5
    misses = abs(filtered(height, t, y) - x)[:, 20:, 0]
    assert np.quantile(misses, 0.99) < 0.01
    assert 0.7 < np.mean(misses < 1.645 * filtered(height, t, y, "deviation")[:, 20:, 0]) < 0.99


def test_a_glitch_is_passed_over_and_a_lost_track_is_found_again(height):
    x, y = drops(height)
    x, y = x[[0, 9]].reshape(1, -1, 2), y[[0, 9]].reshape(1, -1, 1)
    t, y[0, 30] = np.arange(x.shape[1]) * 0.01, 1e30
    misses, surprise = abs(filtered(height, t, y) - x)[0], filtered(height, t, y, "surprise")[0]
    assert misses[30:32].max() < 0.02 and misses[210:220].max() < 0.1
    assert surprise[[30, 201]].min() > 100 and 0.5 < surprise[50:200].mean() < 2


def test_nothing_is_remembered_across_a_day(height):
    tracker = chyll.Filter(height)
    tracker.update(0, 1.0)
    assert_array_equal(tracker.update(86_400, 0.5).state, chyll.Filter(height).update(0, 0.5).state)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((0.02, [1.0, 2.0]), r"y has shape \(2,\)"),
        ((0.02, [[1.0]]), r"y has shape \(1, 1\)"),
        ((0.02, np.inf), "inf"),
        ((0.02, "high"), "not a rectangular array"),
        ((0.0, 1.0), "goes back"),
        ((0.01, 1.0), "repeats"),
        ((np.nan, 1.0), "t is nan"),
        (([0.02, 0.03], 1.0), "one time"),
        ((0.02, 1.0, 3.0), "without inputs"),
    ],
)
def test_a_fault_is_named_and_changes_nothing(height, row, message):
    tracker, twin = chyll.Filter(height), chyll.Filter(height)
    for own in (tracker, twin):
        own.update(0, 1.0), own.update(0.01, 1.01)
    with pytest.raises(InputError, match=message):
        tracker.update(*row)
    assert_array_equal(tracker.update(0.02, 1.02).state, twin.update(0.02, 1.02).state)


def test_the_direct_route_has_no_state_to_follow():
    model = saved("format3-direct")
    run = parts_of(model).trials.runs[0]
    for use, *arguments in ((chyll.Filter,), (chyll.find_anomalies, run), (chyll.limit_cycle, run)):
        with pytest.raises(InputError, match="direct route"):
            use(model, *arguments)


def test_a_latent_model_without_trials_is_filtered_but_not_checked():
    model = saved("format3-latent")
    run, old = parts_of(model).trials.runs[0][:100], changed(model, trials=None)
    y = run.x.copy()
    y[10:, 1] = np.nan
    assert np.ptp(run.x[10:, 1]) > 0.2
    assert np.quantile(abs(filtered(old, run.t, [y])[0] - run.x), 0.9) < 0.05
    with pytest.raises(InputError, match="format 1"):
        chyll.find_anomalies(old, run)


def test_a_hidden_mode_is_named(room, rooms):
    truth, y = rooms
    modes = filtered(room, truth.t, y[5:], "mode")
    assert np.mean(modes == truth.modes[5:]) > 0.97


def test_an_estimate_holds_hidden_states_and_the_inputs_on_their_way(height):
    model = saved("format3-hidden")
    run, tracker, early = parts_of(model).trials.runs[0][:10], *map(chyll.Filter, [model] * 2)
    for t, y, u in zip(run.t, run.x, run.u, strict=False):
        now = tracker.update(t, y, u)
        early.update(t, y, 0.0)
        assert_array_equal(early.update(t, None, u).state, now.state)
    assert len(now.state) == len(now.deviation) == 4
    planner = chyll.MPPI(model, lambda x, u: x[0], u_min=2, u_max=6, horizon=40)
    line = internal_state(now, model)[-6:-2]
    assert_allclose(line, parts_of(model).predictor.inputs(run.u[-2:-6:-1, 0]), atol=1e-5)
    with pytest.raises(InputError, match="another model"):
        planner.command(chyll.Filter(height).update(0, 1.0))
    with pytest.raises(InputError, match="Pass u="):
        tracker.update(1e4, 5.0)


def test_a_curved_flow_is_followed_through_jumps_under_a_late_input():
    tank = saved("format2-driven")
    plain, rng = parts_of(tank).predictor.dynamics, np.random.default_rng(0)
    bent = replace(plain.modes[0].flow, correction=new_network(rng, (2, 16, 2), last_gain=0.1))
    route = replace(plain, modes=(replace(plain.modes[0], flow=bent),))
    step = 0.02 / parts_of(tank).predictor.scaling.time_unit
    model = with_predictor(changed(tank, trials=None), routes=(route,), delays=Delays((3,), step))
    t, u = np.arange(80) * 0.02, rng.uniform(0.5, 1.5, (8, 1)).repeat(10, axis=0)
    x = model.predict([0.5], t, u[:-1])
    y = np.where(np.arange(80)[:, None] % 8, np.nan, x)
    states = [now.state for now in map(chyll.Filter(model).update, t, y, u)]
    assert (np.diff(x[:, 0]) < -0.3).any()
    assert_allclose(states, x, atol=2e-3)


def test_ordinary_bounces_are_no_anomalies_but_softer_ones_are(height):
    assert chyll.find_anomalies(height, drops(height)[1], t=T) == []
    softer = replace(BALL, reset=lambda x: 0.9 * BALL.reset(x))
    found = chyll.find_anomalies(height, drops(height, softer)[1], t=T)
    firsts = [min(start for run, start, _ in found if run == k) for k in range(len(STARTS))]
    assert_allclose(firsts, [100 * own[0] for own in simulate(BALL, STARTS, T).events], atol=6)


def test_a_switch_that_comes_early_or_never_is_an_anomaly(room, rooms):
    truth, y = rooms
    assert chyll.find_anomalies(room, y[5:], t=truth.t) == []
    row = np.flatnonzero((truth.modes[5] == "on") & (abs(truth.x[5, :, 0] - 21) < 0.1))[-1]
    cooling = 10 + (truth.x[5, row] - 10) * np.exp(-truth.t[1:150, None] / 3000)
    failed = np.vstack([y[5, : row + 1], cooling])
    found = chyll.find_anomalies(room, failed, t=15)
    assert abs(found[0].start - row) < 5 and found[-1].stop == len(failed)


def test_empty_cells_are_no_anomaly_and_a_noisier_sensor_is_pointed_out(height):
    y = drops(height)[1]
    y[:, 40:60], y[3, 150:160] = np.nan, y[3, 149]
    ((run, start, stop),) = chyll.find_anomalies(height, y, t=T)
    assert run == 3 and 147 <= start <= 151 and 160 <= stop < 175
    with pytest.warns(UserWarning, match="noisier"):
        assert chyll.find_anomalies(height, drops(height, loudness=5)[1][0], t=T)


def test_the_command_lists_draws_and_fails(run_chyll, height, monkeypatch):
    monkeypatch.setattr("chyll.model.model.load", lambda _: height)  # it is compiled already
    y = drops(height)[1][:2]
    for name in ("good", "stuck"):
        runs = tuple(Trajectory(T + 5, own) for own in y)
        write(Dataset(runs, [r"$\broken$"], []), Path(f"{name}.csv"))
        y[1, 100:130] = y[1, 99]
    assert run_chyll("check m good.csv").out == "No anomalies in 2 runs.\n"
    assert "1 anomaly, in 1 of 2 runs" in run_chyll("check m stuck.csv", 1).out
    (found,) = json.loads(run_chyll("check m stuck.csv --json -o a.png", 1).out)["anomalies"]
    assert found["run"] == 1 and found["first_time"] == pytest.approx(6, abs=0.03)
    Path("named.csv").write_text(Path("stuck.csv").read_text().replace("\n1,", "\nleft,"))
    line = run_chyll("check m named.csv", 1).out.splitlines()[1].split()
    assert (line[0], float(line[3])) == ("left", found["first_time"])
    assert Path("a.png").stat().st_size > 10_000
    assert "End the name" in run_chyll("check m good.csv -o a.txt", 2).err


@pytest.mark.filterwarnings("ignore:.*far from")
def test_a_thermostat_has_its_cycle_in_the_report(room, rooms):
    truth, y = rooms
    period = 1800 * np.log(11 / 8) + 3000 * np.log(12 / 9)
    for start in np.linspace(18.5, 22.5, 6):
        cycle = chyll.limit_cycle(room, [start])
        assert cycle.period == pytest.approx(period, rel=1e-3)
    assert cycle.stable and not len(cycle.multipliers) and 19 < cycle.state[0] < 22
    assert "period of 143" in cycle_section(Study(room, y[5:], truth.t)).finding
    assert cycle_section(Study(room, y[5:] + 5, truth.t)) is None


@pytest.mark.filterwarnings("ignore:.*far from")
def test_the_multiplier_of_an_unstable_cycle_allows_for_the_shift_of_its_jump():
    """l' = q and q' = 1. At l = 1.5, l becomes 0, and q becomes 1 + 2.4 (q - 2)."""
    reset = edge([1, 0, -1.5], [[-1, 0], [0, 1.4], [0, -3.8]])
    route = automaton([flow([0, 0], [1, 0], [0, 1])], [reset])
    units = Scaling(np.zeros(2), np.ones(2), 1.0)
    model = with_predictor(saved("format3-automaton"), routes=(route,), scaling=units)
    cycle = chyll.limit_cycle(model, [0, 1.001])
    assert cycle.period == pytest.approx(1, abs=1e-4) and not cycle.stable
    assert_allclose(cycle.multipliers, [1.2], atol=1e-3)
    assert cycle.state[1] ** 2 - 2 * cycle.state[0] == pytest.approx(1, abs=1e-4)
    with pytest.raises(InputError, match="one start"):
        chyll.limit_cycle(model, [[0, 1], [0, 1]])


def test_a_ball_has_no_cycle(height):
    with pytest.raises(InputError, match=r"no limit cycle.*comes to rest"):
        chyll.limit_cycle(height, Trajectory(T, drops(height)[1][0]))


@pytest.mark.parametrize("step", [lambda m: jnp.tanh(m @ m.T), lambda m: jnp.linalg.inv(m + 1)])
def test_a_kernel_computes_what_jit_does_or_gives_way_to_it(step):
    def function(in_kernel, x):
        return jax.lax.fori_loop(0, x[0].astype(int), lambda _, m: step(m), x[1:].reshape(2, 2))

    x = np.array([3, 0.1, 0.7, -0.4, 0.2], np.float32)
    assert_allclose(compiled(function, x, small=True)(x), function(False, x), rtol=1e-4)


def test_rows_taken_in_turn_are_those_that_are_needed():
    needed, x = np.array([False, True, False, True, True]), jnp.arange(10.0).reshape(5, 2)
    totals, squares = in_turn(lambda row: (row.sum(), row**2), needed, x)
    assert_array_equal(totals, [0, 5, 0, 13, 17])
    assert_array_equal(squares[needed], x[needed] ** 2)


def test_a_sloped_network_has_the_values_and_the_jacobian_of_the_plain_one():
    rng = np.random.default_rng(0)
    network, x = new_network(rng, (3, 20, 2)), rng.normal(size=(4, 3)).astype(np.float32)
    own, plain = (jax.jit(jax.vmap(partial(linearised, f)))(x) for f in (sloped(network), network))
    assert_allclose(own[0], plain[0], atol=1e-5)
    assert_allclose(own[1], plain[1], atol=1e-5)
    assert is_shallow([network]) and not is_shallow([network, new_network(rng, (3, 4, 4, 2))])


def test_only_states_that_cannot_reach_a_guard_are_clear():
    """The first column rises at a rate of 1, and the guard is at 1.5."""
    route = automaton([flow([0, 0], [0, 0], [1, 0])], [edge([1, 0, -1.5], [[0, 0]] * 3)])
    model = with_predictor(saved("format3-automaton"), routes=(route,))
    are_clear, none = space_of(parts_of(model).predictor).are_clear, jnp.zeros(0)
    states, step = jnp.array([[0, 0], [1.47, 0], [1.495, 0], [1.6, 0]]), route.largest_step
    assert are_clear(states, jnp.array(0.01), none).tolist() == [True, True, False, False]
    assert not are_clear(states - 100, 2 * step, none).any()
