"""Everything that was learned, in standard units, and the two ways to predict with it."""

from dataclasses import dataclass

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float

from chyll.model.batching import in_batches
from chyll.model.chart import Chart, Seam
from chyll.model.latent import Decoder, Latent
from chyll.model.rollout import roll_out


class Embedding(eqx.Module):
    """The latent space with its way in and out. Any `seams` tell the decoder where states end."""

    latent: Latent
    decoder: Decoder
    seams: tuple[Seam, ...]

    def encode(self, x: Float[Array, "batch n"]) -> Float[Array, "batch m"]:
        return self.latent.encoder(x)

    def decode(self, z: Float[Array, "batch m"]) -> Float[Array, "batch n"]:
        return self.decoder(self.latent.encoder, self.seams, z)


encode = eqx.filter_jit(Embedding.encode)
decode = eqx.filter_jit(Embedding.decode)
_snap = eqx.filter_jit(Chart.snap)


@dataclass(frozen=True, eq=False)
class Dynamics:
    """`route` is "chart" or "latent": the one along which `follow` integrates."""

    chart: Chart
    embedding: Embedding | None  # None while it is being learned, and in members that need none
    route: str
    chart_step: float
    latent_step: float

    def follow(self, starts: np.ndarray, intervals: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """The states (N, T, n) after each of the `intervals` (N, T), with their `inputs`."""
        if self.route == "chart" or self.embedding is None:
            return roll_out(Chart.advance, self.chart, starts, intervals, inputs, self.chart_step)
        codes = in_batches(encode, self.embedding, starts)
        latent = self.embedding.latent
        path = roll_out(Latent.advance, latent, codes, intervals, inputs, self.latent_step)
        states = in_batches(decode, self.embedding, path.reshape(-1, codes.shape[1]))
        return in_batches(_snap, self.chart, states).reshape(*intervals.shape, starts.shape[1])
