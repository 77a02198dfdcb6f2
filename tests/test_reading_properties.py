"""Seeded tables, written in many dialects and read again; and what is inferred from values."""

import csv
import gzip
import io

import numpy as np
import openpyxl
import polars as pl
import pytest
from scipy.integrate import solve_ivp

from chyll.data.reading import delimited, read
from chyll.data.writing import write
from chyll.errors import InputError


def picker(rng):
    return lambda *choices: choices[rng.integers(len(choices))]


def random_table(rng, spell):
    """Rows of cells under a header of one to three rows, with the names and runs that they hold."""
    pick = picker(rng)
    clock, per_second = pick(("t", 1), ("Time (s)", 1), ("time_ms", 1000), ("ZEIT", 1))
    names = ["x", "v (m/s)", "\u00e9tat", "a,b"][: rng.integers(1, 5)]
    header = [[pick("trajectory", "Run", "EPISODE"), clock, *names]]
    style = pick("plain", "plain", "units", "stacked")
    if style == "units":
        header, per_second = [["run", "time", *names], ["-", "ms", *["m"] * len(names)]], 1000
    if style == "stacked":
        header = [["", "", "toe", "", "heel", ""], ["trial", clock, *"XYXY"]]
        names = ["toe X", "toe Y", "heel X", "heel Y"]
    runs = [
        (np.cumsum(rng.integers(1, 9, n)) / 16, rng.normal(size=(n, len(names))) * pick(1e-7, 1e5))
        for n in rng.integers(2, 60, rng.integers(1, 4))
    ]
    label = pick("{}", "run {}")
    rows = [
        [label.format(k), *(spell(float(v)) for v in (time * per_second, *state))]
        for k, (t, x) in enumerate(runs)
        for time, state in zip(t, x, strict=True)
    ]
    if pick(True, False):
        rows.insert(rng.integers(1, len(rows)), [])
    return header + rows, names, runs


@pytest.mark.parametrize("seed", range(80))
def test_random_tables_in_random_dialects(tmp_path, monkeypatch, seed):
    if seed % 2:
        monkeypatch.setattr(delimited, "HEAD_LINES", 25)
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    mark, end, style = pick(".", ","), pick("\n", "\r\n", "\r"), pick("{!r}", "{:+.17E}")
    rows, names, runs = random_table(rng, lambda value: style.format(value).replace(".", mark))
    separator = pick(*",;\t|") if "" in rows[0] else pick(*",;\t| ")
    if separator != " ":
        index, trailing = pick(0, 1) * (rows[1][0] not in ("-", "trial")), pick([], [""])
        rows = [
            [k - 1 if k else ""] * (index and bool(row)) + row + trailing
            for k, row in enumerate(rows)
        ]
    text = io.StringIO()
    text.write(pick("", f"Test 3, 21 May{end}{end}", f"# a; b{end}% c{end}{end}", f"Drop{end}"))
    quoting = pick(csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting).writerows(rows)
    text.write(pick("", "", end, f"Finished{end}"))
    content = text.getvalue().encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))
    (tmp_path / "runs").write_bytes(pick(bytes, bytes, gzip.compress)(content))

    data = read(tmp_path / "runs")
    assert data.state_names == names
    for run, (t, x) in zip(data, runs, strict=True):
        assert (run.t.tolist(), run.x.tolist()) == (t.tolist(), x.tolist())


@pytest.mark.parametrize("seed", range(25))
def test_random_tables_in_workbooks(tmp_path, seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    rows, names, runs = random_table(rng, pick(float, repr, lambda v: repr(v).replace(".", ",")))
    book, margin = openpyxl.Workbook(), pick([], [None])
    for row in pick([], [["Drop"], []]) + rows:
        book.active.append(margin + row)
    book.save(tmp_path / "runs.xlsx")
    data = read(tmp_path / "runs.xlsx")
    assert data.state_names == names
    for run, (t, x) in zip(data, runs, strict=True):
        np.testing.assert_allclose(np.column_stack([run.t, run.x]), np.column_stack([t, x]), 1e-14)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "# pause",
        "#0,9.5,9.5",
        ",,",
        "run,t,x",
        "0,7.6",
        "0,7.6,1.5,2",
        "0,7.6,oops",
        "0,7.6,NA",
        '0,",1.5',
    ],
)
@pytest.mark.filterwarnings("ignore:Skipped")
def test_an_odd_line_far_down_is_treated_as_one_near_the_top(tmp_path, monkeypatch, line):
    def outcome():
        try:
            data = read(tmp_path / "runs.csv")
        except InputError as error:
            return str(error)
        return data.notes, [(run.t.tolist(), run.x.tolist()) for run in data]

    rows = [f"0,{k / 4},{k % 7 / 8}" for k in range(40)]
    (tmp_path / "runs.csv").write_text("\n".join(["run,t,x", *rows[:31], line, *rows[31:]]))
    near = outcome()
    monkeypatch.setattr(delimited, "HEAD_LINES", 10)
    assert outcome() == near


def test_a_long_table_keeps_its_labels_and_stamps(tmp_path):
    x = np.random.default_rng(0).normal(size=6000)
    stamps = 1_700_000_000_000_000_001 + np.arange(6000)
    frame = pl.DataFrame({"run": ["1.1"] * 3000 + ["1.10"] * 3000, "stamp": stamps, "x": x})
    frame.write_csv(tmp_path / "runs.csv")
    data = read(tmp_path / "runs.csv")
    np.testing.assert_array_equal([run.x[:, 0] for run in data], x.reshape(2, -1))
    np.testing.assert_allclose(data[1].t, np.arange(3000) * 1e-9)


def test_whole_numbers_at_the_head_of_a_long_table_may_be_followed_by_fractions(tmp_path):
    x = np.arange(6000) // 5500 / 2
    (tmp_path / "runs.csv").write_text("t,x\n" + "".join(f"{k},{v:g}\n" for k, v in enumerate(x)))
    np.testing.assert_array_equal(read(tmp_path / "runs.csv")[0].x[:, 0], x)


def lengths(t):
    return [len(run) for run in read(pl.DataFrame({"t": t, "x": np.sin(t)}))]


@pytest.mark.parametrize("seed", range(5))
def test_uneven_sampling_is_split_only_at_a_real_pause(seed):
    rng = np.random.default_rng(seed)
    jittered, dropping = rng.uniform(0.9, 1.1, 5000), rng.choice([1.0] * 9 + [2, 7], 5000)
    for steps in (jittered, dropping, rng.exponential(size=5000), rng.uniform(size=5000)):
        assert lengths(np.cumsum(steps)) == [5000]
        steps[[1000, 3000]] = 100
        assert lengths(np.cumsum(steps)) == [1000, 2000, 2000]


@pytest.mark.parametrize("method", ["RK45", "LSODA", "Radau"])
def test_adaptive_steps_are_no_gaps(method):
    def relaxation(t, x):
        return [x[1], 30 * (1 - x[0] ** 2) * x[1] - x[0]]

    for field in (relaxation, lambda t, x: [x[1], -9.8]):
        t = solve_ivp(field, (0, 100), [2, 0], method=method).t
        assert lengths(t) == [len(t)]


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize("seed", range(20))
def test_runs_that_were_split_and_saved_read_back_the_same(tmp_path, seed):
    rng = np.random.default_rng(seed)
    steps = [rng.choice([1, 1, 1, 1, 1, 1, 3, 9, 40], 30) * scale for scale in (1, 0.01, 5)]
    t = np.cumsum(np.concatenate([steps[0], [5000], *steps[1:]]))
    data = read(pl.DataFrame({"t": t, "x": np.sin(t)}))
    assert any(note.startswith("Split runs at") for note in data.notes)
    write(data, tmp_path / "runs.csv")
    assert [run.t.tolist() for run in read(tmp_path / "runs.csv")] == [r.t.tolist() for r in data]


def test_a_norm_is_no_state_unless_it_is_asked_for():
    t = np.arange(200) / 20
    x, y = np.cos(t) * (1 + t), np.sin(t) * (1 + t)
    frame = pl.DataFrame({"t": t, "x": x.round(3), "y": y.round(3), "r": (1 + t).round(3)})
    assert read(frame).state_names == ["x", "y"]
    assert read(frame, states="r").state_names == ["r"]
    for other in (
        frame.with_columns(r=1 + t + 0.2 * np.sin(9 * t)),
        frame.with_columns(x=1 + t, y=1e-9 * y),
        frame.select(pl.lit(0).alias("trajectory"), pl.all()),
    ):
        assert read(other).state_names == ["x", "y", "r"]


def test_markers_that_would_cost_most_rows_are_left_out():
    t = np.arange(100.0)
    seen = {"a": t >= 0, "b": t >= 10, "c": t < 70, "d": (t < 30) | (t >= 65), "e": t < 5}
    frame = pl.DataFrame({"t": t, **{k: np.where(v, np.sin(t), np.nan) for k, v in seen.items()}})
    with pytest.warns(UserWarning, match="'d', 'e' .too many empty|40 rows.*'c' is the emptiest"):
        data = read(frame)
    assert (data.state_names, data[0].t.tolist()) == (["a", "b", "c"], t[10:70].tolist())


def test_a_timer_that_is_reset_is_a_state():
    t = np.arange(100) / 10
    frame = pl.DataFrame({"t": t, "contact time": t % 3, "wall time": t + 0.05})
    assert read(frame).state_names == ["contact time"]
