import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from chyll.errors import TrainingError
from chyll.model.latent import Latent, refine
from chyll.model.maps import Network, single
from chyll.training import gluing
from chyll.training.batches import Window
from chyll.training.loop import Stage, Term, train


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
    return train(
        linear([0.0], [0.0]), stage, jnp.zeros(1), np.random.default_rng(0), lambda _: None
    )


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
    batch = gluing.Pairs(pair(0, 4), pair(4, 0), cloud)
    assert gluing.dynamics_loss(latent, batch) == pytest.approx((2 - 1) ** 2)
    assert gluing.gluing_loss(latent, batch) == pytest.approx((-2 - 1) ** 2)
    assert gluing.stretch_loss(latent, batch) == pytest.approx(np.log(4) ** 2, rel=1e-4)
    assert gluing.collapse_loss(latent, batch) == pytest.approx((0.4 - 0.2) ** 2 / 2)


def test_refinement_finds_the_foot_of_the_perpendicular():
    diagonal = linear([1.0, 1.0], [0.0, 0.0])
    assert_allclose(refine(diagonal, single([[0.1]]), single([[0.0, 1.0]])), [[0.5]], atol=1e-3)
