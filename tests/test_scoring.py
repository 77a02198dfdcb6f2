import numpy as np
import pytest
from numpy.testing import assert_allclose

from chyll import Trajectory
from chyll.data.marked import mark
from chyll.data.samples import to_samples
from chyll.data.scaling import Scaling
from chyll.model.predictor import Predictor
from chyll.model.scores import score
from chyll.scoring import rivals
from chyll.scoring.measures import score_jumps
from chyll.systems.catalogue import record

UNIT = Scaling(np.zeros(2), np.ones(2), 1.0)
T = np.arange(101) * 0.01


def test_nearest_increment_equals_its_plain_statement():
    data = record("ball", runs=5, steps=100)
    states = np.concatenate([run.x[:-1] for run in data])
    steps = np.concatenate([np.diff(run.x, axis=0) for run in data])
    path = [np.array([1.0, 0.5])]
    for _ in T[1:]:
        path.append(path[-1] + steps[np.linalg.norm(states - path[-1], axis=1).argmin()])
    memory = rivals.remember(to_samples(mark(data.runs), UNIT))
    followed = rivals.nearest_increment(memory, path[0][None], T[None], np.zeros((1, 100, 0)))
    assert_allclose(followed[0], path, atol=1e-4)


def test_a_thinned_memory_invents_no_steps(monkeypatch):
    monkeypatch.setattr(rivals, "_MOST_NUMBERS", 6000)
    ramp = np.arange(10_000.0)
    memory = rivals.remember(to_samples(mark([Trajectory(ramp, np.c_[ramp, ramp])]), UNIT))
    rows = np.flatnonzero(memory.dt)
    assert 1500 <= len(rows) <= 2500 and memory.x.max() > 7000
    assert (memory.x[rows + 1] - memory.x[rows] == 1).all()


def test_errors_and_verdict_by_hand():
    run = Trajectory(T, np.c_[T, 2 * T])
    memory = rivals.remember(to_samples(mark([run]), UNIT))
    observer = Predictor(UNIT, mark([run]).angles, None, ())
    result = score(
        [run], lambda t, x, u: run.x[None] + [0.1, 0.3], ["a", "b\x1b"], observer, memory
    )
    assert result.mse == pytest.approx(0.05) and result.median_abs == pytest.approx(0.2)
    assert result.per_state == pytest.approx({"a": 0.01, "b\x1b": 0.09})
    assert result.rivals["mean"] == pytest.approx(2.5 * np.mean(T[1:] ** 2))
    assert result.lost_to == ["nearest_increment", "linear"]
    assert "The model lost to the nearest increment rule and the linear model." in str(result)
    assert "\x1b" not in str(result)


def test_jumps_are_matched_missed_or_invented():
    def stairs(*rows):
        return (T + np.searchsorted(rows, np.arange(101), side="right"))[:, None]

    scores = score_jumps([Trajectory(T, stairs(20, 50))], [stairs(22, 70, 90)])
    assert (scores.count, scores.missed) == (2, 0.5)
    assert (scores.invented, scores.time_error) == pytest.approx((2 / 3, 0.02))


def test_rounding_in_a_predicted_mode_is_no_jump():
    x = np.c_[T, T > 0.5]
    rounded = x + np.c_[0 * T, 8e-9 * (T > 0)]
    scores = score_jumps([Trajectory(T, x)], [rounded])
    assert (scores.count, scores.missed, scores.invented) == (1, 0, 0)
