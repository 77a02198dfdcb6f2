"""Whatever carries the model's labels is matched by name, in every function that takes it."""

from collections import namedtuple
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from parts import changed

import chyll
from chyll import InputError, Trajectory
from chyll.data.arrays import as_dataset, with_columns
from chyll.data.inputs import inputs_for, one_input
from chyll.data.naming import in_order
from chyll.model import filtering
from chyll.model.model import parts_of
from chyll.model.requests import Asking

FIXTURES = Path(__file__).parent / "fixtures"
T = np.arange(61) / 100
START, ROW = [0.9, 0.3], {"v": 0.3, "h": 0.9}
PUSHES = np.arange(8.0).reshape(4, 2)


@pytest.fixture(scope="module")
def model():
    return changed(chyll.load(FIXTURES / "format2-chart.chyll"), state_names=["h", "v"])


def frame(kind, values, names):
    """With its columns backwards."""
    return kind.DataFrame(dict(zip(names[::-1], np.transpose(values)[::-1], strict=True)))


@pytest.mark.parametrize(
    "start",
    [
        pd.Series(ROW),
        ROW,
        namedtuple("Row", ROW)(**ROW),
        pd.DataFrame([ROW]),
        pl.DataFrame([ROW]),
        [pd.Series(ROW)],
        pd.Series(START),
        pd.Series(START, ["height", "speed"]),
        pl.Series("v", START),
    ],
)
def test_a_start_is_matched_by_name_or_else_by_position(model, start):
    assert_array_equal(np.squeeze(model.predict(start, T)), model.predict(START, T))


def test_every_function_of_a_state_matches_it(model):
    row = pd.Series(ROW)
    for function in (
        model.encode,
        lambda x: model.rollout(x, T),
        lambda x: parts_of(model).asking.from_either(x, T, None).arrays[1],  # intervals and events
        lambda x: filtering._row(x, "y", model.state_names),
    ):
        assert_array_equal(function(row), function(START))
    assert_allclose(jax.jit(model.encode)(ROW), model.encode(START), atol=1e-5)


@pytest.mark.parametrize("labels", [["v", "height"], ["t", "h", "v"], ["h"], ["h", "h"]])
def test_labels_that_are_partly_the_models_are_refused(model, labels):
    with pytest.raises(InputError, match=r"x0 has the labels .* needs 'h', 'v'"):
        model.predict(pd.Series(0.5, labels), T)
    run = Trajectory(T, pd.DataFrame(np.ones((len(T), len(labels))), columns=labels))
    with pytest.raises(InputError, match="The past has the labels"):
        model.forecast(run, T[-1:])


def test_made_up_names_are_not_taken_for_the_users():
    own = pd.Series([1.0, 2.0], ["x1", "x2"])
    assert in_order(own, ["x0", "x1"], "x") is own
    assert in_order(own.set_axis(["x1", "x0"]), ["x0", "x1"], "x").tolist() == [2, 1]
    with pytest.raises(InputError, match="differ in shape"):
        in_order({"a": [1, 2], "b": 3}, ["a", "b"], "u")


@pytest.mark.parametrize("kind", [pd, pl])
def test_a_past_is_matched_by_name(model, kind):
    run = Trajectory(T, model.predict(START, T))[:20]
    table = frame(kind, np.c_[run.x, run.t], ["h", "v", "t"])
    t, right = run.t[-1] + T, model.forecast(run, run.t[-1] + T)
    labelled = Trajectory(run.t, table[["v", "h"]])
    for past in (table, labelled, labelled[5:], chyll.read(table)[0][5:]):
        assert_allclose(model.forecast(past, t), right)
    for runs in ([labelled], [run, labelled], list(chyll.read(table))):
        assert_array_equal(with_columns(as_dataset(runs), ["h", "v"], [])[-1].x, run.x)
    upright = Trajectory(run.t, table[["h", "v"]])
    assert_array_equal(as_dataset([upright, labelled])[1].x, run.x)  # as a fit sees them


@pytest.mark.parametrize("kind", [pd, pl])
def test_inputs_are_matched_by_name(kind):
    names, t, x = ["a", "b"], np.arange(4.0), np.arange(4.0)[:, None]
    u = frame(kind, PUSHES, names)
    assert_array_equal(inputs_for(u, names, 1, 5)[0], PUSHES)
    assert_array_equal(inputs_for([u, u], names, 2, 5)[1], PUSHES)
    assert one_input(pd.Series({"b": 2, "a": 1}), names).tolist() == [1, 2]
    assert_array_equal(Asking(["y"], names, 4, 1.0).recent(Trajectory(t, x, u)).u, PUSHES[:3])
    for data in (as_dataset(x, t, u), as_dataset([x, x], t, [u, u])):
        assert_array_equal(with_columns(data, ["y"], names)[-1].u, PUSHES)


def test_a_driven_model_checks_the_labels_everywhere():
    model = chyll.load(FIXTURES / "format2-driven.chyll")
    model = changed(model, state_names=["level"], input_names=["inflow"])
    wrong, cost = pd.Series({"level": 0.5, "inflow": 0.5}), lambda x, u: x[0]
    bounds = {"u_min": 0.2, "u_max": 0.8, "horizon": 0.1}
    for what, call in (
        ("u", lambda: model.step(model.encode([0.5]), 0.02, wrong)),
        ("u", lambda: model.rollout([0.5], T, wrong)),
        ("u", lambda: chyll.limit_cycle(model, [0.5], wrong)),
        ("x0", lambda: chyll.limit_cycle(model, wrong, [0.5])),
        ("x", lambda: chyll.MPPI(model, cost, **bounds).command(wrong)),
        ("u_min", lambda: chyll.MPPI(model, cost, **bounds | {"u_min": wrong})),
        ("The run", lambda: model.find_modes(Trajectory([0], wrong.to_frame().T))),
    ):
        with pytest.raises(InputError, match=f"^{what} has the labels"):
            call()
