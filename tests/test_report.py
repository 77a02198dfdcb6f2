"""The plots and the report, against the physics of a ball and errors that are put in on purpose."""

import base64
import io
import json
import re
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from matplotlib import rc_context
from matplotlib.figure import Figure
from parts import changed, with_predictor

import chyll
from chyll import Trajectory, plots
from chyll.analysis import sections
from chyll.analysis.contest import Lead, find_lead
from chyll.analysis.labels import label
from chyll.analysis.overlap import count_trained_on
from chyll.analysis.pieces import choose_pieces
from chyll.analysis.recordings import jumps_on_data
from chyll.analysis.report import report
from chyll.analysis.rivalry import time_series
from chyll.analysis.study import Study
from chyll.analysis.trust import TOLERANCE, Growth, error_growth, seconds
from chyll.analysis.verdict import judge
from chyll.data.angles import Angles
from chyll.data.origins import Provenance
from chyll.data.trajectory import Dataset
from chyll.data.writing import write
from chyll.model.model import parts_of

FIXTURES = Path(__file__).parent / "fixtures"
GRAVITY, RESTITUTION = 9.81, 0.9
NAMES = [
    '_<script>alert("$x^$")</script>\u202e\x07' + "w" * 300 + " (m)",
    "=cmd '高度' $\\no$ [m/s]",
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text


def marks(axes, marker):
    (line,) = (line for line in axes.lines if line.get_marker() == marker)
    return line.get_xydata()


def drawn(figure):
    """Rendering raises on bad mathtext, and warns of missing glyphs."""
    figure.savefig(io.BytesIO(), format="png", dpi=20)
    return figure


@pytest.fixture
def blank_pictures(monkeypatch):
    """Rendering takes most of a report's time, and one test of it is enough."""
    monkeypatch.setattr(sections, "picture", lambda *_, **__: b"blank")


def test_an_error_that_grows_steadily_is_trusted_until_just_before_it_is_too_large():
    t = np.arange(1, 501) / 100
    misses = np.tile(np.c_[TOLERANCE * t / 2, -TOLERANCE * t / 9], (30, 1))
    growth = error_growth([t] * 30, misses)
    assert 1.8 <= growth.trusted[0] <= 2.02
    assert (growth.trusted[1], growth.weakest) == (5, 0)


def test_trust_is_not_regained_nor_extended_by_one_long_run():
    times = [np.arange(1, rows + 1) / 100 for rows in (100, 100, 100, 900)]
    ahead = np.concatenate(times)
    growth = error_growth(times, np.c_[0 * ahead, (ahead > 0.3) & (ahead < 0.4)])
    assert growth.trusted[0] == 1
    assert 0.25 <= growth.trusted[1] <= 0.3
    assert [seconds(s) for s in (0.9996, 0.1 + 0.2, 1239)] == ["0.999 s", "0.3 s", "1230 s"]


def test_pieces_are_bounded_spread_out_and_span_no_gap():
    t = np.arange(2_000_000) / 100
    t[1_000_500:] += 3600
    pieces = choose_pieces([Trajectory(t, np.zeros((len(t), 2)))], 10, 0.01)
    assert sum(stop - first for _, first, stop in pieces) < 250_000
    assert (pieces[0].first, pieces[-1].stop) == (0, len(t))
    assert max(t[stop - 1] - t[first] for _, first, stop in pieces) < 21
    with pytest.raises(chyll.InputError, match="--time-unit"):
        choose_pieces([Trajectory(t[:50] * 1000, np.zeros(50))], 1, 0.01)


def test_the_verdict_ends_where_the_recordings_part_from_the_physics(ball, ball_test):
    shifted = [Trajectory(run.t, run.x + np.outer(run.t > 1, [1, 0])) for run in ball_test]
    verdict = judge(Study(ball, shifted), [])
    assert 0.9 <= verdict.trusted <= 1
    assert verdict.tested == pytest.approx(3)
    assert f"about {seconds(verdict.trusted)} ahead" in verdict.headline
    assert f"first to fail is “{ball.state_names[0]}”" in verdict.reasons[0]
    assert "beats all" in judge(Study(ball, ball_test), []).headline
    assert verdict.evaluation == chyll.evaluate(ball, shifted)
    assert verdict.coverage < 0.7
    assert verdict.evaluation.lost_to and "too narrow" in verdict.cautions[0]
    # The whole runs are lost, but the headline says what the plot shows: an early win.
    assert re.search(r"Up to 1\.\d+ s it beats all the simple rivals; later", verdict.headline)
    assert "--ensemble" in verdict.advice[-2] and seconds(verdict.trusted) in verdict.advice[-1]


@pytest.mark.parametrize(
    ("own", "lead"),
    [
        ([0.1, 0.1, 0.1, 0.1, 0.1], Lead(0, 5, [], [])),
        ([0.1, 0.1, 0.1, 3, 3], Lead(0, 3, [], ["mean", "linear"])),
        ([0.7, 0.7, 0.1, 0.1, 0.1], Lead(2, 5, [], ["linear"])),
        ([0.1, 0.1, 0.7, 0.1, 0.1], Lead(0, 5, [], [])),
        ([0.45, 0.55, 0.45, 0.55, 0.5], Lead(0, 5, ["linear"], [])),
        ([0.7, 0.7, 0.7, 0.7, 0.7], Lead(0, 0, [], ["linear"])),
    ],
)
def test_the_lead_is_read_from_the_curves_of_the_plot(own, lead):
    def growth(errors):
        return Growth(np.arange(1.0, 6), np.c_[np.zeros(5), errors])

    rivals = {"mean": growth([1] * 5), "linear": growth([0.5] * 5)}
    assert find_lead(growth(own), rivals, clearly=0.8) == lead


def test_runs_of_unlike_length_get_the_bands_and_events_that_each_would_alone(ball, ball_test):
    study = Study(ball, [ball_test[0][:140], ball_test[1][:250]])
    for case in study.cases:
        start, t = case.truth.x[0], case.truth.t
        assert case.band == pytest.approx(np.array(ball.predict_interval(start, t)), abs=1e-4)
        times = [event.time for event in ball.predict_events(start, t)]
        assert [event.time for event in case.events] == pytest.approx(times)


def test_a_ball_that_hangs_still_is_lost_to_the_mean(ball, ball_data):
    still = np.tile(np.concatenate([run.x for run in ball_data]).mean(axis=0), (301, 1))
    verdict = judge(Study(ball, still, t=0.01), [])
    assert "no good" in verdict.headline and "the mean" in verdict.headline
    assert verdict.trusted < 0.15
    assert any("only 1 prediction" in caution for caution in verdict.cautions)


def test_training_runs_are_recognised(ball, ball_data, ball_test):
    assert count_trained_on(ball, ball_data.runs) == 90  # a tenth is held out
    assert count_trained_on(ball, ball_test.runs) == 0


def test_the_guard_is_the_floor_and_the_reset_reverses_the_velocity(ball, ball_test):
    guard, reset = plots.guard_and_reset(ball, ball_test).axes
    height, velocity = marks(guard, ">").T
    assert np.abs(height).max() < 0.01
    assert velocity.max() < 0
    (surface,) = guard.collections
    assert np.abs(surface.get_paths()[0].vertices[:, 0]).max() < 0.01
    before, after = marks(reset, "s").T
    assert after == pytest.approx(-RESTITUTION * before, abs=0.05)


def test_a_dropped_ball_is_drawn_falling_and_landing_as_it_must(ball):
    t = np.arange(61) / 100
    landing, speed = (2 / GRAVITY) ** 0.5, (2 * GRAVITY) ** 0.5
    since, up = np.where(t < landing, t, t - landing), RESTITUTION * speed * (t > landing)
    x = np.c_[(t < landing) + up * since - GRAVITY * since**2 / 2, up - GRAVITY * since]
    run = Trajectory(t + 100, x)
    recorded, predicted = plots.predictions(ball, run).axes[0].lines
    assert recorded.get_xydata() == pytest.approx(np.c_[t, x[:, 0]])
    assert predicted.get_ydata() == pytest.approx(x[:, 0], abs=0.01)
    timeline = plots.jumps(ball, run).axes[0]
    assert marks(timeline, "o")[:, 0] == pytest.approx([landing], abs=0.002)
    assert marks(timeline, "|")[:, 0] == pytest.approx([landing], abs=0.005)
    height, velocity = plots.phase_portraits(ball, run).axes[0].lines[2].get_xydata()[:40].T
    assert GRAVITY * height + velocity**2 / 2 == pytest.approx(GRAVITY, rel=0.01)


def test_an_angle_that_goes_round_is_no_recorded_jump(ball):
    t = np.arange(200) / 100
    run = Trajectory(t, np.c_[(t + 0.305) % 1, 1 + 0 * t])
    angles = Angles(np.array([1.0, 0]), np.zeros(2), np.array([True, False]))
    turning = with_predictor(ball, angles=angles)
    assert [len(Study(model, run).cases[0].jumps) for model in (ball, turning)] == [2, 0]


def test_latent_codes_pass_through_the_jumps_at_which_the_states_leap(ball, ball_test):
    _, velocity, code, *_ = plots.latent_trajectories(ball, ball_test).axes

    def largest_step(axes):
        values = max(axes.lines, key=lambda line: line.get_linewidth()).get_ydata()
        return np.abs(np.diff(values)).max() / np.ptp(values)

    assert largest_step(velocity) > 0.8
    assert largest_step(code) < 0.2


def test_the_mean_rule_is_drawn_at_the_spread_of_the_data(ball, ball_data):
    own, mean, *_ = plots.error_by_horizon(ball, ball_data[:30]).axes[0].lines
    assert 1 < np.median(mean.get_ydata()) < 2.5
    assert own.get_ydata().max() < TOLERANCE
    assert own.get_xdata()[-1] == pytest.approx(2)


def test_a_negative_loss_stays_in_view(ball):
    curves = {"falls": [100.0, 0.1], "$_negative": [1.0, -2.0]}
    falls, negative = plots.training_curve(changed(ball, curves=curves)).axes
    assert (falls.get_yscale(), negative.get_yscale()) == ("log", "linear")
    assert negative.lines[0].get_xydata().tolist() == [[50, 1], [100, -2]]


def test_labels_keep_their_unit_and_stay_short():
    assert label("speed [m/s]", "before") == "speed before (m/s)"
    long = label(NAMES[0])
    assert long.startswith("_<script>") and long.endswith("(m)") and len(long) < 35
    assert label("a\u202eb\tc") == "a\\u202eb c"


def test_letters_are_escaped_unless_a_font_that_matplotlib_is_set_to_has_them():
    assert label("θ \U0001d49c") == "θ \\U0001d49c"
    with rc_context({"font.family": ["sans-serif", "STIXGeneral"]}):
        assert label("θ \U0001d49c") == "θ \U0001d49c"


def test_figures_name_runs_and_times_as_the_file_does(ball, ball_test, tmp_path):
    rows = [
        f"${trial}^$高,2024-03-0{trial} 10:00:0{t:.2f},{h},{v}"
        for trial, run in zip((7, 3), ball_test[:2], strict=True)
        for t, (h, v) in zip(run.t, run.x, strict=True)
    ]
    (tmp_path / "runs.csv").write_text("\n".join(["trial,time,h,v", *rows]), encoding="utf-8")
    data = chyll.read(tmp_path / "runs.csv")
    title = "run $3^$\\u9ad8\nfrom 2024-03-03 10:00:00.00"
    assert plots.predictions(ball, data[1:]).axes[0].get_title() == f"Predicted: {title}"
    assert jumps_on_data(data, []).axes[1].get_title() == title
    ticks = drawn(plots.jumps(ball, data)).axes[0].get_yticklabels()
    assert ticks[1].get_text() == title.split("\n")[0]


def test_names_stay_text_in_the_other_figures():
    run = Trajectory(np.arange(5.0), np.arange(10.0).reshape(5, 2))
    drawn(jumps_on_data(Dataset((run,), NAMES, []), []))
    figure = drawn(time_series(run, [{"_$a^$": run.x}], NAMES))
    assert [text.get_text() for text in figure.axes[1].get_legend().texts] == ["Truth", "_$a^$"]


def test_the_command_writes_one_closed_page(run_chyll, ball, ball_data):
    settings = parts_of(ball).settings | {"advice": ["<b>Record more.</b>"], "interrupted": True}
    scores = replace(ball.held_out, per_state=dict.fromkeys(NAMES, 0.0))
    changed(ball, state_names=NAMES, held_out=scores, settings=settings).save("<i>.chyll")
    origins = tuple(Provenance("", f"<s>{k}") for k in range(3))
    write(replace(ball_data[:3], state_names=NAMES, _origins=origins), Path("<u>.parquet"))
    verdict = json.loads(run_chyll("report <i>.chyll <u>.parquet --json").out)
    assert verdict["trusted"] == verdict["tested"] == 2
    page = Page(Path("<i>-report.html").read_text(encoding="utf-8"))
    assert not page.tags & {"script", "link", "b", "i", "s", "u"}
    assert "url(" not in page.text and "\u202e" not in page.text
    pictures = [
        base64.b64decode(link.removeprefix("data:image/png;base64,")) for link in page.links
    ]
    assert [picture[:4] for picture in pictures] == [b"\x89PNG"] * 5  # and none of the latent space
    assert page.text.split("What to try next")[1].split()[:2] == ["<b>Record", "more.</b>"]
    for words in (
        "can be trusted for 2 s ahead, as far as these runs test it.",
        "appear to be the training data",
        "Training was interrupted",
        "run <s>1 (",
        "<b>Record more.</b>",
        "<u>.parquet",
        '_<script>alert("$x^$")</script>\\u202e\\x07www',
        NAMES[1],
    ):
        assert words in page.text


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("model.html", "also an input"),
        ("runs.html", "also an input"),
        ("notes.txt", "with .html"),
        ("absent/page.html", "does not exist"),
    ],
)
def test_the_output_is_checked_before_anything_is_read(run_chyll, output, message):
    files = [Path(name) for name in ("model.html", "runs.html", "notes.txt")]
    for file in files:
        file.write_text("mine")
    assert message in run_chyll(f"report model.html run*.html -o {output}", status=2).err
    assert [file.read_text() for file in files] == ["mine"] * 3


def test_an_old_latent_model_with_history_is_reported_without_ripser(monkeypatch, blank_pictures):
    monkeypatch.setitem(sys.modules, "ripser", None)
    model = chyll.load(FIXTURES / "format1-driven.chyll")
    model = with_predictor(model, routes=(parts_of(model).latent,))
    known = json.loads((FIXTURES / "format1-driven.json").read_text())
    past = Trajectory(known["past_t"], known["past_x"], known["past_u"])
    t, u = np.arange(40) * 0.02, np.full((39, 1), past.u[-1])
    future = model.forecast(past, t[len(past) - 1 :], u[len(past) - 1 :])
    html, verdict = report(model, Trajectory(t, np.r_[past.x[:-1], future], u), "old", [])
    assert verdict.trusted == pytest.approx(0.6)
    assert verdict.coverage is None
    for words in ('pip install ".[topology]"', "There is no band", "Latent trajectories"):
        assert words in Page(html).text


def test_plots_are_figures_that_pyplot_never_sees(ball):
    assert chyll.plots is plots
    figure = plots.training_curve(ball)
    assert isinstance(figure, Figure)
    assert figure.canvas.manager is None
    with pytest.raises(chyll.InputError, match=r"chyll\.load"):
        plots.predictions("ball.chyll", None)


def test_a_row_of_units_reaches_the_labels(ball, ball_test, tmp_path):
    rows = [f"{t},{h},{v}" for t, (h, v) in zip(ball_test[0].t, ball_test[0].x, strict=True)]
    (tmp_path / "run.csv").write_text("\n".join(["t,h,v", "s,m,m/s", *rows]))
    assert Study(ball, chyll.read(tmp_path / "run.csv")).names == ["h (m)", "v (m/s)"]
