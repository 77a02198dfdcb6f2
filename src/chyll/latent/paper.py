"""The paper's own recipe: Algorithm 1, with the sizes and the schedule of Appendix B."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from chyll.core.maps import Network, new_network, single
from chyll.core.training.batches import Table, rollouts, to_table
from chyll.core.training.effort import Effort
from chyll.core.training.loop import Stage, Term, train
from chyll.data.samples import Samples
from chyll.latent import paper_losses as losses
from chyll.latent.latent import Embedding, Latent

# Each horizon in steps, and its updates as a multiple of those of the first.
CURRICULUM = ((10, 1), (20, 1), (40, 1), (80, 1), (150, 1), (200, 2))
PUBLISHED_UPDATES, PUBLISHED_BATCH = 2000, 4096

_DECODER_NOISE = 0.01
_DECODER_BATCH = 128
_REFINEMENTS = 5


@dataclass(frozen=True)
class PaperRecipe:
    """Each horizon up to `longest` gets `updates` updates on `batch` rollouts.

    The conformal loss sees one in `thinning` of their states. The paper states no other value
    here. `latent_size` and `without`, the name of a loss, are for its ablations.
    """

    updates: int
    batch: int
    decoder_updates: int
    thinning: int = 8
    longest: int = 200
    gluing: float = 0.1
    conformal: float = 0.1
    collapse: float = 1.0
    least_variance: float = 0.05
    rate: float = 3e-3
    latent_size: int | None = None
    without: str | None = None

    def latent_stages(self, samples: Samples) -> list[Stage]:
        named = {
            "dynamics": Term(losses.dynamics_loss),
            "gluing": Term(losses.gluing_loss, self.gluing),
            "conformal": Term(losses.conformal_loss, self.conformal),
            "collapse": Term(losses.CollapseLoss(self.least_variance), self.collapse),
        }
        terms = tuple(term for name, term in named.items() if name != self.without)
        stages = []
        for steps, times in CURRICULUM:
            drawn = rollouts(samples, self.batch, min(steps, self.longest))
            sampler = partial(losses.sample_glued, drawn, samples.jump, self.thinning)
            stages.append(
                Stage("latent flow", sampler, terms, times * self.updates, self.rate, "adam")
            )
        return stages

    def decoder_stage(self) -> Stage:
        terms = (Term(losses.reconstruction_loss),)
        return Stage("decoder", _noisy_states, terms, self.decoder_updates, 2e-3, "adam")


PAPER_EFFORTS = {
    "quick": PaperRecipe(50, 16, 400),
    "default": PaperRecipe(300, 16, 1500),
    "thorough": PaperRecipe(PUBLISHED_UPDATES, 64, 10_000),
    "published": PaperRecipe(PUBLISHED_UPDATES, PUBLISHED_BATCH, 50_000, thinning=1),
}


def _noisy_states(table: Table, rng: np.random.Generator) -> np.ndarray:
    x = table.x[rng.integers(len(table.x), size=_DECODER_BATCH)]
    return x + rng.normal(0, _DECODER_NOISE, x.shape)


def learn_as_published(
    samples: Samples, recipe: PaperRecipe, count: int, effort: Effort
) -> list[Latent]:
    """So many members, which differ in their first weights and their batches."""
    rng, monitor = effort.stream("paper"), effort.monitor
    n, inputs = samples.x.shape[1], samples.u.shape[1]
    m = recipe.latent_size or 2 * n

    def untrained() -> losses.Conformal:
        encoder = new_network(rng, (n, 64, 64, 64, m), last_gain=0.5, relu=True)
        field = new_network(rng, (m + inputs, 64, 64, m), last_gain=0.05, relu=True)
        return losses.Conformal(Embedding(encoder, field), Network((single([[1]]),)))

    parts, tables = [untrained() for _ in range(count)], [to_table(samples, rng)] * count
    stages = recipe.latent_stages(samples)
    monitor.progress.begin("latent flow", sum(stage.updates for stage in stages))
    for stage in stages:
        parts = train(parts, stage, tables, rng, monitor)

    stage, sizes = recipe.decoder_stage(), (m, *[128] * 8, n)
    monitor.progress.begin(stage.name, stage.updates)
    coders = [(p.embedding.encoder, new_network(rng, sizes, 0.1, relu=True)) for p in parts]
    coders = train(coders, stage, tables, rng, monitor)
    no_anchors = single(np.zeros((0, n))), single(np.zeros((0, m)))
    step = single(samples.usual_step)
    return [
        Latent(encoder, part.embedding.field, decoder, *no_anchors, _REFINEMENTS, (), (), step)
        for part, (encoder, decoder) in zip(parts, coders, strict=True)
    ]
