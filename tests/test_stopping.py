"""A fit that is interrupted, killed or out of disk loses little, and ends as an unbroken one."""

import errno
import io
import os
import signal
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import chyll
from chyll.cli.printing import note
from chyll.core.training import checkpoint, loop, progress
from chyll.core.training.progress import Progress
from chyll.data.digests import digest_fit
from chyll.data.writing import write
from chyll.model.model import parts_of

FIT = "fit runs.npz --effort quick"


class Killed(BaseException):
    """Nothing catches it, so nothing is saved on the way out."""


def interrupt():
    signal.raise_signal(signal.SIGINT)


def kill():
    raise Killed


@pytest.fixture
def calls(monkeypatch):
    """Counts the calls of updates, and runs `calls[k]` before call k."""
    plan, numbers, real = {"made": 0}, count(1), loop._updated

    def counted(members, stage, done, caution):
        if caution:  # not a call that only compiles
            plan["made"] = next(numbers)
            plan.get(plan["made"], lambda: None)()
        return real(members, stage, done, caution)

    monkeypatch.setattr(loop, "_updated", counted)
    monkeypatch.setattr(checkpoint, "_EVERY", 0)
    return plan


@pytest.fixture
def unbroken(run_chyll, ball, ball_data):
    write(ball_data, Path("runs.npz"))
    ball.save("old.chyll")
    return Path("old.chyll").read_bytes()


def test_a_fit_is_interrupted_killed_and_resumed(
    run_chyll, unbroken, calls, ball, ball_test, monkeypatch
):
    total = sum(map(len, parts_of(ball).curves.values()))
    calls[5], handler = interrupt, signal.getsignal(signal.SIGINT)
    printed = run_chyll(f"{FIT} -o old.chyll", status=130)
    assert "so far is in 'old2.chyll'" in printed.err and "--resume" in printed.err
    assert chyll.evaluate(chyll.load("old2.chyll"), ball_test).median_abs < 0.005
    assert calls["made"] == 5 and signal.getsignal(signal.SIGINT) is handler

    kept = Path("old.chyll.checkpoint").read_bytes()
    assert "other options" in run_chyll(f"{FIT} -o old.chyll --seed 1 --resume", status=2).err
    Path("old.chyll.checkpoint").write_bytes(kept[:-1] + bytes([kept[-1] ^ 1]))
    assert "damaged" in run_chyll(f"{FIT} -o old.chyll --resume", status=2).err
    Path("model.chyll.checkpoint").write_bytes(kept)

    calls[total - 4] = kill
    with pytest.raises(Killed):
        run_chyll(f"{FIT} --resume")
    assert not Path("model.chyll").exists()
    Path("model_other.chyll.checkpoint").write_text("another fit's")
    with monkeypatch.context() as patch:  # Ctrl-C at once keeps what the checkpoint holds
        patch.setattr(Progress, "begin", lambda _, phase, *__: phase == "flow" and interrupt())
        run_chyll(f"{FIT} --resume", status=130)
    assert (
        parts_of(chyll.load("model.chyll")).curves["latent flow"]
        == parts_of(ball).curves["latent flow"][:-2]
    )
    run_chyll(f"{FIT} --resume")
    assert calls["made"] == total + 1  # only the killed call was made twice
    assert Path("model.chyll").read_bytes() == unbroken == Path("old.chyll").read_bytes()
    assert not Path("model.chyll.checkpoint").exists()


def test_a_full_disk_keeps_the_earlier_model(run_chyll, unbroken, calls, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    calls[10] = lambda: monkeypatch.setattr(os, "fsync", full)
    printed = run_chyll(f"{FIT} -o old.chyll --seed 1", status=2)
    assert printed.err.count("The checkpoint is not kept up") == 1
    assert "No space left" in printed.err.splitlines()[-1] and "--resume" in printed.err
    assert Path("old.chyll").read_bytes() == unbroken
    assert sorted(p.name for p in Path().iterdir()) == [
        "old.chyll",
        "old.chyll.checkpoint",
        "runs.npz",
    ]


def test_a_log_that_cannot_be_written_stops_nothing(monkeypatch):
    class Closed(io.StringIO):
        def write(self, text):
            tried.append(text)
            raise BrokenPipeError

    tried = []
    monkeypatch.setattr(sys, "stderr", Closed())
    Progress(True).begin("flow")
    Progress(True).tell("advice")
    note("saved")
    assert [text for text in tried if text] == ["Flow...\n", "advice\n", "saved"]


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_the_share_done_and_leaves_remarks_as_they_are(monkeypatch, terminal):
    class Stream(io.StringIO):
        def isatty(self):
            return terminal

    monkeypatch.setattr(sys, "stderr", Stream())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_LOG_EVERY", 0)
    shown = Progress(True)
    shown.begin("gluing", 1000)
    shown.advance(100)
    shown.advance(150)
    shown.tell("[bold]:smile:")
    shown.close()
    text = sys.stderr.getvalue()
    assert "25%" in text and "[bold]:smile:\n" in text
    assert ("\x1b" in text, "s left" in text) == (terminal, not terminal)


def test_the_digest_of_a_fit_sees_one_changed_value(ball_data):
    changed = ball_data[0].x.copy()
    changed[7, 1] = np.nextafter(changed[7, 1], 9)
    runs = (chyll.Trajectory(ball_data[0].t, changed), *ball_data.runs[1:])
    assert digest_fit(runs, {}) != digest_fit(ball_data, {}) == digest_fit(list(ball_data), {})
