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
