import csv
import io

import numpy as np
import pytest

from chyll.data.reading import read
from chyll.data.trajectory import Dataset, Trajectory
from chyll.data.writing import csv_text, write
from chyll.errors import InputError

SUFFIXES = [".csv", ".parquet", ".npz", ".CSV"]
ODD_NAMES = [
    *["t", "trajectory", "T", "time", "run", "id", "step", "dt", "x", "u", "file", "Unnamed: 0"],
    "source_time",
    *["=1+1", "+x", "-y", "@z", "'q", "'a'", " padded ", "a,b", 'say "hi"', "a;b\tc", "two\nlines"],
    *["0", "1.5", "#", "*", "^a.*$", "a/b", "θ (°)"],
    *["\t=a", "\r=b", "\n=c", "a\r\nb", "a\n1,2,3", "a\n# b", "\uff1d1", "\x1b[2J", "\u202ecba"],
]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("whole", [False, True])
def test_values_and_odd_names_read_back_exactly(tmp_path, suffix, whole):
    rng = np.random.default_rng(0)
    runs = []
    for rows in (2, 7):
        shape = (rows, len(ODD_NAMES))
        x = rng.normal(size=shape) * 10.0 ** rng.integers(-300, 300, shape)
        t = 1.7e9 + np.cumsum(rng.uniform(0.1, 1, rows))
        runs.append(Trajectory(t, np.indices(shape)[0] if whole else x))
    path = tmp_path / f"runs{suffix}"
    write(Dataset(tuple(runs), ODD_NAMES, []), path)
    data = read(path)
    assert (data.state_names, data.notes) == (ODD_NAMES, ())
    for got, run in zip(data, runs, strict=True):
        np.testing.assert_array_equal(got.t, run.t)
        np.testing.assert_array_equal(got.x, run.x)
    assert read(path, time="t", states="trajectory").state_names == ["trajectory"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("u", [[7.0, 8.0], [7.0, 8.0, 9.0]])
def test_inputs_follow_the_states(tmp_path, suffix, u):
    path = tmp_path / f"runs{suffix}"
    write(Dataset((Trajectory([0, 1, 2], [4, 5, 6], u),), ["x"], ["force"]), path)
    (run,) = read(path, inputs="force")
    assert (run.x.ravel().tolist(), run.u.ravel().tolist()) == ([4, 5, 6], u)


def test_csv_text_is_the_long_form():
    runs = Trajectory([0, 0.1], [[1, 2], [3, 4]]), Trajectory([5], [[-1, 0.25]])
    assert csv_text(Dataset(runs, ["h", "i"], [])) == (
        "trajectory,t,h,i\n0,0.0,1.0,2.0\n0,0.1,3.0,4.0\n1,5.0,-1.0,0.25\n"
    )


@pytest.mark.parametrize("suffix", SUFFIXES[:3])
@pytest.mark.parametrize(
    ("name", "stamp"), [("time", "2024-03-01 10:00:0{}"), ("time_ms", "170000000{}000")]
)
def test_times_that_were_counted_from_the_start_are_kept_as_written(tmp_path, suffix, name, stamp):
    rows = [f"{label},{stamp.format(k)},{k * k}" for k, label in enumerate(["=a"] * 2 + ["b"] * 2)]
    (tmp_path / "log.csv").write_text("\n".join([f"trial,{name},h", *rows]))
    data = read(tmp_path / "log.csv")
    header, _, second, *_, last = csv_text(data).splitlines()
    assert header == "trajectory,t,h,source_time"
    assert (second, last) == (f"'=a,1.0,1.0,{stamp.format(1)}", f"b,1.0,9.0,{stamp.format(3)}")
    write(data, tmp_path / f"runs{suffix}")
    assert repr(read(tmp_path / f"runs{suffix}")) == "<2 runs, 4 rows, states ['h']>"


@pytest.mark.parametrize(
    ("cells", "labels"),
    [(None, ["a.csv", "b.csv"]), ("57", ["5", "7"]), ("55", ["a.csv: 5", "b.csv: 5"])],
)
def test_files_name_the_runs_that_no_label_tells_apart(tmp_path, cells, labels):
    for name, cell in zip(("a.csv", "b.csv"), cells or "  ", strict=True):
        text = f"t,h,trial\n0,2,{cell}\n1,5,{cell}\n" if cells else "t,h\n0,2\n1,5\n"
        (tmp_path / name).write_text(text)
    lines = csv_text(read(tmp_path)).splitlines()
    assert [line.split(",")[0] for line in lines[1::2]] == labels


def test_no_name_starts_a_formula():
    names = ["=SUM(A1)", "+a", "-b", "@c", "\t=d", "\r=e", "\uff1df", "\u200b=g"]
    text = csv_text(Dataset((Trajectory([0], [[1] * len(names)]),), names, []))
    assert next(csv.reader(io.StringIO(text, newline="")))[2:] == [f"'{name}" for name in names]


@pytest.mark.parametrize("name", ["a\0b", "\udc80"])
def test_a_name_that_could_not_be_read_back_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="Rename it"):
        write(Dataset((Trajectory([0], [1]),), [name], []), tmp_path / "runs.npz")


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"runs\.xlsx.*\.csv, \.parquet, \.npz"):
        write(Dataset((Trajectory([0], [1]),), ["x"], []), tmp_path / "runs.xlsx")
    assert not list(tmp_path.iterdir())
