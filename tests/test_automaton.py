"""The simulator, on automata that are written down by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from parts import automaton, bouncing, edge, flow

from chyll.core import simulator
from chyll.systems.planar import BALL
from chyll.systems.simulator import simulate

STAY = [[0], [0]]
# x' = 2 - x until it is 1, and then x' = -x until it is 1/2.
THERMOSTAT = automaton(
    [flow([-1], [2]), flow([-1], [0])], [edge([1, -1], STAY, 0, 1), edge([-1, 0.5], STAY, 1, 0)]
)


def follow(dynamics, x0, t, way=simulator.follow):
    intervals = np.tile(np.diff(t), (len(x0), 1))
    return way(dynamics, np.array(x0, float), intervals, np.zeros((*intervals.shape, 0)))


def test_jumps_fall_inside_steps_at_any_times():
    t = np.array([0, 0.003, 0.45, 0.452, 0.9, 2.37])
    x0 = np.array([[1.0, 0.0], [0.5, -2.0], [0.0, 3.0]])
    assert_allclose(follow(bouncing(), x0, t), simulate(BALL, x0, t).x[:, 1:], atol=1e-4)


def test_endless_bounces_end_at_rest_on_the_floor():
    path = follow(bouncing(), [[0.2, 0.0], [0.0, 0.0]], np.arange(3001) * 0.01)
    assert path[..., 0].min() > -1e-4
    assert np.abs(path[:, 500:, 0]).max() < 1e-3
    assert np.abs(path[:, 500:, 1]).max() < 0.1


def test_the_flow_converges_at_fourth_order():
    ends = [
        follow(automaton([flow([0, -1], [1, 0], [0, 0])], step=h), [[1, 0]], np.arange(0, 8.1, h))
        for h in (0.5, 0.25)
    ]
    coarse, fine = (np.linalg.norm(end[0, -1] - [np.cos(8), -np.sin(8)]) for end in ends)
    assert 14 < coarse / fine < 18


@pytest.mark.parametrize(
    "unstable",
    [
        automaton([flow([50, 0], [0, 50], [0, 0])]),
        automaton([flow([0.5, -3], [3, 0.5], [0, 0])]),
        automaton([flow([0, 1], [1, 0], [0, 0])]),
        automaton([flow([-900, 0], [0, 0], [0, 0])]),  # too stiff for its step
        automaton([flow([0, 0], [0, 0], [1, 0])], [edge([1, 0, -1], [[-1, 0], [0, 1], [0, 0]])]),
    ],
)
def test_a_runaway_stops_one_width_beyond_the_bounds(unstable):
    assert np.abs(follow(unstable, [[1, 1]], np.arange(400) / 10)).max() == 27


def test_a_drift_goes_on_far_beyond_the_bounds():
    t = np.arange(0, 501, 10)
    coasting = automaton([flow([0, 0], [1, 0], [0, 0])])
    assert_allclose(follow(coasting, [[0, 2]], t)[0, :, 0], 2 * t[1:], rtol=1e-3)
    # Two masses on a spring: the flow depends on each position, but not on where both are.
    pair = flow([0, 0, -4, 4], [0, 0, 4, -4], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0])
    path = follow(automaton([pair]), [[0.1, -0.1, 2, 2]], t)
    assert_allclose(path[0, :, :2].mean(axis=1), 2 * t[1:], rtol=1e-3)


def test_a_far_start_comes_back_undisturbed():
    path = follow(automaton([flow([-1], [0])]), [[100]], [0, 1, 5])
    assert_allclose(path[0, :, 0], 100 * np.exp([-1, -5]), rtol=1e-4)


def test_the_events_of_each_of_many_runs_are_its_own_bounces():
    heights = np.linspace(0.5, 1.5, 70)
    found = follow(bouncing(), np.c_[heights, 0 * heights], [0, 0.1, 1.6], simulator.follow_events)
    for height, events in zip(heights, found, strict=True):
        speed = np.sqrt(2 * 9.81 * height)
        times = speed / 9.81 * np.array([1, 2.8, 4.42, 5.878])
        assert_allclose(events.time, times[times < 1.6], atol=1e-4)
        assert_allclose(
            [events.before[0], events.after[0]], [[0, -speed], [0, 0.9 * speed]], atol=1e-3
        )


def test_modes_follow_their_own_flows_and_edges():
    heating, cooling = np.log(1.5), np.log(2)
    rising, falling = follow(THERMOSTAT, [[0.5], [2]], [0, 2], simulator.follow_events)
    assert_allclose(rising.time, np.cumsum([heating, cooling, heating]), atol=1e-4)
    assert_array_equal(rising.edge, [0, 1, 0])
    # Far past the first mode's guard, it can only be cooling, and passes that guard unmoved.
    assert_allclose(falling.time, np.cumsum([2 * cooling, heating]), atol=1e-4)
    assert_array_equal(falling.edge, [1, 0])
    path = follow(THERMOSTAT, [[0.5]], [0, 0.2, heating + 0.3])
    assert_allclose(path[0, :, 0], [2 - 1.5 * np.exp(-0.2), np.exp(-0.3)], atol=1e-5)
