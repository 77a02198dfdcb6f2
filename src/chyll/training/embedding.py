"""Learn the encoder, the latent flow and the decoder."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import numpy as np

from chyll.data.samples import Samples
from chyll.model.batching import in_batches
from chyll.model.chart import Seam
from chyll.model.dynamics import Embedding
from chyll.model.latent import Decoder, Latent
from chyll.model.maps import Network, new_network, single
from chyll.training.batches import to_table
from chyll.training.gluing import Examples
from chyll.training.loop import compile_ahead, train_members
from chyll.training.monitor import Monitor
from chyll.training.recipe import Recipe
from chyll.training.regression import spread_out

_EXAMPLES = 20_000
_ANCHORS = 1100
_SEAM_ANCHORS = 400

_through = eqx.filter_jit(Network.__call__)


def fit_embeddings(
    subsets: Sequence[Samples],
    seams: tuple[Seam, ...],
    recipe: Recipe,
    rng: np.random.Generator,
    monitor: Monitor,
) -> list[Embedding]:
    """One for each of the `subsets` of the samples."""
    starts = [_untrained(recipe, samples.u.shape[1], rng) for samples in subsets]
    latents, guessers = map(list, zip(*starts, strict=True))
    tables = [to_table(samples, rng, recipe.pool) for samples in subsets]
    for stage in recipe.latent_stages(subsets[0]):
        monitor.progress.begin(stage.name, stage.updates)
        latents = train_members(latents, stage, tables, rng, monitor)

    stage = recipe.decoder_stage()
    monitor.progress.begin(stage.name, stage.updates)
    states = [table.x[table.smooth_rows[:_EXAMPLES]] for table in tables]
    guessers = train_members(guessers, stage, list(map(_examples, latents, states)), rng, monitor)
    embeddings = []
    for latent, guesser, x, samples in zip(latents, guessers, states, subsets, strict=True):
        codes, anchors = map(single, _examples(latent, _anchors(x, samples, rng)))
        embeddings.append(Embedding(latent, Decoder(guesser, anchors, codes), seams))
    return embeddings


def _anchors(x: np.ndarray, samples: Samples, rng: np.random.Generator) -> np.ndarray:
    anchors = spread_out(x, _ANCHORS)
    if not len(samples.events):
        return anchors
    ends = samples.x[rng.permutation(samples.events)[: _EXAMPLES // 2].ravel()]
    return np.concatenate([anchors, spread_out(ends, _SEAM_ANCHORS)])


def compile_embedding(samples: Samples, recipe: Recipe, monitor: Monitor) -> None:
    """Takes as long as much of the training, and can be done before the data for it exist."""
    rng = np.random.default_rng(0)
    latent, direct = _untrained(recipe, samples.u.shape[1], rng)
    table = to_table(samples, rng, pool=64)
    for stage in recipe.latent_stages(samples):
        compile_ahead(latent, stage, table, monitor)
    compile_ahead(direct, recipe.decoder_stage(), _examples(latent, samples.x[:1024]), monitor)


def _untrained(recipe: Recipe, inputs: int, rng: np.random.Generator) -> tuple[Latent, Network]:
    n, m, hidden = recipe.size, recipe.code_size, recipe.hidden
    latent = Latent(
        encoder=new_network(rng, (n, hidden, hidden, hidden, m), last_gain=0.5),
        field=new_network(rng, (m + inputs, hidden, hidden, m), last_gain=0.05),
    )
    return latent, new_network(rng, (m, hidden, hidden, n))


def _examples(latent: Latent, x: np.ndarray) -> Examples:
    parts: Any = in_batches(_through, latent.encoder, x, sizes=(1024,)), x
    return Examples(*parts)
