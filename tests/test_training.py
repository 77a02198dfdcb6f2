import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from chyll.data.angles import measure_angles
from chyll.data.scaling import Scaling
from chyll.data.trajectory import Trajectory
from chyll.errors import TrainingError
from chyll.model.chart import Chart, Flow
from chyll.model.dynamics import Dynamics
from chyll.model.latent import Latent, refine
from chyll.model.maps import Network, single, solve_definite
from chyll.model.predictor import Predictor
from chyll.training import gluing
from chyll.training.batches import Window
from chyll.training.choosing import cautious_error
from chyll.training.loop import Stage, Term, train
from chyll.training.monitor import Monitor


def linear(*rows):
    return Network((single(rows),))


def nothing(data, rng):
    return data


def distance_from_one(network, _):
    return jnp.sum((network.layers[0] - 1) ** 2)


def cliff_past_one(network, batch):
    return distance_from_one(network, batch) * jnp.where(network.layers[0].max() > 3, jnp.nan, 1)


def run(loss, rate):
    stage = Stage("test", nothing, (Term(loss),), 400, rate)
    return train(linear([0.0], [0.0]), stage, jnp.zeros(1), np.random.default_rng(0), Monitor())


def test_divergence_is_undone_and_retried_more_gently():
    assert_allclose(run(cliff_past_one, 20.0).layers[0], 1, atol=0.01)


def test_lasting_divergence_fails_loudly():
    with pytest.raises(TrainingError, match="diverged in the stage 'test'"):
        run(cliff_past_one, 1e5)


def test_losses_by_hand():
    # E(x) = x / 4, and V(z) = 1.
    latent = Latent(linear([0.25], [0.0]), linear([0.0], [1.0]))

    def pair(x0, x1):
        return Window(single([[[x0]], [[x1]]]), single([[[0.5]]]), single([[[]]]), single([1]))

    cloud = gluing.Cloud(single([[0], [0.8]]), single([[0.05], [0.75]]))
    batch = gluing.coded(latent, gluing.Pairs(pair(0, 4), pair(4, 0), cloud))
    assert gluing.dynamics_loss(latent, batch) == pytest.approx((2 - 1) ** 2)
    assert gluing.gluing_loss(latent, batch) == pytest.approx((-2 - 1) ** 2)
    assert gluing.stretch_loss(latent, batch) == pytest.approx(np.log(4) ** 2, rel=1e-4)
    assert gluing.collapse_loss(latent, batch) == pytest.approx((0.4 - 0.2) ** 2 / 2)


def test_refinement_finds_the_foot_of_the_perpendicular():
    diagonal = linear([1.0, 1.0], [0.0, 0.0])
    assert_allclose(refine(diagonal, single([[0.1]]), single([[0.0, 1.0]])), [[0.5]], atol=1e-3)


def test_small_systems_are_solved_as_lapack_solves_them():
    rng = np.random.default_rng(0)
    roots, right = rng.standard_normal((7, 9, 5)), rng.standard_normal((7, 5, 2))
    solved = solve_definite(single(roots.mT @ roots), single(right))
    assert_allclose(solved, np.linalg.solve(roots.mT @ roots, right), atol=1e-3)


def test_a_route_is_judged_by_its_worse_set_of_runs():
    still, moving = (Trajectory(np.arange(5), [0, 0, 0, 0, last]) for last in (0, 8))
    chart = Chart(Flow(single([[0], [0]]), None, single([0]), single([[0], [0]])), (), ())
    scaling, dynamics = (
        Scaling(np.zeros(1), np.full(1, 2.0), 1.0),
        Dynamics(chart, None, "chart", 1, 1),
    )
    holds = Predictor(scaling, measure_angles([still], []), None, dynamics, None)
    assert cautious_error(holds, [still], [still]) == 0
    assert cautious_error(holds, [still], [still, moving]) == pytest.approx((0 + 2) / 2)
