"""The paper's baselines, fitted to the same standardised data by the same loop as chyll."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from chyll.bench.baselines.event import EventODE, flagged_loss, sample_steps
from chyll.control.plant import Plant, new_plant
from chyll.core.dynamics import Dynamics
from chyll.core.simulator import follow, internal
from chyll.core.training.batches import Window, rollouts, to_table
from chyll.core.training.effort import EFFORTS
from chyll.core.training.loop import Stage, Term, train
from chyll.core.training.monitor import Monitor
from chyll.data.jumps.two_sigma import two_sigma_flags
from chyll.data.marked import mark
from chyll.data.samples import Samples, measure_scaling, to_samples
from chyll.data.scaling import Scaling
from chyll.data.trajectory import Dataset
from chyll.latent.paper import CURRICULUM, PUBLISHED_BATCH, PUBLISHED_UPDATES


@dataclass(frozen=True)
class RolloutLoss:
    """The error in the states, `squared` or not.

    `consistency` weighs that in the codes, and that of decoding a state's own code.
    """

    squared: bool = False
    consistency: float = 0.0

    def __call__(self, model: Any, batch: Window) -> Float[Array, ""]:
        def step(z: Array, drive: tuple[Array, Array]) -> tuple[Array, Array]:
            z = model.step(z, *drive)[0]
            return z, z

        def miss(z: Array) -> Array:
            return jnp.sum((model.output(z) - batch.x[1:]) ** 2, axis=-1)

        path = jax.lax.scan(step, model.start(batch.x), (batch.dt, batch.u))[1]
        errors = miss(path)
        if self.consistency:
            codes = model.init(batch.x[1:])
            errors += self.consistency * (jnp.sum((path - codes) ** 2, axis=-1) + miss(codes))
        errors = errors if self.squared else jnp.sqrt(errors + 1e-6)
        return jnp.mean(errors * jnp.sign(batch.dt[..., 0]))


@dataclass(frozen=True)
class Baseline:
    """`build(rng, states, inputs)` makes Dynamics that take batches too, and `start` a window.

    It is trained through the `curriculum` of (horizon, updates), on `batch` rollouts that are
    compared at every `stride`-th sample. An event model first gets `flagged_updates`.
    """

    build: Callable[[np.random.Generator, int, int], Any]
    curriculum: tuple[tuple[int, int], ...]
    batch: int = 64
    stride: int = 1
    loss: RolloutLoss = RolloutLoss()
    rate: float = 3e-3
    optimiser: str = "soap"
    flagged_updates: int = 0

    def at_effort(self, effort: str) -> "Baseline":
        if effort == "published":
            stages = tuple((steps, times * PUBLISHED_UPDATES) for steps, times in CURRICULUM)
            return replace(self, curriculum=stages, batch=PUBLISHED_BATCH, stride=1)
        share = EFFORTS[effort]
        stages = tuple((steps, round(share * updates)) for steps, updates in self.curriculum)
        return replace(self, curriculum=stages, flagged_updates=round(share * self.flagged_updates))

    def stages(self, samples: Samples) -> list[Stage]:
        stages = []
        if self.flagged_updates:
            terms = (Term(flagged_loss),)
            stages.append(Stage("flagged steps", sample_steps, terms, self.flagged_updates, 1e-2))
        for horizon, updates in self.curriculum:
            sampler, terms = rollouts(samples, self.batch, horizon, self.stride), (Term(self.loss),)
            stages.append(Stage("rollouts", sampler, terms, updates, self.rate, self.optimiser))
        return stages

    def fit(self, data: Dataset, seed: int) -> "Fitted":
        rng = np.random.default_rng(seed)
        marked = mark(data.runs, jumps=two_sigma_flags(data.runs))
        scaling = measure_scaling(marked)
        samples = to_samples(marked, scaling)
        model = self.build(rng, samples.x.shape[1], samples.u.shape[1])
        table = to_table(samples, rng)
        for stage in self.stages(samples):
            (model,) = train([model], stage, [table], rng, Monitor())
        return Fitted(replace(model, largest_step=samples.usual_step), scaling)


@dataclass(frozen=True)
class Fitted:
    model: Dynamics
    scaling: Scaling

    def predict(self, x0: np.ndarray, t: np.ndarray, u: np.ndarray) -> np.ndarray:
        """(N, T, n) from the starts (N, n), times (N, T) and inputs (N, T - 1, m)."""
        later = self.scaling.to_user(self._follow(x0, t, u))
        return np.concatenate([x0[:, None], later], axis=1)

    def capped(self, x0: np.ndarray, t: np.ndarray, u: np.ndarray) -> np.ndarray:
        """For each time (N, T), whether the prediction has met the cap on events by then."""
        if not isinstance(self.model, EventODE):
            return np.zeros(t.shape, bool)
        return np.pad(self._follow(x0, t, u, shown=internal)[..., -1] > 0, ((0, 0), (1, 0)))

    def plant(self, dt: float) -> Plant:
        return new_plant(self.model, self.scaling, dt)

    def _follow(
        self, x0: np.ndarray, t: np.ndarray, u: np.ndarray, shown: Callable | None = None
    ) -> np.ndarray:
        drive = np.diff(t) / self.scaling.time_unit, self.scaling.standard_inputs(u)
        return follow(self.model, self.scaling.to_standard(x0), *drive, shown=shown)
