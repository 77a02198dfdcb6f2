import errno
import io
import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal
from parts import automaton, edge, flow, with_predictor

import chyll
from chyll import InputError
from chyll.model import file
from chyll.model.model import parts_of

FIXTURES = Path(__file__).parent / "fixtures"
EARLIER = (FIXTURES / "format1-driven.chyll").read_bytes()
T = np.arange(101) * 0.01


@pytest.fixture
def saved(ball, tmp_path):
    ball.save(tmp_path / "ball.chyll")
    return tmp_path / "ball.chyll"


def test_a_model_comes_back_whole(ball, saved, tmp_path):
    loaded = chyll.load(str(saved))
    assert loaded.state_names == ["h", "v"] and loaded.held_out == ball.held_out
    assert_array_equal(loaded.predict([1, 0], T), ball.predict([1, 0], T))
    loaded.save(tmp_path / "again.chyll")
    assert (tmp_path / "again.chyll").read_bytes() == saved.read_bytes()


def test_an_automaton_of_several_modes_comes_back_whole(automaton_ball, tmp_path):
    flows = [flow([0, 0], [0, 0], [speed, 0]) for speed in (1, -2)]
    edges = [edge([way, 0, -1], np.zeros((3, 2)), int(way < 0), int(way > 0)) for way in (1, -1)]
    with_predictor(automaton_ball, routes=(automaton(flows, edges),)).save(tmp_path / "two")
    loaded = chyll.load(tmp_path / "two")
    steps = np.diff(loaded.predict([1, 0], 3 * T)[:, 0])
    assert [mode.name for mode in parts_of(loaded).predictor.dynamics.modes] == ["mode 0", "mode 1"]
    assert steps.min() == pytest.approx(-2 * steps.max(), rel=1e-3) and steps.max() > 0


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.chyll")), ids=lambda path: path.stem)
def test_every_format_still_gives_its_recorded_values(path, tmp_path):
    chyll.load(path).save(tmp_path / "present")
    model, known = (
        chyll.load(tmp_path / "present"),
        json.loads(path.with_suffix(".json").read_text()),
    )
    past = chyll.Trajectory(known["past_t"], known["past_x"], known.get("past_u"))
    u = known.get("u")
    assert model.state_names == known["state_names"] and model.held_out.mse == known["held_out"]
    assert_allclose(model.forecast(past, known["t"], u), known["predicted"], atol=1e-3)
    assert len(parts_of(model).members) == known.get("members", 1)
    assert model.route == known.get("route", model.route).replace("chart", "automaton")
    if "equations" in known:
        assert repr(model.automaton.modes) == known["equations"]
    if "stepped" in known:
        z = model.step(model.encode(past), 0.05, u and u[0])
        assert_allclose(z, known["stepped"], atol=1e-4)
        assert_allclose(model.decode(z), known["decoded"], atol=1e-3)
    if "events" in known:
        events = model.predict_events(past, known["t"], u)
        assert_allclose([event.time for event in events], known["events"], atol=1e-3)
    if "interval" in known:
        bounds = [[event.earliest, event.latest] for event in events]
        assert_allclose(bounds, known["event_bounds"], atol=2e-3)
        reach = np.subtract(known["interval"], known["predicted"])
        interval = model.predict_interval(past, known["t"], u)
        assert_allclose(interval - model.forecast(past, known["t"], u), reach, rtol=0.1, atol=2e-5)


def test_there_are_fixtures_of_every_format():
    assert {path.name[:7] for path in FIXTURES.iterdir()} == {
        f"format{version + 1}" for version in range(file.FORMAT)
    }


def test_a_newer_format_asks_for_an_upgrade(ball, tmp_path, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(file, "FORMAT", file.FORMAT + 1)
        ball.save(tmp_path / "new.chyll")
    with pytest.raises(InputError, match=r"from a newer chyll.*Upgrade"):
        chyll.load(tmp_path / "new.chyll")


@pytest.mark.parametrize(
    "content", [pickle.dumps({"a": 1}), safetensors.numpy.save({"a": np.ones(2)}), b"t,x\n0,1\n"]
)
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(InputError, match="not a chyll model"):
        chyll.load(tmp_path / "other")


def test_missing_places_are_named(ball, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        chyll.load(tmp_path / "none.chyll")
    with pytest.raises(InputError, match="nowhere"):
        ball.save(tmp_path / "nowhere" / "ball.chyll")


@pytest.mark.parametrize("failing", ["write", "fsync"])
def test_a_full_disk_leaves_the_earlier_model_whole(tmp_path, monkeypatch, failing):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    class Filling(io.FileIO):
        def write(self, content):
            super().write(content[:1000])
            full()

    model, path = chyll.load(FIXTURES / "format1-chart.chyll"), tmp_path / "model.chyll"
    path.write_bytes(EARLIER)
    with monkeypatch.context() as disk:
        if failing == "write":
            disk.setattr(Path, "open", lambda path, mode: Filling(path, mode))
        else:
            disk.setattr(os, "fsync", full)
        with pytest.raises(InputError, match=r"model\.chyll': No space left"):
            model.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == EARLIER


KILLED_WHILE_SAVING = """
import resource, signal, sys, chyll
model = chyll.load(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the system kills a writer at the limit
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
model.save(sys.argv[2])
"""


def test_a_kill_in_the_middle_of_saving_leaves_the_earlier_model_whole(tmp_path):
    path = tmp_path / "model.chyll"
    path.write_bytes(EARLIER)
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, FIXTURES / "format1-chart.chyll", path]
    assert subprocess.run(command, timeout=120).returncode == -signal.SIGXFSZ
    assert [draft.stat().st_size for draft in tmp_path.glob(".chyll-*.tmp")] == [50_000]
    assert path.read_bytes() == EARLIER
