from dataclasses import replace
from threading import Event

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from parts import edge

from chyll.core.maps import Network, new_network, single
from chyll.core.training.batches import Window, to_table
from chyll.data.marked import mark
from chyll.data.samples import to_samples
from chyll.data.scaling import Scaling
from chyll.data.trajectory import Trajectory
from chyll.latent.latent import Embedding, Latent
from chyll.latent.losses import Batch, coded, rollout_loss
from chyll.latent.polish import polished

TURN = np.array([[0, 1], [-1, 0]])


def decoded(encoder, anchors, end, code):
    """On a line from 0 to a guard at its `end`, with a decoder that is no help."""
    anchors, guard = single(anchors)[:, None], edge([1, -end], [[0], [-end]]).guard
    lost = Network((single(np.r_[np.zeros((len(code), 1)), [[50]]]),))

    class Encoder(Network):
        def __call__(self, x):
            return encoder(x)

    latent = Latent(Encoder(()), lost, lost, anchors, encoder(anchors), 4, (guard,), (), single(1))
    return float(jax.jit(lambda z: latent.decode(z))(single(code))[0])


def circle(turns):
    return jnp.concatenate([jnp.cos(2 * np.pi * turns), jnp.sin(2 * np.pi * turns)], axis=-1)


def test_a_code_short_of_a_jump_is_not_decoded_as_lying_before_the_landing():
    """The gluing leaves a gap, and the code lies on the side of it where jumps land."""

    def encoder(x):
        return jnp.concatenate([circle(x), 0.002 * x], axis=-1)

    code = encoder(single([-0.003]))
    assert decoded(encoder, np.linspace(0, 1, 30), 1, code) == pytest.approx(0.997, abs=1e-4)


def test_a_phase_that_the_encoder_squeezes_does_not_hide_the_other_side_of_its_jump():
    def encoder(x):
        return circle(0.95 * jnp.minimum(x, 1) + 0.025 * jnp.maximum(x - 1, 0))

    anchors = np.r_[0.06:3:0.05, 3]
    assert decoded(encoder, anchors, 3, encoder(single([0.02]))) == pytest.approx(0.02, abs=1e-4)


def test_the_polish_puts_right_a_field_that_turns_too_fast():
    rng, t = np.random.default_rng(0), np.arange(200) * 0.1
    circles = rng.uniform(0.5, 1, (30, 1)) * np.exp(1j * (t + rng.uniform(0, 7, (30, 1))))
    runs = [Trajectory(t, np.c_[own.real, own.imag]) for own in circles]
    plain = Scaling(np.zeros(2), np.ones(2), 1.0, np.zeros(0), np.ones(0))
    table = to_table(to_samples(mark(runs), plain), rng)
    field, x = new_network(rng, (2, 24, 24, 2)), single(table.x)
    active = np.c_[jax.nn.silu(Network(field.layers[:-1])(x)), np.ones(len(x))]
    last = np.linalg.lstsq(active, 1.02 * x @ TURN, rcond=1e-4)[0]
    hasty = Embedding(
        Network((single(np.eye(3, 2)),)), replace(field, layers=(*field.layers[:-1], single(last)))
    )

    def haste(embedding):
        return np.sum(embedding.field(x) * (x @ TURN)) / np.sum(x**2) - 1

    assert haste(hasty) == pytest.approx(0.02, abs=1e-3)
    stop = Event()
    assert abs(haste(polished(hasty, table, 2, 2, rng, stop))) < 2e-4
    stop.set()
    assert haste(polished(hasty, table, 2, 2, rng, stop)) == haste(hasty)


@pytest.mark.parametrize(("speed", "counted"), [(0.1, 6), (0.3, 4), (50, 1)])
def test_a_rollout_counts_up_to_the_step_where_it_gets_lost(speed, counted):
    """The state rests, and the field carries its code away at that speed."""
    embedding = Embedding(Network((single([[1], [0]]),)), Network((single([[0], [speed]]),)))
    rest = Window(*map(single, (np.zeros((7, 1, 1)), np.ones((6, 1, 1)), np.zeros((6, 1, 0)))))
    batch = Batch((rest,), single(np.zeros((2, 1, 1))), single(np.zeros((1, 1))))
    steps = np.arange(1, counted + 1)
    expected = np.linalg.norm(steps / 6 * speed * steps)
    assert rollout_loss(embedding, coded(embedding, batch)) == pytest.approx(expected, rel=1e-4)
