"""The examples in the manual run, page by page, and its links lead somewhere.

Fits are cut short as by Ctrl-C, which leaves out only their gradient steps. Commands that take
minutes have their flags checked, and are not run. Other tests cover what the results are worth.
"""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer.main

import chyll
from chyll.cli.main import app
from chyll.data.trajectory import Dataset
from chyll.data.writing import write
from chyll.model import fitting

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW = {"bench", "demo", "juggle"}
RUN_ELSEWHERE = ("gymnasium", "sawtooth")  # with whole fits, in test_control.py and test_cli.py


def examples(page):
    return re.findall(r"```(python|sh)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def short_fits(monkeypatch):
    real = fitting.learn_members

    def short(task):
        task.effort.monitor.stop.set()
        members = real(task)
        task.effort.monitor.stop.clear()
        return members

    monkeypatch.setattr(fitting, "learn_members", short)


@pytest.fixture
def desk(run_chyll, ball, ball_data):
    """The files and names that the examples take for granted."""
    data = ball_data[:12]
    heights = Dataset(tuple(chyll.Trajectory(run.t, run.x[:, :1]) for run in data), ["h"], [])
    t, u = np.arange(200) * 0.025, np.random.default_rng(0).uniform(-2, 2, (200, 1))
    rate = np.cumsum(np.r_[0, u[:-1, 0]]) * 0.025
    angle = np.cumsum(np.r_[0, rate[1:] + rate[:-1]]) * 0.0125
    arm = Dataset((chyll.Trajectory(t, np.c_[angle, rate], u),), ["angle", "rate"], ["torque"])
    for names, content in (
        ("runs test", data),
        ("drop drops more_drops latest", heights),
        ("log more", arm),
    ):
        for name in names.split():
            write(content, Path(f"{name}.csv"))
    for name in ("ball", "model", "runs"):
        ball.save(f"{name}.chyll")
    shutil.copy(ROOT / "tests" / "fixtures" / "format2-driven.chyll", "tank.chyll")
    robot = {"measure": lambda: [0.1, 0.0], "send": lambda _: None, "goal": 0.3, "u": u}
    return {"chyll": chyll, "np": np, "model": ball, "data": data, "x0": [0.5, 0], "t": t} | robot


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore:.*far (from|outside)")
def test_the_examples_run(page, desk, short_fits, run_chyll):
    if page.stem == "export":
        pytest.importorskip("onnxruntime", reason="it has no wheel for this Python")
    commands = typer.main.get_command(app).commands
    for language, text in examples(page):
        if language == "python" and not any(word in text for word in RUN_ELSEWHERE):
            exec(text, desk)
        for line in text.splitlines() if language == "sh" else ():
            program, *words = shlex.split(line, comments=True)
            if program == "chyll" and words[0] in SLOW:
                commands[words[0]].make_context(words[0], words[1:])
            elif program == "chyll":
                run_chyll(" ".join(words))
            elif program == "python":
                assert (ROOT / words[0]).is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
