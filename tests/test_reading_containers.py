"""Workbooks, MATLAB files and data frames, and the limits on size."""

import gzip
import zipfile
from datetime import datetime, time

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from scipy.io import savemat

from chyll.data.arrays import is_frame
from chyll.data.reading import limits, read
from chyll.errors import InputError

T = np.arange(25) / 4
X = np.random.default_rng(0).normal(size=(3, 25, 2))
TABLE = [["t", "x"], *zip(T, X[0, :, 0].round(6), strict=True)]


@pytest.fixture
def xlsx(tmp_path):
    def xlsx(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "runs.xlsx")
        return tmp_path / "runs.xlsx"

    return xlsx


@pytest.fixture
def mat(tmp_path):
    def mat(variables, **settings):
        savemat(tmp_path / "runs.mat", variables, **settings)
        return tmp_path / "runs.mat"

    return mat


def cells(*entries):
    array = np.empty(len(entries), dtype=object)
    array[:] = entries
    return array


def test_cells_keep_every_digit(xlsx):
    exact, short = [1.23456789012345e-12, 1e22, -0.123456789012345], [1.234, 2.345, 3.456]
    stamps = [str(1700000000000000001 + k) for k in range(3)]
    rows = zip(stamps, exact, short, ["2,5", "3,5", "4,5"], strict=True)
    (run,) = read(xlsx(a=[["stamp", "x", "y", "z"], *rows]))
    assert run.x.T.tolist() == [exact, short, [2.5, 3.5, 4.5]]
    assert run.t.tolist() == [0, 1e-9, 2e-9]


@pytest.mark.parametrize("moment", [time, lambda *clock: datetime(2024, 3, 1, *clock)])
def test_cells_of_dates_and_times(xlsx, moment):
    rows = [["when", "x"], [moment(9, 59, 59), 1], [moment(10, 0, 0, 250_000), 2]]
    assert read(xlsx(a=rows))[0].t.tolist() == [0, 1.25]


def test_faults_name_the_row_of_the_sheet(xlsx):
    rows = [[], [None, "Two\nlines"], *([None, *row] for row in TABLE)]
    rows[6][2] = "oops"
    with pytest.raises(InputError, match="row 7: 'x' holds 'oops'"):
        read(xlsx(a=rows))


def test_choosing_a_sheet(xlsx):
    assert len(read(xlsx(about=[["mass", 2.5], ["g", 9.8]], data=TABLE, empty=[]))[0]) == 25
    path = xlsx(first=TABLE, second=TABLE[:21])
    with pytest.raises(InputError, match=r"'first', 'second' could each.*--sheet"):
        read(path)
    assert [len(read(path, sheet=sheet)[0]) for sheet in ("first", "SECOND", 2)] == [25, 20, 20]
    with pytest.raises(InputError, match="Choose from 'first', 'second'"):
        read(path, sheet="third")
    with pytest.raises(InputError, match="no rows of numbers"):
        read(xlsx(empty=[]))


@pytest.mark.parametrize(
    ("variables", "runs", "names"),
    [
        ({"t": T, "x": X[0], "mass": 2.0, "about": "a ball"}, 1, ["x0", "x1"]),
        ({"t": T, "x": X[0].T, "energy": T**2}, 1, ["x0", "x1"]),
        ({"t": T, "x": X}, 3, ["x0", "x1"]),
        ({"Fs": 4, "X": X[0]}, 1, ["x0", "x1"]),
        ({"time": T, "x": X[0, :, 0], "u": X[0, :, 1], "dt": 0.25, "v": T * 0}, 1, ["x", "u", "v"]),
        ({"t": T, "q": X[0], "u": T, "settings": {"w": np.ones(50)}}, 1, ["q_0", "q_1"]),
        ({"tout": T, "yout": X[0]}, 1, ["yout_0", "yout_1"]),
        ({"ans": np.vstack([T, X[0].T])}, 1, ["x0", "x1"]),
        ({"log": {"t": T, "imu": {"a": X[0]}}, "p": {"k": [1, 2]}}, 1, ["imu.a_0", "imu.a_1"]),
        ({"runs": cells(*({"t": T, "states": x} for x in X))}, 3, ["x0", "x1"]),
        ({"all": {"dt": 0.25, "runs": cells(*({"x": x} for x in X))}}, 3, ["x0", "x1"]),
        ({"x": cells(*X), "t": T}, 3, ["x0", "x1"]),
        ({"x": cells(*X), "t": cells(T, T, T)}, 3, ["x0", "x1"]),
        ({"runs": cells(*(np.column_stack([T, x]) for x in X))}, 3, ["x0", "x1"]),
        ({"a": {"t": T, "x": X[0]}, "b": {"t": T, "x": X[1]}}, 2, ["x0", "x1"]),
        (
            {
                "scope": {
                    "time": T,
                    "signals": cells(
                        {"values": X[0, :, 0], "dimensions": 1, "label": "angle"},
                        {"values": X[0, :, 1], "dimensions": 1, "label": ""},
                    ),
                }
            },
            1,
            ["angle", "signals1"],
        ),
    ],
)
def test_matlab_layouts(mat, variables, runs, names):
    data = read(mat(variables, do_compression=True))
    assert data.state_names == names
    np.testing.assert_array_equal([run.t for run in data], [T] * runs)
    np.testing.assert_array_equal([run.x[:, :2] for run in data], X[:runs])


def test_matlab_inputs_stay_apart(mat):
    data = read(mat({"t": T, "x": X[0], "u": X[1, :-1]}, format="4"))
    assert (data.state_names, data.input_names) == (["x0", "x1"], ["u0", "u1"])
    np.testing.assert_array_equal(data[0].u, X[1, :-1])


def test_choosing_a_variable(mat):
    path = mat({"left": X[0], "right": X[1], "dt": 0.25})
    with pytest.raises(InputError, match=r"could each hold the data.*--sheet"):
        read(path)
    np.testing.assert_array_equal(read(path, sheet="right")[0].x, X[1])


def test_matlab_faults(mat):
    with pytest.raises(InputError, match="no array of real numbers"):
        read(mat({"about": "nothing"}))
    with pytest.raises(InputError, match=r"in 'x'.*complex"):
        read(mat({"t": T, "x": X[0] * 1j}))
    with pytest.raises(InputError, match="run 2 has other arrays"):
        read(mat({"t": T, "runs": cells({"x": X[0]}, {"x": X[0], "y": T})}))
    path = mat({"t": T, "x": X[0]})
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match="cut off"):
        read(path)
    path.write_bytes(b"MATLAB 7.3 MAT-file".ljust(600))
    with pytest.raises(InputError, match=r"damaged|'-v7'"):
        read(path)


FRAME = pd.DataFrame(X[0], columns=["a", "b"])
STAMPS = pd.date_range("2024-03-31 01:59:58", periods=25, freq="250ms", tz="Europe/Paris")


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.assign(t=T, remark="fine"),
        FRAME.assign(t=T).set_index("t"),
        FRAME.assign(t=T).set_index("t", drop=False),
        FRAME.assign(t=T).set_axis(np.arange(25)[::-1]),
        FRAME.assign(t=T, run=pd.Categorical(["x"] * 25)).set_index(["run", "t"]),
        FRAME.assign(t=T).convert_dtypes(),
        FRAME.assign(t=T).astype(object),
        FRAME.set_axis(STAMPS),
        FRAME.set_axis(STAMPS - STAMPS[0]),
        pl.DataFrame({"t": T, "a": X[0, :, 0], "b": X[0, :, 1]}),
        pl.LazyFrame({"t": T, "a": X[0, :, 0], "b": X[0, :, 1]}),
    ],
)
def test_frames(frame):
    data = read([frame, frame])
    assert is_frame(frame)
    assert data.state_names == ["a", "b"]
    np.testing.assert_array_equal([run.t for run in data], [T, T])
    np.testing.assert_array_equal([run.x for run in data], [X[0], X[0]])


def test_frames_with_other_labels_and_missing_values():
    assert not any(map(is_frame, (X, [FRAME], FRAME["a"], "runs.csv")))
    assert read(pd.DataFrame(X[0]), dt=1).state_names == ["x0", "x1"]
    levels = pd.MultiIndex.from_tuples([("toe", "x"), ("heel", "x")])
    assert read(FRAME.set_axis(levels, axis=1), dt=1).state_names == ["toe x", "heel x"]
    with pytest.warns(UserWarning, match="1 row.*row 2"):
        data = read(pd.DataFrame({"t": [0, 1, 2], "x": pd.array([7, None, 9], dtype="Int64")}))
    assert data[0].x.tolist() == [[7], [9]]


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_ROWS", 20), ("MAX_COLUMNS", 2), ("MAX_CELLS", 60), ("MAX_BYTES", 99)]
)
@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.npz", "a.mat"])
def test_limits_hold_for_every_format(tmp_path, monkeypatch, limit, value, name):
    columns = {"t": T, "a": X[0, :, 0], "b": X[0, :, 1]}
    pl.DataFrame(columns).write_csv(tmp_path / "a.csv")
    pl.DataFrame(columns).write_parquet(tmp_path / "a.parquet")
    np.savez(tmp_path / "a.npz", **columns)
    savemat(tmp_path / "a.mat", columns)
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match="more than the limit"):
        read(tmp_path / name)


def test_files_that_expand_hugely(tmp_path, monkeypatch, mat, xlsx):
    monkeypatch.setattr(limits, "FREE_BYTES", 2**20)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"0,0\n" * 2**20))
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros(2**19))
    with zipfile.ZipFile(book := xlsx(a=TABLE), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", b" " * 2**23)
    matrix = mat({"x": np.zeros(2**19)}, do_compression=True)
    for path in (tmp_path / "a.gz", tmp_path / "a.npz", book, matrix):
        with pytest.raises(InputError, match="200 times their size"):
            read(path)


def test_a_far_cell_that_is_only_styled_does_not_count(xlsx):
    book = openpyxl.load_workbook(path := xlsx(a=TABLE))
    book.active["XFD1000000"].number_format = "0.00"
    book.save(path)
    assert len(read(path)[0]) == 25


def test_a_far_cell_or_an_endless_line_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ALL1000000"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="1,000,000,000 cells"):
        read(tmp_path / "far.xlsx")
    (tmp_path / "long.csv").write_text("t,x\n" + "1," * 2**20)
    with pytest.raises(InputError, match="line 2: the line is longer"):
        read(tmp_path / "long.csv")
