"""How well a model's latent space closes the jumps, keeps states apart and holds its flow."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from chyll.analysis.encoding import Encoded, encode_runs, latent_paths
from chyll.core.batching import in_batches
from chyll.core.maps import Network
from chyll.latent.latent import Latent
from chyll.model.model import Model, parts_of
from chyll.wording import counted

_PROBES = 1024  # states at which the Jacobian is taken
_ROLLOUTS = 16
_LONGEST_ROLLOUT = 500  # samples
_TIMES = 64
_AT_REST = 1e-3  # a step under this share of the RMS step


@dataclass(frozen=True)
class Gluing:
    """Lengths are latent ones, in which a well-kept distance of one deviation measures 1.

    `step` is the median length of an ordinary step. For each jump, `gaps` is the distance between
    the codes of its ends, and `relative_gaps` is that in ordinary steps for each step that the
    jump takes: about 1 if it is glued. `unglued_gaps` is the same ratio among the states.

    For each of a sample of states, `singular_values` holds those of the encoder's Jacobian, largest
    first. At each of the `times`, in seconds, `drift` and `worst_drift` are the median and the
    largest distance of latent rollouts from the manifold, |E(D(z)) - z|.
    """

    step: float
    gaps: list[float]
    relative_gaps: list[float]
    unglued_gaps: list[float]
    singular_values: list[list[float]]
    times: list[float]
    drift: list[float]
    worst_drift: list[float]

    def __str__(self) -> str:
        values = np.array(self.singular_values)
        condition = values[:, 0] / np.maximum(values[:, -1], 1e-12)
        return "\n".join(
            [
                f"An ordinary latent step is {self.step:.2g} long.",
                self._gap_line(),
                f"Encoder: singular values from {values.min():.2g} to {values.max():.2g}; "
                f"condition number {_spread(condition)}.",
                f"Distance of a rollout from the manifold after {self.times[-1]:.3g} s: "
                f"median {self.drift[-1]:.2g}, worst {self.worst_drift[-1]:.2g}.",
            ]
        )

    def _gap_line(self) -> str:
        if not self.gaps:
            return "No jumps were found, so there is no gap to measure."
        return (
            f"Gap across {counted(len(self.gaps), 'jump')}, in ordinary steps: "
            f"{_spread(self.relative_gaps)} (before gluing, {np.median(self.unglued_gaps):.3g})."
        )


def _spread(values: Any) -> str:
    return f"median {np.median(values):.3g}, worst {np.max(values):.3g}"


def gluing(model: Model, data: Any, *, t: Any = None, u: Any = None) -> Gluing:
    """Measure the latent space on `data`. Arrays need their times, `t`, and any inputs, `u`."""
    return measure_gluing(model, encode_runs(model, data, t, u))


def measure_gluing(model: Model, runs: list[Encoded]) -> Gluing:
    step, gaps, relative = _gaps(runs, [run.codes for run in runs])
    times, distances = _drift(model, runs)
    return Gluing(
        step=step,
        gaps=gaps.tolist(),
        relative_gaps=relative.tolist(),
        unglued_gaps=_gaps(runs, [run.states for run in runs])[2].tolist(),
        singular_values=_singular_values(model, runs).tolist(),
        times=times.tolist(),
        drift=np.median(distances, axis=0).tolist(),
        worst_drift=distances.max(axis=0).tolist(),
    )


def _gaps(runs: list[Encoded], paths: list[np.ndarray]) -> tuple[float, np.ndarray, np.ndarray]:
    """The ordinary step along the `paths`, and each jump's length, plain and relative to it."""
    pairs = list(zip(runs, paths, strict=True))
    steps = np.concatenate([np.diff(path, axis=0)[run.smooth] for run, path in pairs])
    leaps = np.concatenate([np.diff(path[run.jumps], axis=1)[:, 0] for run, path in pairs])
    taken = np.concatenate([np.diff(run.jumps)[:, 0] for run in runs])
    step, gaps = _usual(np.linalg.norm(steps, axis=1)), np.linalg.norm(leaps, axis=1)
    return step, gaps, gaps / taken / (step or 1)


def _usual(lengths: np.ndarray) -> float:
    """The median while moving: a recording may be at rest for most of its time."""
    if not lengths.any():
        return 0.0
    return float(np.median(lengths[lengths > _AT_REST * np.sqrt(np.mean(lengths**2))]))


def _jacobian(encoder: Network, x: Float[Array, " n"]) -> Float[Array, "m n"]:
    return jax.jacfwd(encoder)(x)


def _singular_values(model: Model, runs: list[Encoded]) -> np.ndarray:
    states = np.concatenate([run.states for run in runs])
    probes = states[np.random.default_rng(0).permutation(len(states))[:_PROBES]]
    slopes = in_batches(_jacobian, parts_of(model).latent.encoder, probes)
    return np.linalg.svd(slopes, compute_uv=False)


def _drift(model: Model, runs: list[Encoded]) -> tuple[np.ndarray, np.ndarray]:
    """Some times, and the distance (rollouts, times) of rollouts from the manifold at them."""
    step = parts_of(model).settings["sample_step"]
    usual = np.median([run.t[-1] - run.t[0] for run in runs])
    lasting = [run for run in runs if run.t[-1] - run.t[0] >= usual]
    times = step * np.arange(np.clip(np.round(usual / step), 1, _LONGEST_ROLLOUT) + 1)
    path = _rollouts(model, lasting[:: -(-len(lasting) // _ROLLOUTS)], times)
    shown = np.unique(np.linspace(0, len(times) - 1, _TIMES).round().astype(int))
    z = path[:, shown].reshape(-1, path.shape[2])
    latent = parts_of(model).latent
    nearest = in_batches(Latent.init, latent, in_batches(Latent.decode, latent, z))
    # Far enough out, the decoder overflows. The code's own length is then its distance.
    misses = np.where(np.isfinite(nearest), nearest, 0) - z
    return times[shown], np.linalg.norm(misses, axis=1).reshape(len(path), -1)


def _rollouts(model: Model, runs: list[Encoded], times: np.ndarray) -> np.ndarray:
    """The latent flow (runs, times, m) from each run's first code, under its recorded inputs."""
    middles = (times[1:] + times[:-1]) / 2
    held = [run.u[np.searchsorted(run.t[1:-1] - run.t[0], middles)] for run in runs]
    return latent_paths(model, runs, times, np.array(held))
