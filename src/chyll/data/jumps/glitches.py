"""Tell the breaks that a system makes from those that its sensors and clocks make."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from chyll.data.jumps.motion import Break, Motion, spans
from chyll.data.narrow import median

_RETURNS = 0.3  # a glitch leaves less than this share of its excursion behind
_MOST_SKIPPED = 3.5  # samples that a clock may drop unrecorded
_NEIGHBOURING = 2  # steps
_RINGING = 0.15  # of a break's largest step
_STRONG = 3.0  # in tolerances
_FAINT = 0.12  # of the strength of the common breaks
_ALIKE = 0.3
_COMMON = 0.25  # unless this share of all breaks is strong, weak ones are the rule


def lasting(motion: Motion, flags: np.ndarray) -> list[Break]:
    """The flagged stretches that are not undone at once, with close ones of a kind merged."""
    breaks: list[Break] = []
    for start, stop in spans(flags):
        usual, path = _excursion(motion, start, stop)
        item = _trimmed(motion, start, path)
        if motion.switch[start:stop].any():
            breaks.append(item)
        elif _returns(path) or (motion.noisy and _is_skip(motion, item, usual)):
            continue
        elif (undone := _undone(motion, breaks, item)) is not None:
            del breaks[undone]
        elif breaks and _continues(motion, breaks[-1], item):
            earlier = breaks.pop()
            strength = max(earlier.strength, item.strength)
            breaks.append(Break(earlier.start, item.stop, earlier.change + item.change, strength))
        else:
            breaks.append(item)
    return breaks


def credible(
    motions: Sequence[Motion], found: Sequence[list[Break]], known: Sequence[list[Break]] = ()
) -> list[list[Break]]:
    """In noisy data, a break that is weak or near a run's end must resemble a sure one.

    Real noise has heavy tails, and the other half of a glitch may have gone unrecorded.
    Breaks that are `known` already help to set the standard.
    """
    pairs = [(m, item) for m, breaks in zip(motions, found, strict=True) for item in breaks]
    if not pairs or not motions[0].noisy:
        return list(found)
    inner = np.array([min(b.start, len(m.dt) - b.stop) >= m.reach for m, b in pairs])
    strengths = np.array([b.strength for _, b in pairs])
    others = [item.strength for breaks in known for item in breaks]
    standard = np.quantile(np.r_[strengths, others], 1 - _COMMON)
    sure = inner if inner.any() or others else ~inner
    if standard > _STRONG:
        sure = sure & (strengths > max(_STRONG, _FAINT * standard))
    changes = np.array([b.change for _, b in pairs])
    sizes = np.linalg.norm(changes, axis=1, keepdims=True) + 1e-30
    looks = np.hstack([changes / sizes, np.array([m.x[b.start] for m, b in pairs]) / 4])
    kept = iter(sure | (KDTree(looks[sure]).query(looks)[0] < _ALIKE))
    return [[item for item in breaks if next(kept)] for breaks in found]


def glitch_flags(motion: Motion, flags: np.ndarray, jump: np.ndarray) -> np.ndarray:
    """The flagged steps that are no jumps, and whatever lies between two close ones."""
    glitch = flags & ~jump
    for stop, start in spans(glitch).ravel()[1:-1].reshape(-1, 2):
        glitch[stop:start] |= start - stop <= motion.reach
    return glitch & ~jump


def _excursion(motion: Motion, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """The velocity around these steps, and how far each of them has left the path it gives."""
    velocity = motion.velocity
    around = np.concatenate([velocity[max(start - 3, 0) : start], velocity[stop : stop + 3]])
    usual = median(around) if len(around) else motion.usual[start]
    excess = (velocity[start:stop] - usual) * motion.dt[start:stop, None]
    return usual, np.cumsum(excess, axis=0)


def _trimmed(motion: Motion, start: int, path: np.ndarray) -> Break:
    """Without the small steps at its ends, where a real structure rings."""
    steps = np.concatenate([path[:1], path[1:] - path[:-1]])
    sizes = np.linalg.norm(steps, axis=1)
    large = np.flatnonzero(sizes >= _RINGING * sizes.max() * motion.noisy)
    strength = np.abs(path[-1] / (motion.tolerance[start] * motion.dt[start])).max()
    return Break(start + large[0], start + large[-1] + 1, path[-1], strength)


def _returns(path: np.ndarray) -> bool:
    sizes = np.linalg.norm(path, axis=1)
    return bool(sizes[-1] < _RETURNS * sizes.max())


def _is_skip(motion: Motion, item: Break, usual: np.ndarray) -> bool:
    """A dropped or late frame moves the state along its own path."""
    step = usual * motion.dt[item.start]
    samples = np.clip(item.change @ step / (step @ step + 1e-30), -1.0, _MOST_SKIPPED)
    allowed = motion.tolerance[item.start] * motion.dt[item.start]
    return bool((np.abs(item.change - samples * step) < allowed).all())


def _undone(motion: Motion, breaks: list[Break], item: Break) -> int | None:
    """The recent break that `item` takes back, if any, with no more than a jump between them."""
    for back in range(1, min(len(breaks), 2) + 1):
        earlier = breaks[-back]
        if item.start - earlier.stop > motion.reach or motion.switch[earlier.start]:
            return None
        between = sum(other.change for other in breaks[len(breaks) - back + 1 :])
        left = _excursion(motion, earlier.start, item.stop)[1][-1] - between
        halves = [earlier.change, item.change]
        if _returns(np.array([*halves, sum(halves)])) and _returns(np.array([*halves, left / 2])):
            return -back
    return None


def _continues(motion: Motion, earlier: Break, item: Break) -> bool:
    close = motion.noisy and item.start - earlier.stop <= _NEIGHBOURING
    lengths = np.linalg.norm(earlier.change) * np.linalg.norm(item.change)
    return bool(close and earlier.change @ item.change > 0.5 * lengths)
