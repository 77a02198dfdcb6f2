import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import chyll
from chyll import InputError
from chyll.model import file

FIXTURES = Path(__file__).parent / "fixtures"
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


@pytest.mark.parametrize("kind", ["chart", "direct", "driven"])
@pytest.mark.parametrize("version", range(1, file.FORMAT + 1))
def test_every_format_still_gives_its_recorded_values(version, kind):
    model = chyll.load(FIXTURES / f"format{version}-{kind}.chyll")
    known = json.loads((FIXTURES / f"format{version}-{kind}.json").read_text())
    past = chyll.Trajectory(known["past_t"], known["past_x"], known.get("past_u"))
    u = known.get("u")
    assert model.state_names == known["state_names"] and model.held_out.mse == known["held_out"]
    assert_allclose(model.forecast(past, known["t"], u), known["predicted"], atol=1e-3)
    z = model.step(model.encode(past), 0.05, u and u[0])
    assert_allclose(z, known["stepped"], atol=1e-4)
    assert_allclose(model.decode(z), known["decoded"], atol=1e-3)


def test_damage_anywhere_is_refused(saved):
    whole = saved.read_bytes()
    rng = np.random.default_rng(0)
    for place in [0, 5, 8, 100, len(whole) - 1, *rng.integers(len(whole), size=30)]:
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in (whole[:place], flipped):
            saved.write_bytes(damaged)
            with pytest.raises(InputError, match=r"ball\.chyll' is truncated, damaged or not"):
                chyll.load(saved)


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
