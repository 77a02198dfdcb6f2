"""Empty cells, NaN and masks lose one value each, and sensors at different rates work together."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import chyll
from chyll.automaton.learning.modes.evidence import gather
from chyll.automaton.learning.modes.excerpt import excerpt_of
from chyll.automaton.learning.modes.search import search_modes
from chyll.automaton.learning.modes.segmentation import segmented
from chyll.core.training.effort import choose_effort
from chyll.core.training.monitor import Monitor
from chyll.core.training.progress import Progress
from chyll.data.arrays import as_dataset, with_columns
from chyll.data.digests import digest_fit
from chyll.data.jumps import spans
from chyll.data.samples import measure_scaling, to_samples
from chyll.data.trajectory import known_cells
from chyll.errors import InputError
from chyll.model.marking import marked_runs
from chyll.systems.catalogue import switched_runs

pytestmark = pytest.mark.filterwarnings("ignore:(Skipped|Joined|The columns share no rows)")

T = np.arange(200) / 100
WAVES = np.c_[np.sin(3 * T), np.cos(2 * T)]


def marked(data, t=None, u=None, jumps=None):
    return marked_runs(as_dataset(data, t, u), 1, None, jumps, False)


def without(values, *cells):
    values = np.array(values, float)
    for cell in cells:
        values[cell] = np.nan
    return values


def frame(t=T, **columns):
    return pl.DataFrame({"t": t, **columns}, nan_to_null=True)


def table(x, **more):
    return frame(a=x[:, 0], b=x[:, 1], **more)


def test_a_file_nan_and_a_mask_give_the_same_rows(tmp_path):
    x = without(WAVES, (5, 0), (6, 1), (np.s_[90:93], 1))
    table(x).write_csv(tmp_path / "run.csv")
    with pytest.warns(UserWarning, match="5 rows with an empty cell.*still uses their other"):
        data = chyll.read(tmp_path / "run.csv")
    assert_array_equal(data[0].x, np.delete(WAVES, [5, 6, 90, 91, 92], axis=0))
    masked = np.ma.array(np.nan_to_num(x, nan=1e9), mask=np.isnan(x))
    given = [(data,), (list(data),), (data[:1],), (table(x),), (x, T), (masked, T), ([masked], T)]
    for arguments in [*given, (list(masked), T), (masked[None], 0.01)]:
        (run,) = marked(*arguments).runs
        assert_array_equal(run.known, ~np.isnan(x))
        assert_array_equal(run.x[run.known], WAVES[run.known])
        assert_allclose(run.x, WAVES, atol=1e-5)


def test_what_is_known_follows_the_rows():
    x = without(WAVES, (5, 0), (150, 1))
    both = marked([x, WAVES], T)
    assert both.runs[1].known is None
    assert np.argwhere(~both.runs[0][100:].known).tolist() == [[50, 1]]
    assert np.argwhere(~known_cells(both.runs[0].recorded(2)[2:10])).tolist() == [[3, 0]]
    known = to_samples(both, measure_scaling(both)).known
    assert (known.shape, np.argwhere(~known).tolist()) == ((400, 2), [[5, 0], [150, 1]])
    swapped = with_columns(chyll.read(table(x)), ["b", "a"], [])
    assert np.argwhere(~marked(swapped[0][:100]).runs[0].known).tolist() == [[5, 1]]


def test_a_run_that_the_user_changed_is_taken_as_it_is():
    (run,) = chyll.read(table(without(WAVES, (5, 0))))
    assert_array_equal(marked(replace(run, x=2 * run.x)).runs[0].x, 2 * run.x)
    run.x[:, 0] -= 1
    assert_array_equal(marked(run).runs[0].x, run.x)


def test_a_resumed_fit_notices_a_change_in_an_incomplete_row():
    x = without(WAVES, (5, 0))
    before = digest_fit(chyll.read(table(x)), None)
    x[5, 1] += 1
    assert digest_fit(chyll.read(table(x)), None) != before


def test_long_holes_are_gaps_and_padding_is_dropped():
    x = without(WAVES, (0, 1), (np.s_[50:70], 0), (75, 1), np.s_[180:])
    kept = np.r_[1:50, 70:180]
    (run,) = marked(x, T).runs
    assert (run.t.tolist(), np.flatnonzero(run.broken).tolist()) == (T[kept].tolist(), [48])
    assert np.hstack([run.t for run in marked(table(x)).runs]).tolist() == T[kept].tolist()


def test_no_jump_or_kink_is_smeared():
    x = np.c_[T - (T > 0.995), np.abs(T - 0.503)]
    (run,) = marked(without(x, (np.s_[98:102], 0), (np.s_[49:52], 1)), T).runs
    assert_allclose(run.x, x, atol=1e-9)
    assert spans(run.jump).tolist() == [[97, 102]]


def test_jumps_go_by_the_rows_that_the_user_sees():
    x = without(np.c_[T - (T > 0.995), T**2], (np.s_[:3], 0), (20, 1))
    data = chyll.read(table(x, mode=np.where(T > 0.995, "late", "early")))
    assert (chyll.find_jumps(x, t=T), chyll.find_jumps(data)) == ([(0, 99, 100)], [(0, 95, 96)])
    for arguments, jumps in [((x, T), [(0, 99, 100)]), ((data,), [(0, 95, 96)]), ((data,), "mode")]:
        (run,) = marked(*arguments, jumps=jumps).runs
        assert run.t[:-1][run.jump].tolist() == [0.99]
    assert_array_equal(run.labels, run.t > 0.995)


def test_noise_is_measured_on_the_readings():
    rng, t = np.random.default_rng(0), np.arange(6000) / 1000
    x = np.c_[np.sin(t), np.cos(t)] + [0.01, 0.02] * rng.standard_normal((6000, 2))
    x[np.arange(6000) % 4 > 0, 1] = np.nan
    assert marked(x, t).noise == pytest.approx([0.01, 0.02], rel=0.1)


@pytest.mark.parametrize("hold", [1, 7])
def test_lost_inputs_are_told_from_the_states(hold):
    rng = np.random.default_rng(0)
    u = np.repeat(rng.uniform(-1, 1, 700 // hold), hold)
    x, lost = np.cumsum(u) - u, [13, 14, 20, 35, 100, 300]
    (run,) = marked(x, 1.0, without(u, lost)).runs
    assert_allclose(run.u[:, 0], u[:-1], atol=0.01)
    assert not run.broken[lost].any()


def test_a_step_under_an_input_that_nothing_tells_is_set_aside():
    u = np.random.default_rng(0).uniform(-1, 1, 200)
    assert np.flatnonzero(marked(WAVES, T, without(u, [30, 80])).runs[0].broken).tolist() == [
        30,
        80,
    ]


def test_a_slow_input_holds_until_its_next_reading():
    u = np.where(np.arange(200) % 5, np.nan, T)
    assert_array_equal(marked(WAVES, T, u).runs[0].u[:, 0], np.repeat(T[::5], 5)[:-1])


def test_faulty_arrays_are_named():
    with pytest.raises(InputError, match=r"Run 1: .*x1, is NaN or masked in 200 of 200 rows"):
        as_dataset([WAVES, without(WAVES, np.s_[:, 1])], T)
    with pytest.raises(InputError, match=r"t\[3\] is nan"):
        as_dataset(WAVES, without(T, 3))
    with pytest.raises(InputError, match=r"x\[0, 0\] is inf"):
        as_dataset(WAVES + np.inf, T)


def test_a_slow_sensor_in_one_file_is_used_unless_it_is_left_out():
    x = without(WAVES, (np.arange(200) % 4 > 0, 1))
    assert len(chyll.read(table(x), states=["a"])[0]) == 200
    with pytest.warns(UserWarning, match="'b' is the emptiest column. A fit still uses"):
        data = chyll.read(table(x))
    assert_array_equal(data[0].x, WAVES[::4])
    assert marked(data).runs[0].known.sum(axis=0).tolist() == [197, 50]


SLOW = np.arange(80) / 40 + 0.003
FAST_FILE, SLOW_FILE = frame(a=WAVES[:, 0]), frame(SLOW, b=np.cos(2 * SLOW))


def test_sensors_with_clocks_of_their_own(tmp_path):
    FAST_FILE.write_csv(tmp_path / "fast.csv")
    SLOW_FILE.select(pl.col("t").alias("Time (ms)") * 1000, "b").write_csv(tmp_path / "slow.csv")
    interleaved = pl.concat([FAST_FILE, SLOW_FILE], how="diagonal").sort("t")
    for data in (chyll.read(tmp_path), chyll.read(interleaved, states=["a", "b"])):
        assert data.state_names == ["a", "b"]
        assert "interpolat" in data.notes[-1]
        assert_allclose(data[0].t, T[1:198])
        assert_allclose(data[0].x, WAVES[1:198], atol=1e-5)
        assert marked(data).runs[0].known.sum(axis=0).tolist() == [197, 80]
    driven = chyll.read(tmp_path, inputs="B")
    assert (driven.state_names, driven.input_names) == (["a"], ["b"])


def test_sensors_are_joined_by_run_and_by_their_exact_stamps():
    def log(name, run, rows):
        stamps = 1_700_000_000 * 10**9 + run * 10**12 + np.arange(200) * 10**7
        return pl.DataFrame({"run": run, "timestamp": stamps, name: T + run})[rows]

    both = pl.concat([log("b", 2, np.s_[10::2]), log("b", 1, np.s_[::2])])
    data = chyll.read([log("a", 1, np.s_[:]), log("a", 2, np.s_[:]), both])
    assert [(len(run), run.t[0]) for run in data] == [(199, 0), (189, 0)]
    assert_allclose(data[1].x, np.c_[T, T][10:199] + 2)


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ([FAST_FILE, frame(T + 5, b=T**2)], {}, "do not overlap.*Frame 2 runs from 5 to 6.99 s"),
        ([FAST_FILE, SLOW_FILE, FAST_FILE], {}, "Frame 1 and Frame 3 both hold 'a'.*run column"),
        ([FAST_FILE.with_columns(run=1), SLOW_FILE], {}, "Frame 2: 'b' has no run '1'"),
        ([table(WAVES), frame(b=T**2, c=T**3)], {}, "no other name in common"),
        ([FAST_FILE.drop("t"), SLOW_FILE.drop("t")], {"dt": 1}, "a time column in each file"),
        ([FAST_FILE, SLOW_FILE], {"inputs": "c"}, "'c' in --inputs.*'a', 'b'"),
    ],
)
def test_files_that_cannot_be_joined_say_why(files, options, message):
    with pytest.raises(InputError, match=message):
        chyll.read(files, **options)


def test_a_converter_is_learned_with_a_tenth_of_its_cells_empty():
    rng = np.random.default_rng(100)
    t, x, u, _ = switched_runs("buck", rng, runs=6, steps=500)
    seen, given = x + 0.01 * x.std(axis=(0, 1)) * rng.standard_normal(x.shape), u.copy()
    for cells in (seen, given):
        cells[rng.random(cells.shape) < 0.1] = np.nan
    runs = marked(seen, t, given)
    scaling = measure_scaling(runs)
    samples = to_samples(runs, scaling)
    effort = choose_effort("default", samples.x.shape, 0, Monitor(Progress(False)))
    with threadpool_limits(1):
        found = search_modes(samples, effort)
    slopes = [np.asarray(mode.flow.linear)[:2, :2] for mode in found.automata[0].modes]
    rates = sorted(np.abs(np.linalg.eigvals(slopes)).max(axis=1) / scaling.time_unit)
    ringing = np.sqrt((1 + 0.3 / 20) / (100e-6 * 47e-6))
    assert found.sure
    assert rates == pytest.approx([1 / (20 * 47e-6), ringing, ringing], rel=0.01)


def test_the_search_for_modes_meets_no_filled_value():
    t = np.arange(400) / 100
    x = np.c_[t, -2 * t] + 0.01 * np.random.default_rng(0).standard_normal((400, 2))
    x[np.arange(400) % 4 > 0, 1] = np.nan
    runs = marked(x, t)
    samples = to_samples(runs, measure_scaling(runs))
    data = excerpt_of(samples, 400)
    spoiled = replace(data, x=np.where(data.known, data.x, data.x + 0.3))
    labels = data.whole - 1
    for own in (data, spoiled):
        flow = gather(own, own.whole, own.effects[own.whole, :1], (1,))
        assert flow.weights[0] == pytest.approx(np.array([1, -1]) * flow.weights[0, 0], rel=0.05)
        assert flow.is_exact
        assert_array_equal(segmented(own, [flow])[0], labels)
