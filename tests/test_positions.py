"""Readings that no spring holds: their friction, their drift, and the strokes that shed it."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import chyll
from chyll.automaton.learning.hidden.descent import judged
from chyll.automaton.learning.hidden.draft import affine_draft
from chyll.automaton.learning.hidden.pieces import Pieces, Stretch
from chyll.automaton.learning.hidden.strokes import stroke_of
from chyll.automaton.stroke import Stroke
from chyll.control.plant import plant_of
from chyll.core.maps import single
from chyll.model.model import parts_of
from chyll.model.spaces import space_of
from chyll.model.summary import summary
from chyll.systems.servo import Servo

KNOWN = 30
UNIT = Stroke(single([[0], [1]]), single([0.1]))


def servo(pace, seed, steady=0.0):
    return Servo(80, 150, 30).run(4000, seed, pace, steady=steady)


def asked(run):
    return run[:KNOWN], run.t[KNOWN - 1 :], run.u[KNOWN - 1 :]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("servo") / "servo.chyll"
    options = {"history": KNOWN, "route": "automaton", "effort": "quick", "verbose": False}
    chyll.fit(servo(1, 100), **options).save(path)
    return chyll.load(path)


def test_friction_is_found_in_a_closed_loop_and_its_intervals_drift(model):
    slower = servo(0.7, 101)
    misses = model.forecast(*asked(slower)) - slower.x[KNOWN - 1 :]
    assert np.abs(misses).max() < 0.1 * np.ptp(slower.x)
    widths = np.diff(model.predict_interval(*asked(slower)), axis=0).ravel()
    assert widths[-1] > 3 * widths[len(widths) // 5]


@pytest.mark.parametrize("steady", [-0.04, 0.04])
def test_on_the_recorded_stroke_the_drift_is_shed_and_the_intervals_level_off(model, steady):
    run = servo(1, 100, steady)
    predictor, truth = parts_of(model).predictor, run.x[KNOWN - 1 :]
    free = predictor.following(replace(predictor.dynamics, stroke=None))
    drifts = free.forecast(run.t[None], run.x[None, :KNOWN], run.u[None, :-1]) - truth
    assert np.abs(model.forecast(*asked(run)) - truth).max() < 0.6 * np.abs(drifts).max()
    first, second = np.array_split(np.diff(model.predict_interval(*asked(run)), axis=0).ravel(), 2)
    assert second.max() < 1.2 * first.max()


def test_a_stroke_is_told_and_is_left_out_of_filters_and_plans(model):
    assert "'x0' keeps turning at " in summary(model)
    predictor = parts_of(model).predictor
    assert_allclose(predictor.scaling.to_user(predictor.stroke.ends)[:, 0], [0, 0.24], atol=1e-3)
    assert space_of(predictor).dynamics.stroke is plant_of(predictor, 0.1).dynamics.stroke is None


@pytest.mark.parametrize("steps", [1, 7, 200])
@pytest.mark.parametrize(
    ("start", "free", "end"),
    [
        (0.5, 0.9, 0.9),
        (0.5, 1.1, 1.002),
        (0.5, -0.04, -0.0008),
        (0.5, 1.15, 1.101),
        (0.5, 1.3, 1.3),
        (1.3, -0.3, -0.3),
        (1.1, 0.5, 0.5),
    ],
)
def test_only_a_slight_overshoot_is_shed_whatever_the_step(start, free, end, steps):
    x, step = single([start, 0]), single([free - start, 1]) / steps
    moved = jax.jit(Stroke.moved)
    for _ in range(steps):
        x = moved(UNIT, x, x + step)
    assert_allclose(x, [end, 1], atol=1e-4)


def test_a_path_drifts_from_the_earlier_of_its_last_turns_at_both_ends():
    path = np.array([0.5, 1.02, 0.5, -0.05, 0.7, 0.0, 1.5, 0.5, 0.95, 0.5])[:, None]
    assert UNIT.adrift(np.arange(10.0), path).tolist() == [0, 1, 2, 2, 3, 4, 5, 6, 3, 4]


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
