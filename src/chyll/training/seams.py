"""Sort the recorded jumps into kinds, and learn where each kind happens and where it lands."""

from dataclasses import dataclass

import equinox as eqx
import numpy as np
from jaxtyping import Array
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from chyll.data.samples import Samples
from chyll.model.batching import in_batches
from chyll.model.chart import Chart, Flow, Seam
from chyll.model.maps import KernelMap, single
from chyll.training.filtering import filtered
from chyll.training.flow import flow_for
from chyll.training.guard import fit_guard
from chyll.training.regression import fit_map, spread_out

_MOST_JUMPS = 5000
_MOST_SEAMS = 16
_MOST_TRIALS = 24
_OTHER_STATES = 6000
_NEIGHBOURS = 10
_ALIKE = 0.4  # neighbouring jumps of one kind differ by less than this share of their size
_RARE = 0.003  # a smaller share of all jumps makes no kind


@dataclass(frozen=True)
class _Jumps:
    """`past` is where the flow would have led from `before` in the time `span`, but for the jump."""

    before: np.ndarray
    past: np.ndarray
    after: np.ndarray
    span: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "_Jumps":
        return _Jumps(self.before[rows], self.past[rows], self.after[rows], self.span[rows])

    @property
    def shift(self) -> np.ndarray:
        return self.after - self.past


def fit_chart(flow: Flow, samples: Samples, rng: np.random.Generator) -> Chart:
    """Common kinds of jump come first: a rare one is often two common ones within one step."""
    jumps = _recorded_jumps(flow, samples, rng)
    elsewhere = _other_states(flow, samples, rng)
    seams: list[Seam] = []
    for members in _kinds(jumps)[:_MOST_TRIALS]:
        kind = jumps[members]
        if len(seams) == _MOST_SEAMS or (seams and len(members) < _RARE * len(jumps.span) + 1):
            break
        if seams and _share_explained(flow, seams, kind) > 0.6:
            continue
        others = np.delete(jumps.before, members, axis=0)[:1000]
        guard = fit_guard(kind.before, kind.past, np.concatenate([elsewhere, others]))
        if _separates(guard, kind, elsewhere):
            seams.append(_with_reset(flow, guard, kind))
    return Chart(flow, tuple(seams))


def _recorded_jumps(flow: Flow, samples: Samples, rng: np.random.Generator) -> _Jumps:
    starts, stops = rng.permutation(samples.events)[:_MOST_JUMPS].T
    clock = np.concatenate([[0], np.cumsum(samples.dt)])
    span = clock[stops] - clock[starts]
    before = filtered(flow, samples, starts, from_past=True)
    after = filtered(flow, samples, stops, from_past=False)
    jumps = _Jumps(before, flow_for(flow, before, span), after, span)
    # A glitch leaves and comes back.
    leap = np.linalg.norm(samples.x[starts + 1] - samples.x[starts], axis=1)
    return jumps[(stops - starts == 1) | (np.linalg.norm(jumps.shift, axis=1) > 0.25 * leap)]


def _other_states(flow: Flow, samples: Samples, rng: np.random.Generator) -> np.ndarray:
    """States at which nothing happened. Noise could carry those beside a jump over the guard."""
    usable = samples.smooth
    if samples.is_noisy and (clear := np.minimum(samples.steps_ahead(), samples.steps_behind()) > 3).any():
        usable = clear
    rows = rng.permutation(np.flatnonzero(usable))[:_OTHER_STATES]
    return filtered(flow, samples, rows, from_past=True)


def _kinds(jumps: _Jumps) -> list[np.ndarray]:
    """Connected groups, largest first. Jumps connect if they are neighbours and shift alike."""
    count = len(jumps.span)
    if not count:
        return []
    ends = np.hstack([(jumps.before + jumps.past) / 2, jumps.after])
    near = KDTree(ends).query(ends, k=range(1, min(count, _NEIGHBOURS + 1) + 1))[1]
    size = np.linalg.norm(jumps.shift, axis=1)
    difference = np.linalg.norm(jumps.shift[near] - jumps.shift[:, None], axis=2)
    rows, slots = np.nonzero(difference <= _ALIKE * np.maximum(size[near], size[:, None]))
    links = coo_array((np.ones(len(rows)), (rows, near[rows, slots])), shape=(count, count))
    labels = connected_components(links, directed=False)[1]
    largest = np.argsort(-np.bincount(labels), kind="stable")
    return [np.flatnonzero(labels == label) for label in largest[:_MOST_TRIALS]]


def _share_explained(flow: Flow, seams: list[Seam], kind: _Jumps) -> float:
    """The share of these jumps that the known seams reproduce, one after another if need be."""
    x = kind.before
    left = kind.span * 1.25
    for _ in range(3):
        shares = np.array([_crossing(flow, seam.guard, x, left) for seam in seams])
        share, first = shares.min(axis=0), shares.argmin(axis=0)
        x, left = flow_for(flow, x, share * left), (1 - share) * left
        shifts = np.array([in_batches(_apply, seam.shift, x) for seam in seams])
        x = x + shifts[first, np.arange(len(x))] * (share < 1)[:, None]
    miss = np.linalg.norm(flow_for(flow, x, left - 0.25 * kind.span) - kind.after, axis=1)
    return float(np.mean(miss < 0.25 * np.linalg.norm(kind.shift, axis=1)))


@eqx.filter_jit
def _apply(function: KernelMap, x: Array) -> Array:
    return function(x)


def _depth(guard: KernelMap, x: np.ndarray) -> np.ndarray:
    return in_batches(_apply, guard, x)[:, 0]


def _separates(guard: KernelMap, kind: _Jumps, elsewhere: np.ndarray) -> bool:
    """False for jumps that the state does not announce, such as kicks from outside."""
    caught = np.mean(_depth(guard, 2 * kind.past - kind.before) > 0)
    return bool(caught > 0.5 and np.mean(_depth(guard, elsewhere) > 0) < 0.3)


def _crossing(flow: Flow, guard: KernelMap, x: np.ndarray, span: np.ndarray) -> np.ndarray:
    """The share of `span` after which the flow rises through the guard, or 1 if it does not."""
    low, high = np.zeros_like(span), np.ones_like(span)
    crosses = _depth(guard, flow_for(flow, x, span)) > np.maximum(_depth(guard, x), 0)
    for _ in range(16):
        middle = (low + high) / 2
        past = _depth(guard, flow_for(flow, x, middle * span)) > 0
        low, high = np.where(past, low, middle), np.where(past, middle, high)
    return np.where(crosses, (low + high) / 2, 1)


def _with_reset(flow: Flow, guard: KernelMap, kind: _Jumps) -> Seam:
    """Both ends of each jump are carried along the flow to the instant at which it happened."""
    share = _crossing(flow, guard, kind.before, kind.span)
    departures = flow_for(flow, kind.before, share * kind.span)
    landings = flow_for(flow, kind.after, (share - 1) * kind.span)
    return Seam(guard, fit_map(departures, landings - departures), single(spread_out(departures)))
