"""Readings that no spring holds: their friction, their drift, and the strokes that shed it."""

from dataclasses import replace

import equinox as eqx
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from parts import changed

import chyll
from chyll.automaton.learning.hidden.descent import judged
from chyll.automaton.learning.hidden.draft import affine_draft
from chyll.automaton.learning.hidden.pieces import Pieces, Stretch
from chyll.automaton.learning.hidden.strokes import stroke_of
from chyll.automaton.stroke import Shedding, Stroke
from chyll.control.plant import plant_of
from chyll.core.maps import single
from chyll.core.simulator import simulate, take_step
from chyll.model.model import parts_of
from chyll.model.spaces import space_of
from chyll.model.summary import summary
from chyll.systems.servo import Servo

KNOWN = 30
UNIT = Stroke((1,), single([[0, 1]]), single([0.002]), single([8]))
ROWS = 100  # from one turn to the next


class Slide(eqx.Module):
    """Each position moves by the input."""

    largest_step = single(1)

    def init(self, x, _):
        return x

    def step(self, x, _, u):
        return x + u, None

    def output(self, x):
        return x


def servo(pace, seed, **others):
    return Servo(80, 150, 30).run(4000, seed, pace, **others)


def zigzag(*turns):
    """It rests at the last, so that all have one length."""
    return np.interp(np.arange(12 * ROWS + 1) / ROWS, np.arange(len(turns)), turns)


@jax.jit
def slid(start, moves):
    """Two positions move alike, and the second has a stroke. With the share of its error left."""
    shedding = Shedding(Slide(), UNIT)
    first = shedding.init(start * np.ones(2))
    states = simulate(shedding, first, 0 * moves, moves[:, None], take_step)[0]
    return *jax.vmap(shedding.output)(states).T, jax.vmap(shedding.shares)(states)[:, 0]


def drifted(path, rate):
    """The errors of the free run and of the one that sheds its drift, and that share."""
    moves = np.diff(path)
    free, shed, share = slid(single(path[0]), single(moves + rate * np.abs(moves)))
    return np.asarray(free) - path[1:], np.asarray(shed) - path[1:], np.asarray(share)


def asked(run):
    return run[:KNOWN], run.t[KNOWN - 1 :], run.u[KNOWN - 1 :]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("servo") / "servo.chyll"
    options = {"history": KNOWN, "route": "automaton", "effort": "quick", "verbose": False}
    chyll.fit(servo(1, 100), **options).save(path)
    return chyll.load(path)


def test_friction_is_found_in_a_closed_loop_and_its_intervals_drift(model):
    slower = servo(np.linspace(0.4, 0.9, 4000), 101)  # no turn is where an earlier one was
    misses = model.forecast(*asked(slower)) - slower.x[KNOWN - 1 :]
    assert np.abs(misses).max() < 0.1 * np.ptp(slower.x)
    widths = np.diff(model.predict_interval(*asked(slower)), axis=0).ravel()
    assert widths[-1] > 3 * widths[len(widths) // 5]


@pytest.mark.parametrize("steady", [-0.04, 0.04])
def test_on_the_recorded_stroke_the_drift_is_shed_and_the_intervals_level_off(model, steady):
    run = servo(1, 100, steady=steady)
    predictor, truth = parts_of(model).predictor, run.x[KNOWN - 1 :]
    free = predictor.following(replace(predictor.dynamics, stroke=None))
    drifts = free.forecast(run.t[None], run.x[None, :KNOWN], run.u[None, :-1]) - truth
    assert np.abs(model.forecast(*asked(run)) - truth).max() < 0.6 * np.abs(drifts).max()
    first, second = np.array_split(np.diff(model.predict_interval(*asked(run)), axis=0).ravel(), 2)
    assert second.max() < 1.2 * first.max()


def test_a_stroke_is_told_and_is_left_out_of_filters_and_plans(model):
    assert "'x0' keeps turning at " in summary(model)
    predictor = parts_of(model).predictor
    assert_allclose(predictor.scaling.to_user(predictor.stroke.ends.T)[:, 0], [0, 0.24], atol=1e-3)
    assert isinstance(predictor.driven, Shedding)
    assert space_of(predictor).dynamics is plant_of(predictor, 0.1).dynamics is predictor.dynamics


@pytest.mark.parametrize(
    "absurd",
    [
        {"columns": (1,)},
        {"ends": single([[1, 0]])},
        {"ends": single([[-3e38, 3e38]])},
        {"scatter": single([1e30])},
        {"scatter": single([0])},
        {"travel": single([1e-30])},
    ],
)
def test_a_file_holds_no_absurd_stroke(model, absurd, tmp_path):
    predictor = parts_of(model).predictor
    dynamics = replace(predictor.dynamics, stroke=replace(predictor.stroke, **absurd))
    with pytest.raises(ValueError, match=r"Invalid (stroke|columns)"):
        changed(model, members=(predictor.following(dynamics),)).save(tmp_path / "absurd.chyll")


@pytest.mark.parametrize("rate", [-0.008, 0, 0.004])
@pytest.mark.parametrize("ends", [(0, 1), (1, 0), (0.03, 1.03), (0.2, 0.7)])
def test_any_cycle_that_repeats_sheds_its_drift_and_keeps_its_own_ends(ends, rate):
    free, shed, share = drifted(zigzag(*ends * 6), rate)
    assert_allclose(free[-1], rate * 11 * np.ptp(ends), atol=1e-4)
    assert np.abs(shed[-5 * ROWS :]).max() < 1e-3 + 0.2 * abs(free[-1])
    assert share[-1] < 0.3


def test_a_drift_once_shed_stays_shed_when_the_cycle_changes():
    free, shed, _ = drifted(zigzag(*(0, 1) * 3, *(0.4, 0.8) * 3), 0.005)
    assert np.abs(shed[-6 * ROWS :]).max() < 0.1 * free[-1]


@pytest.mark.parametrize("turns", [(0, 1.01), (0, 0.8, 0.3, 1.2, -0.2, 0.6), (0.99, -1), (0.5,)])
def test_a_path_that_repeats_no_turn_is_left_alone(turns):
    free, shed, share = drifted(zigzag(*turns), 0.004)
    assert_allclose(shed, free, atol=1e-4)
    assert_allclose(share, 1, atol=1e-3)


def test_a_start_near_an_end_is_no_turn():
    free, shed, _ = drifted(zigzag(0.998, 0.5), 0)
    assert_allclose(shed, free, atol=1e-5)


def test_a_turn_that_lay_near_an_end_by_chance_is_taken_back():
    _, shed, _ = drifted(zigzag(0, 1.008, 0.2, 0.75, 0.4, 0.9, 0.1, 0.6), 0)
    assert abs(shed[-1]) < 0.002 < np.abs(shed).max()


def test_a_home_is_kept_though_the_other_end_varies():
    free, shed, _ = drifted(zigzag(*(0, 1, 0, 0.5) * 3), 0.004)
    assert np.abs(shed[-6 * ROWS :]).max() < 0.1 * free[-1]


def test_a_creep_that_is_too_fast_for_a_drift_is_kept():
    free, shed, _ = drifted(zigzag(*(0, 1) * 6), 1.2 * float(UNIT.greatest_rate[0]))
    assert_allclose(shed[-1], free[-1], rtol=0.05)


def test_shedding_neither_turns_a_position_nor_moves_it_from_rest():
    moves = np.diff(zigzag(*(0, 1) * 4))
    moves = single(moves + 0.01 * np.abs(moves))
    changes = np.diff(slid(single(0), moves)[1], prepend=0) - moves
    assert np.max(np.abs(changes) - 0.25 * np.abs(moves)) < 1e-6
    assert np.abs(changes).max() > 0.2 * np.abs(moves).max()


def test_the_gradient_passes_through_the_turns():
    moves = single(np.diff(zigzag(0, 1, 0, 1, 0, 0.5)))
    slopes = jax.grad(lambda moves: slid(single(0), moves)[1][-1])(moves)
    # An early push is undone, and one after the last turn is not.
    assert_allclose(slopes[np.array([ROWS // 2, -1])], [0, 1], atol=0.1)


@pytest.mark.parametrize(
    ("tops", "spring", "found"),
    [((1, 1, 0.7), 0, True), ((1, 0.9, 0.7), 0, False), ((1,), 0, False), ((1, 1, 0.7), 1, False)],
)
def test_a_stroke_needs_two_visits_to_each_end_and_no_spring(tops, spring, found):
    y = np.r_[np.outer(tops, 1 - np.abs(np.arange(-50, 50) / 50)).ravel(), 0][:, None]
    t = 0.1 * np.arange(len(y))
    stretch = Stretch(t, y, np.ones_like(y), np.diff(y, axis=0) / 0.1 + spring * y[:-1] + 0.001)
    record = Pieces((stretch,), t[None], y[None], stretch.known[None], np.zeros(1), 0.1, 1, (0,))
    draft = affine_draft(np.array([[-spring], [1.0], [0]]), np.zeros((1, 1)), 1, (0,))
    (fit,) = judged([draft], record)
    assert (stroke_of(fit, [stretch]) is not None) == found
    noisy = replace(fit, record=replace(record, noise=np.ones(1)))
    assert stroke_of(noisy, [stretch]) is None
