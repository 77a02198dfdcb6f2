"""From labels to a sketch, with the fewest edges that lead from mode to mode as the data do."""

from dataclasses import dataclass, replace
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from chyll.automaton.learning.modes.excerpt import inner, stretches
from chyll.automaton.learning.modes.labelled import Labelled
from chyll.automaton.learning.modes.sketch import Paths, Sketch
from chyll.automaton.learning.modes.switches import Examples, Switch, fit_reset, leaps, release
from chyll.automaton.learning.regression import with_ones
from chyll.core.simulator import FAR
from chyll.data.spread import spread_out

DEPARTURES = 32  # of each edge

_LONGEST_JUMP = 8  # steps
_MOST_EDGES = 64
_MOST_TRIALS = 400
_HOPELESS = 0.25  # the share of the passages whose guards may be unclear
_SAME_PLANE = 0.05  # the most that any weight differs
_HELD = 0.95  # the share of the steps in a mode that sticks which are surely its own
_WELL, _AT_ALL = 0.6, 0.9  # mean losses, below which edges explain passages


class _Edge(NamedTuple):
    switch: Switch
    reset: np.ndarray
    departures: np.ndarray


@dataclass(frozen=True)
class _Passages:
    """Each leads from the row `begins` in one mode to the row `ends` in the next."""

    seen: Labelled
    sampled: bool
    begins: np.ndarray
    ends: np.ndarray

    def losses(self, edges: list[_Edge], own: np.ndarray) -> np.ndarray:
        """For simulations of a sample of these: one for a wrong mode, and up to one for a miss."""
        seen, data, size = self.seen, self.seen.data, self.seen.data.x.shape[1]
        begins, ends = (
            rows[own][:: 1 + own.sum() // _MOST_TRIALS] for rows in (self.begins, self.ends)
        )
        sketch = _sketch(seen, edges, self.sampled)
        paths = Paths(sketch, None, seen.points[begins], seen.labels[begins])
        for done in range((ends - begins).max()):
            runs = np.flatnonzero(begins + done < ends)
            paths.sample(runs, data.dt[begins[runs] + done], data.u[begins[runs] + done])
        squares = np.sum((paths.points - seen.points[ends])[:, :size] ** 2, axis=1)
        usual = data.step / 2 + 3 * np.linalg.norm(data.noise)
        return (paths.modes != seen.labels[ends - 1]) + squares / (squares + usual**2)


def sketched(seen: Labelled, sampled: bool) -> Sketch | None:
    """With guards met inside a step, or else `sampled`. None if they explain too little."""
    labels, data, (firsts, lasts) = seen.labels, seen.data, stretches(seen.labels)
    left, entered = lasts[:-1], firsts[1:]
    kept = (entered - left <= _LONGEST_JUMP) & (data.run[left] == data.run[entered])
    kept &= (labels[left - 1] != labels[entered]) | leaps(seen, left, entered)
    slack = np.minimum((lasts - firsts + 1) // 2, 2 + data.piece // 4)
    ends = (left - slack[:-1])[kept], (entered + slack[1:])[kept]
    left, entered, passages = left[kept], entered[kept], _Passages(seen, sampled, *ends)
    pairs = np.c_[labels[left - 1], labels[entered]]
    kinds, kind, counts = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)
    if not 0 < len(kinds) <= 2 * _MOST_EDGES:
        return None
    edges: list[_Edge] = []
    unexplained = 0.0
    for number in np.argsort(-counts, kind="stable"):
        own, loops = kind == number, kinds[number, 0] == kinds[number, 1]
        # Known edges may lead the same way, through modes that last no step.
        if len(edges) < _MOST_EDGES and (not edges or passages.losses(edges, own).mean() > _WELL):
            examples = Examples(seen, left[own], entered[own], sampled)
            for switch in examples.switches([edge.switch.guard for edge in edges]):
                unexplained += min(2 * switch.wrong, 1) * len(switch.left) / len(left)
                if switch.wrong < 0.5 and len(switch.left) > loops:
                    edges.append(_Edge(switch, *fit_reset(seen, switch, sampled)))
        if unexplained > _HOPELESS:
            return None
    unseen = _unseen_releases(seen, edges)
    edges = _needed([*edges, *_catches(seen, edges)], unseen, passages, pairs[:, 0])
    if not edges or passages.losses(edges, left >= 0).mean() > _AT_ALL:
        return None
    return _sketch(seen, edges, sampled)


def _catches(seen: Labelled, edges: list[_Edge]) -> list[_Edge]:
    """A mode that is entered at a plane and sticks there may catch all that reach that plane."""
    tied, ways = seen.tied[:, : seen.data.x.shape[1]], {edge.switch[:2] for edge in edges}
    found: dict[tuple, _Edge] = {}
    for entry, edge in permutations(edges, 2):
        source, target = way = edge.switch.source, entry.switch.target
        opposite = (entry.switch.guard == -edge.switch.guard).all()
        if tied[target].any() and opposite and way not in ways and source != target:
            found[way] = edge._replace(switch=edge.switch._replace(target=target))
    return [*found.values()]


def _unseen_releases(seen: Labelled, edges: list[_Edge]) -> list[_Edge]:
    """What drives a state through the plane in which a mode sticks would free it from there too."""
    size, ways = seen.data.x.shape[1], {edge.switch[:2] for edge in edges}
    found: dict[tuple, _Edge] = {}
    for source, edge in product(np.flatnonzero(seen.tied[:, :size].any(axis=1)).tolist(), edges):
        way, held = (source, edge.switch.target), seen.points[inner(seen.labels) == source]
        if way in ways or source in edge.switch[:2] or edge.reset.any():
            continue
        plane, ties = np.delete(edge.switch.guard, -2), seen.ties[source, :size]
        ties = ties / (np.abs(ties[:, :-1]).max(axis=1, keepdims=True) + 1e-30)
        if np.abs(np.vstack([ties, -ties]) - plane).max(axis=1).min() < _SAME_PLANE:
            points = np.vstack([held, np.pad(edge.departures, ((0, 0), (0, 1)))])
            guard = release(seen, way[1], plane[:size], points, np.r_[~seen.tied[source], 0, 1] > 0)
            guard[-1] -= np.quantile(with_ones(held) @ guard, _HELD).clip(0)  # as static friction
            guard /= np.abs(guard[:-1]).max() + 1e-30
            found[way] = edge._replace(switch=Switch(*way, guard, FAR, *edge.switch[4:]))
    return [edge for edge in found.values() if edge.switch.guard[:-1].any()]


def _needed(
    doubtful: list[_Edge], kept: list[_Edge], passages: _Passages, sources: np.ndarray
) -> list[_Edge]:
    """Those into a mode that sticks are judged last: a way through it may serve for the others."""
    sticks, edges = passages.seen.tied.sum(axis=1) > 0, doubtful + kept
    for edge in sorted(doubtful, key=lambda e: (sticks[e.switch.target], len(e.switch.left))):
        others, own = [e for e in edges if e is not edge], sources == edge.switch.source
        if any(other.switch.source == edge.switch.source for other in others):
            gain = (passages.losses(others, own) - passages.losses(edges, own)).mean() * own.sum()
            edges = edges if gain > 0.3 + 0.05 * len(edge.switch.left) else others
    return edges


def _sketch(seen: Labelled, edges: list[_Edge], sampled: bool) -> Sketch:
    sources, targets, guards, reaches = (np.array([e.switch[k] for e in edges]) for k in range(4))
    rivals = [[e.departures for e in edges if e.switch.source == source] for source in sources]
    return replace(
        seen.flows,
        sources=sources,
        targets=targets,
        sampled=np.full(len(edges), sampled),
        guards=guards,
        reaches=reaches,
        resets=np.array([edge.reset for edge in edges]),
        departures=[_telling(e.departures, own) for e, own in zip(edges, rivals, strict=True)],
    )


def _telling(departures: np.ndarray, rivals: list[np.ndarray]) -> np.ndarray:
    """Some from all over, and those nearest to other edges', which decide on a shared surface."""
    if len(departures) <= DEPARTURES:
        return departures
    others = np.vstack([departures[:1] + 1e3, *(own for own in rivals if own is not departures)])
    nearest = np.argsort(KDTree(others).query(departures)[0])[: DEPARTURES // 4]
    return np.vstack([departures[nearest], spread_out(departures, DEPARTURES - len(nearest))])
