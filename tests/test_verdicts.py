"""What is said of data that follow no rule, and of models that are no good."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from parts import automaton, flow, with_predictor
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

import chyll
from chyll import Trajectory
from chyll.analysis.inspection import inspect
from chyll.analysis.study import Study
from chyll.analysis.verdict import judge
from chyll.data.arrays import as_dataset
from chyll.data.marked import mark
from chyll.data.samples import measure_scaling, to_samples
from chyll.model.model import parts_of
from chyll.model.predictor import Predictor
from chyll.model.scores import score
from chyll.scoring.linear import fit_linear
from chyll.scoring.rivals import remember

FIXTURES = Path(__file__).parent / "fixtures"
WHITE = np.random.default_rng(100).standard_normal((20, 200, 2))
SPRING = [0, 0.02, 0.02], [1, -1.9, 0.94]  # a discrete transfer function


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1, user_api="blas"):
        yield


def scored(runs, forecast):
    """The first half of the runs is remembered, and the rest are predicted."""
    marked = mark(runs[: len(runs) // 2])
    scaling = measure_scaling(marked)
    predictor = Predictor(scaling, marked.angles, None, ())
    memory = remember(to_samples(marked, scaling))
    return score(runs[len(runs) // 2 :], forecast, ["a", "b"], predictor, memory)


def steps(count, step=1.0):
    return np.r_[np.full(count - 1, step), 0]


@pytest.mark.parametrize(
    ("x", "words"), [(WHITE, "like noise"), (WHITE.cumsum(axis=1), "like a random walk")]
)
def test_inspect_names_data_that_follow_no_rule(x, words):
    for runs in (x, x[0, :, :1]):
        found = inspect(as_dataset(runs, 0.1, None))
        assert found.full_state is False and words in found.verdict
    assert inspect(as_dataset(x[0, :60], 0.1, None)).full_state is None


def test_a_rule_is_not_taken_for_chance():
    chaos = [0.3]
    for _ in range(999):
        chaos.append(4 * chaos[-1] * (1 - chaos[-1]))
    pushes = WHITE[..., :1]
    ruled = [
        (np.array(chaos)[:, None], None),
        (np.roll(pushes, 5, axis=1), pushes),
        (np.roll(pushes, 5, axis=1).cumsum(axis=1), pushes),
        (np.sin(np.arange(200) / 9)[:, None] + pushes, None),
    ]
    for x, u in ruled:
        assert "no model will" not in inspect(as_dataset(x, 0.1, u)).verdict


def test_fit_and_the_report_call_a_model_of_a_random_walk_no_good(capsys):
    walks = WHITE.cumsum(axis=1)[:, :120]
    model = chyll.fit(walks[:12], t=0.1, route="automaton", effort="quick")
    printed = capsys.readouterr().err
    assert "is no good" in printed and "like a random walk" in printed
    verdict = judge(Study(model, walks[12:], t=0.1), [])
    assert "is no good" in verdict.headline and "holding the last value" in verdict.headline
    assert "trusted" not in verdict.headline and "--inputs" in verdict.advice[-1]
    held = np.mean((walks[12:, 1:] - walks[12:, :1]) ** 2)
    assert verdict.evaluation.rivals["last_value"] == pytest.approx(held)


def test_a_narrow_win_over_a_trivial_rival_is_a_loss():
    runs = [Trajectory(np.arange(200.0), x) for x in WHITE]
    result = scored(runs, lambda t, x, u: 0.05 * WHITE[10:])
    assert result.mse < min(result.rivals.values())
    assert result.lost_to == ["mean"] and "no good" in str(result)


def test_only_a_clear_loss_to_the_linear_model_counts():
    x = lfilter(*SPRING, WHITE, axis=1)
    x = np.stack([x[:, :-1, 0], x[:, 1:, 0]], axis=-1)
    noisy = x + 0.003 * np.random.default_rng(101).standard_normal(x.shape)
    t = np.arange(199.0)
    runs = [Trajectory(t, own, u[1:, :1]) for own, u in zip(noisy, WHITE, strict=True)]
    linear = scored(runs, lambda *_: x[10:]).rivals["linear"]
    assert linear < 3e-3 * x.var()
    tied = scored(runs, lambda *_: noisy[10:] + np.sqrt(1.2 * linear))
    assert tied.lost_to == [] and not tied.finding and not tied.beats("linear")
    worse = scored(runs, lambda *_: x[10:] + 0.1 * x.std())
    assert worse.lost_to == ["linear"] and worse.finding == "The model lost to the linear model."


@pytest.mark.parametrize(("noise", "error"), [(0, 1e-5), (0.1, 0.05)])
def test_the_linear_rival_finds_a_hidden_velocity_and_a_delay(noise, error):
    u = WHITE[..., 0].reshape(-1, 1)
    y = lfilter(*SPRING, np.roll(u, 5), axis=0)
    y /= y.std()
    read = y + noise * WHITE[..., 1].reshape(-1, 1)
    linear = fit_linear(read[:3000], u[:3000], steps(3000, 0.5), history=20)
    path = linear(7 + 0.5 * np.arange(1000)[None], read[None, 3000:3020], u[None, 3000:-1])
    assert np.sqrt(np.mean((path[0] - y[3019:]) ** 2)) < error


def test_the_linear_rival_takes_uneven_times_and_stays_bounded():
    t = np.cumsum(0.05 + 0.005 * WHITE[0, :, 0])
    circle = np.c_[np.cos(t), np.sin(t)]
    linear = fit_linear(circle, circle[:, :0], np.r_[np.diff(t), 0], history=1)
    path = linear(np.array([[0, 1, np.pi]]), np.array([[[1.0, 0]]]), np.zeros((1, 2, 0)))
    assert path[0] == pytest.approx(np.array([[1, 0], [np.cos(1), np.sin(1)], [-1, 0]]), abs=0.02)
    growth = np.exp(np.arange(100) / 20 - 5)[:, None]
    linear = fit_linear(growth, growth[:, :0], steps(100), history=1)
    path = linear(np.array([[0, 5000.0]]), np.ones((1, 1, 1)), np.zeros((1, 1, 0)))
    assert np.abs(path).max() < 2


@pytest.mark.parametrize("name", ["format1-chart", "format2-chart"])
def test_scores_with_two_rivals_still_print(name):
    stored = chyll.load(FIXTURES / f"{name}.chyll").held_out
    assert list(stored.rivals) == ["mean", "nearest_increment"]
    assert "nearest increment" in str(stored) and "no good" not in str(stored)
    assert "no good" in str(replace(stored, standardised_mse=stored.standardised_rivals["mean"]))


def test_a_forecast_that_is_held_back_warns_and_a_high_drop_is_not_held(automaton_ball):
    t = np.arange(301) / 100
    with pytest.warns(UserWarning, match="far from the training data"):
        heights = automaton_ball.predict([6, 0], t)[:, 0]
    assert heights[150:].max() == pytest.approx(0.81 * 6, rel=0.01)
    learned = parts_of(automaton_ball).predictor.dynamics
    growing = replace(flow([1, 0], [0, 0], [0, 0]), bounds=learned.bounds)
    text = learned.text.replace('h = "v"', 'h = "4 * h"').replace('v = "-a1"', "v = 0")
    for route in (automaton([growing], step=0.1), replace(learned, text=text)):
        with pytest.warns(UserWarning, match="runs far outside"):
            path = with_predictor(automaton_ball, routes=(route,)).predict([1.5, 0], [0, 60])
        assert 5 < path[-1, 0] < 8
