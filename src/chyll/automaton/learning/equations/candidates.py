"""Put a few terms in the place of each network, where they explain the data about as well."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.equations.expressions import NETWORK, Expression, names_in, parts_named
from chyll.automaton.learning.equations.sums import Frame, Sum
from chyll.automaton.learning.equations.transcription import Tables
from chyll.automaton.learning.segments import cut_segments
from chyll.automaton.learning.stepping import through, velocities
from chyll.core.maps import KernelMap
from chyll.data.samples import Samples

_MOST_MONOMIALS, _MOST_ADDED = 60, 5
_EQUATIONS = 4000
_KEPT = 0.98  # of the segments: the rest may hold a jump that was missed
_STILL = 0.03  # in deviations
_WORTH = 16  # the fall in the squared misses, in their variance, for which a term is taken
_NEARLY = 1.5  # times a network's squared misses
_CLOSE = 0.01  # of what there is to explain: a miss that later fits can mend
_ROUGH_MAP = 0.05  # the same for a guard or a reset, which were learned from few examples


def with_formulas(
    tables: Tables,
    automaton: Automaton,
    frame: Frame,
    samples: Samples,
    modes: np.ndarray,
    given: Sequence[Expression],
    rng: np.random.Generator,
) -> Tables | None:
    """None if a network is needed. The user's terms are `given`, and each row has its mode."""
    plain, more = _candidates(frame, samples, len(tables.rates[0]))
    first = [*plain, *(term for term in given if term not in plain)]
    terms = [*first, *(term for term in more if term not in first)]
    rates = [list(own) for own in tables.rates]
    for number, mode in enumerate(automaton.modes):
        own = replace(
            samples, smooth=samples.smooth & (modes == number) & (np.roll(modes, -1) == number)
        )
        if not (curved := [k for k, rate in enumerate(rates[number]) if _is_network(rate)]):
            continue
        if not own.smooth.any():
            return None
        segments = cut_segments(own, _EQUATIONS, rng)
        moves = segments.waves @ (samples.x[segments.rows + 1] - samples.x[segments.rows])
        learned = segments.effects(partial(velocities, mode.flow))
        effects = segments.effects(lambda points: frame.values(terms, points))
        for k in curved:
            misses = np.sum((moves - learned[..., : moves.shape[2]])[..., k] ** 2, axis=1)
            kept, unit = misses <= np.quantile(misses, _KEPT), frame.deviation[k] / frame.seconds
            x, y = np.concatenate(effects[kept]), moves[kept, :, k].ravel() * unit
            rival = misses[kept].sum() * unit**2
            allowed = _NEARLY * rival + _CLOSE**2 * y @ y
            if (found := _chosen(terms, len(first), x, y, rival, allowed)) is None:
                return None
            rates[number][k] = found
    depths, shifts = list(tables.depths), [list(own) for own in tables.shifts]

    def like(
        function: KernelMap, k: int, points: np.ndarray, unit: float, least: float
    ) -> Sum | None:
        y = through(function, points)[:, k] * unit
        x, size = frame.values(terms, points), len(y) * (y.var() + least**2)
        # A product with a column that is constant here only stands for its other factor.
        still = {
            name for name, own in zip(frame.names, points.std(axis=0), strict=True) if own < _STILL
        }
        x[:, len(plain) :] *= [not still & names_in(term) for term in terms[len(plain) :]]
        return _chosen(terms, len(plain), x, y, (_CLOSE / 3) ** 2 * size, _ROUGH_MAP**2 * size)

    for number, edge in enumerate(automaton.edges):
        points = (
            frame.points[:: 1 + len(frame.points) // 500]
            if edge.sampled
            else np.asarray(edge.departures, float)
        )
        for k in (k for k, shift in enumerate(shifts[number]) if _is_network(shift)):
            if (
                found := like(edge.reset, k, points, frame.deviation[k], frame.deviation[k])
            ) is None:
                return None
            shifts[number][k] = found
        if _is_network(depths[number]):
            near = points + samples.usual_step * rng.standard_normal(points.shape)
            if (found := like(edge.guard.surface, 0, near, 1, 0)) is None:
                return None
            depths[number] = found
    return Tables(rates, depths, shifts)


def _is_network(terms: Sum) -> bool:
    return any(parts_named(term, NETWORK) for term in terms)


def _candidates(frame: Frame, samples: Samples, size: int) -> tuple[list, list]:
    """The affine terms with the waves of any angles, and then the products of those."""
    periods = samples.angles.period * frame.deviation[: len(frame.states)]
    columns = [*range(size), *range(len(frame.states), len(frame.names))]
    columns = [k for k in columns if k not in samples.angles.columns]
    waves: list[Expression] = []
    for k in np.flatnonzero(periods):
        rate = float(f"{2 * np.pi / periods[k]:.12g}")
        phase = frame.names[k] if np.isclose(rate, 1) else ("*", rate, frame.names[k])
        waves += [("sin", phase), ("cos", phase)]
    products = [
        frame.monomial(own)
        for degree in (2, 3)
        if comb(len(columns) + degree, degree) <= _MOST_MONOMIALS
        for own in combinations_with_replacement(columns, degree)
    ]
    linear = [frame.names[k] for k in columns]
    mixed = [("*", one, other) for k, other in enumerate(waves) for one in [*linear, *waves[:k]]]
    return [1.0, *linear, *waves], products + mixed[:_MOST_MONOMIALS]


def _chosen(
    terms: list[Expression], first: int, x: np.ndarray, y: np.ndarray, enough: float, allowed: float
) -> Sum | None:
    """The `first` terms, and the best others until the squared misses are small `enough`."""
    sizes, chosen = np.linalg.norm(x, axis=0) + 1e-300, list(range(first))
    table = np.c_[x / sizes, y]
    while True:
        weights = np.linalg.lstsq(table[:, chosen], table, 1e-7)[0]
        left = table - table[:, chosen] @ weights
        squares = np.sum(left**2, axis=0)
        gains = (left[:, -1] @ left[:, :-1]) ** 2 / (squares[:-1] + 1e-10)
        full = squares[-1] <= enough or len(chosen) == first + _MOST_ADDED
        if full or gains.max() < _WORTH * squares[-1] / len(y):
            break
        chosen.append(int(gains.argmax()))
    found = {terms[k]: float(w / sizes[k]) for k, w in zip(chosen, weights[:, -1], strict=True)}
    return found if squares[-1] <= allowed else None
