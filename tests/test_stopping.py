"""A fit that is interrupted, killed or out of disk loses little, and ends as an unbroken one."""

import errno
import os
import signal
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import chyll
from chyll.data.writing import write
from chyll.training import checkpoint, loop

FIT = "fit runs.npz --effort quick"


class Killed(BaseException):
    """Nothing catches it, so nothing is saved on the way out."""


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


def test_a_fit_is_interrupted_killed_and_resumed(run_chyll, unbroken, calls, ball, ball_test):
    total = sum(map(len, ball._curves.values()))
    calls[5] = lambda: signal.raise_signal(signal.SIGINT)
    printed = run_chyll(f"{FIT} -o old.chyll", status=130)
    assert "so far is in 'old2.chyll'" in printed.err and "--resume" in printed.err
    assert chyll.evaluate(chyll.load("old2.chyll"), ball_test).median_abs < 0.005
    assert calls["made"] == 5 and signal.getsignal(signal.SIGINT) is signal.default_int_handler

    kept = Path("old.chyll.checkpoint").read_bytes()
    assert "other options" in run_chyll(f"{FIT} -o old.chyll --seed 1 --resume", status=2).err
    Path("old.chyll.checkpoint").write_bytes(kept[:-1] + bytes([kept[-1] ^ 1]))
    assert "damaged" in run_chyll(f"{FIT} -o old.chyll --resume", status=2).err
    Path("model.chyll.checkpoint").write_bytes(kept)

    calls[total - 4] = kill
    with pytest.raises(Killed):
        run_chyll(f"{FIT} --resume")
    assert not Path("model.chyll").exists()
    run_chyll(f"{FIT} --resume")
    assert calls["made"] == total + 1  # only the killed call was made twice
    assert Path("model.chyll").read_bytes() == unbroken == Path("old.chyll").read_bytes()
    assert not Path("model.chyll.checkpoint").exists()


def test_a_full_disk_keeps_the_earlier_model(run_chyll, unbroken, calls, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    calls[20] = lambda: monkeypatch.setattr(os, "fsync", full)
    printed = run_chyll(f"{FIT} -o old.chyll --seed 1", status=2)
    assert printed.err.count("The checkpoint is not kept up") == 1
    assert "No space left" in printed.err.splitlines()[-1] and "--resume" in printed.err
    assert Path("old.chyll").read_bytes() == unbroken
    assert sorted(p.name for p in Path().iterdir()) == [
        "old.chyll",
        "old.chyll.checkpoint",
        "runs.npz",
    ]


def test_the_fingerprint_sees_one_changed_value(ball_data):
    changed = ball_data[0].x.copy()
    changed[7, 1] = np.nextafter(changed[7, 1], 9)
    runs = (chyll.Trajectory(ball_data[0].t, changed), *ball_data.runs[1:])
    other = type(ball_data)(runs, ball_data.state_names, [])
    assert checkpoint.fingerprint(other, {}) != checkpoint.fingerprint(ball_data, {})
