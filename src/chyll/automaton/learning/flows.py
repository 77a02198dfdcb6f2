"""Fit a flow to the motion between jumps, by rounds of least squares.

Each round integrates the present flow and regresses what it misses, so that the result is as
accurate as the integrator, however coarse the sampling.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from chyll.automaton.flow import Flow
from chyll.automaton.learning.regression import with_ones
from chyll.automaton.learning.segments import Segments
from chyll.automaton.learning.stepping import activations, parts_needed, seen_by
from chyll.core.geometry import Angle
from chyll.core.maps import Network, single
from chyll.core.training.devices import in_threads

_EXACT = 1e-5  # a velocity, in standard units, that is lost in rounding
_MOST_ROUNDS = 30  # a stiff flow gains only a bit or so in each
_SETTLED = 0.01  # of the usual miss: a change that is not worth another round
_DIVERGED = 10.0  # times the miss of no flow at all
_FEWEST_MOVING = 50
_PROGRESS = 0.85  # a round that leaves more than this share of the miss is the last
_NO_WORSE = 1.01
_GENTLEST, _STEEPEST, _STEEPEST_GUIDED = 0.25, 1.5, 6.0  # slopes of the hidden units
_MOSTLY = 0.8  # the share of a correction's bending that makes a direction its guide
_ASKEW = 0.05  # in radians: how far a guided unit strays from its direction
_RIDGES = np.geomspace(1e-11, 1e2, 14)  # any smaller, and the weights would cancel badly in float32
_BLOCKS = 16


def affine_flow(segments: Segments) -> tuple[Flow, np.ndarray]:
    """The affine field that fits most of the motion, whatever missed jumps and glitches say.

    It comes with the columns in which it leaves something to explain.
    """
    samples, size = segments.samples, segments.samples.x.shape[1]
    bounds, width = single(samples.bounds), size + samples.u.shape[1]
    ends = np.c_[samples.angles.low, samples.angles.low + samples.angles.period]
    angles = tuple(Angle(int(k), single(ends[k])) for k in samples.angles.columns)
    linear = np.zeros((width + 1, width))
    flow = Flow(single(linear), None, bounds, angles)

    effects = segments.effects(with_ones)
    effects[..., samples.angles.columns] = 0  # no slope is periodic
    duration = np.linalg.norm(effects[..., -1], axis=1)
    # Rest is often no equilibrium of the flow: a ball is held up by the floor.
    moving = segments.travel > 4 * np.linalg.norm(samples.noise)
    keep = moving = moving | (moving.sum() < _FEWEST_MOVING)
    rated, rates = list(samples.rated), np.arange(samples.recorded, size)
    miss = unexplained = segments.misses(flow, 1)
    for _ in range(_MOST_ROUNDS):
        known, target = (_flat(v[keep]) for v in (effects, miss))
        trial = linear.copy()
        trial[:, :size] += np.linalg.lstsq(known.T @ known, known.T @ target, rcond=1e-10)[0]
        trial[:, rated] = 0
        trial[rates, rated], trial[-1, rated] = samples.kinematics
        tried = replace(flow, linear=single(trial))
        left = segments.misses(tried, parts_needed(tried, samples))
        if not np.linalg.norm(left) <= _DIVERGED * np.linalg.norm(unexplained):
            break
        change, linear, flow, miss = np.abs(trial - linear).max(), trial, tried, left
        sizes = _sizes(miss)
        if change < _EXACT / 10 + _SETTLED * np.median((sizes / duration)[moving]):
            break
        keep = moving & (sizes <= 4 * np.median(sizes[moving]) + _EXACT * duration)
    lacking = np.linalg.norm(miss, axis=(0, 1)) > _EXACT * np.linalg.norm(duration)
    lacking[rated] = False
    return flow, np.flatnonzero(lacking)


def curved_flow(
    flow: Flow, columns: np.ndarray, segments: Segments, units: int, rng: np.random.Generator
) -> tuple[Flow, float, np.ndarray]:
    """The `flow` corrected anew in these `columns`, the share of the miss left, and that miss.

    The correction is a layer of random hidden units, so its weights need no gradient descent.
    One that the flow has already guides their directions.
    """
    samples = segments.samples
    hidden = _hidden_layer(flow, samples.points(rng.choice(segments.rows[:, 0], units)), rng)
    flow = replace(flow, correction=None)

    def features(points: np.ndarray) -> np.ndarray:
        active = activations(hidden, seen_by(flow, points))
        return np.hstack([active, np.ones_like(active[:, :1])])

    def missed_by(trial: Flow) -> np.ndarray:
        return segments.misses(trial, parts_needed(trial, samples))[..., columns]

    effects, weights = segments.effects(features), np.zeros((units + 1, flow.linear.shape[1]))
    target = plain = least = missed_by(flow)
    explained, best = 0 * target, flow
    for _ in range(_MOST_ROUNDS):
        weights[:, columns] = _ridge(effects, target, _trust(target - explained))
        explained = (_flat(effects) @ weights[:, columns].astype(np.float32)).reshape(target.shape)
        trial = replace(flow, correction=Network((single(hidden), single(weights))))
        miss = missed_by(trial)
        left = _cost(miss) / _cost(least)
        if left < 1:
            best, least, target = trial, miss, explained + miss
        if not left < _PROGRESS:
            break
    return best, float(_sizes(least).mean() / _sizes(plain).mean()), least


def with_less_drift(curved: Flow, steadier: Flow, short: Segments) -> Flow:
    """The `steadier` one was fitted to long segments, in which a slow drift stands out from noise.

    Kicks and hidden states drift too. A flow that follows those does worse on the `short` ones.
    """
    parts = parts_needed(curved, short.samples)
    own, former = (_cost(short.misses(flow, parts)) for flow in (steadier, curved))
    return steadier if own < _NO_WORSE * former else curved


def _sizes(misses: np.ndarray) -> np.ndarray:
    return np.linalg.norm(misses, axis=(1, 2)) + 1e-30


def _cost(misses: np.ndarray) -> float:
    """By their roots, so that a few wild segments do not hide the progress on the rest."""
    return float(np.sqrt(_sizes(misses)).mean())


def _hidden_layer(flow: Flow, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each unit bends at one of the `points`, across a random direction.

    If the flow has a correction that bends mostly one way, half of them follow it, and may be
    steeper. In many directions, they would be too few for that.
    """
    seen = seen_by(flow, points)[:, :-1]
    slopes, steepest = _unit(rng.standard_normal(seen.shape)), np.full((len(seen), 1), _STEEPEST)
    if flow.correction:
        bends = _bends(flow.correction, seen[::2], rng.spawn(1)[0])
        if np.linalg.norm(bends, 2) ** 2 > _MOSTLY * np.sum(bends**2):
            slopes[::2], steepest[::2] = (
                _unit(_unit(bends) + _ASKEW * slopes[::2]),
                _STEEPEST_GUIDED,
            )
    slopes *= _GENTLEST * (steepest / _GENTLEST) ** rng.random((len(seen), 1))
    return np.vstack([slopes.T, -np.sum(slopes * seen, axis=1)]).astype(np.float32)


def _bends(correction: Network, seen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How the slopes of a random mix of its outputs change from each point to the next."""
    hidden, last = map(np.asarray, correction.layers)
    gates = expit(inner := with_ones(seen) @ hidden)
    rises = gates * (1 + inner * (1 - gates))
    mixes = rng.standard_normal((len(seen), last.shape[1])) @ last[:-1].T
    return ((rises - np.roll(rises, 1, axis=0)) * mixes) @ hidden[:-1].T


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300)


def _trust(misses: np.ndarray) -> np.ndarray:
    """Large misses count unsquared, and rare huge ones, such as missed jumps, hardly at all."""
    sizes = _sizes(misses)
    huge = 3 * np.quantile(sizes, 0.98)
    return 1 / np.maximum(sizes / sizes.mean(), 1) / (1 + (sizes / huge) ** 2)


def _ridge(x: np.ndarray, y: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Each column of `y` gets the ridge with which each half of the data best predicts the rest."""
    blocks = np.array_split(np.arange(len(x)), _BLOCKS)
    halves, unit = (blocks[::2], blocks[1::2]), np.eye(x.shape[-1])

    def normal_equations(half: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        gram, pull = 0 * unit, np.zeros((x.shape[-1], y.shape[-1]))
        for rows in half:
            known, target = (_flat(v[rows] * np.sqrt(trust[rows, None, None])) for v in (x, y))
            gram += known.T @ known
            pull += known.T @ target
        return gram, pull

    grams, pulls = zip(*in_threads(normal_equations, halves), strict=True)
    gram = np.add(*grams)
    ridges = _RIDGES * (np.trace(gram) / len(gram) + 1e-300)

    def missed(gram: np.ndarray, pull: np.ndarray, other: list[np.ndarray]) -> np.ndarray:
        values, vectors = np.linalg.eigh(gram)
        weights = vectors @ (vectors.T @ pull / (values + ridges[:, None])[..., None])
        misses = (np.tensordot(x[rows], weights, (2, 1)) - y[rows, :, None] for rows in other)
        return np.concatenate([np.sum(own**2, axis=1) for own in misses])

    squares = np.concatenate(in_threads(missed, grams, pulls, halves[::-1]))
    # By a heavy-tailed loss, or one run that is unlike the rest would decide.
    usual = np.quantile(squares, 0.9, axis=0).min(axis=0) + 1e-300
    chosen = ridges[np.log1p(squares / usual).sum(axis=0).argmin(axis=0)]
    systems = (gram + ridge * unit for ridge in chosen)
    return np.transpose(in_threads(np.linalg.solve, systems, np.add(*pulls).T))


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(-1, values.shape[-1])
