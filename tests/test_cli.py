import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import chyll
from chyll.bench import demo, tables, trial


@pytest.fixture
def command(run_chyll, ball):
    ball.save("ball.chyll")
    return run_chyll


def test_simulate_fit_evaluate_predict(command):
    command("simulate ball -o train.parquet --runs 60")
    command("simulate ball -o test.csv --runs 5 --seed 1")
    fitted = command("fit train.parquet --effort quick")
    assert "nearest increment" in fitted.out and "s left" in fitted.err
    scores = json.loads(command("evaluate model.chyll test.csv --json").out)
    assert scores["median_abs"] < 0.005 and scores["rivals"]["mean"] > 1
    command("predict model.chyll test.csv -o predicted.npz")
    pairs = zip(chyll.read("predicted.npz"), chyll.read("test.csv"), strict=True)
    assert np.mean([(a.x - b.x)[1:] ** 2 for a, b in pairs]) == pytest.approx(scores["mse"])


def test_predict_from_a_start(command):
    header, *rows = command("predict ball.chyll --x0 1,0 --duration 0.3").out.splitlines()
    assert header == "trajectory,t,h,v" and len(rows) == 31
    assert_allclose(np.array(rows[-1].split(","), float), [0, 0.3, 0.55855, -2.943], atol=1e-3)
    assert "Warning: The start is far" in command("predict ball.chyll --x0 90,0 --duration 1").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit empty.csv -o ball.chyll", "empty"),
        ("fit text.csv -o ball.chyll", "'oops'"),
        ("fit short.csv -o ball.chyll", "Too few rows"),
        ("fit good.csv -o ball.chyll --states h,w", "'w'"),
        ("fit good.csv -o ball.chyll --effort max", "quick, default, thorough"),
        ("fit good.csv -o nowhere/new.chyll", "nowhere"),
        ("fit good.csv -o good.csv", "would replace it"),
        ("fit good.csv --jumps good.csv", "run,start,stop"),
        ("fit good.csv --angles w", "'w', which is not a state"),
        ("inspect good.csv -o good.csv", ".png"),
        ("evaluate good.csv good.csv", "not a chyll model"),
        ("predict ball.chyll", "either DATA"),
        ("predict ball.chyll good.csv -o good.csv", "also an input"),
        ("predict ball.chyll go*.csv -o good.csv", "also an input"),
        ("predict ball.chyll --x0 1,a --duration 1", "not a list of numbers"),
        ("predict ball.chyll --x0 1,0 --duration -1", "--duration"),
        ("predict ball.chyll --x0 1,0 --duration 1 --u 1", "without inputs"),
        ("juggle -o good.csv", "Cannot make the folder"),
        ("juggle --effort max", "quick, default, thorough"),
        ("simulate ball --dt 0", "step positive"),
        ("simulate ball -o ball.chyll", ".csv"),
        ("demo -o good.csv", "Cannot make the folder"),
        ("bench speed", "Choose from fit"),
        ("bench compare", "chyll bench compare DATA"),
        ("bench compare good.csv", "Too few rows"),
        ("bench accuracy good.csv", "simulates its data"),
        ("bench accuracy --effort max", "thorough, published"),
        ("bench fit --scheduler here", "go with accuracy"),
    ],
)
def test_faults_give_one_line_and_damage_nothing(command, line, message):
    rows = [f"{k},{k**2},{2 * k}\n" for k in range(30)]
    contents = {
        "empty": [],
        "short": rows[:5],
        "good": rows,
        "text": [*rows, "30,oops,1\n31,1,1\n"],
    }
    for name, lines in contents.items():
        Path(f"{name}.csv").write_text("".join(["t,h,v\n", *lines]) if lines else "")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    printed = command(line, status=2)
    assert printed.out == "" and printed.err.count("\n") == 1 and message in printed.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_inspect_says_how_a_file_was_read_and_what_it_lacks(command, ball_data):
    rows = [
        f"{k};{1000 * t:.0f};{h:.6f}".replace(".", ",")
        for k, run in enumerate(ball_data)
        for t, h in zip(run.t, run.x[:, 0], strict=True)
    ]
    Path("drop.txt").write_text("\n".join(["Drop test", "Run;Time (ms);$\\h_{", *rows]))
    text = command("inspect drop.txt -o jumps.png").out
    for words in ("semicolon", "Runs: 100", "Rate: 100 Hz", "in 100 of the runs", "--history 10"):
        assert words in text
    assert Path("jumps.png").read_bytes().startswith(b"\x89PNG")
    found = json.loads(command("inspect drop.txt --time-unit s --json").out)
    assert found["rate"] == pytest.approx(0.1) and found["full_state"] is False


def test_predict_goes_on_past_the_end_of_a_run(command):
    Path("past.csv").write_text("t,h,v\n4.9,0.951,0.981\n5,1,0\n")
    last = command("predict ball.chyll past.csv --duration 0.3").out.splitlines()[-1]
    assert_allclose(np.array(last.split(","), float), [0, 5.3, 0.55855, -2.943], atol=1e-3)


def test_predict_keeps_the_labels_and_times_of_the_runs(command):
    Path("past.csv").write_text("trial,t,h,v\nB,7,1,0\nB,7.01,1,0\n007,3,1,0\n007,3.01,1,0\n")
    for flag, times in (("", [7, 7.01, 3, 3.01]), ("--duration 0.01", [7.01, 7.02, 3.01, 3.02])):
        lines = command(f"predict ball.chyll past.csv {flag}").out.splitlines()[1:]
        labels, t, *_ = zip(*(line.split(",") for line in lines), strict=True)
        assert labels == ("B", "B", "007", "007")
        assert_allclose(np.array(t, float), times)


def test_demo_saves_a_model_and_a_picture(command, ball, monkeypatch):
    monkeypatch.setattr(demo, "learn", lambda *_: ball)
    printed = command("demo").out
    assert "200 runs of up to 5 s" in printed and 'when = "h < 0"' in printed
    assert Path("chyll-demo/ball.png").read_bytes().startswith(b"\x89PNG")
    assert chyll.load("chyll-demo/ball.chyll").state_names == ["h", "v"]


def test_a_benchmark_trial_fills_its_table(ball, monkeypatch):
    monkeypatch.setattr(trial, "fit", lambda *_, **__: ball)
    result = trial.run_trial(trial.Case("few", "ball", 0.12, runs=20), seed=9, effort="quick")
    assert result.scores.runs == 200 and result.scores.mse < 0.12 and result.undershoot < 0.005
    text = tables.markdown(tables.Report("fit", "quick", "a machine", [result]))
    assert f"| few | 0.12 | {result.scores.mse:.2g} |" in " ".join(text.split())
    assert result.route == "chart" and " automaton |" in text  # the JSON keeps its released word


def test_the_readme_example_runs(tmp_path, monkeypatch):
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example.replace("seed=0", "seed=0, effort='quick'"), names)
    assert_allclose(names["path"][150], [0.23, 0.5 * np.exp(-0.75)], atol=0.01)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it stands in for a full disk")
def test_a_full_disk_behind_standard_output_gives_one_line():
    line = [sys.executable, "-m", "chyll", "simulate", "ball", "--runs=1", "--steps=3"]
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 2 and done.stderr.count("\n") == 1
    assert done.stderr.startswith("Error: Cannot write the output: No space left")


def test_help_reading_and_jumps_need_no_jax():
    script = (
        "import sys, chyll, chyll.cli.main; chyll.read, chyll.find_jumps, chyll.__version__;"
        "sys.exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
