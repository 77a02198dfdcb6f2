"""Hidden states, sensors that are no states, and inputs that act late."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from parts import integrated
from scipy.linalg import expm
from scipy.optimize import least_squares
from scipy.signal import lfilter

import chyll
from chyll.automaton.flow import Flow
from chyll.automaton.kinks import Law
from chyll.automaton.learning.hidden.affine import affine_fits
from chyll.automaton.learning.hidden.pieces import cut_pieces, fitting_stride
from chyll.automaton.learning.hidden.steps import Wanted, choose_hidden
from chyll.bench.records import run_records
from chyll.core.delay import Delayed
from chyll.core.simulator import FAR
from chyll.core.training.effort import choose_effort
from chyll.core.training.monitor import Monitor
from chyll.data.delays import mean_inputs, suspected_delays
from chyll.data.marked import mark
from chyll.data.past import Past
from chyll.data.samples import measure_scaling, to_samples
from chyll.model.model import parts_of
from chyll.model.summary import summary
from chyll.systems.catalogue import switched_runs

KNOWN, LATE = 30, 4


def tanks(seed, steps, noise=0.0):
    """The pump's command is recorded some rows before it acts."""
    rng = np.random.default_rng(seed)
    t, x, u, modes = switched_runs("tanks", rng, runs=1, steps=steps + LATE)
    y = x[0, :-LATE] + noise * rng.standard_normal((steps + 1, 1))
    return chyll.Trajectory(t[:-LATE], y, u[0, LATE:]), modes[0, :-LATE]


def asked(run):
    return run[:KNOWN], run.t[KNOWN - 1 :], run.u[KNOWN - 1 :]


def steps_of(rng, rows):
    return np.repeat(rng.uniform(-1, 1, rows), rng.integers(3, 15, rows))[:rows]


def standard(runs):
    marked = mark(runs)
    scaling = measure_scaling(marked)
    return to_samples(marked, scaling), scaling.to_standard(np.zeros(1))


@pytest.fixture(scope="module")
def rig():
    record = tanks(100, 900, noise=0.01)[0]
    return chyll.fit(record, history=KNOWN, route="automaton", effort="quick", verbose=False)


@pytest.fixture(scope="module")
def fresh():
    return tanks(101, 600)


def test_one_record_predicts_the_free_run_of_another(rig, fresh):
    run, _ = fresh
    miss = rig.forecast(*asked(run)) - run.x[KNOWN - 1 :]
    assert np.sqrt(np.mean(miss**2)) < 0.05 * run.x.std()
    (rows,) = parts_of(rig).predictor.delays.rows
    assert abs(rows - LATE) <= 1 and f"delay of {2 * rows} s ({rows} rows)" in summary(rig)
    assert rig.route == "automaton" and not rig.held_out.lost_to


def test_the_unseen_overflow_is_a_mode_with_events(rig, fresh):
    run, true = fresh
    found = rig.find_modes(run)
    agreeing = [np.unique(true[found == name], return_counts=True)[1].max() for name in set(found)]
    assert sum(agreeing) > 0.95 * len(run)
    spills = run.t[np.flatnonzero(true[1:] != true[:-1])]
    times = np.array([event.time for event in rig.predict_events(*asked(run))])
    misses = np.abs(times - spills[spills > run.t[KNOWN], None]).min(axis=1)
    assert len(misses) > 3 and np.median(misses) < 2 * run.t[1]


def test_one_record_gives_intervals_that_do_not_grow_without_end(rig):
    run = tanks(101, 900, noise=0.01)[0]
    (low, high), truth = rig.predict_interval(*asked(run)), run.x[KNOWN - 1 :]
    familiar = truth > tanks(100, 900)[0].x.min()
    assert np.mean(((low <= truth) & (truth <= high))[familiar]) > 0.8
    assert (high - low).max() < 0.2 * run.x.std()


def test_its_equations_are_those_that_it_follows(rig, fresh):
    """The hidden start is not public, so the one that best suits the forecast is looked for."""
    found, (past, t, u) = chyll.Automaton.parse(str(rig.automaton)), asked(fresh[0][:130])
    path, late = rig.forecast(past, t, u)[:, 0], round(found.delays["u0"] / 2)
    assert "max(" in str(found) and any(p.error < np.inf for p in rig.automaton.parameters.values())

    def misses(start):
        return integrated(found, start, t, fresh[0].u[KNOWN - 1 - late :])[:, 0] - path

    start = np.r_[path[0], np.zeros(len(found.states) - 1)]
    assert np.abs(least_squares(misses, start, max_nfev=4).fun).max() < 0.01 * np.ptp(path)


def test_a_saved_model_forecasts_the_same(rig, fresh, tmp_path):
    rig.save(tmp_path / "rig.chyll")
    again = chyll.load(tmp_path / "rig.chyll")
    np.testing.assert_array_equal(again.forecast(*asked(fresh[0])), rig.forecast(*asked(fresh[0])))


def test_a_finer_clock_gives_the_same_forecast(rig, fresh):
    past, t, u = asked(fresh[0][:200])
    fine = np.linspace(t[0], t[-1], 2 * len(t) - 1)
    path = rig.forecast(past, fine, np.repeat(u[:-1], 2, axis=0))
    np.testing.assert_allclose(path[::2], rig.forecast(past, t, u), atol=0.05)


@pytest.mark.parametrize("rate", [1, 2])
def test_the_inputs_on_their_way_go_by_time_and_not_by_row(rate):
    still = Flow(jnp.zeros((3, 2)), None, jnp.zeros((2, 2)))
    t, u = np.linspace(-8, 0, 8 * rate + 1), np.repeat(np.arange(8.0), rate)[:, None]
    state = Delayed(still, (3,), jnp.ones(())).init(jnp.zeros(1), Past(t, 0 * t[:, None], u))
    np.testing.assert_array_equal(state[1:-2], [7, 6, 5, 4])


def test_a_record_with_no_long_stretch_to_train_on_is_fitted_without_hidden_states():
    rng = np.random.default_rng(100)
    inputs = [rng.normal(size=rows) for rows in (11, 11, 12)]
    runs = [chyll.Trajectory(np.arange(len(u)), lfilter([0, 1], [1, -0.8], u), u) for u in inputs]
    model = chyll.fit(runs, history=3, route="automaton", effort="quick", verbose=False)
    assert parts_of(model).predictor.dynamics.route in ("automaton", "written")


def test_an_absurd_input_is_held_back_with_a_warning(rig, fresh):
    past, t, u = asked(fresh[0][:130])
    with pytest.warns(UserWarning, match="far outside"):
        assert np.abs(rig.forecast(past, t, 1e5 * u)).max() < 200


def test_the_planner_starts_from_the_hidden_state(rig, fresh):
    past = fresh[0][:KNOWN]
    for goal, side in ((12, 1), (0, -1)):
        planner = chyll.MPPI(rig, lambda x, u, aim: (x[0] - aim) ** 2, u_min=1, u_max=7, horizon=60)
        assert side * (planner.command(past, goal)[0] - 4) > 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hidden": 1}, "inferred from the past"),
        ({"hidden": -1, "history": 10}, "hidden"),
        ({"hidden": 99, "history": 10}, "hidden"),
        ({"hidden": 1, "history": 10, "route": "latent"}, "Only the automaton"),
    ],
)
def test_a_number_of_hidden_states_that_cannot_be_is_refused(fresh, options, cause):
    with pytest.raises(chyll.InputError, match=cause):
        chyll.fit(fresh[0], verbose=False, **options)


def law(linear, argument, effect, limits):
    """With one term."""
    column = np.array(argument, float)[:, None]
    parts = linear, column, np.eye(len(column))[:, -1:], [[1], [0], [0]]
    bounds = np.c_[[*limits, -FAR, FAR]]
    return Law(*(jnp.array(own, float) for own in (*parts, bounds, [effect])))


def after(own, x, dt, steps):
    def step(x, _):
        return own.step(own.transition(dt), x, jnp.array(dt), jnp.zeros(0))[0], None

    return np.asarray(jax.lax.scan(step, jnp.array(x, float), length=steps)[0])


def test_the_affine_part_is_integrated_exactly():
    linear = np.array([[0, -4, 0], [1, -0.3, 0], [0, 0.5, 0]])
    end = after(law(linear[:, :2], [0, 0, 0], [0, 0], (0, FAR)), [1, 0], 0.5, 10)
    np.testing.assert_allclose(end, ([1, 0, 1] @ expm(5 * linear))[:2], atol=1e-4)


def test_a_stiff_hinge_is_a_stop_whose_excess_spills():
    tank = law([[0, 0], [0, 0], [1, 0]], [1, 0, -2], [-1e6, 0.5e6], (0, FAR))
    np.testing.assert_allclose(after(tank, [0, 0], 0.25, 20), [2, 1.5], atol=1e-3)


@pytest.mark.parametrize(("push", "speed"), [(0.9, 0), (1.5, 2.5)])
def test_a_steep_ramp_is_dry_friction(push, speed):
    block = law([[0], [push + 1]], [1e4, 0.5], [-2], (0, 1))
    assert after(block, [0], 0.01, 500)[0] == pytest.approx(speed, abs=0.01)


@pytest.mark.parametrize("steps", [2, 200])
def test_a_steep_ramp_that_pushes_on_does_so_at_any_step(steps):
    kick = law([[0], [0]], [1e3, 0], [1], (0, 1))
    assert after(kick, [0.5], 1 / steps, steps)[0] == pytest.approx(1.5, abs=1e-3)


def test_a_sensor_that_loses_the_sign_is_found():
    u = steps_of(np.random.default_rng(100), 300) + 0.2
    signed = lfilter([0, 0.05, 0.05], [1, -1.6, 0.7], u)
    samples, zeros = standard([chyll.Trajectory(np.arange(300.0), np.abs(signed), u)])
    fits = affine_fits(cut_pieces(samples, 1, 400), range(1, 2), zeros, np.random.default_rng(0))
    best = min(fits, key=lambda fit: fit.loss)
    assert best.draft.values["folded"].all() and np.abs(best.errors).max() < 0.05


def test_a_load_that_differs_from_run_to_run_is_a_hidden_constant():
    rng, runs = np.random.default_rng(100), []
    for load in (loads := rng.uniform(-0.5, 0.5, 6)):
        u = steps_of(rng, 80)
        y = lfilter([0, 0.2], [1, -0.8], u + load) + 0.002 * rng.standard_normal(80)
        runs.append(chyll.Trajectory(np.arange(80.0), y, u))
    samples, zeros = standard(runs)
    effort = choose_effort("quick", samples.x.shape, 0, Monitor())
    draft = choose_hidden(samples, Wanted(range(2), 10, np.inf, (0,), zeros), effort).fit.draft
    assert draft.hidden == 1 and np.abs(draft.values["linear"][:, 1]).max() < 1e-3
    assert abs(np.corrcoef(draft.values["starts"][1], loads)[0, 1]) > 0.999


def test_a_ringing_that_passes_for_a_glitch_is_fitted_and_a_spike_is_not():
    u = steps_of(np.random.default_rng(100), 300)
    y = lfilter([0, 0.3], [1, -1.2, 0.9], u) + 0.01 * np.random.default_rng(0).standard_normal(300)
    y[200] += 1
    samples, _ = standard([chyll.Trajectory(np.arange(300.0), y, u)])
    flagged = np.isin(np.arange(300), [*range(100, 110), 199, 200])
    samples = replace(samples, smooth=~flagged & (samples.dt > 0), jump=np.zeros(300, bool))
    assert np.flatnonzero(cut_pieces(samples, 1, 400).weights.ravel() == 0).tolist() == [200]


def test_an_oversampled_record_is_thinned_and_a_lively_one_is_not():
    t = np.arange(6000.0)
    for period, stride in ((2000, 5), (12, 1)):
        samples, _ = standard([chyll.Trajectory(t, np.sin(2 * np.pi * t / period))])
        assert fitting_stride(samples, 1200) == stride


def test_a_lingering_error_counts_once_even_across_missing_rows():
    samples, _ = standard([chyll.Trajectory(np.arange(40.0), np.sin(np.arange(40) / 5))])
    pieces = cut_pieces(samples, 1, 100)
    weights = pieces.weights * (np.arange(40) % 7 != 3)[:, None]
    pieces = replace(pieces, weights=weights, recall=10 * pieces.dt)
    misses = pieces.weighed(np.exp(-np.arange(40) / 10)[None, :, None]).ravel()
    np.testing.assert_allclose(misses, np.eye(40)[0], atol=1e-9)


def test_inputs_are_averaged_as_they_act():
    t, u = np.arange(4.0), np.array([[1.0], [3], [5]])
    acting = mean_inputs(t, u, np.array([0, 1, 3, 6.0]), np.array([1.5]))
    np.testing.assert_allclose(acting[:, 0], [1, 1.5, 4 + 2 / 3])


@pytest.mark.parametrize("delays", [(0, 0), (7, 0), (2, 11)])
def test_each_input_has_its_own_delay(delays):
    rng = np.random.default_rng(100)
    u = np.transpose([steps_of(rng, 800) for _ in delays])
    y = sum(lfilter([0] * (d + 1) + [0.2], [1, -0.8], v) for d, v in zip(delays, u.T, strict=True))
    run = chyll.Trajectory(np.arange(800.0), y + 0.01 * rng.standard_normal(800), u)
    assert suspected_delays([run], 1) == delays


def test_a_full_state_with_a_late_input_predicts_rolls_out_and_exports(tmp_path):
    rng, t = np.random.default_rng(100), np.arange(600.0)
    u = np.r_[np.zeros(20), steps_of(rng, 580)]
    y = lfilter([0] * 6 + [0.2], [1, -0.8], u)
    model = chyll.fit(y[:, None], t, u[:, None], route="automaton", effort="quick", verbose=False)
    assert parts_of(model).predictor.delays.rows == (5,)
    rivals = chyll.evaluate(model, chyll.Trajectory(t, y, u)).standardised_rivals
    assert rivals["linear"] < 0.01
    assert "--history 6" in summary(model) and model.held_out.whole is None
    request = [0.0], t[:60], u[:60, None]
    np.testing.assert_allclose(model.predict(*request)[:, 0], y[:60], atol=0.01)
    np.testing.assert_allclose(model.rollout(*request), model.predict(*request), atol=1e-5)
    exported = pytest.importorskip("chyll.model.export.interface").to_onnx(model)
    session = pytest.importorskip("onnxruntime").InferenceSession(exported.SerializeToString())
    feed = {"x": np.zeros((1, 1)), "dt": np.ones(1)}
    for held in u[:59]:
        x, feed["z"] = session.run(None, feed | {"u": np.array([[held]])})
    assert x[0, 0] == pytest.approx(y[59], abs=0.01)


def test_hidden_states_are_exported_in_the_code(rig, fresh):
    exported = pytest.importorskip("chyll.model.export.interface").to_onnx(rig)
    session = pytest.importorskip("onnxruntime").InferenceSession(exported.SerializeToString())
    run, feed = fresh[0], {"x": np.array([[fresh[0].x[0, 0], 0]]), "dt": np.array([2.0])}
    for held in run.u[:-1]:
        x, feed["z"] = session.run(None, feed | {"u": held[None]})
    assert x[0, 0] == pytest.approx(run.x[-1, 0], abs=0.15)


def test_the_benchmark_of_records_names_what_its_folder_lacks(tmp_path):
    (tmp_path / "rig_train.csv").write_text("t,u,y\n0,0,0\n")
    with pytest.raises(chyll.InputError, match="NAME_test"):
        run_records(tmp_path, "quick", True, print)
