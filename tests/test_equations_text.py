"""An automaton as text, SymPy, LaTeX and HTML, and the faults that its text can have."""

import math
import re
import subprocess
import sys
from dataclasses import replace
from html import unescape
from pathlib import Path
from types import SimpleNamespace

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import chyll
from chyll import InputError
from chyll.analysis import report
from chyll.automaton.equations.document import read_structure
from chyll.automaton.equations.expressions import FUNCTIONS
from chyll.automaton.equations.latex import to_document
from chyll.automaton.equations.latex_names import symbols
from chyll.automaton.equations.markup import to_html
from chyll.automaton.equations.outline import estimates
from chyll.automaton.equations.parsing import parse, parse_expression
from chyll.automaton.equations.printing import to_text
from chyll.automaton.equations.public import system_of
from chyll.automaton.equations.system import Parameter, System, Transition
from chyll.model.explaining import model_markup

FIXTURES = Path(__file__).parent / "fixtures"
BALL = """states = ["h", "v"]

[parameters]
g = 9
e = 0.5

[modes.flight]
h = "v"
v = "-g"  # -9

[[edges]]
from = "flight"
to = "flight"
when = "h < 0 and v < 0"
reset = { v = "-e * v" }  # -0.5 * v
"""
FITTED = replace(
    parse(BALL), parameters={"g": Parameter(9.81034, 0.00214), "e": Parameter(0.9, math.inf)}
)
HOSTILE = [
    *("x [m]", "lambda", "µ", "μ", "sin", "pi", "", "0", "a.b", "高度", "\\input{x}$%&^~"),
    *("\"]\n[constants]\nz = 1 # '", "<script>\u202e\x1b[2J\x7f\x00\r\u2028\U000e0001"),
]
h, v = sympy.symbols("h v")


def with_rate(rate, name="-g"):
    return BALL.replace(f'"{name}"', f'"""{rate}"""')


def named(names):
    """Uses each of the names in every place that takes one."""
    a, b, u, p, c, mode, column = names
    term = ("*", p, ("+", ("sin", a), ("*", c, math.pi)))
    edge = Transition(mode, mode, ("<", term, u), {a: term, b: u}, sampled=True)
    modes, guess = {mode: {a: term, b: u}}, {p: Parameter(2.0)}
    return System((a, b), (u,), modes, (edge,), guess, {c: -3.0}, {column: term}, {u: 0.2}, 0.1)


def hostile_systems():
    return [named((HOSTILE * 2)[k : k + 7]) for k in range(len(HOSTILE))]


def test_the_text_of_a_ball_is_read_and_written_as_it_stands():
    edge = Transition(
        "flight", "flight", ("and", ("<", "h", 0), ("<", "v", 0)), {"v": ("*", ("neg", "e"), "v")}
    )
    modes, guesses = {"flight": {"h": "v", "v": ("neg", "g")}}, {"g": 9, "e": 0.5}
    system = System(("h", "v"), (), modes, (edge,), {k: Parameter(x) for k, x in guesses.items()})
    assert parse(BALL) == system
    assert to_text(system) == BALL
    assert parse("\ufeff" + BALL.replace("\n", "\r\n    ")) == system


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("x**-2", ("**", "x", -2.0)),
        ("-2**x", ("neg", ("**", 2.0, "x"))),
        ("+x # one\n - pi", ("-", "x", math.pi)),
        ("max(x, 1, max)", ("max", ("max", "x", 1.0), "max")),
        ("µ * 'a # b'", ("*", "µ", "a # b")),
        ("μ", "µ"),
    ],
)
def test_expressions(text, tree):
    assert repr(parse_expression(text, ["x", "max", "µ", "a # b"], "terms[0]")) == repr(tree)


def test_conditions_are_binary_and_strict():
    guard = parse(with_rate("0 <= h < 1 or v >= 2 or v < h", "h < 0 and v < 0")).edges[0].guard
    chain = ("and", ("<", 0, "h"), ("<", "h", 1))
    assert guard == ("or", ("or", chain, (">", "v", 2)), ("<", "v", "h"))


@pytest.mark.parametrize(
    "text",
    ["h - (v - h) + h * v", "h / (v * h) / v", "(-h)**v**h", "(h**v)**-h", "-(h * v)", "(-2)**h"],
)
def test_only_the_brackets_that_matter_are_written(text):
    assert f'v = "{text}"\n' in to_text(parse(with_rate(f"(({text}))")))


TREES = st.recursive(
    st.sampled_from(["h", "v", math.pi]) | st.floats(-1e30, 1e30),
    lambda own: (
        st.tuples(st.sampled_from(["+", "-", "*", "min", "max"]), own, own)
        | st.tuples(st.sampled_from(["/", "**"]), own, st.tuples(st.just("-"), own, st.just("h")))
        | st.tuples(st.sampled_from(["neg", "sin", "abs"]), own)
    ),
    max_leaves=8,
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(TREES, TREES)
def test_any_tree_survives(a, b):
    guard = ("and", ("or", ("<", a, b), (">", a, 0.0)), ("and", ("<", b, a), (">", b, 1.0)))
    edge = Transition("m", "m", guard, {"v": a})
    system = System(("h", "v"), (), {"m": {"h": a, "v": b}}, (edge,))
    assert parse(to_text(system)) == system


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.text("aeµ1 _.#='\"\\\n", max_size=4), min_size=7, max_size=7, unique=True))
def test_any_name_survives(names):
    assert parse(to_text(named(names))) == named(names)


def test_hostile_names_stay_names_in_text():
    for system in hostile_systems():
        text = to_text(replace(system, notes=tuple(HOSTILE)))
        assert parse(text) == system
        assert text.replace("\n", "").isprintable()


def test_hostile_names_stay_text_in_latex_and_html():
    for system in hostile_systems():
        system = replace(system, notes=tuple(HOSTILE))
        page, tex = to_html(system), to_document(system)
        tags = set(re.findall(r"</?(\w+)", page))
        assert tags <= {"div", "p", "h4", "table", "tr", "td", "var", "bdi", "br", "span"}
        assert page.isprintable() and "<script>" in unescape(page)
        assert tex.isascii() and tex.replace("\n", "").isprintable()
        bare = re.sub(r"\\[\\{}$%&#_]", "", tex)
        assert "\\input" not in bare and not set(bare) & set("%#~")
        assert bare.count("{") == bare.count("}") and bare.count("$") % 2 == 0


def test_notes_errors_and_networks_are_written():
    rates = {"h": ("+", "v", ("*", ("neg", "g"), "h")), "v": ("network", 1.0, "h", "v")}
    system = replace(FITTED, modes={"flight": rates}, notes=("It needs a network.",))
    text = to_text(system)
    assert text.startswith("# It needs a network.\n")
    assert "g = 9.81034  # ± 0.0021\ne = 0.9  # the data cannot determine it\n" in text
    assert '  # v - 9.81 * h\nv = "network1(h, v)"\n' in text
    assert chyll.Automaton(system).modes["flight"]["v"] == sympy.Function("network1")(h, v)
    with pytest.raises(InputError, match=r"modes\.flight\.v .* Replace it by a formula"):
        parse(text)


@pytest.mark.parametrize(
    ("rate", "message"),
    [
        ("h^2", "with **"),
        ("G", "Did you mean 'g'"),
        ("t", "a state whose rate is 1"),
        ("ln(h)", "Did you mean 'log'"),
        ("sin(h, v)", "one argument"),
        ("min(h)", "two or more"),
        ("g(h + 1)", "product with *"),
        ("2 g", "every product with *"),
        ("\N{MINUS SIGN}g", "Type signs as"),
        ("v = -g", "Leave out the ="),
        ("9,81", "decimal comma"),
        ("np.sin(h)", "bare"),
        ("h[0]", "single quotes"),
        ("g * (h < 0)", "only be an edge's when"),
        ("g if h else 0", "two modes"),
        ("h % 2", "Use numbers, names"),
        ("True", "Use numbers, names"),
        ("2j", "Use numbers, names"),
        (" ", "is empty"),
        ("1e999", "not finite"),
        pytest.param("9" * 400, "not finite", id="digits"),
        ("h / (g - 9)", "no finite value"),
        ("exp(exp(g))", "no finite value"),
        ("9**9**9**9", "limit is 32"),
        ("g**g**g**g", "limit is 32"),
        ("h**-33", "limit is 32"),
        ("(1 + h**8)**8", "power 64"),
        pytest.param("sin(" * 25 + "h" + ")" * 25, "too deeply", id="nesting"),
        pytest.param("(" * 999 + "h" + ")" * 999, "too deeply", id="brackets"),
        pytest.param("-" * 19_000 + "h", "too deeply", id="signs"),
        pytest.param("h+" * 129 + "h", "too deeply", id="sum"),
        pytest.param("h+" * 9000 + "h", "too deeply", id="long sum"),
        pytest.param("min(" + "h," * 5000 + ")", "too deeply", id="arguments"),
        pytest.param("h" * 20_001, "20,000 characters", id="length"),
    ],
)
def test_a_fault_in_an_expression_has_its_place_and_remedy(rate, message):
    with pytest.raises(InputError, match=rf"^modes\.flight\.v .*{re.escape(message)}"):
        parse(with_rate(rate))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("h < 0 and", "h == 0 and", r"edges\[0\]\.when .* which side"),
        ("h < 0 and", "not h < 0 and", "Turn the comparison round"),
        ("h < 0 and", "h and", "'h'. That is no condition"),
        ("h < 0 and", "h < 0 &&", "the words and, or"),
        ('"-g"', "-g", "Line 9 .* double quotes"),
        ('"-g"', "[1]", r"modes\.flight\.v is no expression"),
        ("e = 0.5", "e = 0,5", "Line 5 .* with a point"),
        ("e = 0.5", "µ = 0.5", "Line 5 .* not ASCII"),
        ("e = 0.5", "e =\xa00.5", "Line 5 .* unusual space"),
        ("states", "```toml\nstates", "Line 1 .* backticks"),
        ("e = 0.5", "g = 0.5", "Line 5 .* once"),
        ("e = 0.5", "h = 0.5", "'h' is in both states and parameters"),
        ("e = 0.5", 'e = "0.5"', r"parameters\.e is '0.5', not a number"),
        ("e = 0.5", "e = nan", r"parameters\.e .* not finite"),
        ("e = 0.5", 'inputs = ["u"]', "at the top"),
        ('"h", "v"', '"h", "v", "h"', "twice in states"),
        ('["h", "v"]', '"h"', "no list of names"),
        ('["h", "v"]', "[]", "no states"),
        ("[parameters]", "[parameter]", "Did you mean 'parameters'"),
        ("[parameters]", "period = 0\n[parameters]", "above 0"),
        ("[parameters]", "delays.u = 1\n[parameters]", "no known input"),
        ("[parameters]", 'inputs = ["u"]\ndelays.u = -1\n[parameters]', r"delays\.u is -1"),
        ("[parameters]", 'inputs = ["u"]\nsensors.y = "u"\n[parameters]', "uses the input 'u'"),
        ("[modes.flight]", "[modes]", r"modes\.h is no mode"),
        ("[modes.flight]", "[sensors]", "no modes"),
        ('h = "v"\n', "", "no rate for 'h'"),
        ('h = "v"\n', 'H = "v"\n', "no known state. Did you mean 'h'"),
        ("[[edges]]", "[edges]", "two brackets"),
        ('to = "flight"', 'to = "fligt"', r"edges\[0\]\.to .* Did you mean 'flight'"),
        ('to = "flight"', 'to = ["flight"]', "Give one mode"),
        ('to = "flight"', "", "lacks 'to'"),
        ("when", "sampled = true\nwhen", "Write period"),
        ("when", "sampled = 1\nwhen", "true or false"),
        ("{ v =", "{ g =", r"reset has 'g'"),
        ('{ v = "-e * v" }', '"v = 0"', "reset is no table"),
        pytest.param(BALL, "ball.toml", "not the name of a file", id="file"),
        pytest.param("g = 9", "#" * 500_000, "500,000 characters", id="size"),
        pytest.param("g = 9", "g." * 99_999 + "g = 9", "Line 4 .* too many parts", id="parts"),
        pytest.param("g = 9", "g = " + "[" * 9999, "too deeply", id="arrays"),
        pytest.param('"h", ', '"h", ' * 32, "33 states", id="states"),
        pytest.param("g = 9", "".join(f"g{k} = 1\n" for k in range(300)), "301 par", id="guesses"),
        pytest.param("[[edges]]", "[[edges]]\n" * 201, "201 edges", id="edges"),
        pytest.param(
            "[[edges]]", "".join(f"[modes.m{k}]\n" for k in range(32)), "33 modes", id="modes"
        ),
    ],
)
def test_a_fault_in_the_tables_has_its_place_and_remedy(old, new, message):
    with pytest.raises(InputError, match=message):
        parse(BALL.replace(old, new))


@pytest.mark.parametrize("name", ["lambda", "x [m]", "x-pos"])
def test_a_name_that_needs_quotes_is_pointed_out(name):
    with pytest.raises(InputError, match=re.escape(f"Write the name {name!r} with those quotes")):
        parse_expression(f"2 * {name}", [name], "terms[0]")


def test_a_long_sum_passes_every_writer_but_not_too_many_of_them():
    assert parse(with_rate("h + " * 128 + "h"))
    total = " + ".join(["g * h"] * 64)  # the tests' type checks triple the depth of the stack
    system = parse(with_rate(total))
    assert total in to_text(system) and to_html(system)
    assert to_document(system).count(r"\qquad") > 3
    assert chyll.Automaton(system).modes["flight"]["v"] == 9 * 64 * h
    with pytest.raises(InputError, match="over 20,000 numbers"):
        parse(BALL + "[sensors]\n" + "".join(f'y{k} = "{total}"\n' for k in range(80)))


def test_nothing_is_run(tmp_path):
    code = f"__import__('pathlib').Path({(tmp_path / 'ran').as_posix()!r}).touch()"
    for rate in (code, f"sin({code})", f"(lambda: {code})()", f"[{code} for h in 'a']"):
        with pytest.raises(InputError):
            parse(with_rate(rate))
    automaton = chyll.Automaton.parse(to_text(named([code, *"bupcmy"])))
    assert sympy.Symbol(code) in automaton.sensors["y"].free_symbols
    assert automaton._repr_latex_() and not list(tmp_path.iterdir())


def test_the_public_automaton_is_sympy_with_the_numbers_filled_in():
    automaton = chyll.Automaton.parse(with_rate("-g + h**2 / 2 + max(0, v)**-e"))
    assert (automaton.states, automaton.inputs) == (["h", "v"], [])
    assert automaton.modes == {"flight": {"h": v, "v": h**2 / 2 - 9 + sympy.Max(0, v) ** -0.5}}
    assert automaton.edges == [("flight", "flight", (h < 0) & (v < 0), {"v": -0.5 * v})]
    assert str(chyll.Automaton.parse(BALL)) == BALL
    assert chyll.Automaton(FITTED).parameters["g"].error == 0.00214
    assert chyll.Automaton(named("abupcmy")).delays == {"u": 0.2}
    for wrong in (chyll.Automaton, system_of, lambda text: chyll.Automaton.parse(Path(text))):
        with pytest.raises(InputError):
            wrong("ball.toml")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_means_the_same_in_sympy(name):
    rate = chyll.Automaton.parse(with_rate(f"{name}(h{', v' * (FUNCTIONS[name] - 1)})"))
    others = {"abs": abs, "sign": lambda _: 1, "min": min, "max": max}
    expected = (others.get(name) or getattr(math, name))(*[0.3, 0.7][: FUNCTIONS[name]])
    assert float(rate.modes["flight"]["v"].subs({h: 0.3, v: 0.7})) == pytest.approx(expected)


@pytest.mark.parametrize("rate", ["N**N**N**N", "exp(exp(exp(exp(N))))", "(((2 * v)**N)**N)**N"])
def test_sympy_works_out_no_vast_number_where_names_cancel(rate):
    automaton = chyll.Automaton.parse(with_rate(rate.replace("N", "(h - h + 30)") + " + v"))
    assert len(str(automaton.modes)) < 200


def test_text_needs_neither_sympy_nor_jax():
    code = f"import chyll, sys; str(chyll.Automaton.parse({BALL!r})); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert not {b"sympy", b"jax"} & set(loaded.split())


def test_latex():
    system = replace(FITTED, modes=parse(with_rate("h + -2 * (1e-7 + v / g)**2")).modes)
    tex = to_document(system)
    assert r"\dot{v} &= h - 2\,\Bigl(1 \cdot 10^{-7} + \frac{v}{g}\Bigr)^{2}" in tex
    assert r"v &\leftarrow -e\,v" in tex and r"$g$ & $9.8103 \pm 0.0021$" in tex
    assert symbols(["theta_1", "µ", "k_spring", "x1", "x_1", "y2", "a b"]) == {
        "theta_1": r"\theta_{1}",
        "µ": r"\mu",
        "k_spring": r"k_{\mathrm{spring}}",
        "x1": r"{\text{x1}}",
        "x_1": r"{\text{x}{\_}\text{1}}",
        "y2": "y_{2}",
        "a b": r"{\text{a b}}",
    }


@pytest.mark.parametrize(
    ("value", "error", "shown"),
    [(12345.6, 234, ("12350", "230")), (1, 0.0999, ("1.00", "0.10")), (0, 2, ("0.0", "2.0"))],
)
def test_a_value_ends_where_its_error_does(value, error, shown):
    system = replace(FITTED, parameters={"g": Parameter(value, error)})
    assert estimates(system)[0][1:3] == shown


def test_a_structure_file(tmp_path):
    file = tmp_path / "ball.toml"
    file.write_bytes(BALL.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_structure(file) == BALL
    for content, message in ((BALL.encode("utf-16"), "as UTF-8"), (b"#" * 500_001, "limit")):
        file.write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_structure(file)
    for path, message in ((tmp_path, "is a folder"), (tmp_path / "none", "Check the path")):
        with pytest.raises(InputError, match=message):
            read_structure(path)


def model_of(system, route="automaton"):
    return SimpleNamespace(route=route, automaton=system and chyll.Automaton(system))


def test_explain_prints_and_saves(run_chyll, monkeypatch):
    monkeypatch.setattr("chyll.model.model.load", lambda _: model_of(FITTED))
    Path("ball").write_text("the model")
    assert run_chyll("explain ball").out == to_text(FITTED)
    assert not run_chyll("explain ball -o ball.toml").out
    assert read_structure("ball.toml") == to_text(FITTED)
    run_chyll("explain ball -o ball.TEX")
    assert Path("ball.TEX").read_text() == to_document(FITTED)
    for name in ("./ball", "other.chyll"):
        assert "names a model" in run_chyll(f"explain ball -o {name}", status=2).err
    assert Path("ball").read_text() == "the model"


def test_equations_that_predictions_do_not_follow_are_never_shown(run_chyll):
    Path("m.chyll").write_bytes((FIXTURES / "format3-direct.chyll").read_bytes())
    printed = run_chyll("explain m.chyll -o m.toml", status=2)
    assert "'direct'" in printed.err and "--route automaton" in printed.err
    assert not printed.out and not Path("m.toml").exists()
    for model in (model_of(FITTED, "latent"), model_of(None)):
        assert model_markup(model) is None and model_markup(model, "latex") is None
        shown = report._equations(model)
        assert not shown["equations"] and "--route automaton" in shown["why_no_equations"]
    assert "9.8103 ± 0.0021" in model_markup(model_of(FITTED))
    assert r"9.8103 \pm 0.0021" in model_markup(model_of(FITTED), "latex")
    assert report._equations(model_of(FITTED))["equations"] == to_html(FITTED)
