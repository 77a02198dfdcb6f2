"""Learn the encoder, the latent flow and the decoder."""

import numpy as np

from chyll.data.samples import Samples
from chyll.model.chart import Seam
from chyll.model.dynamics import Embedding
from chyll.model.latent import Decoder, Latent
from chyll.model.maps import new_network, single
from chyll.training.batches import to_table
from chyll.training.gluing import Examples
from chyll.training.loop import train
from chyll.training.progress import Progress
from chyll.training.recipe import Recipe
from chyll.training.regression import spread_out

_EXAMPLES = 30_000
_ANCHORS = 1100
_SEAM_ANCHORS = 400


def fit_embedding(
    samples: Samples,
    seams: tuple[Seam, ...],
    recipe: Recipe,
    rng: np.random.Generator,
    progress: Progress,
) -> Embedding:
    n, m, hidden = recipe.size, recipe.latent_size, recipe.hidden
    latent = Latent(
        encoder=new_network(rng, (n, hidden, hidden, hidden, m), last_gain=0.5),
        field=new_network(rng, (m, hidden, hidden, m), last_gain=0.05),
    )
    table = to_table(samples, rng)
    for stage in recipe.latent_stages(samples):
        progress.begin(stage.name, stage.updates)
        latent = train(latent, stage, table, rng, progress.advance)

    stage = recipe.decoder_stage()
    progress.begin(stage.name, stage.updates)
    x = samples.x[np.asarray(table.smooth_rows)[:_EXAMPLES]]
    examples = Examples(latent.encoder(single(x)), single(x))
    direct = train(new_network(rng, (m, hidden, hidden, n)), stage, examples, rng, progress.advance)
    anchors = spread_out(x, _ANCHORS)
    if len(samples.events):
        ends = samples.x[rng.permutation(samples.events)[: _EXAMPLES // 2].ravel()]
        anchors = np.concatenate([anchors, spread_out(ends, _SEAM_ANCHORS)])
    return Embedding(
        latent, Decoder(direct, single(anchors), latent.encoder(single(anchors))), seams
    )
