import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from chyll.core.maps import Network, joined, new_network, rk4, single, solve_definite
from chyll.core.training import soap
from chyll.core.training.batches import Window
from chyll.core.training.effort import choose_effort
from chyll.core.training.loop import Stage, Term, train
from chyll.core.training.monitor import Monitor
from chyll.errors import TrainingError
from chyll.latent import losses
from chyll.latent.latent import Embedding, refine
from chyll.latent.rollouts import rolled_out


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
    rng = np.random.default_rng(0)
    return train([linear([0.0], [0.0])], stage, [jnp.zeros(1)], rng, Monitor())[0]


def test_divergence_is_undone_and_retried_more_gently():
    assert_allclose(run(cliff_past_one, 20.0).layers[0], 1, atol=0.01)


def test_lasting_divergence_fails_loudly():
    with pytest.raises(TrainingError, match="diverged in the stage 'test'"):
        run(cliff_past_one, 1e5)


def test_losses_by_hand():
    # E(x) = x / 4, and V(z) = 1.
    latent = Embedding(linear([0.25], [0.0]), linear([0.0], [1.0]))

    def pair(x0, x1):
        return Window(single([[[x0]], [[x1]]]), single([[[0.5]]]), single([[[]]]))

    cloud = single([[[0], [0.8]], [[0.05], [0.75]]])
    batch = losses.coded(latent, losses.Batch((pair(0, 4), pair(4, 0)), cloud))
    assert losses.dynamics_loss(latent, batch) == pytest.approx((2 - 1) ** 2)
    assert losses.gluing_loss(latent, batch) == pytest.approx((-2 - 1) ** 2)
    assert losses.stretch_loss(latent, batch) == pytest.approx(np.log(4) ** 2, rel=1e-4)
    assert losses.collapse_loss(latent, batch) == pytest.approx((0.4 - 0.2) ** 2 / 2)


def test_rollouts_and_their_gradients_are_those_of_plain_runge_kutta_steps():
    rng = np.random.default_rng(0)
    field, start = new_network(rng, (4, 7, 6, 3)), single(rng.normal(size=(5, 3)))
    dt, u = single(rng.uniform(0, 0.3, (2, 5, 1))), single(rng.normal(size=(2, 5, 1)))

    def plain(field, z, dt, u):
        def step(z, drive):
            return (rk4(lambda z: field(joined(z, drive[1])), z, drive[0]),) * 2

        return jax.lax.scan(step, z, (dt, u))[1]

    def results(steps):
        path, pull = jax.vjp(lambda field, z: steps(field, z, dt, u), field, start)
        return jax.tree.leaves((path, pull(jnp.cos(path))))

    ours, theirs = (jax.jit(results, static_argnums=0)(steps) for steps in (rolled_out, plain))
    for own, other in zip(ours, theirs, strict=True):
        assert_allclose(own, other, rtol=1e-4, atol=1e-5)


def test_refinement_finds_the_foot_of_the_perpendicular():
    diagonal = linear([1.0, 1.0], [0.0, 0.0])
    assert_allclose(refine(diagonal, single([0.1]), single([0.0, 1.0]), 2), [0.5], atol=1e-3)


def test_small_systems_are_solved_as_lapack_solves_them():
    rng = np.random.default_rng(0)
    roots, right = rng.standard_normal((7, 9, 5)), rng.standard_normal((7, 5, 2))
    solved = solve_definite(single(roots.mT @ roots), single(right))
    assert_allclose(solved, np.linalg.solve(roots.mT @ roots, right), atol=1e-3)


def test_soap_is_adam_where_the_gradients_need_no_rotation():
    """Diagonal gradients, of sizes that keep their order, have the axes for their eigenbases."""
    sizes = np.random.default_rng(0).uniform(1, 2, (45, 3)) * [0.01, -0.1, 1]

    def steps(optimiser):
        def update(state, diagonal):
            return optimiser.update([jnp.diag(diagonal)], state)[::-1]

        return jax.lax.scan(update, optimiser.init([jnp.zeros((3, 3))]), single(sizes))[1]

    assert_allclose(
        steps(soap),
        steps(optax.chain(optax.clip_by_global_norm(1), optax.scale_by_adam(0.95, 0.99, 1e-12))),
        atol=1e-4,
    )


def squared_miss(network, batch):
    return jnp.mean((network(batch[0]) - batch[1]) ** 2)


def test_soap_finds_the_least_squares_solution_of_a_problem_that_stalls_adam():
    rng = np.random.default_rng(0)
    x = (
        rng.standard_normal((64, 6))
        * np.geomspace(1, 0.01, 6)
        @ np.linalg.qr(rng.random((6, 6)))[0]
    )
    y = x @ rng.standard_normal((6, 3)) + rng.normal(0, 0.001, (64, 3))
    truth, misses = np.linalg.lstsq(np.c_[x, np.ones(64)], y)[0], []
    for optimiser in ("soap", "adam"):
        stage = Stage("test", nothing, (Term(squared_miss),), 1000, 0.05, optimiser)
        (network,) = train([linear(*np.zeros((7, 3)))], stage, [(x, y)], rng, Monitor())
        misses.append(np.abs(network.layers[0] - truth).max())
    assert misses[0] < 1e-3 and misses[1] > 0.1


def test_each_step_and_member_has_a_stream_of_its_own():
    effort, again = (choose_effort("quick", (100, 2), 0, Monitor()) for _ in range(2))
    streams = effort.stream("a"), effort.stream("b"), effort.member(0).stream("a")
    draws = [stream.random() for stream in streams]
    assert len(set(draws)) == 3 and again.stream("b").random() == draws[1]
