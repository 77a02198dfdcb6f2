"""The default recipe for a latent space: what is trained, for how long and on what."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any

from chyll.core.training.effort import Effort
from chyll.core.training.loop import Stage, Term
from chyll.data.samples import Samples
from chyll.latent import losses

_LATENT_STEP = 0.22  # in standard time
_SPAN = 48  # the most samples in a rollout
# Each stage's updates and peak rate, then the rollouts in a batch and the steps in each.
_BESIDE = (2800, 8e-3), (1400, 2e-3), 48, 6
_ALONE = (8400, 1e-2), (6500, 1.5e-3), 32, 12
_POLISHES = 3, 9  # rounds: beside other routes, and alone


@dataclass(frozen=True)
class Recipe:
    """`size` counts the states. A latent flow that predicts `alone` is trained for longer.

    The other fields are for ablations.
    `without` names a loss, "rollouts", "imitation" or "local jumps".
    """

    effort: Effort
    size: int
    latent_size: int | None = None
    without: str | None = None
    optimiser: str = "soap"
    alone: bool = False

    @property
    def code_size(self) -> int:
        """Whitney's 2n with room to spare, which lets the embedding stay nearly isometric."""
        return self.latent_size or 2 * self.size + 4

    @property
    def polishes(self) -> int:
        return 0 if self.without == "rollouts" else ceil(_POLISHES[self.alone] * self.effort.budget)

    def stride(self, samples: Samples) -> int:
        """The most samples in one step of a rollout."""
        steps = (_ALONE if self.alone else _BESIDE)[-1]
        return samples.steady_steps(int(min(_LATENT_STEP / samples.usual_step, _SPAN / steps)))

    def latent_stages(self, samples: Samples) -> list[Stage]:
        # A glued space seldom has an isometric embedding, so the geometry terms fade.
        # Noise rewards a collapsed latent, so the more there is, the more of them must stay.
        geometry = 1e-4 * min(1 + samples.settling, 100)
        pairs = (
            Term(losses.dynamics_loss),
            Term(losses.gluing_loss, 3e-4, 0.1, ramp=0.4),
            Term(losses.stretch_loss, 1.0, 10 * geometry),
            Term(losses.collapse_loss, 20.0, 200 * geometry),
        )
        windows = (
            Term(losses.rollout_loss, 0.02),
            Term(losses.stretch_loss, geometry),
            Term(losses.collapse_loss, 20 * geometry),
        )
        pair_sampler = partial(losses.sample_pairs, 128 * self.effort.batch, 48 * self.effort.batch)
        gluing, flowing, count, steps = _ALONE if self.alone else _BESIDE
        shape = count * self.effort.batch, steps, self.stride(samples), self.code_size
        sampler = partial(losses.sample_rollouts, *shape)
        stages = [
            self._stage("gluing", pair_sampler, pairs, *gluing),
            self._stage("latent flow", sampler, windows, *flowing),
        ]
        stages = [replace(stage, shared=losses.coded) for stage in stages]
        return stages[:1] if self.without == "rollouts" else stages

    def decoder_stage(self) -> Stage:
        terms = (Term(losses.decoding_loss),)
        sampler = partial(losses.sample_examples, 192 * self.effort.batch)
        return self._stage("decoder", sampler, terms, 800, 1e-2)

    def _stage(
        self, name: str, sampler: Any, terms: tuple[Term, ...], updates: float, rate: float
    ) -> Stage:
        kept = tuple(term for term in terms if term.loss.__name__ != f"{self.without}_loss")
        return Stage(name, sampler, kept, self.effort.updates(updates), rate, self.optimiser)
