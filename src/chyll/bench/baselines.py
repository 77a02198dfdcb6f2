"""The paper's rivals in control: a Neural ODE and a deep Koopman model, both in continuous time."""

from dataclasses import dataclass

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Float

from chyll.control.plant import Plant, new_plant
from chyll.data.marked import mark
from chyll.data.samples import measure_scaling, to_samples
from chyll.data.trajectory import Dataset
from chyll.model.maps import Network, joined, new_network, rk4
from chyll.training.batches import Table, Window, to_table, window
from chyll.training.loop import Stage, Term, train


class NeuralODE(eqx.Module):
    """x' = f(x, u)"""

    field: Network

    def lift(self, x: Float[Array, "*batch n"]) -> Float[Array, "*batch n"]:
        return x

    def advance(self, x: Array, dt: Array, u: Array) -> Array:
        return rk4(lambda x: self.field(joined(x, u)), x, dt)


class Koopman(eqx.Module):
    """z' = A z + B u + c for z = (x, features(x)). If `bilinear`, B is affine in z."""

    features: Network
    field: Network
    bilinear: bool = eqx.field(static=True)

    def lift(self, x: Float[Array, "*batch n"]) -> Float[Array, "*batch z"]:
        return joined(x, self.features(x))

    def advance(self, z: Array, dt: Array, u: Array) -> Array:
        def velocity(z: Array) -> Array:
            products = (z[..., None] * u[..., None, :]).reshape(*z.shape[:-1], -1)
            return self.field(joined(joined(z, u), products) if self.bilinear else joined(z, u))

        return rk4(velocity, z, dt)


@dataclass(frozen=True)
class Settings:
    """Without `features` a Neural ODE, and with them a Koopman model.

    It trains on `batch` windows of `steps` samples, on the squared error or on the distance.
    """

    hidden: tuple[int, ...]
    steps: int
    updates: int
    batch: int = 64
    rate: float = 3e-3
    squared: bool = True
    features: int = 0
    bilinear: bool = False

    def sample(self, table: Table, rng: np.random.Generator) -> Window:
        rows = rng.choice(table.smooth_rows, self.batch)
        return window(table, rows, table.unbroken_ahead, self.steps)

    def loss(self, model: NeuralODE | Koopman, batch: Window) -> Float[Array, ""]:
        """The error of a rollout in the states, and a tenth of that in any features."""
        z, size = model.lift(batch.x), batch.x.shape[-1]

        def step(z: Array, drive: tuple[Array, Array]) -> tuple[Array, Array]:
            z = model.advance(z, *drive)
            return z, z

        squares = (jax.lax.scan(step, z[0], (batch.dt, batch.u))[1] - z[1:]) ** 2
        errors = squares[..., :size].sum(axis=-1) + 0.1 * squares[..., size:].sum(axis=-1)
        errors = errors if self.squared else jnp.sqrt(errors + 1e-6)
        return jnp.mean(errors * jnp.sign(batch.dt[..., 0]))


def fit_baseline(data: Dataset, settings: Settings, dt: float, seed: int) -> Plant:
    """On the same standardised data, with the same optimiser and loop, as chyll itself."""
    rng = np.random.default_rng(seed)
    marked = mark(data.runs)
    scaling = measure_scaling(marked)
    samples = to_samples(marked, scaling)
    n, m = samples.x.shape[1], samples.u.shape[1]
    model: NeuralODE | Koopman
    if settings.features:
        size = n + settings.features
        field = new_network(rng, (size + m + size * m * settings.bilinear, size), last_gain=0.05)
        features = new_network(rng, (n, *settings.hidden, settings.features), last_gain=0.3)
        model = Koopman(features, field, settings.bilinear)
    else:
        model = NeuralODE(new_network(rng, (n + m, *settings.hidden, n), last_gain=0.05))
    stage = Stage(
        "baseline", settings.sample, (Term(settings.loss),), settings.updates, settings.rate
    )
    model = train(model, stage, to_table(samples, rng), rng, lambda _: None)
    return new_plant(
        model, scaling, dt, samples.usual_step, encoder=Partial(type(model).lift, model)
    )
