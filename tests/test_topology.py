import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from parts import with_predictor

import chyll
from chyll.analysis import landmarks
from chyll.analysis.gluing import gluing
from chyll.analysis.persistence import before_collapse, read_betti
from chyll.analysis.plots.persistence import draw_persistence
from chyll.bench.topology import SHAPES, Finding, TopologyReport
from chyll.core.maps import Network, single
from chyll.model.model import parts_of


@pytest.fixture(autouse=True)
def small_complexes(monkeypatch):
    """A third of the usual work, which shapes as plain as these do not need."""
    monkeypatch.setattr(landmarks, "_POOL", 3000)
    monkeypatch.setattr(landmarks, "_LANDMARKS", 220)
    monkeypatch.setattr(landmarks, "_MOST_TRIANGLES", 500_000)


def known_clouds():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0, 2 * np.pi, (2, 3000))
    ring, width = np.c_[np.cos(a), np.sin(a)], b / (2 * np.pi) - 0.5
    twist = np.c_[np.cos(a / 2), np.sin(a / 2)]
    normal = rng.standard_normal((3000, 16))
    sphere = normal[:, :3] / np.linalg.norm(normal[:, :3], axis=1, keepdims=True)
    band = np.c_[ring * (1 + width * twist[:, 0])[:, None], width * twist[:, 1]]
    return {
        "square": np.c_[a, 1e6 * b],
        "torus": np.c_[ring, np.cos(b), np.sin(b)] + 0.03 * normal[:, :4],
        "klein": np.c_[ring, np.cos(b), np.sin(b)[:, None] * twist],
        "sphere with outliers": np.r_[sphere, rng.uniform(-2, 2, (10, 3))],
        "moebius": band,
        "circle": ring,
        "two blobs": normal[:, :2] + 20 * (a > np.pi)[:, None],
        "gaussian 2": normal[:, :2],
        "gaussian 16": normal,
        "constant": np.full((50, 2), 7.0),
        "twenty rows, repeated": np.tile(ring[:20], (100, 1)),
    }


@pytest.mark.parametrize(
    ("name", "over_2", "over_3", "surface"),
    [
        ("square", (1, 0, 0), (1, 0, 0), "disc"),
        ("torus", (1, 2, 1), (1, 2, 1), "torus"),
        ("klein", (1, 2, 1), (1, 1, 0), "Klein bottle"),
        ("sphere with outliers", (1, 0, 1), (1, 0, 1), "sphere"),
        ("moebius", (1, 1, 0), (1, 1, 0), "cylinder or Moebius band"),
        ("circle", (1, 1, 0), (1, 1, 0), None),
        ("two blobs", (2, 0, 0), (2, 0, 0), None),
        ("gaussian 2", (1, 0, 0), (1, 0, 0), "disc"),
        ("gaussian 16", (1, 0, 0), (1, 0, 0), None),
        ("constant", (1, 0, 0), (1, 0, 0), None),
        ("twenty rows, repeated", None, None, None),
    ],
)
def test_clouds_of_known_shape(name, over_2, over_3, surface):
    found = chyll.topology(None, known_clouds()[name])
    assert (found.betti, found.surface) == ({2: over_2, 3: over_3}, surface)
    assert ("unclear" in str(found)) == (over_2 is None)
    assert draw_persistence(found).axes[1].get_title() == f"Over Z/3: {over_3 or 'unclear'}"


@pytest.mark.parametrize(
    ("loops", "betti", "margin"),
    [
        ([[1, 4], [1, 1.5]], (1, 1, 0), 2),
        ([[1, 4], [1, 2.1]], None, 1.1),
        ([[1, 4], [1, 1.9]], None, 1 / 0.9),
        ([[1, 4], [4, 8]], (1, 1, 0), 3),  # born of the first one's collapse
    ],
)
def test_the_rule_needs_a_gap_around_the_threshold(loops, betti, margin):
    diagrams = [np.array([[0.0, 8.0]]), np.array(loops, dtype=float), np.zeros((0, 2))]
    kept = before_collapse({2: diagrams}, 1.0)[2]
    assert read_betti(kept, 1.0) == (betti, pytest.approx(margin))


def with_linear_latent(model, stretch, push):
    """Codes are the stretched standard states, and the flow leaves their plane at speed `push`."""
    latent = parts_of(model).latent
    size = latent.codes.shape[1]
    encoder, field = np.zeros((3, size)), np.zeros((size + 1, size))
    encoder[[0, 1], [0, 1]], field[-1, 2] = stretch, push
    networks = {"encoder": Network((single(encoder),)), "field": Network((single(field),))}
    codes = networks["encoder"](latent.anchors)
    return with_predictor(model, routes=(replace(latent, codes=codes, **networks),))


def test_diagnostics_of_a_linear_encoder_have_closed_forms(ball):
    t = np.arange(201) * 0.01
    saw = np.c_[0.5 + (0.005 + t) % 0.5, np.ones_like(t)]  # 49 steps up, then back in one
    found = gluing(with_linear_latent(ball, (3.0, 0.5), push=0.2), saw, t=t)
    scaling = parts_of(ball).predictor.scaling
    assert found.step == pytest.approx(3 * 0.01 / scaling.deviation[0], rel=1e-3)
    assert found.relative_gaps == pytest.approx([49] * 4, rel=1e-3)
    assert np.allclose(found.singular_values, [3, 0.5])
    assert found.times[-1] == pytest.approx(2)
    expected = 0.2 * np.array(found.times) / scaling.time_unit
    assert found.drift == pytest.approx(expected, abs=1e-3)


def test_the_command_shows_that_a_fitted_ball_is_glued(ball, ball_data, run_chyll):
    ball.save("ball.chyll")
    run_chyll("simulate ball --runs 100 --steps 200 --seed 7 -o ball.csv")
    printed = run_chyll("topology ball.chyll ball.csv --json").out
    found = json.loads(printed, parse_constant=pytest.fail)
    assert found["betti"]["2"][::2] == [1, 0]  # the hole around rest may be too small to see
    gaps = found["gluing"]
    assert len(gaps["gaps"]) == len(chyll.find_jumps(ball_data))
    assert np.median(gaps["relative_gaps"]) < 3 < 20 < np.median(gaps["unglued_gaps"])


def test_only_the_betti_numbers_need_ripser(ball, monkeypatch):
    monkeypatch.setitem(sys.modules, "ripser", None)
    still = chyll.Trajectory(np.arange(20) * 0.01, np.zeros((20, 2)))
    assert "No jumps" in str(gluing(ball, still))
    with pytest.raises(chyll.InputError, match=r"needs ripser.*\[topology\]"):
        chyll.topology(ball, still)


def test_faults_are_named(ball):
    with pytest.raises(chyll.InputError, match=r"chyll\.load"):
        chyll.topology("ball.chyll", np.zeros((9, 2)), t=0.01)
    with pytest.raises(chyll.InputError, match="model's states"):
        chyll.topology(ball, np.zeros((9, 3)), t=0.01)
    with pytest.raises(chyll.InputError, match="at least 2 rows"):
        chyll.topology(ball, np.zeros((1, 2)), t=0.01)


def test_the_benchmark_counts_an_unclear_field_as_a_miss():
    torus = SHAPES[1]
    findings = [
        Finding(torus, 0, torus.betti, 2.0, 3.0, 500.0),
        Finding(torus, 1, (torus.betti[0], None), 1.1, 4.0, 400.0),
    ]
    text = str(TopologyReport("default", "a machine", findings))
    assert "| 1 of 2 | 1.10 | 4.0 | 500 |" in " ".join(text.split())
    assert "Missed: torus, seed 1: (1, 2, 1) and unclear" in text
