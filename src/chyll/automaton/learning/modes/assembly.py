"""Turn a sketch, which knows the recorded columns alone, into an Automaton of the full state."""

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.flow import Flow, Terms
from chyll.automaton.learning.modes.excerpt import inner
from chyll.automaton.learning.modes.labelled import Labelled
from chyll.automaton.learning.modes.sketch import Sketch
from chyll.automaton.learning.modes.transitions import DEPARTURES
from chyll.automaton.learning.regression import with_ones
from chyll.automaton.modes import Edge, Mode, Sampling, parallel
from chyll.core.geometry import Guard
from chyll.core.maps import KernelMap, single
from chyll.data.samples import Samples

_INSIDE = 0.98  # the share of a mode's points that a wall must hold
_ROUNDING = 1e-3  # of a step


def assembled(sketch: Sketch, seen: Labelled, samples: Samples) -> Automaton:
    read, size = samples.recorded, samples.x.shape[1]
    width = size + samples.u.shape[1]
    # From a sketch's point and a one to the automaton's. The age is dropped.
    places = np.r_[:read, size:width]
    spread = np.insert(np.eye(width + 1)[:, np.r_[places, width]], -1, 0, axis=1)

    def as_map(weights: np.ndarray) -> KernelMap:
        none = np.zeros((0, width)), np.ones(width), np.zeros((0, weights.shape[1]))
        return KernelMap(*map(single, (spread @ weights, *none)))

    def edge(k: int) -> Edge:
        guard = Guard(as_map(sketch.guards[k, :, None]), single(sketch.reaches[k : k + 1]))
        reset = as_map(np.pad(_catching(sketch, seen, k), ((0, 0), (0, size - read))))
        points = np.resize(sketch.departures[k], (DEPARTURES, len(places)))
        departures, own = points @ spread[:-1, :-2].T, np.full(DEPARTURES, sketch.sources[k])
        slopes = sketch.velocity(with_ones(points), own)[:, list(samples.rated)]
        departures[:, read:size] = (slopes - samples.kinematics[1]) / samples.kinematics[0]
        ends = int(sketch.sources[k]), int(sketch.targets[k])
        kind = bool(sketch.guards[k, -2]), bool(sketch.sampled[k])
        return Edge(*ends, guard, reset, single(departures), *kind)

    flows = _flows(sketch, np.append(places, -1), samples)
    modes = [
        Mode(_name(number, seen, samples), flow, single(spread @ walls))
        for number, (flow, walls) in enumerate(zip(flows, _walls(sketch, seen), strict=True))
    ]
    edges, step = tuple(map(edge, range(len(sketch.guards)))), samples.usual_step / sketch.parts
    return Automaton(tuple(modes), edges, (), single(step), sampling_of(samples))


def _catching(sketch: Sketch, seen: Labelled, k: int) -> np.ndarray:
    """The reset. A start that is past the guard of a mode that sticks there is put back on it."""
    guard, reset = sketch.guards[k], sketch.resets[k].copy()
    ties = seen.ties[sketch.targets[k], : reset.shape[1], :-1]
    for column, tie in enumerate(ties if not (reset.any() or sketch.sampled[k]) else ()):
        if (
            tie.any()
            and guard[column]
            and parallel(np.array([tie, guard[:-2] * guard[column]])).all()
        ):
            reset[:, column] = -guard / guard[column]
    return reset


def _name(mode: int, seen: Labelled, samples: Samples) -> str:
    """The user's, if any. The sides of one of theirs may be several modes here."""
    if samples.labels is None:
        return f"mode{mode + 1}"
    given = samples.labels[seen.data.rows[seen.labels == mode]]
    return samples.mode_names[np.bincount(given).argmax()]


def sampling_of(samples: Samples) -> Sampling:
    (gain, offset), rated = samples.kinematics, list(samples.rated)
    rates = np.vstack([np.eye(samples.x.shape[1])[:, rated], -offset]) / gain
    return Sampling(*map(single, (samples.usual_step, samples.noise[: samples.recorded], rates)))


def _flows(sketch: Sketch, places: np.ndarray, samples: Samples) -> list[Flow]:
    width, factors = samples.bounds.shape[1], places[sketch.factors]
    weights = np.pad(sketch.flows, ((0, 0), (0, 0), (0, width - samples.recorded)))
    linear = np.zeros((len(weights), width + 1, width))
    linear[:, factors[: len(places), -1]] = weights[:, : len(places)]
    curved = len(places) + np.flatnonzero(weights[:, len(places) :].any(axis=(0, 2)))
    products = tuple(tuple(k for k in row if k >= 0) for row in factors[curved].tolist())
    terms = [Terms(products, single(own[curved])) if products else None for own in weights]
    bounds = single(samples.bounds)
    return [
        Flow(single(own), None, bounds, (), more) for own, more in zip(linear, terms, strict=True)
    ]


def _walls(sketch: Sketch, seen: Labelled) -> list[np.ndarray]:
    """Each mode's are among the guards, or its ties. The rest of those are left as zeros."""
    planes, labels = sketch.guards[sketch.guards[:, -2] == 0], inner(seen.labels)
    data, walls = seen.data, []
    margin = 2 * np.linalg.norm(data.noise) + data.step * (1.5 if sketch.sampled.any() else 0.05)
    for mode, ties in enumerate(seen.ties):
        points = with_ones(seen.points[labels == mode])
        held = np.insert(ties, -1, 0, axis=1)
        candidates = np.vstack([planes, -planes, held, -held]).T
        # A reading of a state that sticks lies on either side of that plane.
        spreads = np.linalg.norm(candidates[: len(data.noise)] * data.noise[:, None], axis=0)
        depths = np.quantile(points @ candidates, [1 - _INSIDE, _INSIDE], axis=0)
        flat = candidates.any(axis=0) & (np.abs(depths).max(axis=0) < margin)
        candidates[-1] -= flat * (3 * spreads + _ROUNDING * data.step)
        walls.append(candidates * (depths[1] < margin))
    return walls
