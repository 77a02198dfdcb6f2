"""Delimited text: what is read, what is guessed and what is refused."""

import gzip
import subprocess
import sys

import numpy as np
import pytest

from chyll.data.reading import read
from chyll.errors import InputError

PLAIN = "t,x,v\n0,1.5,-2\n0.5,2.5,-3\n1,3.5,-4\n"
RUN = ([0, 0.5, 1], [[1.5, -2], [2.5, -3], [3.5, -4]])


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "runs.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, **options)

    return load


def contents(data):
    return [(run.t.tolist(), run.x.tolist()) for run in data]


def with_column(name, *cells):
    lines = PLAIN.splitlines()
    return "".join(f"{cell},{line}\n" for cell, line in zip((name, *cells), lines, strict=True))


def test_a_plain_file_needs_no_notes(load):
    data = load("trajectory,t,mode,c\n0,0,0,7\n0,1,1,7\n1,0,1,7\n1,2,0,7\n")
    assert contents(data) == [([0, 1], [[0, 7], [1, 7]]), ([0, 2], [[1, 7], [0, 7]])]
    assert (data.state_names, data.input_names, data.notes) == (["mode", "c"], [], ())


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (PLAIN.replace(",", ";").replace(".", ","), "decimal marks"),
        (PLAIN.replace(",", " ").replace(".", ","), "decimal marks"),
        ('t,x,v\n0,"1,5",-2\n"0,5","2,5",-3\n1,"3,5",-4\n', "decimal marks"),
        (PLAIN.replace(",", ",\t"), None),
        (PLAIN.replace("\n", "\r"), None),
        (PLAIN + "\0" * 9, None),
        (PLAIN.replace("-", "\u2212"), None),
        (PLAIN.encode("utf-16-le"), None),
        (gzip.compress(PLAIN.encode(), mtime=0), None),
        (("Caf\u00e9\n" + PLAIN).encode("cp1252"), "Windows-1252"),
        ('A 5" ball, dropped\nRate,100,\n\n' + PLAIN, "2 lines of text"),
        ("# " + PLAIN, "comment on line 1"),
        ("# made today\n# t, x, v\n0 1.5 -2\n.5 2.5 -3\n1 3.5 -4\n", "comment on line 2"),
        (PLAIN.replace("\n0.5", "\n\n# pause\n,,\n0.5"), "3 blank or comment lines"),
        (PLAIN.replace("\n0.5", "\nt,x,v\n0.5"), "1 repeat of line 1"),
        (PLAIN + "\nEnd of data\n", "under the table"),
        ("t,x,v\nms,m,m/s\n0,1.5,-2\n500,2.5,-3\n1000,3.5,-4\n", "from 'ms'"),
        ("t,x,v\n# ms,m,m/s\n0,1.5,-2\n500,2.5,-3\n1000,3.5,-4\n", "from 'ms'"),
        ("t (s)  x  v\n0  1.5  -2\n0.5  2.5  -3\n1  3.5  -4\n", None),
        ('"t" "x" "v"\n"1" 0 1.5 -2\n"2" 0.5 2.5 -3\n"3" 1 3.5 -4\n', "row numbers"),
        (with_column("", 7, 3, 9), "row counter"),
        (with_column("Unnamed: 0", 0, 1, 2), "row counter"),
        (with_column("Frame", 10, 11, 13), "row counter"),
        (with_column("id", 1, 2, 3), "row counter"),
        (with_column("remark", '"a, b"', '"two\nlines"', ""), "'remark' (text)"),
        (with_column("Date", *["14.03.2024"] * 3), "'Date' (text)"),
        (with_column("timestamp", 100, 200, 300), "another clock"),
        (with_column("Trial No", "a", "", ""), "Carried each label"),
    ],
)
def test_spellings_of_one_table(load, content, note):
    data = load(content)
    assert (contents(data), data.state_names) == ([RUN], ["x", "v"])
    assert note in " ".join(data.notes) if note else not data.notes


@pytest.mark.parametrize(
    ("name", "cells", "seconds"),
    [
        ("TIME", "1|2", [1, 2]),
        ("Time [ms]", "100|350", [0.1, 0.35]),
        ("t/\u00b5s", "0|250", [0, 0.00025]),
        ("TimeUS", "0|250", [0, 0.00025]),
        ("Milliseconds elapsed", "0|250", [0, 0.25]),
        ("time (min)", "0|2", [0, 120]),
        ("time_ns", "1700000000000000001|1700000000000000004", [0, 3e-9]),
        ("timestamp", "1700000000000000001|1700000000000000004", [0, 3e-9]),
        ("timestamp", "1700000000000|1700000000020", [0, 0.02]),
        ("when", "2024-02-28T23:59:59.5|2024-03-01T00:00:00", [0, 86400.5]),
        ("time", "2024-03-31 01:59:59+01:00|2024-03-31 03:00:00.000000001+02:00", [0, 1 + 1e-9]),
        ("time", "2024-03-01T10:00:00Z|2024-03-01T10:00:02Z", [0, 2]),
        ("date", "2024-03-01|2024-03-02", [0, 86400]),
        ("time", "01/02/2024 10:00:00|01/02/2024 10:00:01", [0, 1]),
        ("time", "0:59.75|01:00.5", [0, 0.75]),
        ("when", "29-Feb-2024 23:59:59|01-Mar-2024 00:00:01", [0, 2]),
        ("time", "9 March 2024 10:00:00|9 March 2024 10:01:00", [0, 60]),
        ("time", "9:59:59.75|10:00:00", [0, 0.25]),
    ],
)
def test_times_become_seconds(load, name, cells, seconds):
    first, second = cells.split("|")
    assert contents(load(f"x,{name}\n5,{first}\n4,{second}\n")) == [(seconds, [[5], [4]])]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("Episode,t,x\nb,0,1\na,0,3\nb,1,2\na,1,4\n", {}),
        ("id,t,x\n1,0,1\n2,0,3\n1,1,2\n2,1,4\n", {}),
        ("run,id,t,x\n1,0,0,1\n1,0,1,2\n1,1,0,3\n1,1,1,4\n", {}),
        ("run,id,t,x\n1,0,0,1\n1,1,1,2\n2,0,0,3\n2,1,1,4\n", {}),
        ("subject,trial,t,x\nA,1,0,1\nA,1,1,2\nB,1,0,3\nB,1,1,4\n", {}),
        ("ball,t,x\n1.1,0,1\n1.1,1,2\n1.10,0,3\n1.10,1,4\n", {"trajectory": "BALL"}),
        ("run,step,x\n1,0,1\n1,1,2\n2,0,3\n2,1,4\n", {"dt": 1}),
        ("run,step,x\na,0,1\nb,0,3\na,1,2\nb,1,4\n", {"dt": 1}),
        ("run,t,x\n#1,0,1\n#1,1,2\n#2,0,3\n#2,1,4\n", {}),
        ("run,x\n0.5,1\n0.5,2\n1.5,3\n1.5,4\n", {"dt": 1}),
        ("fps: 1\nframe,id,x\n0,7,1\n0,8,3\n1,7,2\n1,8,4\n", {"trajectory": "id"}),
        ("t,x,t\n0,1,0\n1,2,1\n\n0,3,0\n1,4,1\n", {}),
        ("t:0,x:1\nt:1,x:2\nRestarted\nt:0,x:3\nt:1,x:4\n", {}),
        ("t x\n0 1\n1 2\n\n0 3\n1 4\n", {}),
        ("t,x\nFirst\n0,1\n1,2\nSecond try\n0,3\n1,4\n", {}),
        ("t,x\n0,1\n1,2\nt,x\n0,3\n1,4\n", {}),
        ("x\n1\n2\n\n3\n4\n", {"dt": 1}),
        ("7 0 1\n7 1 2\n8 0 3\n8 1 4\n", {"trajectory": "1", "time": "2"}),
    ],
)
def test_runs_are_never_joined(load, content, options):
    assert contents(load(content, **options)) == [([0, 1], [[1], [2]]), ([0, 1], [[3], [4]])]


@pytest.mark.parametrize(
    ("content", "options", "names", "run"),
    [
        (PLAIN[6:], {}, ["x0", "x1"], RUN),
        (PLAIN[6:], {"states": "x1"}, ["x1"], ([0, 0.5, 1], [[-2], [-3], [-4]])),
        ("1.5 -2\n2.5 -3\n3.5 -4\n", {"dt": 0.5}, ["x0", "x1"], RUN),
        ("t,T,id\n0,300,0.1\n1,301,0.2\n", {}, ["T", "id"], ([0, 1], [[300, 0.1], [301, 0.2]])),
        ("T,p\n300,1\n301,2\n", {"dt": 2}, ["T", "p"], ([0, 2], [[300, 1], [301, 2]])),
        ("x^2,t\n1,0\n4,1\n", {}, ["x^2"], ([0, 1], [[1], [4]])),
        ("t,on\n0,True\n1,FALSE\n", {}, ["on"], ([0, 1], [[1], [0]])),
        ('t,x\n0,"1,200.5"\n1,"1,300"\n', {}, ["x"], ([0, 1], [[1200.5], [1300]])),
        ("t;x\n0,5;1.200\n1;1.300\n", {}, ["x"], ([0.5, 1], [[1200], [1300]])),
        ("tick,x\n4,1\n6,2\n", {"time": "tick", "dt": 0.5}, ["x"], ([2, 3], [[1], [2]])),
        ("frame,x\n1,1\n2,2\n3,3\n5,4\n", {"dt": 2}, ["x"], ([0, 2, 4, 8], [[1], [2], [3], [4]])),
        ("t,x,x,y\n0,1,2,3\n1,4,5,6\n", {"states": "y"}, ["y"], ([0, 1], [[3], [6]])),
        ("t,run,x\n0,1,a\n1,0,2\n", {"states": "run"}, ["run"], ([0, 1], [[1], [0]])),
    ],
)
def test_columns_get_their_roles(load, content, options, names, run):
    data = load(content, **options)
    assert (data.state_names, contents(data)) == (names, [run])


@pytest.mark.parametrize(
    ("content", "options", "names"),
    [
        (PLAIN.replace(",", ":"), {"separator": ":"}, ["x", "v"]),
        (("\ufeff" + PLAIN).encode("utf-16-be"), {"encoding": "utf-16"}, ["x", "v"]),
        (PLAIN.replace(",", "\t"), {"separator": "tab"}, ["x", "v"]),
        ("t;x;v\n0;1,500;-2\n0,500;2,500;-3\n1;3,500;-4\n", {"decimal": ","}, ["x", "v"]),
        (PLAIN.replace("v", "\u0436").encode("cp1251"), {"encoding": "cp1251"}, ["x", "\u0436"]),
        ("1,2,3\n4,5,6\n" + PLAIN[6:], {"skip": 2}, ["x0", "x1"]),
        ("a,b,c\n" + PLAIN[6:], {"header_rows": 0}, ["x0", "x1"]),
        ("0,1,2\n" + PLAIN[6:], {"header_rows": 1, "time": "0"}, ["1", "2"]),
        ("Title\n,ball,\n" + PLAIN, {"header_rows": 2}, ["ball x", "ball v"]),
        ("9,9,9\nt,7,8\n" + PLAIN[6:], {"skip": 1, "header_rows": 1}, ["7", "8"]),
        ("t (s),x,v\n0,1.5,-2\n500,2.5,-3\n1000,3.5,-4\n", {"time_unit": "ms"}, ["x", "v"]),
    ],
)
def test_each_guess_can_be_overridden(load, content, options, names):
    data = load(content, **options)
    assert (data.state_names, contents(data)) == (names, [RUN])


def test_the_decimal_mark_settles_a_lone_comma(load):
    content = "t;x\n0;1,234\n1;2,345\n"
    assert load(content, decimal=",")[0].x.ravel().tolist() == [1.234, 2.345]
    assert load(content, decimal=".")[0].x.ravel().tolist() == [1234, 2345]
    assert load("x\n0,5\n0,7\n", dt=1, decimal=",")[0].x.tolist() == [[0.5], [0.7]]
    assert load("x\n0,5\n0,7\n", dt=1, separator=",")[0].x.tolist() == [[0, 5], [0, 7]]


def test_the_layout_says_how_the_file_was_read(load):
    data = load("Caf\u00e9\nRun;t;x\n;ms;m\n1;0;0,5\n1;20;0,7\n".encode("cp1252"))
    assert data._layout == (
        "Format: delimited text",
        "Encoding: Windows-1252",
        "Separator: semicolon",
        "Header: lines 2 to 3; numbers from line 4",
        "Decimal mark: comma",
        "Runs: by 'Run'",
        "Time: 't', in ms",
    )


def test_a_missing_input_is_named(load):
    with pytest.raises(InputError, match=r"'force' in --inputs \(inputs=\) is not a column"):
        load(PLAIN, inputs="force")


def test_states_fix_the_order_and_inputs_are_set_apart(load):
    assert load(PLAIN, states=["v", "x"])[0].x[0].tolist() == [-2, 1.5]
    data = load(PLAIN, inputs="x")
    assert (data.state_names, data.input_names) == (["v"], ["x"])
    assert data[0].u.tolist() == [[1.5], [2.5], [3.5]]


@pytest.mark.parametrize(
    ("rows", "options", "warning", "times"),
    [
        ("0,1 1, 2,NaN 3,4", {}, "2 rows with an empty cell or NaN, first at line 3", [[0, 3]]),
        ("0,1 1, 2,3 3,4", {"dt": 2}, "1 row with an empty|in place of 't'", [[0, 4, 6]]),
        ("0,1 1,1 2, 3, 4, 5, 6,1 7,1", {}, "4 rows", [[0, 1, 6, 7]]),
        ("0,1 1,1 2, 9, 10,1 11,1", {}, "2 rows", [[0, 1], [10, 11]]),
        ("0,1 1,2 1,3 2,4", {}, "1 row with the same time.*line 4", [[0, 1, 2]]),
        ("0,1 1,1 2,1 3, 20,1", {}, "1 row|1 run of only one row", [[0, 1, 2]]),
    ],
)
def test_lost_data_is_counted_and_warned_of(load, rows, options, warning, times):
    with pytest.warns(UserWarning, match=warning) as caught:
        data = load("t,x\n" + rows.replace(" ", "\n") + "\n", **options)
    assert [run.t.tolist() for run in data] == times
    assert {str(w.message) for w in caught} <= set(data.notes)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("t,x\n", {}, "no rows of numbers"),
        ("t,x\n0,1\n", {}, "too few rows"),
        ("run,t,x\n1,0,1\n2,0,1\n", {}, "too few rows.*--trajectory"),
        (bytes(range(256)), {}, "binary"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-9], {}, "cut off"),
        (PLAIN.encode("utf-16")[:-1], {}, "cut off"),
        (PLAIN[:-4], {}, "line 4: '1,3.5' has 2 cells, not 3.*cut off"),
        (PLAIN[:-3] + '"-4', {}, "line 4.*cut off"),
        (PLAIN.replace("2.5", "2,5"), {}, "line 3.*4 cells, not 3"),
        ("t,x\n0,5,1,5\n1,5,2,5\n", {}, "line 1: there are 2 names, but 4 columns"),
        ("t,x,v\n0,1\n1,2\n", {}, "line 2.*2 cells, not 3"),
        ("Title\n\n" + PLAIN.replace("\n1,3.5", "\n#\n1,oops"), {}, "line 7: 'x' holds 'oops'"),
        (PLAIN.replace("1.5,-2", "a,b"), {}, "line 2: 'x' holds 'a'"),
        ('t,x,n\n0,1,"a\nb"\n1,2,c\n2,?,d\n', {}, r"line 5: 'x' holds '\?'"),
        (PLAIN.replace("2.5", "\x1b[2J"), {}, r"holds '\\x1b\[2J'"),
        (PLAIN.replace("2.5", "-inf"), {}, "line 3: 'x' holds '-inf', which is infinite"),
        (PLAIN.replace("0.5", "1e999"), {}, "line 3: 't' holds '1e999', which is infinite"),
        ("t,x,v\n0,1.5 m,1\n1,2.5 m,2\n2,9 mm,3\n", {}, "line 4: 'x' holds '9 mm'"),
        ("t:0,x:1\nt:1,x:2,x:3\n", {}, "line 2: 'x' is there twice"),
        ("time,x\n0:00:00:01,1\n0:00:00:02,2\n", {}, "no frame rate.*--dt"),
        ("t;x\n0;1,234\n1;2,345\n", {}, "line 2.*decimals or thousands"),
        ("name,x\nA,1\nA,2\nB,3\nB,4\n", {"dt": 1}, "'name' may tell runs apart"),
        ("x\n0,5\n0,7\n", {"dt": 1}, "one number under 'x', or two"),
        (PLAIN + "0,1,1\n", {}, r"line 5: time goes back from '1' to '0'.*\(trajectory=\)"),
        (PLAIN + "0,1,1\n", {"dt": 1}, "line 5: time goes back"),
        ("frame,x\n0,1\n1,1\n2,1\n0,1\n1,1\n", {"dt": 1}, "line 5: the count in 'frame' goes back"),
        ("t,x\n0,1\n0,2\n1,3\n1,4\n", {}, "line 3: time repeats '0'.*--trajectory"),
        ("t,id,x\n0,0,1\n1,1,2\n2,1,2\n3,0,1\n", {}, "could be a state or tell runs apart"),
        ("t,x,v\n0,1,\n1,2,\n2,3,7\n", {"states": ["x", "v"]}, "'v' is empty in 2 of 3 rows"),
        ("stamp,x\n5000,1\n25000,2\n", {}, "rises by 20000 a row.*--time-unit"),
        ("frame,x\n1,5\n2,6\n", {"time": "frame"}, "counts frames.*--dt"),
        ("Rate: 50 Hz\ndt = 0.1\nx,v\n1.5,2\n2.5,3\n", {}, "0.02 s, but.*0.1 s.*--dt"),
        ("Filtered at 50 Hz\nx,v\n1.5,2\n2.5,3\n", {}, "no time column"),
        ("Frequency: 5 Hz\nt,x\n0,1\n1,2\n", {}, "counts up by 1.*--dt.*--time-unit"),
        ("t,x,t,y\n0,1,0,1\n1,2,3,4\n", {}, "column 1 and column 3 could each be the time"),
        (PLAIN, {"skip": 9}, "--skip.*last line is 4"),
        ("t,\u00e9\n0,1\n1,2\n", {"encoding": "ascii"}, "not in 'ascii'.*--encoding"),
        ("x,v\n1,2\n3,4\n", {}, r"no time column.*--time \(time=\).*--dt \(dt=\)"),
        ("t,time,x\n0,1,2\n1,2,3\n", {}, "'t' and 'time' could each be the time"),
        ("0 0.1 5\n1 0.2 4\n2 0.3 3\n", {}, "column 1 or column 2"),
        ("0,1\n0.5,2.5\n0.7,2.2\n", {"dt": 1}, "names or data"),
        ("date,x\n01/02/2024,1\n01/03/2024,2\n", {}, "day or the month"),
        ("time,x\n45365.5,1\n45365.75,2\n", {}, "spreadsheet's date"),
        ("t,x\n2024-03-01,1\n2024-03-02,1\n2024-03-32,2\n", {}, "line 4.*not a time"),
        ("t (beats),x\n0,1\n1,2\n", {"time": "t (beats)"}, "unit 'beats'"),
        ("t,x,x\n0,1,2\n1,2,3\n", {}, "columns 2 and 3 are both called 'x'"),
        ("trajectory,t,t\n0,1,2\n0,2,3\n", {}, "both called 't'"),
        ("t,name\n0,a\n1,b\n", {}, "no column is left"),
        (PLAIN, {"states": ["x", "y"]}, "'y' in --states.*Choose from 'x', 'v'"),
        (PLAIN, {"states": "t"}, "no time column"),
        (PLAIN, {"time": "clock"}, "'clock' in --time"),
        (PLAIN, {"time": "t", "dt": 0.5}, "counts steps"),
    ],
)
def test_faults_name_the_place(load, content, options, message):
    with pytest.raises(InputError, match=rf"runs\.csv.*{message}"):
        load(content, **options)


@pytest.mark.parametrize(
    "options",
    [
        *({"dt": dt} for dt in (0, -1, np.nan, np.inf, "0.1", True)),
        *({"states": states} for states in ([], [1], ["x", "x"], ["x", "X"], {"x", "v"})),
        *({"separator": mark} for mark in ("", ";;", "a", '"', 9)),
        *({"encoding": name} for name in ("klingon", "zlib", 8)),
        *({option: count} for option in ("skip", "header_rows") for count in (-1, 1.5, True)),
        {"time": 0},
        {"decimal": ";"},
        {"sheet": 1.5},
        {"time_unit": "beats"},
        {"time_unit": "ms", "dt": 1},
        {"states": "x", "inputs": "x"},
    ],
)
def test_bad_options_are_named(load, options):
    with pytest.raises(InputError, match=f"--{next(iter(options)).replace('_', '-')}"):
        load(PLAIN, **options)


def test_reading_needs_no_jax():
    code = "import sys, chyll.data.reading, chyll.data.writing; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
