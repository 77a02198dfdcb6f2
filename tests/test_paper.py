"""The paper's recipe: each loss against a value worked out by hand, and the adjoint."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import chyll
from chyll import InputError, Trajectory
from chyll.core.maps import Network, joined, new_network, rk4, single
from chyll.core.training.batches import Window, to_table
from chyll.data.jumps.two_sigma import two_sigma_flags
from chyll.data.marked import mark
from chyll.data.samples import measure_scaling, to_samples
from chyll.latent import paper_losses as losses
from chyll.latent.latent import Embedding
from chyll.latent.paper import PAPER_EFFORTS, PaperRecipe
from chyll.systems.catalogue import record


def linear(*rows):
    return Network((single(rows),))


# E(x) = (2 x0, x0 + x1), V(z) = (1, 0) and theta_c = 3, on one path with a jump in its second step.
PART = losses.Conformal(
    Embedding(linear([2, 1], [0, 1], [0, 0]), linear([0, 0], [0, 0], [1, 0])), linear([3])
)
X = single([[[0, 0]], [[1, 0]], [[0, 2]]])  # the codes are (0, 0), (2, 1) and (0, 2)
PATH = Window(X, single([[[1]], [[1]]]), single(np.zeros((2, 1, 0))))
BATCH = losses.Glued(PATH, single([[0], [1]]), X[:, 0])


@pytest.mark.parametrize(
    ("loss", "value"),
    [
        (losses.dynamics_loss, (1 + 1 + 4 + 4) / 4),  # the flow gives (1, 0) and (2, 0)
        (losses.gluing_loss, (4 + 1) / 2),
        (losses.conformal_loss, (4 + 1 + 1 + 4) / 4),  # J^T J = [[5, 1], [1, 1]]
        (losses.CollapseLoss(0.8), 0.8 - 2 / 3),  # the variances are 8/9 and 2/3
    ],
)
def test_each_term_of_equation_3(loss, value):
    assert float(loss(PART, BATCH)) == pytest.approx(value, rel=1e-5)


def test_equation_5_trains_the_decoder_alone():
    coders = PART.embedding.encoder, linear([1, 0], [0, 1], [0, 0])
    value, (encoder, decoder) = jax.value_and_grad(losses.reconstruction_loss)(coders, X[:, 0])
    assert float(value) == pytest.approx(2 / 6)
    assert not encoder.layers[0].any() and decoder.layers[0].any()


def test_the_adjoint_converges_to_direct_differentiation():
    rng = np.random.default_rng(0)
    field, start = new_network(rng, (4, 16, 3)), single(rng.standard_normal((5, 3)))

    def gradient(step, count):
        def loss(field, z):
            dt, u = jnp.full((5, 1), 1 / count), jnp.ones((5, 1))
            return jnp.sum(jax.lax.fori_loop(0, count, lambda _, z: step(field, z, dt, u), z) ** 2)

        return np.concatenate(
            [*map(np.ravel, jax.tree.leaves(jax.grad(loss, (0, 1))(field, start)))]
        )

    def direct(field, z, dt, u):
        return rk4(lambda z: field(joined(z, u)), z, dt)

    truth = gradient(direct, 32)
    coarse, fine = (np.abs(gradient(losses.adjoint_step, n) - truth).max() for n in (2, 16))
    assert fine < 1e-4 * np.abs(truth).max() and fine < coarse / 200


def test_the_two_sigma_rule():
    # The squares have the mean 2.60 and the deviation 9.61, so the limit is a speed of 4.67.
    # Without the squares it would be 3.36.
    speeds = np.r_[np.ones(77), 4.6, 5.4, 9]
    (flags,) = two_sigma_flags([Trajectory(np.arange(81), np.r_[0, np.cumsum(speeds)])])
    assert np.flatnonzero(flags).tolist() == [78, 79]


def test_the_curriculum_is_that_of_appendix_b():
    runs = record("torus", runs=10, steps=200).runs
    marked = mark(runs, jumps=two_sigma_flags(runs))
    samples, rng = to_samples(marked, measure_scaling(marked)), np.random.default_rng(0)
    stages = PAPER_EFFORTS["published"].latent_stages(samples)
    batches = [stage.sampler(to_table(samples, rng), rng) for stage in stages]
    assert [batch.jumps.shape for batch in batches] == [
        (k, 4096) for k in (10, 20, 40, 80, 150, 200)
    ]
    assert [stage.updates for stage in stages] == [2000] * 5 + [4000]
    leaps = np.abs(np.diff(batches[2].path.x, axis=0)).max(axis=2) > 1
    assert_array_equal(batches[2].jumps, leaps)
    shorter = PaperRecipe(1, 1, 1, longest=150, without="gluing").latent_stages(samples)[-1]
    assert shorter.sampler.args[0].steps == 150 and len(shorter.terms) == 3


def test_it_fits_saves_and_predicts_with_and_without_refinement(tmp_path):
    t = np.arange(21) * 0.05
    x = np.random.default_rng(0).uniform(-1, 1, (60, 1, 2)) * np.exp(-t[:, None] * [1, 0.3])
    chyll.fit(x, t=t, recipe="paper", effort="quick", verbose=False).save(tmp_path / "model")
    model, starts = chyll.load(tmp_path / "model"), x[:, 0]
    codes = model.encode(starts)
    refined, rough = (
        np.abs(model.decode(codes, refine=on) - starts).mean() for on in (True, False)
    )
    assert codes.shape == (60, 4) and refined < 1e-3 < rough < 0.1
    paths = [model.predict(starts, t, refine=on) for on in (True, False)]
    assert (paths[0] != paths[1]).any()
    # The worst value of so short a training swings with the seed. Holding still misses by 0.18.
    assert np.sqrt(np.mean((paths - x) ** 2, axis=(1, 2, 3))).max() < 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "mine"}, "default, paper"),
        ({"effort": "published"}, "default recipe has no effort 'published'"),
        ({"recipe": "paper", "history": 5}, "needs a full state"),
    ],
)
def test_faults_are_named(options, message):
    with pytest.raises(InputError, match=message):
        chyll.fit(np.arange(50.0), t=1, **options)
