"""Clocks, cells and arrays as loggers, cameras and other programs write them."""

from datetime import date, datetime, time, timedelta

import numpy as np
import openpyxl
import polars as pl
import pytest
from scipy import sparse
from scipy.io import savemat

from chyll.data.reading import read

T = np.arange(20) / 4
X = np.random.default_rng(0).normal(size=(3, 20, 2)).round(4)


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (tmp_path / "log.txt").write_text(content, encoding="utf-8")
        return read(tmp_path / "log.txt", **options)

    return load


def assert_run(data, t, x):
    assert len(data) == 1
    np.testing.assert_allclose(data[0].t, t, rtol=0, atol=1e-9)
    np.testing.assert_array_equal(data[0].x, x)


def days(first, seconds):
    return "|".join(f"{first + k * seconds / 86400:.10f}" for k in range(3))


@pytest.mark.parametrize(
    ("name", "cells", "step"),
    [
        ("time", days(45300.25, 60), 60),
        ("time", days(45300.25, 0.1), 0.1),
        ("Timestamp", days(45300.25, 3600), 3600),
        ("t", days(739260.5, 1), 1),
        ("date", "45300|45301|45302", 86400),
        ("Time", "10:00|10:01|10:02", 60),
        ("when", "11:00 AM|12:00 PM|1:00 pm", 3600),
        ("Time", "11:59:59 PM|12:00:00 AM|12:00:01 AM", 1),
        ("Time", "23:30|00:00|00:30", 1800),
        ("Time (mm:ss)", "0:59|1:00|1:01", 1),
        ("Time", "58:58|58:59|59:00", 1),
        ("Time", "10:00:00:900|10:00:01:000|10:00:01:100", 0.1),
        ("Time", "0 days 23:00:00|1 days 00:00:00|1 days 01:00:00", 3600),
        ("Timecode", "01:00:00:23|01:00:00:24|01:00:01:00", 0.04),
        ("tc", "00:00:59;28|00:00:59;29|00:01:00;02", 1.001 / 30),
        ("Time", "0 days|1 day|2 days", 86400),
        ("clock", "0 ms|20 ms|40 ms", 0.02),
        ("time", "Mar 1 2024 9:00|Mar 1 2024 9:01|Mar 1 2024 9:02", 60),
        ("time", "31/12/23 23:59|01/01/24 00:00|01/01/24 00:01", 60),
        ("time", "24-03-01 23:59|24-03-02 00:00|24-03-02 00:01", 60),
        ("s", "0|0.5|1", 0.5),
        ("min", "0|0.5|1", 30),
        ("Hours", "0|0.5|1", 1800),
        ("Date,Time", "2024-03-01,10:00|2024-03-02,10:00|2024-03-03,10:00", 86400),
        ("Date,Time", "03/01/2024,11:59 PM|03/02/2024,12:00 AM|03/02/2024,12:01 AM", 60),
        ("Uhrzeit,Datum", "23:59:59,01.03.2024|00:00:00,02.03.2024|00:00:01,", 1),
        ("Date,site,Time", "2024-03-01,a,10:00|2024-03-03,a,10:00|2024-03-05,a,10:00", 172800),
        ("Date,Time", "2024-03-01,00:59.5|2024-03-01,01:00.0|2024-03-01,01:00.5", 0.5),
        ("Date,Time", "45352,10:00:00|45353,10:00:00|45354,10:00:00", 86400),
        ("Date,Time", "20240229,10:00:00|20240301,10:00:00|20240302,10:00:00", 86400),
    ],
)
def test_clocks(load, name, cells, step):
    rows = (f"{cell},{x}\n" for cell, x in zip(cells.split("|"), (5.5, 3.5, 4.5), strict=True))
    assert_run(load(f"{name},x\n{''.join(rows)}"), np.arange(3) * step, [[5.5], [3.5], [4.5]])


def test_seconds_since_midnight_are_no_days(load):
    assert load("time,x\n45300.01,1\n45300.02,2\n")[0].t.tolist() == [45300.01, 45300.02]


@pytest.mark.parametrize(
    ("stamps", "step"),
    [
        (1700000000 * 10**9 + np.arange(20) * 10**7, 0.01),
        (5 * 10**9 + np.arange(20) * 10**7, 0.01),
        (np.zeros(20, int), 0.02),
    ],
)
def test_a_ros_message_is_timed_by_its_stamp_if_it_has_one(load, stamps, step):
    arrivals = 1700000000 * 10**9 + np.arange(20) * 2 * 10**7
    rows = (f"{a},{stamp},{x}\n" for a, stamp, x in zip(arrivals, stamps, X[0, :, 0], strict=True))
    data = load("%time,field.header.stamp,field.x\n" + "".join(rows))
    np.testing.assert_allclose(np.diff(data[0].t), step)
    assert data.state_names == ["field.x"]


@pytest.mark.parametrize(
    ("cells", "step"),
    [
        (lambda k: [time(10, 0, 0, 125 * k)], 125e-6),
        (lambda k: [timedelta(hours=30, microseconds=250 * k)], 250e-6),
        (lambda k: [datetime(2024, 3, 1, 10, 0, 0, 250 * k)], 250e-6),
        (lambda k: [date(2024, 3, 1 + k), time(10, 30)], 86400),
    ],
)
def test_time_cells_of_a_workbook(tmp_path, cells, step):
    book = openpyxl.Workbook()
    book.active.append([*["Date", "Time"][-len(cells(0)) :], "x"])
    for k in range(20):
        book.active.append([*cells(k), X[0, k, 0]])
    book.save(tmp_path / "log.xlsx")
    assert_run(read(tmp_path / "log.xlsx"), np.arange(20) * step, X[0, :, :1])


def test_a_date_and_a_time_in_a_frame():
    frame = pl.DataFrame({"day": [date(2024, 3, 1), date(2024, 3, 3)], "time": [time(9), time(8)]})
    assert_run(read(frame.with_columns(x=0.5)), [0, 47 * 3600], [[0.5], [0.5]])


@pytest.mark.parametrize(
    ("top", "line"),
    [
        ("t,a,b\n", "{t} sec,{a}%,{b} m/s"),
        ("t,a,b\n", "{t}s,{a} \u00b0C,{b}V"),
        ("t,a,top,b,low,gone\n", "{t},{a},inf,{b},-inf,nan"),
        ("trial\tt\ta\tb\n", "no:1\t{t}\t{a}\t{b}"),
        ("", "t:{t},a:{a},b:{b}"),
        ("", '"t:{t}","a:{a}","b:{b}"'),
        ("Ready at 9600 baud\n", "t: {t} s\ta: {a} m\tb: {b}"),
        ("", "t = {t} a = {a} b = {b}"),
        ("", ">t:{t}\n>a:{a}\n>b:{b}"),
        ("", "10:00:{t:06.3f} -> a:{a}, b:{b}"),
    ],
)
@pytest.mark.filterwarnings("ignore:Left out of the states. 'gone'")
def test_cells_with_units_or_labels(load, top, line):
    rows = (line.format(t=t, a=a, b=b) + "\n" for t, (a, b) in zip(T, X[0], strict=True))
    data = load(top + "".join(rows))
    assert data.state_names == ["a", "b"]
    assert_run(data, T, X[0])


@pytest.mark.parametrize("old", ["TIME_S", "Time S"])
def test_a_label_that_gives_way_to_another_spelling_is_one_column(load, old):
    clocks = [old] * 3 + ["time_s"] * 17
    rows = zip(clocks, T, *X[0].T, strict=True)
    data = load("".join("{}:{},v:{},V:{}\n".format(*row) for row in rows))
    assert data.state_names == ["v", "V"]
    assert_run(data, T, X[0])
    assert f"Took '{old}' for an earlier spelling of 'time_s'." in data.notes


@pytest.mark.parametrize("mark", ["\t", ","])
@pytest.mark.parametrize("clock", ["X_Value", "X0", "Time", None])
def test_labview_segments(load, mark, clock):
    text = "LabVIEW Measurement|\nMulti_Headings|Yes\nTime|09:00:00\n***End_of_Header***|\n"
    for second in range(5):
        x0, stamp = second * (clock in ("X0", "X_Value")), second * (clock == "Time")
        text += (
            f"|\nChannels|2||\nSamples|4|4|\nDate|2024/03/01|2024/03/01|\n"
            f"Time|10:00:0{stamp}.1234567890123|10:00:0{stamp}.1234567890123|\n"
            f"X0|{x0:E}|{x0:E}|\nDelta_X|0.250000|0.250000|\n***End_of_Header***|||\n"
            "X_Value|a|b|Comment\n"
        )
        for k in range(4 * second, 4 * second + 4):
            text += f"{T[k] if clock == 'X_Value' else ''}|{X[0, k, 0]}|{X[0, k, 1]}\n"
    data = load(text.replace("|", mark))
    assert data.state_names == ["a", "b"]
    np.testing.assert_allclose([run.t for run in data], [T] if clock else [T[:4]] * 5)
    np.testing.assert_array_equal(np.concatenate([run.x for run in data]), X[0])


def point(stem, values):
    return pl.DataFrame({"time": T, **{f"{stem} {a}": values for a in "XYZ"}})


def test_a_hidden_marker_is_a_missing_sample():
    seen = (T < 1) | (T > 1.5)
    frame = point("toe", (20 + T) * seen).with_columns(pl.Series("Mean Marker Error", X[0, :, 0]))
    with pytest.warns(UserWarning, match="3 rows"):
        data = read(frame)
    assert_run(data, T[seen], np.transpose([20 + T[seen]] * 3))


@pytest.mark.parametrize(
    ("stem", "values"),
    [("toe", T), ("toe", np.where(T < 2, 20 + T, T - 2)), ("Force", (20 + T) * (T < 2))],
)
def test_zeros_that_are_readings(stem, values):
    assert_run(read(point(stem, values)), T, np.transpose([values] * 3))


def save_hdf5(path, variables):
    """As MATLAB's version 7.3 lays out doubles and arrays of structs."""
    h5py = pytest.importorskip("h5py")
    with h5py.File(path, "w", userblock_size=512) as file:

        def put(name, array):
            file[name] = np.atleast_2d(array).T
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
            return file[name].ref

        for name, value in variables.items():
            if not isinstance(value, list):
                put(name, value)
                continue
            for key in value[0]:
                refs = [[put(f"#refs#/{key}{k}", run[key])] for k, run in enumerate(value)]
                file.create_dataset(f"{name}/{key}", data=refs, dtype=h5py.ref_dtype)
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.mark.parametrize("save", [savemat, save_hdf5])
@pytest.mark.parametrize(
    ("variables", "x"),
    [
        ({"t": T, "x": X}, X),
        ({"t": T, "x": X[..., :1]}, X[..., :1]),
        ({"dt": 0.25, "x": X[..., :1]}, X[..., :1]),
        ({"t": T, "height": X[..., :1]}, X[..., :1]),
        ({"t": np.array([T] * 3), "x": X[..., 0]}, X[..., :1]),
        ({"t": T, "a": X[0, :, 0], "b": X[0, :, 1]}, X[:1]),
        ({"runs": [{"t": T, "x": x} for x in X]}, X),
    ],
)
def test_matlab_runs_in_either_version(tmp_path, save, variables, x):
    save(tmp_path / "runs.mat", variables)
    data = read(tmp_path / "runs.mat")
    np.testing.assert_array_equal([run.x for run in data], x)
    np.testing.assert_array_equal([run.t for run in data], [T] * len(x))


def test_runs_of_one_state_in_a_struct(tmp_path):
    savemat(tmp_path / "runs.mat", {"log": {"t": T, "x": X[..., :1]}})
    np.testing.assert_array_equal([run.x for run in read(tmp_path / "runs.mat")], X[..., :1])


def test_complex_and_sparse_arrays_are_named(tmp_path):
    variables = {"t": T, "x": X[0], "z": T * 1j, "log": {"s": sparse.csc_array(X[1])}}
    savemat(tmp_path / "runs.mat", variables)
    with pytest.warns(UserWarning, match=r"'z', 'log\.s': complex, sparse"):
        assert_run(read(tmp_path / "runs.mat"), T, X[0])
