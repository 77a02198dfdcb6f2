"""Learn the encoder, the latent flow and the decoder."""

from collections.abc import Sequence

import numpy as np

from chyll.core.batching import in_batches
from chyll.core.geometry import Guard, find_levels
from chyll.core.maps import Network, new_network, single
from chyll.core.training.batches import to_table
from chyll.core.training.effort import hidden_size
from chyll.core.training.loop import compile_ahead, train
from chyll.data.samples import Samples
from chyll.data.spread import spread_out
from chyll.latent.latent import Embedding, Latent
from chyll.latent.polish import polished
from chyll.latent.recipe import Recipe

_EXAMPLES = 20_000
_ANCHORS = 1100
_JUMP_ANCHORS = 400
_REFINEMENTS = 2


def learn_latents(
    subsets: Sequence[Samples], guards: tuple[Guard, ...], recipe: Recipe
) -> list[Latent]:
    """One for each of the `subsets` of the samples. Any `guards` help to decode."""
    stream, monitor = recipe.effort.stream, recipe.effort.monitor
    rng = stream("embedding")
    starts = [_untrained(recipe, samples.u.shape[1], rng) for samples in subsets]
    embeddings, decoders = map(list, zip(*starts, strict=True))
    tables = [to_table(samples, rng) for samples in subsets]
    for stage in recipe.latent_stages(subsets[0]):
        monitor.progress.begin(stage.name, stage.updates)
        embeddings = train(embeddings, stage, tables, stream(stage.name), monitor)
    monitor.progress.begin("long rollouts")
    stride, rng = recipe.stride(subsets[0]), stream("latent polish")
    embeddings = [
        polished(embedding, table, stride, recipe.polishes, rng, monitor.stop)
        for embedding, table in zip(embeddings, tables, strict=True)
    ]

    stage = recipe.decoder_stage()
    monitor.progress.begin(stage.name, stage.updates)
    states = [table.x[table.smooth_rows[:_EXAMPLES]] for table in tables]
    examples = list(map(_examples, embeddings, states))
    decoders = train(decoders, stage, examples, stream(stage.name), monitor)
    latents = []
    for own, decoder, x, samples in zip(embeddings, decoders, states, subsets, strict=True):
        codes, anchors = map(single, _examples(own, _anchors(x, samples, stream("anchors"))))
        rest = _REFINEMENTS, guards, find_levels(samples), single(samples.usual_step)
        latents.append(Latent(own.encoder, own.field, decoder, anchors, codes, *rest))
    return latents


def _anchors(x: np.ndarray, samples: Samples, rng: np.random.Generator) -> np.ndarray:
    anchors = spread_out(x, _ANCHORS)
    if not len(samples.events):
        return anchors
    ends = samples.x[rng.permutation(samples.events)[: _EXAMPLES // 2].ravel()]
    return np.concatenate([anchors, spread_out(ends, _JUMP_ANCHORS)])


def compile_latent(samples: Samples, recipe: Recipe) -> None:
    """Takes as long as much of the training, and can be done before the data for it exist."""
    rng, monitor = np.random.default_rng(0), recipe.effort.monitor
    embedding, decoder = _untrained(recipe, samples.u.shape[1], rng)
    table = to_table(samples, rng, pool=64)
    for stage in recipe.latent_stages(samples):
        compile_ahead(embedding, stage, table, monitor)
    compile_ahead(decoder, recipe.decoder_stage(), _examples(embedding, samples.x[:1024]), monitor)


def _untrained(recipe: Recipe, inputs: int, rng: np.random.Generator) -> tuple[Embedding, Network]:
    n, m, hidden = recipe.size, recipe.code_size, hidden_size(recipe.size)
    embedding = Embedding(
        encoder=new_network(rng, (n, hidden, hidden, hidden, m), last_gain=0.5),
        field=new_network(rng, (m + inputs, hidden, hidden, m), last_gain=0.05),
    )
    return embedding, new_network(rng, (m, hidden, hidden, n))


def _examples(embedding: Embedding, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return in_batches(Network.__call__, embedding.encoder, x, sizes=(1024,)), x
