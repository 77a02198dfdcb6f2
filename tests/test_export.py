"""The ONNX file, run in onnxruntime, against `predict`. The tests of C share these cases."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import jax
import numpy as np
import onnx
import parts
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chyll
from chyll.automaton.flow import Flow
from chyll.bench.trial import by_latent
from chyll.core.geometry import Angle, Levels
from chyll.core.maps import Network, new_network, single
from chyll.data.angles import Angles
from chyll.data.scaling import Scaling
from chyll.model.export.graph import Graph
from chyll.model.export.interface import to_onnx
from chyll.model.export.layout import layout_of
from chyll.model.export.translation import ONNX
from chyll.model.model import parts_of
from chyll.scoring.rivals import Memory

FIXTURES = Path(__file__).parent / "fixtures"
STARTS = np.array([[1.0, 0.0], [0.5, -1.0], [1.8, 1.5]])
AWKWARD_STARTS = np.array([[10, 2e6 + 0.03, 1, 7], [-700, 2e6 - 1.01, 0, 7.1]])
# Steps shorter than a sample, and steps that have to be cut into many.
TIMES = np.cumsum([0, *[0.01, 0.003, 0.0124, 0.0126, 0.17] * 8])


def switch(sign, source, target):
    """Where the level passes `sign`, the mode column lands near its other value."""
    reset = [*np.zeros((4, 4)), [0, 0, -1.9 * sign, 0]]
    return parts.edge([0, sign, 0, 0, -1], reset, source, target, [0, sign, sign, 0])


def awkward(model):
    """An angle in degrees, a level 1e6 deviations from zero, two modes, and a constant column."""
    linear = np.zeros((5, 4))
    linear[4, 0], linear[2, 1] = 5, 3
    first, last = new_network(np.random.default_rng(0), (5, 8, 4)).layers
    curve = Network((first, last * single([0.3, 0.1, 0, 0.1])))
    rest = single([[-2] * 4, [2] * 4]), (Angle(0, single([-1.8, 1.8])),)
    flows = [Flow(single(speed * linear), curve, *rest) for speed in (1, 1.5)]
    edges = switch(1, 0, 1), switch(-1, 1, 0), switch(-1, 0, 0)
    model = parts.with_predictor(
        model,
        scaling=Scaling(np.array([180, 2e6, 0.5, 7]), np.array([100, 2, 0.5, 7]), 1.0),
        angles=Angles(np.array([360.0, 0, 0, 0]), np.zeros(4), np.arange(4) == 0),
        routes=(parts.automaton(flows, edges, levels=(Levels(2, single([-1, 1])),)),),
    )
    seen = np.random.default_rng(0).uniform(-2, 2, (99, 4)) * [1, 1, 1, 0]
    memory, names = Memory(seen, np.ones(99)), ["angle", "level", "mode", "gain"]
    return parts.changed(model, state_names=names, memory=memory, reach=9.0)


@cache
def model_of(kind):
    derived = {"latent": by_latent, "awkward": awkward}
    model = chyll.load(FIXTURES / f"format1-{'chart' if kind in derived else kind}.chyll")
    return derived[kind](model) if kind in derived else model


@cache
def forecast_case(kind):
    """The times, any inputs, the start as an export takes it, and what `forecast` gives."""
    model, known = model_of(kind), json.loads((FIXTURES / f"format1-{kind}.json").read_text())
    past = chyll.Trajectory(
        np.subtract(known["past_t"], known["t"][0]), known["past_x"], known.get("past_u")
    )
    predictor, t = parts_of(model).predictor, 4 * TIMES
    scaling, u = predictor.scaling, None
    start = {"x": scaling.to_user(parts_of(model).start(past))[None]}
    if kind == "driven":
        u = np.random.default_rng(0).uniform(5, 25, (1, len(t), 1))
    else:
        # Samples fall on the very times at which the path starts again.
        t = np.linspace(0, 7 * float(predictor.dynamics.horizon) * scaling.time_unit, 141)
        rows = [np.abs(past.t + lag).argmin() for lag in layout_of(model)["lags"]]
        start["changes"] = (past.x[rows] - past.x[-1])[None]
    return t, u, start, model.forecast(past, t, None if u is None else u[0])[1:]


def session_of(file):
    onnxruntime = pytest.importorskip("onnxruntime", reason="it has no wheel for this Python")
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    return onnxruntime.InferenceSession(file.SerializeToString(), options)


@cache
def exported(kind):
    return model_of(kind), session_of(to_onnx(model_of(kind)))


def follow(session, t, u=None, **start):
    """The states (N, T - 1, n), with the code carried from call to call."""
    path = []
    for row, dt in enumerate(np.diff(t)):
        held = {} if u is None else {"u": u[:, row]}
        x, start["z"] = session.run(None, {**start, **held, "dt": [dt]})
        path.append(x)
    return np.stack(path, axis=1)


def assert_matches(model, path, expected):
    scale = parts_of(model).predictor.scaling.deviation[: expected.shape[-1]]
    assert_allclose((path[..., : len(scale)] - expected) / scale, 0, atol=1e-4)


@pytest.mark.parametrize("route", ["chart", "latent"])
def test_the_file_follows_predict_through_jumps(route):
    model, session = exported(route)
    expected = model.predict(STARTS, TIMES)
    assert (np.diff(expected[..., 1]).max(axis=1) > 4).all()  # each run bounces
    assert session.get_modelmeta().custom_metadata_map["route"] == route
    assert_matches(model, follow(session, TIMES, x=STARTS), expected[:, 1:])


def test_angles_modes_offsets_and_constant_columns():
    (model, session), starts = exported("awkward"), AWKWARD_STARTS
    path = follow(session, TIMES, x=starts)
    assert_matches(model, path, model.predict(starts, TIMES)[:, 1:])
    assert (np.diff(path[..., 0]).min(axis=1) < -180).all()
    assert set(path[0, :, 2]) == set(path[1, :, 2]) == {0, 1}
    assert (path[..., 3] == starts[:, 3:]).all()


@pytest.mark.parametrize("kind", ["driven", "direct"])
def test_with_history_the_file_follows_forecast_from_the_full_state(kind):
    model, session = exported(kind)
    t, u, start, expected = forecast_case(kind)
    assert_matches(model, follow(session, t, u, **start)[0], expected)
    lags = session.get_modelmeta().custom_metadata_map["lags"]
    assert json.loads(lags) == layout_of(model)["lags"]


def test_with_one_mode_the_state_is_all_that_needs_carrying():
    _, session = exported("chart")
    x = STARTS
    for dt in np.diff(TIMES):
        (x,) = session.run(["x_next"], {"x": x, "dt": [dt]})
    assert_array_equal(x, follow(session, TIMES, x=STARTS)[:, -1])


def test_encoding_stepping_and_decoding_work_apart():
    model, session = exported("latent")
    unused, no = np.zeros((0, 2)), np.array([False])
    skipped, z = session.run(None, {"x": STARTS, "dt": [0.0], "decode": no})
    assert skipped.shape == (0, 2)
    assert_allclose(z, model.encode(STARTS), atol=1e-5)
    _, z = session.run(None, {"x": unused, "z": z, "dt": [0.3], "decode": no})
    x, same = session.run(None, {"x": unused, "z": z, "dt": [0.0]})
    assert_array_equal(same, z)
    assert_array_equal(x, follow(session, [0, 0.3], x=STARTS)[:, 0])


@pytest.mark.parametrize("kind", ["chart", "latent", "driven", "direct"])
def test_what_predict_refuses_gives_nan(kind):
    _, session = exported(kind)
    good = {port.name: np.ones((3, *port.shape[1:])) for port in session.get_inputs()}
    good["dt"] = [0.02]
    for dt in (-0.01, np.nan, np.inf, 1e12):
        assert np.isnan(session.run(None, {**good, "dt": [dt]})[0]).all()
    for name in good.keys() - {"dt"}:
        bad = good[name].copy()
        bad[0, 0], bad[1, -1] = np.nan, np.inf
        x, _ = session.run(None, {**good, name: bad})
        assert np.isnan(x[:2]).all()
        assert_array_equal(x[2], session.run(None, good)[0][2])


@pytest.mark.parametrize("kind", ["chart", "latent", "driven", "direct"])
def test_no_rows_give_no_rows(kind):
    _, session = exported(kind)
    empty = {port.name: np.ones((0, *port.shape[1:])) for port in session.get_inputs()}
    assert [len(rows) for rows in session.run(None, {**empty, "dt": [0.02]})] == [0, 0]


def test_an_unknown_primitive_is_named():
    with pytest.raises(chyll.InputError, match=r"primitive 'erf'.*Upgrade chyll"):
        ONNX.call(Graph(), jax.lax.erf, ("x", np.zeros(2)))


WITHOUT_JAX = """
import sys, onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
x, z = session.run(None, {"x": [[0.7, 0.9]], "dt": [0.1], "u": [[5.0]]})
assert not {"jax", "chyll"} & set(sys.modules)
print(x.tolist())
"""


def test_the_command_writes_a_file_that_runs_without_jax(run_chyll):
    model, session = exported("driven")
    model.save("model.chyll")
    assert "give it the full state" in run_chyll("export model.chyll").err
    file = onnx.load("model.onnx")
    onnx.checker.check_model(file, full_check=True)
    assert [(opset.domain, opset.version) for opset in file.opset_import] == [("", 13)]
    facts = {entry.key: entry.value for entry in file.metadata_props}
    assert json.loads(facts["state_names"]) == ["x0", "d(x0)/dt"]
    assert json.loads(facts["input_names"]) == model.input_names
    assert float(facts["sample_step"]) == 0.02
    assert [port.name for port in session.get_inputs()] == ["x", "dt", "u"]

    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_JAX], text=True)
    expected = follow(session, [0, 0.1], np.full((1, 1, 1), 5.0), x=[[0.7, 0.9]])
    assert_allclose(json.loads(printed), expected[0], atol=1e-6)


def test_the_output_is_checked_first_and_never_replaces_the_model(run_chyll):
    Path("kept.onnx").write_text("stands for a model")
    Path("link.onnx").symlink_to("kept.onnx")
    for options, fault in [
        ("", "is also an input"),
        ("-o link.onnx", "is also an input"),
        ("-o runs.csv", "with .onnx"),
        ("-o nowhere/a.onnx", "does not exist"),
        ("-o a.onnx", "not a chyll model"),
    ]:
        assert fault in run_chyll(f"export kept.onnx {options}", status=2).err
    assert Path("kept.onnx").read_text() == "stands for a model"
    assert {path.name for path in Path().iterdir()} == {"kept.onnx", "link.onnx"}


def test_a_missing_extra_is_named(run_chyll, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    printed = run_chyll("export model.chyll", status=2).err
    assert 'pip install "onnx>=' in printed and 'pip install ".[export]"' in printed
