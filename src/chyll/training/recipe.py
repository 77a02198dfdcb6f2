"""What is trained, for how long and on what: the recipe, sized to the data and the effort."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from chyll.data.samples import Samples
from chyll.errors import InputError
from chyll.training import gluing
from chyll.training.batches import MOST_STRIDE, POOL, SmoothWindows
from chyll.training.devices import batch_factor
from chyll.training.flow import FlowLoss
from chyll.training.loop import Stage, Term
from chyll.training.paper import PAPER_EFFORTS

EFFORTS = {"quick": 0.2, "default": 1.0, "thorough": 5.0}

_FLOW_ROUNDS = (500, 1000, 3500)  # updates; after each round the jumps are flagged afresh
_LATENT_STEP = 0.22  # in standard time
_LOSSES: dict[str | None, Any] = {
    "gluing": gluing.gluing_loss,
    "stretch": gluing.stretch_loss,
    "collapse": gluing.collapse_loss,
}


@dataclass(frozen=True)
class Recipe:
    """`budget` multiplies the updates and `batch` their batches. `size` counts the states.

    With `polish`, a chart of noisy data ends with a fit of all its affine parts together.

    The other fields are for ablations. `without` names a loss, "rollouts", "imitation" or
    "local jumps".
    """

    budget: float
    size: int
    history: int = 1
    batch: int = 1
    polish: bool = False
    latent_size: int | None = None
    without: str | None = None
    optimiser: str = "soap"

    @property
    def code_size(self) -> int:
        """Whitney's 2n with room to spare, which lets the embedding stay nearly isometric."""
        return self.latent_size or 2 * self.size + 4

    @property
    def hidden(self) -> int:
        return max(64, 2 * self.size)

    @property
    def pool(self) -> int:
        """Weighing rows takes time, and few updates would never draw most of them."""
        return round(POOL * np.clip(self.budget * self.batch, 0.25, 4))

    def flow_stages(self, samples: Samples, parts: int = 1) -> list[Stage]:
        """Single steps are the cheapest. Under noise it takes long windows to see the slope."""
        sampler = SmoothWindows(count=192 * self.batch // parts, steps=1)
        if samples.is_noisy:
            step = np.median(np.linalg.norm(np.diff(samples.x, axis=0), axis=1)) + 1e-9
            stride = np.clip(round(20 * np.linalg.norm(samples.noise) / step), 1, MOST_STRIDE)
            sampler = SmoothWindows(40 * self.batch, 6, samples.steady_steps(int(stride)))
        terms = (Term(FlowLoss(parts)),)
        cost = 2 * parts if samples.is_noisy else 1.25  # clean data pay with a smaller batch
        return [self._stage("flow", sampler, terms, n / cost, 1e-2) for n in _FLOW_ROUNDS]

    def latent_stages(self, samples: Samples) -> list[Stage]:
        # A glued space seldom has an isometric embedding, so the geometry terms fade.
        # Noise rewards a collapsed latent, and then they must stay.
        geometry = 1e-2 if samples.is_noisy else 1e-4
        pairs = (
            Term(gluing.dynamics_loss),
            Term(gluing.gluing_loss, 3e-4, 0.1, ramp=0.4),
            Term(gluing.stretch_loss, 1.0, 10 * geometry),
            Term(gluing.collapse_loss, 20.0, 200 * geometry),
        )
        windows = (
            Term(gluing.rollout_loss, 0.02),
            Term(gluing.stretch_loss, geometry),
            Term(gluing.collapse_loss, 20 * geometry),
        )
        stride = samples.steady_steps(int(min(_LATENT_STEP / samples.usual_step, MOST_STRIDE)))
        pair_sampler = gluing.PairSampler(128 * self.batch, 48 * self.batch)
        sampler = gluing.WindowSampler(48 * self.batch, 6, stride, self.code_size)
        stages = [
            self._stage("gluing", pair_sampler, pairs, 3000, 1e-2),
            self._stage("latent flow", sampler, windows, 1800, 3e-3),
        ]
        stages = [replace(stage, shared=gluing.coded) for stage in stages]
        return stages[:1] if self.without == "rollouts" else stages

    def decoder_stage(self) -> Stage:
        terms = (Term(gluing.decoding_loss),)
        sampler = partial(gluing.sample_examples, 192 * self.batch)
        return self._stage("decoder", sampler, terms, 800, 1e-2)

    @property
    def direct_updates(self) -> int:
        """With fewer, the far end of the path stays where it began."""
        return max(self._updates(2000), 500)

    def _stage(
        self, name: str, sampler: Any, terms: tuple[Term, ...], updates: float, rate: float
    ) -> Stage:
        kept = tuple(term for term in terms if term.loss is not _LOSSES.get(self.without))
        return Stage(name, sampler, kept, self._updates(updates), rate, self.optimiser)

    def _updates(self, count: float) -> int:
        return round(count * self.budget)


def check_effort(effort: Any, recipe: Any = "default") -> None:
    known = {"default": list(EFFORTS), "paper": list(PAPER_EFFORTS)}
    if not isinstance(recipe, str) or recipe not in known:
        raise InputError(f"There is no recipe {recipe!r}. Choose from {', '.join(known)}.")
    if not isinstance(effort, str) or effort not in known[recipe]:
        raise InputError(
            f"The {recipe} recipe has no effort {effort!r}. Choose from {', '.join(known[recipe])}."
        )


def choose_recipe(effort: str, rows: int, size: int, history: int = 1) -> Recipe:
    """A few hundred rows need fewer updates, and wide states get fewer since each costs more."""
    amount = float(np.clip(np.sqrt(rows / 2000), 0.3, 1))
    budget = EFFORTS[effort] * amount * min(1, np.sqrt(3 / size))
    return Recipe(budget, size, history, batch_factor(), polish=effort != "quick")
