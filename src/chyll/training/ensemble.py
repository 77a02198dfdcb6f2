"""Further members for an ensemble. Each learns the chosen route again, from a part of the data."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from chyll.data.holdout import HORIZON
from chyll.data.samples import Samples
from chyll.model.predictor import Predictor

_SHARE = 0.63  # of the stretches: as many as a bootstrap sample holds
_FEWEST_STRETCHES = 20


def thinned(samples: Samples, rng: np.random.Generator) -> Samples:
    """With whole stretches of steps set aside, as if they were faulty."""
    length = int(np.clip(len(samples.x) // _FEWEST_STRETCHES, 2, HORIZON))
    begins = samples.room()[0] % length == 0
    stretch = np.cumsum(begins) - 1
    stretch[samples.events[:, 1] - 1] = stretch[samples.events[:, 0]]
    kept = (rng.permutation(stretch.max() + 1) <= _SHARE * stretch.max())[stretch]
    if not (samples.smooth & kept).any():
        return samples
    return replace(samples, smooth=samples.smooth & kept, jump=samples.jump & kept)


def ranked(members: Sequence[Predictor], error: Callable[[Predictor], float]) -> list[Predictor]:
    """The best first, since it alone gives the point prediction: a mean would blur the jumps.

    The others keep a latent space only if they predict by it.
    """
    leader, *others = sorted(members, key=error) if len(members) > 1 else members
    if leader.route != "latent":
        others = [other.with_dynamics(embedding=None) for other in others]
    return [leader, *others]
