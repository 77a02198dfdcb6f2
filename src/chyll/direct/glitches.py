"""More examples of glitches than were recorded, since a network learns a few by heart."""

import numpy as np

from chyll.data.past import Past

_MOST = 0.1  # of the sound pasts, and no larger a share than has a glitch already
_SOUND = 0.999  # a quantile of their largest steps


def with_more_glitches(
    past: Past, glitchy: np.ndarray, rng: np.random.Generator
) -> tuple[Past, np.ndarray]:
    """Some sound pasts take over the faulty columns of a `glitchy` one, and are then glitchy too.

    A column is faulty if it takes a larger step than in the sound pasts. The others must show
    where the run really is, so a past that is faulty in all gives none.
    """
    if glitchy.all():
        return past, glitchy
    steps = np.abs(np.diff(past.x, axis=1)).max(axis=1, initial=0)
    faulty = glitchy[:, None] & (steps > np.quantile(steps[~glitchy], _SOUND, axis=0))
    if not len(givers := np.flatnonzero(faulty.any(axis=1) & ~faulty.all(axis=1))):
        return past, glitchy
    takers = ~glitchy & (rng.random(len(glitchy)) < min(glitchy.mean(), _MOST))
    givers, x = rng.choice(givers, takers.sum()), past.x.copy()
    x[takers] = np.where(faulty[givers, None], x[givers], x[takers])
    return past._replace(x=x), glitchy | takers
