"""Binary formats, several files at once, and real recordings."""

import json
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from chyll.data.reading import read
from chyll.errors import InputError

RECORDINGS = Path(__file__).parents[2] / "shared" / "data"
needs_recordings = pytest.mark.skipif(
    not RECORDINGS.is_dir(), reason="the recordings in ../shared/data are absent"
)
T = np.array([0, 0.5, 1])
X = np.arange(12.0).reshape(2, 3, 2) / 4


@pytest.fixture
def npz(tmp_path):
    def npz(arrays, **options):
        np.savez(tmp_path / "runs.npz", **arrays)
        return read(tmp_path / "runs.npz", **options)

    return npz


@pytest.mark.parametrize(
    ("arrays", "x"),
    [
        ({"t": T, "x": X}, X),
        ({"t": [T, T], "x": X}, X),
        ({"dt": 0.5, "x": X.astype(">f4")}, X),
        ({"t": T, "dt": 0.5, "x": X[0]}, X[:1]),
        ({"t": [0, 1, 2], "dt": 0.5, "x": X}, X),
        ({"time": T[:, None], "X": X[0]}, X[:1]),
        ({"t": [T, T], "x": X[..., 0]}, X[..., :1]),
        ({"t": T, "x": X[0, :, 0]}, X[:1, :, :1]),
        ({"t": [*T, *T], "x": X.reshape(6, 2), "trajectory": list("aaabbb")}, X),
        ({"x0": X[..., 0].ravel(), "t": [*T, *T], "run": [5, 5, 5, 3, 3, 3]}, X[..., :1]),
    ],
)
def test_npz_layouts(npz, arrays, x):
    data = npz(arrays)
    np.testing.assert_array_equal([run.x for run in data], x)
    np.testing.assert_array_equal([run.t for run in data], [T] * len(x))
    assert data.state_names == ["x0", "x1"][: x.shape[-1]]


@pytest.mark.parametrize("rows", [2, 3])
def test_npz_names_and_inputs(npz, rows):
    arrays = {"t": T, "x": X, "u": -X[:, :rows, 0], "state_names": ["t", "step"]}
    data = npz(arrays, states=["step", "t"])
    assert (data.input_names, data.notes) == (["u0"], ())
    np.testing.assert_array_equal(data[1].x, X[1, :, ::-1])
    np.testing.assert_array_equal(data[1].u, -X[1, :rows, :1])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"t": T, "x": X[0].T}, r"'t' has shape \(3,\), but 'x' has \(2, 3\)"),
        ({"t": T, "x": X[None]}, r"\(1, 2, 3, 2\)"),
        ({"t": T, "x": X, "u": T}, "'u' is"),
        ({"t": T, "x": X, "state_names": ["a"]}, "'state_names'"),
        ({"t": T, "x": X, "state_names": ["a", "a"]}, "both called 'a'"),
        ({"t": T, "a": T[:2]}, r"'a' \(2,\)"),
        ({"x": X}, "--dt"),
        ({"x": X, "dt": -1}, "'dt' is"),
        ({"t": T, "x": X * 1j}, "complex"),
        ({"t": T, "x": np.where(X == 2, np.inf, X)}, r"index \[1, 1\]: 'x0' holds 'inf'"),
        ({"t": [T, T[::-1]], "x": X}, r"index \[1, 1\]: time goes back"),
        ({"t": T, "x": np.array([[1], [1, 2], None], dtype=object)}, "Python objects"),
    ],
)
def test_npz_faults(npz, arrays, message):
    with pytest.raises(InputError, match=message):
        npz(arrays)


def test_npy(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.testing.assert_array_equal([run.x for run in read(tmp_path / "x.npy", dt=0.5)], X)
    np.save(tmp_path / "table.npy", np.column_stack([T, X[0]]))
    np.save(tmp_path / "records.npy", np.rec.fromarrays([T, *X[0].T], names="t,x0,x1"))
    for data in (read(tmp_path / "table.npy", time="1"), read(tmp_path / "records.npy")):
        assert (data[0].t.tolist(), data[0].x.tolist()) == (T.tolist(), X[0].tolist())
        assert data.state_names == ["x0", "x1"]


def test_parquet_types(tmp_path):
    columns = {
        "when": [datetime(2024, 3, 1, 12, 0, 0, micro) for micro in (0, 250, 0, 500)],
        "run": pl.Series(list("aabb"), dtype=pl.Categorical),
        "x": pl.Series([1, 2, 3, 4], dtype=pl.Float32),
        "contact": [True, False, False, True],
        "__index_level_0__": [0, 1, 2, 3],
    }
    pl.DataFrame(columns).write_parquet(tmp_path / "runs.parquet")
    data = read(tmp_path / "runs.parquet")
    assert [run.t.tolist() for run in data] == [[0, 0.00025], [0, 0.0005]]
    assert (data.state_names, data[1].x.tolist()) == (["x", "contact"], [[3, 0], [4, 1]])


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.parquet"])
@pytest.mark.parametrize("kept", [0.2, 0.9])
def test_truncated_files(tmp_path, name, kept):
    np.save(tmp_path / "a.npy", X)
    np.savez(tmp_path / "a.npz", x=X)
    pl.DataFrame({"t": T, "x": T}).write_parquet(tmp_path / "a.parquet")
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match="cut off"):
        read(tmp_path / name)


def test_folders_globs_and_lists(tmp_path):
    first, second = tmp_path / "run[2].csv", tmp_path / "run[10].csv"
    first.write_text("trajectory,t,a,b\n0,0,1,2\n0,1,3,4\n")
    second.write_text("b;a;t;trajectory\n6;5;2;0\n8;7;3;0\n")
    (tmp_path / "README.txt").write_text("Two runs.")
    for source in (tmp_path, f"{tmp_path}/*.csv", [first, str(second)], (first, tmp_path)):
        data = read(source)
        assert [run.x.tolist() for run in data] == [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]
    second.write_text("t,a,c\n0,1,2\n1,2,3\n")
    with pytest.raises(InputError, match=r"10\]\.csv.*'a', 'c'.*2\]\.csv.*'a', 'b'.*--states"):
        read(tmp_path)
    assert len(read(tmp_path, states="a")) == 2


def test_a_column_that_is_too_sparse_in_one_file_is_left_out_of_all(tmp_path):
    (tmp_path / "1.csv").write_text("t,a,b\n0,1,2\n1,3,4\n")
    (tmp_path / "2.csv").write_text("t,a,b\n0,5,\n1,6,\n2,7,1\n")
    with pytest.warns(UserWarning, match="'b'"):
        data = read(tmp_path)
    assert [run.x.tolist() for run in data] == [[[1], [3]], [[5], [6], [7]]]


def test_sources_that_are_not_there(tmp_path):
    for source, message in [
        (tmp_path / "gone.csv", "no such file"),
        ("", "no such file"),
        (tmp_path / "*.csv", "no file matches"),
        (tmp_path, "the folder holds no"),
        ([], "list of files is empty"),
        (X, "ndarray.*Pass arrays to fit"),
    ]:
        with pytest.raises(InputError, match=message):
            read(source)


@needs_recordings
@pytest.mark.parametrize(
    ("name", "runs", "states"),
    [
        ("table_tennis/launches.csv", 291, 6),
        ("compass_walker", 12, 4),
        ("cube_toss", 550, 13),
        ("double_pendulum", 21, 2),
    ],
)
def test_recordings(name, runs, states):
    data = read(RECORDINGS / name)
    assert (len(data), len(data.state_names)) == (runs, states)


@needs_recordings
@pytest.mark.filterwarnings("ignore:Skipped")
def test_rallies_are_split_at_their_gaps():
    path = RECORDINGS / "table_tennis" / "rallies.csv"
    data, steps = read(path), pl.read_csv(path, infer_schema_length=None)["t"].diff()
    assert max(np.diff(run.t).max() for run in data) < 0.05 < 1.5 < steps.max()
    assert 50 < len(data) <= 50 + (steps > 0.04).sum()
    assert sum(map(len, data)) > 0.999 * len(steps)


# The manifest's own names for columns that their files call otherwise, or not at all.
CALLED = {
    "q": "x0",
    "dq": "x1",
    **{f"q{axis}": f"Rigid Body 1 Rotation {axis.upper()}" for axis in "xyzw"},
    **{axis: f"Rigid Body 1 Position {axis.upper()}" for axis in "xyz"},
}


@needs_recordings
@pytest.mark.filterwarnings("ignore:Skipped", "ignore:Left out")
@pytest.mark.parametrize("number", range(9))
def test_exports_read_as_their_manifest_says(number):
    entry = json.loads((RECORDINGS / "exports" / "manifest.json").read_text())[number]
    data = read(RECORDINGS / "exports" / entry["file"])
    for run, truth in zip(data, entry["trajectories"], strict=True):
        names = [name if name in data.state_names else CALLED[name] for name in truth["first"]]
        columns = [data.state_names.index(name) for name in names]
        if "columns" not in truth:
            assert len(data.state_names) == truth.get("state_columns", len(names))
        # A marker that is hidden empties three cells of a row.
        assert len(run) == truth["rows"] - sum(truth["missing"].values()) // 3
        assert (0 if run.u is None else len(run.u)) == truth.get("input_rows", 0)
        step = truth["dt_min_median_max_s"][1]
        assert np.median(np.diff(run.t)) == pytest.approx(step, rel=1e-4)
        for row, end in ((0, "first"), (-1, "last")):
            assert run.t[row] == pytest.approx(truth[f"t_{end}_s"], abs=1e-15, rel=1e-9)
            assert run.x[row, columns] == pytest.approx(list(truth[end].values()))
