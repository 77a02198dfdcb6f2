"""All that a model with several modes can do."""

import pickle
from functools import cache

import jax
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from switching import SYSTEMS, recorded, runs_of

import chyll
from chyll import InputError, Trajectory
from chyll.analysis.plots.edges import draw_edges
from chyll.analysis.study import Study
from chyll.bench.modes import matched_share
from chyll.data.hints import mode_labels
from chyll.model.model import parts_of


def fit(data, **options):
    return chyll.fit(data, route="automaton", verbose=False, **options)


@cache
def fitted(name):
    return fit(runs_of(recorded(name), 0.01), history=SYSTEMS[name].history)


@pytest.mark.parametrize(("name", "error"), [("room", 0.003), ("belt", 0.005), ("buck", 0.002)])
def test_noisy_runs_give_the_motion_and_the_modes(name, error):
    model, test = fitted(name), recorded(name, 1, 3)
    assert chyll.evaluate(model, runs_of(test)).standardised_mse < error**2
    for noise in (0, 0.01):
        found = np.array(list(map(model.find_modes, runs_of(test, noise))))
        assert matched_share(found, test.modes) > 0.97


def test_a_mode_that_only_the_held_out_run_shows_is_found():
    runs, modes = runs_of(recorded("belt"), 0.01), recorded("belt").modes
    order = np.argsort(np.sum(modes == "ahead", axis=1))
    assert "ahead" not in modes[order[:2]]
    few = [runs[k] for k in order[:2]]
    few.insert(np.random.default_rng(0).permutation(3)[0], runs[order[-1]])
    model = fit(few)
    assert_array_equal(parts_of(model).trials.runs[0].x[0], runs[order[-1]].x[0])
    assert len(model.automaton.modes) == 3
    test = recorded("belt", 1, 3)
    assert "ahead" in test.modes
    assert chyll.evaluate(model, runs_of(test)).standardised_mse < 0.05**2


def test_what_sticks_holds_still():
    test = recorded("belt", 1, 3)
    speed = fitted("belt").predict(test.x[:, 0], test.t)[..., 1]
    stuck = (test.modes == "stick") & np.all(
        [np.roll(test.modes, k, 1) == "stick" for k in (-2, 2)], 0
    )
    assert stuck.sum() > 300
    assert np.ptp(speed[stuck]) < 1e-5


def test_switches_come_with_their_modes_and_rates():
    model, test = fitted("room"), recorded("room", 1, 3)
    run, steps = runs_of(test)[0], np.flatnonzero(test.modes[0, 10:] != test.modes[0, 9:-1]) + 9
    events, modes = model.predict_events(run[:10], run.t[9:]), model.find_modes(run)
    assert_allclose([event.time for event in events], run.t[steps] + 7.5, atol=10)
    for event, step in zip(pickle.loads(pickle.dumps(events)), steps, strict=True):
        time, before, after, earliest, latest = event
        assert earliest < time < latest < earliest + 60
        assert (event.source, event.target) == (modes[step - 2], modes[step + 3])
        assert_allclose(before, after)
        rates = {"on": (30 - before[0]) / 1800, "off": (10 - before[0]) / 3000}
        wanted = [rates[mode] for mode in test.modes[0, step : step + 2]]
        assert_allclose([event.full_before[1], event.full_after[1]], wanted, rtol=0.01)


def test_the_plots_count_each_switch_once_and_draw_no_reset_for_it():
    test = recorded("room", 1, 3)
    study = Study(fitted("room"), runs_of(test, 0.01))
    changes = np.sum(test.modes[:, 10:] != test.modes[:, 9:-1])
    assert sum(len(case.jumps) for case in study.cases) == pytest.approx(changes, abs=1)
    assert [axes.get_title() for axes in draw_edges(study).axes] == ["Guard"]


def test_modes_are_found_in_a_run_that_is_sampled_more_coarsely():
    run = runs_of(recorded("room", 1, 3))[0]
    assert (
        np.mean(fitted("room").find_modes(run[::5]) == fitted("room").find_modes(run)[::5]) > 0.95
    )


def test_hysteresis_without_history_is_named():
    (advice,) = parts_of(fit(runs_of(recorded("room")))).settings["advice"]
    assert "hysteresis" in advice
    assert "history=10" in advice
    assert not parts_of(fitted("belt")).settings["advice"]


def test_a_file_keeps_the_modes(tmp_path):
    model, run = fitted("room"), runs_of(recorded("room", 1, 3))[0]
    model.save(tmp_path / "room.chyll")
    loaded = chyll.load(tmp_path / "room.chyll")
    assert_array_equal(loaded.forecast(run[:10], run.t[9:]), model.forecast(run[:10], run.t[9:]))
    assert_array_equal(loaded.find_modes(run), model.find_modes(run))


def test_intervals_and_gradients_pass_through_switches():
    model, run = fitted("belt"), runs_of(recorded("belt", 1, 3), 0.01)[0]
    low, high = model.predict_interval(run.x[0], run.t)
    assert np.mean((low < run.x) & (run.x < high)) > 0.8
    assert np.median(high - low) < 0.2 * run.x.std()
    start, t, nudge = np.array([0.0, 0.9]), run.t[:60], np.array([0.003, 0])
    slope = jax.grad(lambda x: model.rollout(x, t)[-1, 0])(start)[0]
    ends = model.predict([start + nudge, start - nudge], t)[:, -1, 0]
    assert len(model.predict_events(start, t)) > 0
    assert slope == pytest.approx((ends[0] - ends[1]) / 0.006, rel=0.03)


@pytest.mark.parametrize(("names", "lag"), [(("off", "<b>on"), 0), ((0, 2.5), 3)])
def test_a_mode_column_names_the_modes_and_scores_the_jumps(names, lag):
    t, x, _, modes = recorded("room")
    labels = np.where(modes[:, (np.arange(len(t)) - lag).clip(0)] == "off", *names).ravel()
    table = {"run": np.repeat(range(len(x)), len(t)), "t": np.tile(t, len(x)), "heater": labels}
    data = chyll.read(pl.DataFrame(table | {"warmth": x.ravel()}), states="warmth")
    model = fit(data[1:], history=10, jumps="heater")
    assert (
        np.mean(model.find_modes(data[0]) == np.where(modes[0] == "off", *map(str, names))) > 0.99
    )
    assert model.held_out.jumps.count > 3
    assert (model.held_out.jumps.missed, model.held_out.jumps.invented) == (0, 0)


def test_slips_and_holes_in_a_mode_column_are_no_switches():
    cells = [None, "fill", "Fill.", *["fill"] * 6, "", "drain", None, "A", "A", "a", "a"]
    data = chyll.read(pl.DataFrame({"t": range(16), "x": np.sin(range(16)), "valve": cells}))
    names, (labels,) = mode_labels(data, "valve")
    assert [names[k] for k in labels] == ["fill"] * 10 + ["drain"] * 2 + ["A", "A", "a", "a"]


def test_find_modes_names_what_is_wrong_with_a_run():
    model, run = fitted("buck"), runs_of(recorded("buck", 1, 3))[0]
    assert_array_equal(model.find_modes(run[:1]), model.find_modes(run)[:1])
    faults = {"is a ndarray": run.x, "1 columns": Trajectory(run.t, run.x[:, 0], run.u)}
    for words, wrong in (faults | {"0 inputs": Trajectory(run.t, run.x)}).items():
        with pytest.raises(InputError, match=words):
            model.find_modes(wrong)


def test_a_reset_that_waits_for_the_next_sample():
    x = [np.c_[np.linspace(1, 3, 16), np.zeros(16)]]
    for _ in range(400):
        h, v = x[-1].T
        v = np.where((h < 0) & (v < 0), -0.9 * v, v)
        x.append(np.c_[h + 0.01 * v, v - 0.0981])
    x = np.stack(x, axis=1)
    model = fit(x[::2], t=0.01)
    misses = np.abs(model.predict(x[1::2, 0], np.arange(401) * 0.01) - x[1::2]).max(axis=(1, 2))
    assert np.median(misses) < 1e-3


def test_a_map_with_no_flow():
    x = [np.random.default_rng(0).uniform(0.1, 0.9, (6, 1))]
    for _ in range(200):
        x.append(3.9 * x[-1] * (1 - x[-1]))
    x = np.stack(x, axis=1)
    model = fit(x[1:], t=1)
    assert_allclose(model.predict(x[0, 5], range(8)), x[0, 5:13], atol=0.005)
    ((new,),) = (edge.reset.values() for edge in model.automaton.edges)
    assert list(map(float, new.as_poly().all_coeffs())) == pytest.approx([-3.9, 3.9, 0], abs=1e-5)
    assert np.ptp(model.predict_interval(x[0, 5], range(3)), axis=0).max() < 0.01


def test_one_noisy_linear_mode_with_no_edges_is_polished():
    t, phases = np.arange(300) * 0.02, np.arange(6)[:, None]
    x = np.stack([np.cos(2 * t + phases), np.sin(2 * t + phases)], axis=2)
    model = fit(x + 0.01 * np.random.default_rng(0).standard_normal(x.shape), t=t)
    assert_allclose(model.predict(x[0, 0], t), x[0], atol=0.01)
    assert set(model.find_modes(Trajectory(t, x[0]))) == {"flow"}


def _membrane(shapes):
    """A level that creeps up and falls back, with one of the `shapes` added at each top."""
    rng = np.random.default_rng(0)
    level = 0.1 * np.sin(np.arange(100 * len(shapes)) * np.pi / 50)
    for k, shape in enumerate(shapes):
        level[100 * k + 22 :][: len(shape)] += shape
    return level[:, None] + 0.002 * rng.standard_normal((len(level), 1))


def test_spikes_that_recur_are_jumps():
    rng = np.random.default_rng(1)
    shapes = [np.interp(np.arange(4) + rng.random(), [0, 1.7, 4], [0, 1, 0]) for _ in range(20)]
    jumps = chyll.find_jumps(_membrane(shapes), t=0.001)
    assert [(jump.start // 100, jump.stop // 100) for jump in jumps] == [(k, k) for k in range(20)]
    assert all(jump.start % 100 <= 22 < 25 <= jump.stop % 100 for jump in jumps)


def test_spikes_that_differ_are_glitches():
    shapes = [np.array([1, 0.6]) * (-2.0) ** k for k in range(6)]
    assert not chyll.find_jumps(_membrane(shapes), t=0.001)
