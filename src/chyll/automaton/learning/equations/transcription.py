"""Write a learned automaton down as equations, term for term."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count, permutations

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.equations.expressions import NETWORK, Expression, combined
from chyll.automaton.equations.system import System, Transition
from chyll.automaton.learning.equations.sums import (
    Frame,
    Role,
    Scribe,
    Sum,
    added,
    has_network,
    polynomial_of,
    scaled,
    unused,
    with_others,
)
from chyll.automaton.modes import Edge, parallel
from chyll.core.maps import KernelMap
from chyll.core.simulator import FAR

_LEAP, _STILL = 0.2, 1e-5  # in deviations


@dataclass(frozen=True)
class Tables:
    """In the user's units: each mode's `rates`, and each edge's `depths` and `shifts`."""

    rates: list[list[Sum]]
    depths: list[Sum]
    shifts: list[list[Sum]]


def tables_of(automaton: Automaton, frame: Frame, rated: Sequence[int]) -> Tables:
    """Without a `sampling`, the last states are the rates of those that are `rated`."""
    size = len(frame.states) - len(rated) * bool(automaton.sampling)
    numbers, read = count(1.0), [*frame.names[:size], *frame.names[len(frame.states) :]]

    def network() -> Sum:
        """It takes in the other terms, which mean nothing without it."""
        return {(NETWORK, next(numbers), *read): 1.0}

    def kernel(own: KernelMap, k: int, unit: float) -> Sum:
        if np.asarray(own.heights)[:, k].any():
            return network()
        return scaled(frame.affine(np.asarray(own.linear, float)[:, k]), unit)

    rates = []
    for flow in (mode.flow for mode in automaton.modes):
        own = []
        for k in range(size):
            polynomial = polynomial_of(np.asarray(flow.linear, float)[:, k])
            if flow.terms:
                weights = np.asarray(flow.terms.weights, float)[:, k]
                polynomial += zip(flow.terms.products, weights, strict=True)
            terms = scaled(frame.expanded(polynomial), frame.deviation[k] / frame.seconds)
            curved = flow.correction and np.asarray(flow.correction.layers[-1])[:, k].any()
            own.append(network() if curved else terms)
        for k, name in zip(rated, frame.names[size - len(rated) :], strict=False):
            own[k] = own[k] if automaton.sampling else {name: 1.0}
        rates.append(own)
    edges = automaton.edges
    shifts = [[kernel(e.reset, k, frame.deviation[k]) for k in range(size)] for e in edges]
    return Tables(rates, [kernel(edge.guard.surface, 0, 1) for edge in edges], shifts)


def transcribed(
    automaton: Automaton, tables: Tables, frame: Frame, rated: Sequence[int], sharpness: float
) -> tuple[System, dict[str, Role]]:
    """The jumps in the data place their guards to within the `sharpness`, in deviations."""
    scribe, states = Scribe(frame), frame.names[: len(tables.rates[0])]
    clock = [unused("age", frame.names)] * any(edge.timed for edge in automaton.edges)
    names: list[str] = []
    for mode in automaton.modes:
        names.append(unused(mode.name, names))

    def rate(k: int, terms: Sum) -> Expression:
        if k in rated and not automaton.sampling:
            return next(iter(terms))
        return scribe.written(terms, ("rate", k), frame.deviation[k] / frame.seconds)

    modes = {
        name: {states[k]: rate(k, terms) for k, terms in enumerate(own)} | dict.fromkeys(clock, 1.0)
        for name, own in zip(names, tables.rates, strict=True)
    }
    kept, edges = _needed(automaton.edges), []
    surfaces: dict[tuple, Expression] = {}
    for edge, depth, shifts in zip(automaton.edges, tables.depths, tables.shifts, strict=True):
        if any(edge is own for own in kept):
            depth = depth | {clock[0]: 1 / frame.seconds} if edge.timed else depth
            guard, reset = _edge(scribe, edge, depth, shifts, sharpness, surfaces)
            limits = _limits(automaton, edge, kept, frame)
            reset |= dict.fromkeys(clock, 0.0)
            ends = names[edge.source], names[edge.target]
            edges.append(
                Transition(*ends, combined("and", [guard, *limits], 0), reset, edge.sampled)
            )
    sampled = automaton.sampling if any(edge.sampled for edge in edges) else None
    period = float(f"{float(sampled.period) * frame.seconds:.6g}") if sampled else None
    inputs = frame.names[len(frame.states) :]
    system = System(
        (*states, *clock), inputs, modes, tuple(edges), scribe.parameters, period=period
    )
    return with_others(system, {}), scribe.roles


def _edge(
    scribe: Scribe,
    edge: Edge,
    depth: Sum,
    shifts: list[Sum],
    sharpness: float,
    surfaces: dict[tuple, Expression],
) -> tuple[Expression, dict[str, Expression]]:
    """The guard is solved for its strongest term. On the guard, a reset need not read that.

    Guards on one of the `surfaces` that are already written share its parameters.
    """
    frame, departures = scribe.frame, np.asarray(edge.departures, float)
    moves = [
        0.0 if not own or has_network(own) else _size(own, frame, departures) / frame.deviation[k]
        for k, own in enumerate(shifts)
    ]
    guard: tuple = (">", 1.0, 0.0)
    pivot, level = None, {}
    if has_network(depth):
        guard = (">", scribe.written(depth, ("guard",), 1), 0.0)
    elif terms := [term for term in depth if term != 1.0]:
        # A timer's clock comes last.
        spreads = (
            {terms[-1]: frame.seconds}
            if edge.timed
            else {t: frame.values([t]).std() for t in terms}
        )
        pivot = max(spreads, key=lambda term: abs(depth[term]) * spreads[term])
        level = scaled({t: w for t, w in depth.items() if t != pivot}, -1 / depth[pivot])
        leaps = pivot in frame.states and moves[frame.names.index(pivot)] > _LEAP
        place, unit = ("guard", pivot), spreads[pivot] * (sharpness if leaps else 1)
        if (surface := (pivot, *level.items())) not in surfaces:
            surfaces[surface] = scribe.written({1.0: 0} | level, place, unit)
        guard = (">" if depth[pivot] > 0 else "<", pivot, surfaces[surface])
    reset: dict[str, Expression] = {}
    seen = departures.mean(axis=0) * frame.deviation + frame.mean
    still = np.ptp(departures, axis=0) < _STILL
    fixed = {name: seen[k] for k, name in enumerate(frame.names) if still[k] and not edge.sampled}
    for k, (name, shift) in enumerate(zip(frame.names, shifts, strict=False)):
        stays = name == pivot and moves[k] <= _LEAP and not edge.sampled
        new = shift if stays or has_network(shift) else added(shift, {name: 1.0})
        catches = stays and abs(shift.get(name, 0) + 1) < 1e-4
        if moves[k] < _STILL and not (catches or has_network(shift)):
            continue
        if pivot in new and not (edge.sampled or has_network(shift)):
            new = added({t: w for t, w in new.items() if t != pivot}, scaled(level, new[pivot]))
        new = _without(new, fixed)
        tree = guard[2] if catches else scribe.written(new, ("reset", k), frame.deviation[k])
        reset[name] = ("+", name, tree) if (stays and not catches) or has_network(shift) else tree
    # A column of modes that the edge sets must not have been set already.
    for k, name in enumerate(frame.names[: len(shifts)]):
        if name in fixed and name != pivot and moves[k] > _LEAP:
            leap = float(np.mean(frame.values(shifts[k], departures) @ list(shifts[k].values())))
            guard = (
                "and",
                guard,
                ("<" if leap > 0 else ">", name, float(f"{fixed[name] + leap / 2:.4g}")),
            )
    return guard, reset


def _without(terms: Sum, fixed: dict[str, float]) -> Sum:
    """A column that has one value whenever the edge is taken counts as that number."""
    known: list[Sum] = [
        {1.0: weight * fixed[term]} for term, weight in terms.items() if term in fixed
    ]
    return added({term: weight for term, weight in terms.items() if term not in fixed}, *known)


def _size(terms: Sum, frame: Frame, points: np.ndarray) -> float:
    return float(np.abs(frame.values(terms, points) @ list(terms.values())).mean())


def are_rivals(one: Edge, other: Edge) -> bool:
    """Whether they leave one mode through one surface."""
    planes = np.array([np.asarray(own.guard.surface.linear)[:, 0] for own in (one, other)])
    sizes = np.linalg.norm(planes[:, :-1], axis=1) + 1e-30
    close = abs(np.subtract(*planes[:, -1] / sizes)) < _LEAP
    return bool(one.source == other.source and close and parallel(planes[:, :-1]).all())


def _needed(edges: Sequence[Edge]) -> list[Edge]:
    """Without one that only cuts short the way through a mode that is left at once."""
    ways = {(edge.source, edge.target) for edge in edges}
    kept = list(edges)
    for one, other in permutations(edges, 2):
        through = (other.target, one.target) in ways and one.target not in (
            one.source,
            other.target,
        )
        if through and are_rivals(one, other) and any(own is other for own in kept):
            kept = [own for own in kept if own is not one]
    return kept


def _limits(automaton: Automaton, edge: Edge, edges: list[Edge], frame: Frame) -> list[Expression]:
    """Where a guard ends: at its reach, and on the way to where a rival was seen to be taken."""
    planes, own = [], np.asarray(edge.departures, float)
    if automaton.sampling and (reach := float(edge.guard.slack[0])) < FAR:
        plane = np.asarray(edge.guard.surface.linear, float)[:, 0]
        planes.append(plane - reach * (np.arange(len(plane)) == len(plane) - 1))
    for rival in (other for other in edges if other is not edge and are_rivals(edge, other)):
        theirs = np.asarray(rival.departures, float)
        gaps = np.array(
            [theirs.min(axis=0) - own.max(axis=0), own.min(axis=0) - theirs.max(axis=0)]
        )
        side, k = np.unravel_index(gaps.argmax(), gaps.shape)
        nearest = own[:, k].min() if side else own[:, k].max()
        plane = np.eye(own.shape[1] + 1)[k] * (1 - 2 * side)
        plane[-1] = -plane[k] * nearest - gaps[side, k] / 2
        planes.append(plane)
    limits: list[Expression] = []
    for terms in map(frame.affine, planes):
        if size := max((abs(w) for t, w in terms.items() if t != 1.0), default=0):
            left = [("*", float(f"{w / size:.4g}"), t) for t, w in terms.items() if t != 1.0]
            limits.append(
                ("<", combined("+", [*left], 0), float(f"{-terms.get(1.0, 0) / size:.6g}"))
            )
    return limits


def with_terms(tables: Tables, terms: Sequence[Expression], kinematic: Sequence[int]) -> Tables:
    """Each rate may have these too, but for those of the `kinematic` states."""
    more = dict.fromkeys(terms, 0.0)
    rates = [
        [own if k in kinematic else added(own, more) for k, own in enumerate(mode)]
        for mode in tables.rates
    ]
    return replace(tables, rates=rates)
