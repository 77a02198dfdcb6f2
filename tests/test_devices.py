"""Members of an ensemble, on one device and spread over several."""

import json
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose

from chyll.core.maps import Network, single
from chyll.core.training import loop
from chyll.core.training.effort import choose_effort
from chyll.core.training.loop import Stage, Term, train
from chyll.core.training.monitor import Monitor
from chyll.latent.recipe import Recipe

SLOPES = [1.0, -2.0, 3.0]


def points_on_line(slope, rng):
    x = rng.standard_normal((8, 1))
    return x, slope * x


def squared_miss(network, batch):
    return jnp.mean((network(batch[0]) - batch[1]) ** 2)


def learned_slopes():
    stage = Stage("lines", points_on_line, (Term(squared_miss),), 200, 0.2)
    parts = [Network((single([[0], [0]]),))] * len(SLOPES)
    parts = train(parts, stage, SLOPES, np.random.default_rng(0), Monitor())
    return [float(part.layers[0][0, 0]) for part in parts]


def test_members_learn_the_same_on_one_device_and_spread_over_two():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, __file__]
    printed = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    slopes, places = json.loads(printed.stdout)
    assert places == [0] * 8 + [1] * 4  # four calls for each of three members
    assert_allclose(slopes, SLOPES, atol=1e-2)
    assert_allclose(slopes, learned_slopes(), atol=1e-4)


def test_an_accelerator_gets_larger_batches(monkeypatch):
    counts = []
    for backend in ("cpu", "gpu"):
        monkeypatch.setattr(jax, "default_backend", lambda backend=backend: backend)
        effort = choose_effort("default", (10_000, 2), 0, Monitor())
        counts.append(Recipe(effort, 2).decoder_stage().sampler.args[0])
    assert counts[1] == 8 * counts[0]


def test_products_are_not_left_to_an_accelerators_reduced_precision():
    network = Network((single(np.ones((3, 4))), single(np.ones((5, 1)))))
    equations = jax.make_jaxpr(jax.grad(lambda x: network(x).sum()))(jnp.ones(2)).eqns
    precisions = {e.params["precision"] for e in equations if e.primitive.name == "dot_general"}
    assert precisions == {(jax.lax.Precision.HIGHEST,) * 2}


if __name__ == "__main__":
    places, run = [], loop._run

    def watched(*arguments):
        result = run(*arguments)
        places.append(result[1].device.id)
        return result

    loop._run = watched
    print(json.dumps([learned_slopes(), sorted(places)]))
