"""Further members for an ensemble. Each learns the chosen route again, from a part of the data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from chyll.data.holdout import HORIZON
from chyll.data.samples import Samples
from chyll.model.predictor import Predictor
from chyll.training.charting import Charted, charts_like
from chyll.training.choosing import Judge
from chyll.training.directing import fit_direct
from chyll.training.embedding import fit_embeddings
from chyll.training.monitor import Monitor
from chyll.training.recipe import Recipe

_SHARE = 0.63  # of the stretches: as many as a bootstrap sample holds
_FEWEST_STRETCHES = 20


def other_members(
    first: Predictor,
    count: int,
    charted: Charted,
    latent_source: Samples,
    held_out: Samples,
    recipe: Recipe,
    rng: np.random.Generator,
    monitor: Monitor,
) -> list[Predictor]:
    """`latent_source` is what the first one's latent space was learned from."""
    monitor.progress.close()
    monitor.progress.tell(f"Training {count} more for the ensemble, on the {first.route} route.")
    monitor = monitor.aside()
    samples = latent_source if first.route == "latent" else charted.samples
    subsets = [_thinned(samples, rng) for _ in range(count)]
    if first.route == "direct":
        directs = [fit_direct(part, first.observe, recipe, rng, monitor) for part in subsets]
        return [replace(first, direct=direct) for direct in directs]
    if first.route == "latent":
        embeddings = fit_embeddings(subsets, first.embedding.seams, recipe, rng, monitor)
        return [first.with_dynamics(embedding=embedding) for embedding in embeddings]
    charts = charts_like(charted, subsets, held_out, recipe, rng, monitor)
    return [first.with_dynamics(chart=chart) for chart in charts]


def _thinned(samples: Samples, rng: np.random.Generator) -> Samples:
    """With whole stretches of steps set aside, as if they were faulty."""
    length = int(np.clip(len(samples.x) // _FEWEST_STRETCHES, 2, HORIZON))
    begins = samples.room()[0] % length == 0
    stretch = np.cumsum(begins) - 1
    stretch[samples.events[:, 1] - 1] = stretch[samples.events[:, 0]]
    kept = (rng.permutation(stretch.max() + 1) <= _SHARE * stretch.max())[stretch]
    if not (samples.smooth & kept).any():
        return samples
    return replace(samples, smooth=samples.smooth & kept, jump=samples.jump & kept)


def ranked(members: Sequence[Predictor], error: Judge) -> list[Predictor]:
    """The best first, since it alone gives the point prediction: a mean would blur the jumps.

    The others keep a latent space only if they predict by it.
    """
    leader, *others = sorted(members, key=error) if len(members) > 1 else members
    if leader.route != "latent":
        others = [other.with_dynamics(embedding=None) for other in others]
    return [leader, *others]
