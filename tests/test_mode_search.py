"""The search for modes, and for the guards between them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from switching import recorded, runs_of

from chyll import Trajectory
from chyll.automaton.learning.modes.choice import with_fewest
from chyll.automaton.learning.modes.excerpt import NO_MODE, excerpt_of
from chyll.automaton.learning.modes.joining import without_bends
from chyll.automaton.learning.modes.labelled import labelled
from chyll.automaton.learning.modes.labelling import without_weakest
from chyll.automaton.learning.modes.search import search_modes, shows_modes
from chyll.automaton.learning.modes.splitting import split_by_planes, split_by_sides
from chyll.automaton.learning.modes.ties import split_by_stops
from chyll.automaton.learning.modes.transitions import sketched
from chyll.automaton.learning.replay import best_of
from chyll.automaton.learning.steps import with_one_mode
from chyll.bench.modes import matched_share
from chyll.core.training.effort import choose_effort
from chyll.core.training.monitor import Monitor
from chyll.core.training.progress import Progress
from chyll.data.marked import mark
from chyll.data.samples import measure_scaling, to_samples


def scaled(runs):
    marked = mark(runs)
    return to_samples(marked, scaling := measure_scaling(marked)), scaling


def searched(name, noise, glitches=0):
    runs = runs_of(recorded(name), noise)
    for k in range(glitches):
        runs[k % len(runs)].x[17 * k + 9, k % 2] += np.cos(k)
    effort = choose_effort("default", (1, 1), 0, Monitor(Progress(False)))
    return search_modes(scaled(runs)[0], effort)


def planes(name, noise):
    """The guards in the system's own units, with the greatest slope at one, and the offset last."""
    scaling, rows = scaled(runs_of(recorded(name), noise))[1], []
    for edge in searched(name, noise).automata[0].edges:
        *slopes, offset = np.asarray(edge.guard.surface.linear, float)[:, 0]
        slopes = slopes / np.r_[scaling.deviation, scaling.input_deviation]
        plane = np.r_[slopes, offset - slopes @ np.r_[scaling.mean, scaling.input_mean]]
        rows.append(plane / slopes[np.abs(slopes).argmax()])
    return np.array(sorted(rows, key=lambda row: row[-1]))


def labelled_rows(name, noise=0.01):
    """An excerpt of all the rows, and the true mode of each."""
    recording = recorded(name)
    data = excerpt_of(scaled(runs_of(recording, noise))[0], recording.modes.size)
    return data, recording.modes.ravel()[data.rows]


@pytest.mark.parametrize(
    ("name", "noise", "modes", "edges"),
    [
        ("backlash", 0.01, 3, 4),
        ("relay", 0.01, 3, 4),
        ("house", 0, 8, 24),
        ("curved buck", 0, 3, 4),
    ],
)
def test_the_modes_and_edges_are_counted_right(name, noise, modes, edges):
    found = searched(name, noise)
    assert found.exact
    assert found.sure == (name != "curved buck")
    assert len(found.automata[0].modes) == modes
    assert len(found.automata[0].edges) <= edges


def test_affine_modes_on_both_sides_of_a_third_are_not_taken_for_one_curved_mode():
    data, true = labelled_rows("diode")
    labels = split_by_sides(data, np.where(data.whole, true != "between", NO_MODE))
    assert labels.max() == 2
    assert matched_share(labels, true) > 0.95


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_smooth_system_has_one_mode(noise):
    assert searched("pendulum", noise) is None


@pytest.mark.parametrize("name", ["harvest", "parachute"])
def test_a_faint_kink_in_a_curved_flow_parts_it_and_is_not_joined_again(name):
    data, true = labelled_rows(name)
    labels = without_bends(data, split_by_planes(data, np.where(data.whole, 0, NO_MODE)))
    assert labels.max() == 1
    assert matched_share(labels, true) > 0.95


def test_the_pieces_of_a_sharp_bend_are_joined_and_not_parted_again():
    data, (_, x, u, _) = labelled_rows("soft limit")[0], recorded("soft limit")
    pieces = np.digitize((u[..., 0] - x @ [3, 1]).ravel()[data.rows], [-1, 1])
    labels = without_bends(data, np.where(data.whole, pieces, NO_MODE))
    assert labels.max() == 0


def test_a_timer_is_told_from_a_guard_on_the_state():
    assert sorted(edge.timed for edge in searched("timer", 0.01).automata[0].edges) == [False, True]


def test_a_faint_switch_is_found_under_noise():
    found = searched("hopper", 0.01)
    assert found.sure
    assert len(found.automata[0].modes) == 3
    assert not any(edge.timed or edge.sampled for edge in found.automata[0].edges)


def test_glitches_leave_the_modes_sure():
    assert searched("hopper", 0, glitches=20).sure


@pytest.mark.parametrize(
    ("name", "noise", "truth", "within"),
    [
        ("damper", 0.01, [[0, 1, 0, 0]] * 2, 0.003),
        ("rectifier", 0.01, [[1, -1, 0.3]] * 2, 0.005),
        ("rectifier", 0, [[1, -1, 0.3]] * 2, 1e-4),
    ],
)
def test_a_switch_with_no_leap_in_the_flow_has_one_plane_both_ways(name, noise, truth, within):
    found = planes(name, noise)
    assert_allclose(found * np.sign(found @ truth[0])[:, None], truth, atol=within)
    assert_allclose(*found, atol=1e-6)


def test_static_friction_lets_go_at_the_right_force():
    found = planes("crate", 0.01)
    assert_allclose(found[[0, -1]], [[1, 0, -2 / 3, -1 / 3], [1, 0, -2 / 3, 1 / 3]], atol=0.015)
    assert_allclose(found[1:-1], [[0, 1, 0, 0]] * 2, atol=0.004)


def test_what_sticks_is_freed_in_a_direction_in_which_that_was_never_seen():
    data, true = labelled_rows("crate")
    labels = np.where(data.whole, np.unique_inverse(np.roll(true, -1))[1], NO_MODE)
    down, stuck, up = range(3)
    for row in np.flatnonzero((labels[:-1] == stuck) & (labels[1:] == down)):
        labels[row + 1 : row + 12] = NO_MODE
    sketch = sketched(labelled(data, labels, False, {}), sampled=False)
    guards = dict(zip(zip(sketch.sources, sketch.targets, strict=True), sketch.guards, strict=True))
    assert_allclose(guards[stuck, down][:-1], -guards[stuck, up][:-1], atol=0.1)
    assert guards[stuck, down][-1] < -0.3


def test_a_state_that_sticks_at_both_ends_has_a_mode_for_each():
    held, released = [[0, 1, 0, -0.5], [0, 1, 0, 0.5]], [[1, 0, -1 / 3, 0]] * 2
    assert_allclose(planes("windup", 0.01)[[0, 3, 1, 2]], held + released, atol=0.01)


def test_a_state_that_sticks_in_the_middle_of_its_range_has_one_mode_there():
    data, true = labelled_rows("crate")
    labels, x = np.unique_inverse(true)[1], data.x.copy()
    rest = np.median(x[true == "stuck", 1])
    x[:, 1] = x[:, 1].clip(rest - 1, rest + 1)
    assert split_by_stops(replace(data, x=x), labels).max() == 2


def test_curved_modes_take_over_the_far_ends_of_their_swings():
    data, true = labelled_rows("hinge", 0)
    true = np.where(data.whole & (true == np.roll(true, -1)), np.unique_inverse(true)[1], NO_MODE)
    far = (data.x[:, 0] > 2) & (true != NO_MODE)
    labels = without_weakest(data, np.where(far, 3, true))
    assert labels.max() == 2
    assert matched_share(labels[far], true[far]) > 0.95
    assert np.mean(labels[far] == NO_MODE) < 0.2


def test_a_relay_that_switches_a_little_late_still_beats_one_mode():
    t, rng = np.arange(301) * 0.02, np.random.default_rng(0)
    x, force, path = rng.uniform(-1, 1, (8, 2)), np.full(8, 4.0), []
    for _ in range(10 * len(t)):
        path.append(x)
        force = np.where(np.abs(x[:, 0]) > 0.2, -4 * np.sign(x[:, 0]), force)
        x = x + 0.002 * np.c_[x[:, 1], force - x @ [3, 2]]
    marked = mark([Trajectory(t, own) for own in np.stack(path[::10], axis=1)])
    scaling = measure_scaling(marked)
    parts = (replace(marked, runs=runs) for runs in (marked.runs[2:], marked.runs[:2]))
    samples, held_out = (to_samples(part, scaling) for part in parts)
    effort = choose_effort("quick", (1, 1), 0, Monitor())
    found = search_modes(samples, effort)
    assert not found.exact
    (automaton,) = found.automata
    assert best_of([with_one_mode(samples, held_out, effort)[0], automaton], held_out) is automaton


@pytest.mark.parametrize(("name", "shows"), [("timer", True), ("tanks", False)])
def test_a_look_at_few_runs_tells_modes_from_a_hidden_state(name, shows):
    samples = scaled(runs_of(recorded(name, runs=2), 0.001))[0]
    assert shows_modes(samples, choose_effort("quick", (1, 1), 0, Monitor())) == shows


def test_a_needless_mode_is_dropped():
    data, true = labelled_rows("room")
    labels = (np.roll(true, -1) == "on") * np.where(data.x[:, 0] > 0, 2, 1)
    assert len(with_fewest(data, np.where(data.whole, labels, NO_MODE)).sketch.flows) == 2
