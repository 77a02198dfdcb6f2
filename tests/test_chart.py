"""The chart's integrator, on a ball that is written down by hand."""

import numpy as np
from numpy.testing import assert_allclose

from chyll.model.chart import Chart, Flow, Seam
from chyll.model.maps import KernelMap, single
from chyll.model.rollout import roll_out
from chyll.systems.planar import BALL
from chyll.systems.simulator import simulate


def affine_map(*rows):
    return KernelMap(*map(single, (rows, np.zeros((0, 2)), [1, 1], np.zeros((0, len(rows[0]))))))


def flow(*rows):
    return Flow(single(rows), None, single([0, 0]), single([[-9, -9], [9, 9]]))


FLOOR = Seam(
    affine_map([-1], [0], [0]),
    affine_map([0, 0], [0, -1.9], [0, 0]),
    single([[0, -1]]),
    single([0]),
)
CHART = Chart(flow([0, 0], [1, 0], [0, -9.81]), (FLOOR,), ())


def follow(chart, x0, t, step=0.01):
    intervals = np.tile(np.diff(t), (len(x0), 1))
    return roll_out(Chart.advance, chart, x0, intervals, np.zeros((*intervals.shape, 0)), step)


def test_jumps_fall_inside_steps_at_any_times():
    t = np.array([0, 0.003, 0.45, 0.452, 0.9, 2.37])
    x0 = np.array([[1.0, 0.0], [0.5, -2.0], [0.0, 3.0]])
    assert_allclose(follow(CHART, x0, t), simulate(BALL, x0, t).x[:, 1:], atol=2e-3)


def test_endless_bounces_end_at_rest_on_the_floor():
    path = follow(CHART, np.array([[0.2, 0.0], [0.0, 0.0]]), np.arange(3001) * 0.01)
    assert path[..., 0].min() > -1e-4
    assert np.abs(path[:, 500:, 0]).max() < 1e-3
    assert np.abs(path[:, 500:, 1]).max() < 0.1


def test_the_flow_converges_at_fourth_order():
    circle = Chart(flow([0, -1], [1, 0], [0, 0]), (), ())
    ends = [
        follow(circle, np.array([[1.0, 0]]), np.arange(0, 8.1, h), h)[0, -1] for h in (0.5, 0.25)
    ]
    coarse, fine = np.linalg.norm(ends - np.array([np.cos(8), -np.sin(8)]), axis=1)
    assert 14 < coarse / fine < 18


def test_a_runaway_state_stays_finite():
    unstable = Chart(flow([50, 0], [0, 50], [0, 0]), (), ())
    assert np.isfinite(follow(unstable, np.ones((1, 2)), np.arange(10.0))).all()
