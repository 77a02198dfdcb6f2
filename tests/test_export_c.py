"""The C file and the FMU against `predict`, and the rules of both C and ONNX against JAX."""

import ctypes
import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from zipfile import ZipFile

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import parts
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from test_export import (
    AWKWARD_STARTS,
    FIXTURES,
    STARTS,
    TIMES,
    assert_matches,
    forecast_case,
    model_of,
    session_of,
)

import chyll
from chyll.automaton.equations.expressions import FUNCTIONS, Arithmetic
from chyll.automaton.stroke import Belief, Stroke
from chyll.core import simulator
from chyll.core.maps import single
from chyll.data.angles import Angles
from chyll.data.scaling import Scaling
from chyll.model.export.c.code import Code
from chyll.model.export.c.source import function, to_c
from chyll.model.export.fmu.archive import to_fmu
from chyll.model.export.fmu.compiler import find_compiler
from chyll.model.export.graph import Graph, declared
from chyll.model.export.translation import ONNX
from chyll.model.model import parts_of
from chyll.scoring.rivals import Memory

CC = shlex.split(os.environ.get("CC") or "cc")
WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
STRICT = ["-std=c99", *WARNINGS]
PAGE = (Path(__file__).parents[1] / "docs" / "export.md").read_text(encoding="utf-8")


def library(source):
    with TemporaryDirectory() as folder:
        Path(folder, "m.c").write_text(source, encoding="ascii")
        files = [f"{folder}/m.c", "-o", f"{folder}/m.so"]
        subprocess.run([*CC, *STRICT, "-shared", "-fPIC", *files, "-lm"], check=True)
        return ctypes.CDLL(files[-1])


def pointer(values):
    return None if values is None else np.ascontiguousarray(values, float).ctypes


def calls(model):
    made = library(to_c(model, "m"))
    return SimpleNamespace(
        init=lambda state, *start: made.chyll_m_init(*map(pointer, (state, *start))),
        step=lambda state, dt, u: made.chyll_m_step(state.ctypes, ctypes.c_double(dt), pointer(u)),
        read=lambda state, x: made.chyll_m_read(state.ctypes, x.ctypes),
    )


@cache
def compiled(kind):
    return calls(model_of(kind))


def follow(c, t, u=None, **start):
    """The states (N, T - 1, n). The runs take turns, so any state that they shared would show."""
    runs, size = start["x"].shape
    states, path = np.zeros((runs, 999)), np.zeros((runs, len(t) - 1, size))
    for state, *own in zip(states, *start.values(), strict=True):
        assert c.init(state, *own) == 0
    for row, run in np.ndindex(len(t) - 1, runs):
        assert c.step(states[run], t[row + 1] - t[row], u if u is None else u[run, row]) == 0
        c.read(states[run], path[run, row])
    return path


@pytest.mark.parametrize("kind", ["chart", "latent", "awkward"])
def test_c_follows_predict_through_jumps(kind):
    model, starts = model_of(kind), AWKWARD_STARTS if kind == "awkward" else STARTS
    path = follow(compiled(kind), TIMES, x=starts)
    assert_matches(model, path, model.predict(starts, TIMES)[:, 1:])


@pytest.mark.parametrize("kind", ["driven", "direct"])
def test_with_history_c_follows_forecast_from_the_full_state(kind):
    t, u, start, expected = forecast_case(kind)
    assert_matches(model_of(kind), follow(compiled(kind), t, u, **start)[0], expected)


def test_c_carries_hidden_states_and_late_inputs():
    model = chyll.load(FIXTURES / "format3-hidden.chyll")
    predictor, t = parts_of(model).predictor, 2.0 * np.arange(51)
    scaling, x = predictor.scaling, np.array([[8.0, 0.01]])
    u = np.random.default_rng(0).uniform(3, 7, (1, 10, 1)).repeat(5, axis=1)
    drive = np.diff(t)[None] / scaling.time_unit, predictor.inputs(u)
    expected = predictor.to_user(simulator.follow(predictor.driven, scaling.to_standard(x), *drive))
    assert_matches(model, follow(calls(model), t, u, x=x), expected)


def test_what_predict_refuses_fails_and_spares_the_state():
    c, state, x = compiled("driven"), np.zeros(9), np.array([0.7, 0.9])
    assert c.init(state, x) == 0
    before = state.copy()
    for dt, u in [(-0.01, 5), (np.nan, 5), (np.inf, 5), (1e12, 5), (0.1, np.nan), (0.1, np.inf)]:
        assert c.step(state, dt, [u]) == -1
        assert_array_equal(state, before)
    assert c.init(state, [0.7, np.inf]) == c.step(state, 0.1, [5]) == -1
    c.read(state, x)
    assert np.isnan(x).all()


class Formulas(eqx.Module):
    """Each of the `trees` drives an entry, by its value and its slope. Those past 1 jump back."""

    trees: tuple = eqx.field(static=True)
    largest_step: jax.Array

    def init(self, x, past=None):
        return jnp.concatenate([x[:2], jnp.zeros(2 * len(self.trees), x.dtype)])

    def output(self, state):
        return state[2:]

    def rates(self, x, u):
        value = Arithmetic(jnp, lax.stop_gradient).value
        scope = {"a": x[0], "b": x[1], "u": u.sum()}
        return jnp.stack([jnp.asarray(value(tree, scope), x.dtype) for tree in self.trees])

    def step(self, state, dt, u):
        def jump(carry):
            x, count, nothing = carry
            return jnp.where(np.arange(len(x)) == jnp.argmax(x), x - 1.5, x), count + 1, nothing

        rates, slopes = jax.jvp(lambda x: self.rates(x, u), (state[:2],), (state[1::-1],))
        moved = state + dt * jnp.concatenate([jnp.zeros(2, state.dtype), rates, slopes])
        carry = moved, jnp.int32(0), u
        return lax.while_loop(lambda c: (c[0] > 1).any() & (c[1] < 3), jump, carry)[0], None


TREES = (
    *((name, *["a", "b"][:count]) for name, count in FUNCTIONS.items() if name != "log"),
    *((name, 0.4) for name, count in FUNCTIONS.items() if count == 1),
    *((name, "a", "b") for name in ("+", "-", "*", "/", "**", "<", ">", "and", "or")),
    *(("**", "a", power) for power in (-3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 5.0, 1.5)),
    ("log", ("abs", ("neg", "a"))),
    ("-", ("**", 2.0, "b"), ("**", 3.0, -2.0)),
    ("-", ("*", "a", "b"), "u"),
)


def equations(x):
    dynamics = Formulas(TREES, jnp.float32(0.2))
    return [dynamics.output(simulator.advance(dynamics, dynamics.init(x), abs(x[2]), x[:0])[0])]


def arrays(x):
    def turn(carry, row):
        return (carry[1] + row[0], carry[0]), carry[0] * row

    table, faults = x.reshape(2, 3), jnp.stack([x[0], x[1] / 0, 0 * x[2] / 0])
    carry, rows = lax.scan(turn, (x[0], x[1]), table.T, reverse=True)
    halves = jax.vmap(lambda x: lax.while_loop(lambda x: abs(x) > 0.3, lambda x: x / 2, x))(x)
    return [
        *(jnp.round(x), lax.round(x), jnp.floor(x), jnp.ceil(x), jnp.square(x), jnp.sign(x)),
        *(lax.rsqrt(abs(x) + 1), lax.clamp(x[0], x, x[0] + 1), jnp.isfinite(faults)),
        *((table > -1).all(axis=0), (table > 1).any(axis=1), table.min(axis=0), table.max(axis=1)),
        *(table.argmax(axis=0), table.argmin(axis=1), jnp.argmax(x > 0), (x > 0) ^ (x > 1)),
        *(table.T.ravel()[1:], table[::-1, ::-1], abs((3 * x).astype(jnp.int32)), x[:0].sum()),
        lax.pad(table, x[0], [(1, 0, 0), (-1, 2, 1)]),
        jnp.einsum("abc,dca->adb", jnp.stack([table, -table]), jnp.stack([table.T] * 4)),
        *(*carry, rows, halves, lax.fori_loop(0, 3, lambda k, x: x * k + 1, x)),
    ]


def strokes(x):
    stroke = Stroke((0,), single([-0.7, 0.6]), single(0.05), single(8))
    row = Belief.of(stroke.start(x[0]))._replace(travel=abs(x[1]), side=jnp.sign(x[0])).row
    return stroke.moved(row, x[0], x[4])


def in_c(compute, x, size):
    code, results = Code("t"), np.zeros((len(x), size))
    text = function(code, "f", compute, x=x.shape[1:])
    head = "#include <math.h>\n#include <stdbool.h>\n#include <stdint.h>\n"
    made = library(f"{head}{code.definitions(text)}\n{text.removeprefix('static')}\n")
    for row, result in zip(x, results, strict=True):
        made.t_f(row.ctypes, result.ctypes)
    return results


def in_onnx(compute, x, _):
    graph = Graph().with_rows_of("x")
    kind = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("rows"), x.shape[1]), float)
    result = ONNX.call(graph, jax.vmap(compute), ("x", kind))
    ports = [declared("x", float)], [declared(result, float)]
    whole = helper.make_graph(graph.nodes, "t", *ports, list(graph.constants.values()))
    file = helper.make_model(whole, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    return session_of(file).run(None, {"x": x})[0]


@cache
def in_jax(case):
    def compute(x):
        results = [jnp.ravel(own) for own in case(x.astype(jnp.float32))]
        return jnp.concatenate(results, dtype=jnp.float32).astype(x.dtype)

    x = np.array([[0.7, 0.9, 0.6, 2.5, -1.5, 0], [-0.8, 0.3, 0.1, -0.8, 0.5, 0.5]])
    x = np.vstack([x, [0.9, -0.6, -0.3, -2.5, 1.5, 3]])
    quickly = jax.jit(compute, compiler_options={"xla_backend_optimization_level": 0})
    return compute, x, np.stack([quickly(row) for row in x])


@pytest.mark.parametrize("run", [in_c, in_onnx])
@pytest.mark.parametrize("case", [equations, arrays, strokes])
def test_the_rules_compute_what_jax_does(case, run):
    compute, x, expected = in_jax(case)
    assert np.isfinite(expected).all()
    assert_allclose(run(compute, x, expected.shape[1]), expected, rtol=1e-5, atol=1e-6)


def test_an_unknown_primitive_is_named():
    with pytest.raises(chyll.InputError, match=r"primitive 'erf'.*as C\. Upgrade chyll"):
        function(Code("t"), "f", lax.erf, x=[2])


@pytest.mark.parametrize("language", ["c", "c++"])
def test_the_example_in_the_manual_runs(language, run_chyll, monkeypatch):
    if language == "c++" and not shutil.which("c++"):
        pytest.skip("there is no C++ compiler")
    monkeypatch.setitem(sys.modules, "onnx", None)
    model = parts.changed(model_of("chart"), state_names=["h", "v"])
    monkeypatch.setattr("chyll.model.model.load", lambda _: model)
    assert "comment at its top" in run_chyll("export ball.chyll -o ball.c").err
    (example,) = re.findall(r"```c\n(.*?)```", PAGE, re.DOTALL)
    Path("main.c").write_text(example)
    command = [*CC, *STRICT, "main.c"]
    if language == "c++":
        subprocess.run(["c++", *WARNINGS, "-x", "c++", "-c", "ball.c"], check=True)
        command += ["-DCHYLL_DECLARATIONS_ONLY", "ball.o"]
    subprocess.run([*command, "-o", "main", "-lm"], check=True)
    printed = re.findall(r"= (\S+)", subprocess.check_output("./main", text=True))
    expected = follow(compiled("chart"), np.arange(101) * 0.01, x=STARTS[:1])[0, -1]
    assert_allclose(np.array(printed, float), expected, atol=1e-5)


@pytest.fixture
def fmpy(monkeypatch):
    monkeypatch.setenv("CFLAGS", shlex.join(["-O0", *STRICT]))
    monkeypatch.setitem(sys.modules, "onnx", None)
    pytest.importorskip("fmpy.validation")
    return sys.modules["fmpy"]


def unit_of(fmpy, file):
    assert fmpy.validation.validate_fmu(file) == []
    described, folder = fmpy.read_model_description(file), fmpy.extract(file, Path.cwd() / "unit")
    return described, fmpy.instantiate_fmu(folder, described)


def test_the_fmu_follows_forecast_and_can_go_back(fmpy, run_chyll):
    model, (t, u, start, expected) = model_of("driven"), forecast_case("driven")
    model.save("rig.chyll")
    assert "_start" in run_chyll("export rig.chyll -o rig.fmu").err
    with ZipFile("rig.fmu") as archive:
        assert archive.read("sources/chyll_rig.c").decode() == to_c(model, "rig")
    described, unit = unit_of(fmpy, "rig.fmu")
    names = {own.name: own.valueReference for own in described.modelVariables}
    assert list(names) == ["x0", "d(x0)/dt", "u0", "x0_start", "d(x0)/dt_start"]
    assert [own.dependencies for own in described.outputs] == [[], []]
    outputs, inputs, starts = np.split(list(names.values()), [2, 3])

    def steps(rows):
        for row in rows:
            unit.setReal(inputs, u[0, row])
            unit.doStep(t[row], t[row + 1] - t[row])
            yield unit.getReal(outputs)

    def refuses(call, *arguments):
        with pytest.raises(fmpy.fmi1.FMICallException):
            call(*arguments)

    refuses(unit.doStep, 0, 0.1)
    unit.setReal(starts, start["x"][0])
    unit.enterInitializationMode()
    assert_array_equal(unit.getReal(outputs), start["x"][0])
    unit.exitInitializationMode()
    first, saved = list(steps(range(9))), unit.getFMUstate()
    rest = list(steps(range(9, len(t) - 1)))
    assert_matches(model, np.array(first + rest), expected)

    serialized = unit.serializeFMUstate(saved)
    for state in (saved, unit.deSerializeFMUstate(serialized)):
        unit.setFMUstate(state)
        assert unit.getReal(outputs) == first[-1]
        assert list(steps(range(9, len(t) - 1))) == rest
        unit.freeFMUstate(state)
    refuses(unit.deSerializeFMUstate, serialized[::-1])
    refuses(unit.doStep, t[-1], -1)
    refuses(unit.setReal, starts, [0, 0])
    refuses(unit.setReal, outputs, [0, 0])
    refuses(unit.getReal, [5])

    unit.reset()
    assert unit.getReal(outputs) == [float(own.start) for own in described.modelVariables[3:]]
    unit.setReal(starts, [np.nan, 0])
    refuses(unit.exitInitializationMode)
    unit.freeInstance()


def test_a_tool_can_simulate_the_fmu_from_its_past(fmpy, run_chyll):
    model, (t, _, start, expected) = model_of("direct"), forecast_case("direct")
    model.save("m.chyll")
    run_chyll("export m.chyll -o m.FMU")
    values = dict(zip(["x0_start", "d(x0)/dt_start"], start["x"][0], strict=True))
    values |= {f"x0_change_{k}": own for k, (own,) in enumerate(start["changes"][0], 1)}
    path = fmpy.simulate_fmu("m.FMU", stop_time=t[-1], output_interval=t[1], start_values=values)
    assert_matches(model, path["x0"][1 : len(t), None], expected)


def test_any_name_stays_a_name(fmpy, run_chyll):
    names = [
        "*/ #error /*",
        "a??/",
        "a\\",
        'a\n#error "<&\x01',
        "a_2",
        "int",
        "θ é %n",
        "int_start",
    ]
    names += ["{{ p }}", "n" * 5000]
    size, stem = len(names), "1&é'<??=\\"
    model = parts.with_predictor(
        model_of("chart"),
        scaling=Scaling(*np.ones((2, size)), 1.0),
        angles=Angles(*np.zeros((3, size))),
        routes=(parts.automaton([parts.flow(*np.zeros((size + 1, size)))]),),
    )
    model = parts.changed(model, state_names=names, memory=Memory(np.eye(size), np.ones(size)))
    Path(f"{stem}.fmu").write_bytes(to_fmu(model, stem, find_compiler()))
    described, unit = unit_of(fmpy, f"{stem}.fmu")
    unit.freeInstance()
    listed = [own.name for own in described.modelVariables]
    assert listed[:size] == [*names[:3], 'a\\n#error "<&\\x01', *names[4:]]
    assert listed[size + 5] == "int_start_2" and described.modelName == stem

    places = ["error", "a", "a_3", "a_error", "a_2", "int", "e_n", "int_start", "p", "n" * 40]
    asked = ", ".join(f"chyll_1_e_x_{word}" for word in places)
    made = library(f"{to_c(model, stem)}int places[] = {{{asked}}};\n")
    assert list((ctypes.c_int * size).in_dll(made, "places")) == list(range(size))
    kept = (ctypes.c_char_p * size).in_dll(made, "chyll_1_e_state_names")
    assert [name.decode() for name in kept] == [name[:4095] for name in names]


@pytest.mark.parametrize(
    ("variable", "value", "fault"),
    [
        ("PATH", "", "none was found"),
        ("CC", "absent-cc -m64", "CC names 'absent-cc'"),
        ("CC", "'cc", "cannot be read"),
        ("CC", "true", "it wrote nothing"),
        ("CFLAGS", "-fno-such-flag", "status 1.*\n.*no-such-flag"),
    ],
)
def test_a_missing_or_failing_compiler_is_named(variable, value, fault, run_chyll, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv(variable, value)
    monkeypatch.setattr("chyll.model.export.fmu.archive.to_c", lambda *_: "")
    Path("old.fmu").write_text("kept")
    shutil.copy(FIXTURES / "format3-automaton.chyll", "m.chyll")
    assert re.search(fault, run_chyll("export m.chyll -o old.fmu", status=2).err)
    assert Path("old.fmu").read_text() == "kept"
    assert {path.name for path in Path().iterdir()} == {"old.fmu", "m.chyll"}
