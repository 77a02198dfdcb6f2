"""Sort the recorded jumps into kinds, and learn where each kind happens and where it lands."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from chyll.automaton.flow import Flow
from chyll.automaton.learning.denoising import denoised
from chyll.automaton.learning.guards import fit_guard
from chyll.automaton.learning.regression import fit_map
from chyll.automaton.learning.stepping import MOST_PARTS, flow_for, through
from chyll.automaton.modes import Edge
from chyll.core.geometry import Guard
from chyll.core.maps import KernelMap, single
from chyll.data.samples import Samples
from chyll.data.spread import rarity, spread_out

_MOST_JUMPS = 5000
_MOST_EDGES = 16
_MOST_TRIALS = 24
_MOST_FAILURES = 3
_OTHER_STATES = 6000
_FEWEST_OTHER_STATES = 2000
_CLEARANCE = 4  # steps
_DEPARTURES = 160
_MOST_NODES = 2000
_SAME = 0.03  # jumps closer than this share of the usual size count as one
_NEIGHBOURS = 10
_ALIKE = 0.4  # neighbouring jumps of one kind differ by less than this share of their size
_ON_GUARD = 0.1  # landings less deep than this are past the guard by noise alone
_LAG = 0.05  # of a step
_RARE = 0.003  # a smaller share of all jumps makes no kind


@dataclass(frozen=True)
class _Jumps:
    """But for the jump, the flow would have led from `before` to `past` in the time `span`."""

    before: np.ndarray
    past: np.ndarray
    after: np.ndarray
    span: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "_Jumps":
        return _Jumps(self.before[rows], self.past[rows], self.after[rows], self.span[rows])

    @property
    def shift(self) -> np.ndarray:
        return self.after - self.past


def fit_edges(
    flow: Flow, samples: Samples, rng: np.random.Generator, lump: bool = False
) -> tuple[Edge, ...]:
    """Common kinds of jump come first: a rare one is often two common ones within one step.

    With `lump`, all jumps are taken for one kind.
    """
    jumps = _recorded_jumps(flow, samples, rng)
    elsewhere = _other_states(flow, samples, rng)
    edges: list[Edge] = []
    kinds, failures = _kinds(jumps), 0
    for members in [np.arange(len(jumps.span))] if lump and kinds else kinds:
        kind = jumps[members]
        if len(edges) == _MOST_EDGES or (edges and len(members) < _RARE * len(jumps.span) + 1):
            break
        if edges and _share_explained(flow, edges, kind) > 0.6:
            continue
        others = np.delete(jumps.before, members, axis=0)[:1000]
        enough = max(_FEWEST_OTHER_STATES, 10 * len(members))
        guard = fit_guard(kind.before, kind.past, np.concatenate([elsewhere[:enough], others]))
        if _separates(guard, kind, elsewhere):
            edges.append(_with_reset(flow, guard, kind, samples))
        elif (failures := failures + 1) == _MOST_FAILURES:
            break
    return tuple(edges)


def _recorded_jumps(flow: Flow, samples: Samples, rng: np.random.Generator) -> _Jumps:
    wraps = np.concatenate([[0], np.cumsum(samples.wrap)])[samples.events]
    starts, stops = rng.permutation(samples.events[wraps[:, 0] == wraps[:, 1]])[:_MOST_JUMPS].T
    clock = samples.clock
    span = clock[stops] - clock[starts]
    inputs = samples.mean_inputs(starts, stops)
    before = np.hstack([denoised(flow, samples, starts, from_past=True), inputs])
    after = np.hstack([denoised(flow, samples, stops, from_past=False), inputs])
    jumps = _Jumps(before, flow_for(flow, before, span), after, span)
    # A glitch leaves and comes back.
    leap = np.linalg.norm(samples.x[starts + 1] - samples.x[starts], axis=1)
    return jumps[(stops - starts == 1) | (np.linalg.norm(jumps.shift, axis=1) > 0.25 * leap)]


def _other_states(flow: Flow, samples: Samples, rng: np.random.Generator) -> np.ndarray:
    """States at which nothing happened. Noise could carry those beside a jump over the guard."""
    room = np.minimum(samples.steps_ahead(), samples.steps_behind())
    clear = samples.smooth & (room >= min(samples.settling, _CLEARANCE, room.max()))
    rows = rng.permutation(np.flatnonzero(clear))[: 5 * _OTHER_STATES]
    rows = rng.choice(rows, min(len(rows), _OTHER_STATES), False, rarity(samples.x[rows], rng))
    return np.hstack([denoised(flow, samples, rows, from_past=True), samples.u[rows]])


def _kinds(jumps: _Jumps) -> list[np.ndarray]:
    """Connected groups, largest first. Jumps connect if they are neighbours and shift alike."""
    if not len(jumps.span):
        return []
    ends = np.hstack([(jumps.before + jumps.past) / 2, jumps.after])
    # Thinned out first, or near copies of one jump would be each other's only neighbours.
    spacing = _SAME * np.median(np.linalg.norm(jumps.shift, axis=1))
    tree = KDTree(spread_out(ends, _MOST_NODES, spacing + 1e-9))
    shift = jumps.shift[KDTree(ends).query(tree.data)[1]]
    near = tree.query(tree.data, k=range(1, min(tree.n, _NEIGHBOURS + 1) + 1))[1]
    size = np.linalg.norm(shift, axis=1)
    difference = np.linalg.norm(shift[near] - shift[:, None], axis=2)
    rows, slots = np.nonzero(difference <= _ALIKE * np.maximum(size[near], size[:, None]))
    links = coo_array((np.ones(len(rows)), (rows, near[rows, slots])), shape=(tree.n, tree.n))
    labels = connected_components(links, directed=False)[1][tree.query(ends)[1]]
    largest = np.argsort(-np.bincount(labels), kind="stable")
    return [np.flatnonzero(labels == label) for label in largest[:_MOST_TRIALS]]


def _share_explained(flow: Flow, edges: list[Edge], kind: _Jumps) -> float:
    """The share of these jumps that the known edges reproduce, one after another if need be."""
    x = kind.before
    left = kind.span * 1.25
    for _ in range(3):
        shares = np.array([_crossing(flow, edge.guard.surface, x, left) for edge in edges])
        share, first = shares.min(axis=0), shares.argmin(axis=0)
        x, left = flow_for(flow, x, share * left), (1 - share) * left
        shifts = np.array([through(edge.reset, x) for edge in edges])
        x[:, : shifts.shape[2]] += shifts[first, np.arange(len(x))] * (share < 1)[:, None]
    miss = np.linalg.norm(flow_for(flow, x, left - 0.25 * kind.span) - kind.after, axis=1)
    return float(np.mean(miss < 0.25 * np.linalg.norm(kind.shift, axis=1)))


def _depth(guard: KernelMap, x: np.ndarray) -> np.ndarray:
    return through(guard, x)[:, 0]


def _separates(guard: KernelMap, kind: _Jumps, elsewhere: np.ndarray) -> bool:
    """False for jumps that the state does not announce, such as kicks from outside."""
    caught = np.mean(_depth(guard, 2 * kind.past - kind.before) > 0)
    return bool(caught > 0.5 and np.mean(_depth(guard, elsewhere) > 0) < 0.3)


def _crossing(flow: Flow, guard: KernelMap, x: np.ndarray, span: np.ndarray) -> np.ndarray:
    """The share of `span` after which the flow rises through the guard, or 1 if it does not."""
    low, high = np.zeros_like(span), np.ones_like(span)
    below, above = _depth(guard, x), _depth(guard, flow_for(flow, x, span))
    crosses = above > np.maximum(below, 0)
    share = low
    for done in range(5):  # of false position, whose later moves are short
        last = share
        share = low + (high - low) * np.clip(-below / np.maximum(above - below, 1e-30), 0, 1)
        x = flow_for(flow, x, (share - last) * span, 1 if done else MOST_PARTS)
        depth = _depth(guard, x)
        low, below, high, above = np.where(
            depth > 0, (low, below, share, depth), (share, depth, high, above)
        )
    return np.where(crosses, share, 1)


def _with_reset(flow: Flow, guard: KernelMap, kind: _Jumps, samples: Samples) -> Edge:
    """Both ends of each jump are carried along the flow to the instant at which it happened."""
    share = _crossing(flow, guard, kind.before, kind.span)
    departures = flow_for(flow, kind.before, share * kind.span)
    landings = flow_for(flow, kind.after, (share - 1) * kind.span)
    usual, deepest = np.quantile(_depth(guard, landings), [0.5, 0.9])
    # A contact that takes time looks like a jump that lands a little past its guard.
    rise = np.median(_depth(guard, kind.past) - _depth(guard, kind.before))
    lags = usual > _LAG * rise + 3 * np.linalg.norm(samples.noise)
    slack = 2 * deepest if deepest > _ON_GUARD or lags else 0.0
    shift = fit_map(departures, (landings - departures)[:, : samples.x.shape[1]])
    seen = single(spread_out(departures, _DEPARTURES))
    return Edge(0, 0, Guard(guard, single([slack])), shift, seen)
