"""Each route as a Space, which is all that the filter and the search for cycles know of it."""

from dataclasses import replace
from functools import lru_cache, partial

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from chyll.automaton.alike import chosen
from chyll.automaton.automaton import Automaton
from chyll.automaton.modes import trespass
from chyll.automaton.origin import Origin
from chyll.automaton.piecewise import Piecewise
from chyll.automaton.written import Written, parsed
from chyll.core.maps import joined, single
from chyll.core.simulator import FAR, advance, step_counts
from chyll.core.space import Space
from chyll.data.past import Past
from chyll.errors import InputError
from chyll.latent.latent import Latent
from chyll.model.predictor import Predictor

_LEAST_DOUBT = 0.01


class Decoded(eqx.Module):
    """A latent flow on full states: codes also have directions in which no state lies."""

    latent: Latent

    @property
    def largest_step(self) -> Array:
        return single(FAR)

    def init(self, x: Array, past: Past | None = None) -> Array:
        return x

    def step(self, state: Array, dt: Array, u: Array) -> tuple[Array, None]:
        return self.latent.output(advance(self.latent, self.latent.init(state), dt, u)[0]), None

    def output(self, state: Array) -> Array:
        return state


@lru_cache(4)  # so that what was compiled for it serves again
def space_of(predictor: Predictor) -> Space:
    route, scaling, size = predictor.dynamics, predictor.scaling, len(predictor.scaling.mean)
    plain = Space(
        dynamics=Decoded(route) if isinstance(route, Latent) else route,
        free=np.arange(size),
        anchors=np.zeros((1, size)),
        doubt=np.eye(size),
        shown=lambda state: state[:size],
        units=np.array([scaling.mean, scaling.deviation]),
        periods=predictor.angles.period / scaling.deviation[: len(predictor.angles.period)],
    )
    match route:
        case Written():
            space = _written(route, plain)
        case Piecewise():
            space = _piecewise(route, plain)
        case Automaton():
            space = _automaton(route, plain, delayed=bool(predictor.delays))
        case Latent():
            space = plain
        case _:
            raise InputError(
                "This model follows the direct route, which predicts whole paths and has no state "
                "to carry from row to row. Fit it with route='automaton' or 'latent' (--route)."
            )
    return replace(space, dynamics=predictor.delaying(space.dynamics))


def own_state(predictor: Predictor, state: np.ndarray) -> np.ndarray:
    """A state of the Space, as an internal one of the route itself."""
    if not isinstance(route := predictor.dynamics, Latent):
        return state
    size = len(predictor.scaling.mean)
    return np.r_[route.init(single(state[:size])), state[size:]]


def _automaton(automaton: Automaton, plain: Space, delayed: bool) -> Space:
    """A mode's age is a state only if some edge has a timer."""
    if (sampling := automaton.sampling) is None:
        # Inputs that are delayed do not say where the next steps lead.
        return plain if delayed else replace(plain, are_clear=partial(_are_clear, automaton))
    size, read, count = len(plain.free), len(sampling.noise), len(automaton.modes)
    free = np.array([*range(read), *[size + 1] * any(edge.timed for edge in automaton.edges)])

    def misfit(state: Array, u: Array) -> Array:
        return chosen(state[size], trespass(automaton.modes, state[:size], u))

    return replace(
        plain,
        free=free,
        rates=np.arange(read, size),
        anchors=np.c_[np.zeros((count, size)), np.arange(count), np.zeros(count)],
        doubt=np.eye(len(free)),
        mode=lambda state, _: state[size],
        misfit=misfit if count > 1 else plain.misfit,
        clock=float(sampling.period) * any(edge.sampled for edge in automaton.edges),
    )


def _are_clear(automaton: Automaton, states: Array, dt: Array, u: Array) -> Array:
    """Whether each stays short of the guards for two such steps, along the first one's tangent."""
    move = dt * automaton.modes[0].flow(states[0], u)
    moves = np.arange(3, dtype=np.float32)[:, None, None] * move
    points = joined(states + moves, jnp.broadcast_to(u, (len(moves), len(states), len(u))))
    clear = jnp.full(len(states), step_counts(dt, automaton.largest_step) <= 1)
    for edge in automaton.edges:
        clear &= (edge.guard.depth(points) < 0).all(axis=0)
    return clear


def _piecewise(automaton: Piecewise, plain: Space) -> Space:
    size, law, anchors = automaton.size, automaton.law, np.asarray(automaton.origin.anchors)
    read, first = len(plain.periods), size + len(automaton.rated)
    rest = np.r_[np.zeros(first - size), np.full(len(law.effects), FAR)]

    def mode(state: Array, u: Array) -> Array:
        arguments = state[first : first + len(law.effects)]
        guessed = law.step(jnp.zeros_like(law.linear), state[:size], 0 * state[0], u)[1]
        return automaton.mode(jnp.where(arguments >= FAR, guessed, arguments))

    return replace(
        plain,
        free=np.arange(size),
        rates=np.arange(size, first),
        anchors=np.c_[anchors, np.tile(rest, (len(anchors), 1))],
        doubt=_covariance(automaton.origin),
        shown=lambda state: joined(automaton.output(state)[:read], state[read:first]),
        units=np.insert(plain.units, [read] * (size - read), [[0], [1]], axis=1),
        mode=mode,
    )


def _written(automaton: Written, plain: Space) -> Space:
    """A rate that is a state of its own is not shown again."""
    system, size, columns = parsed(automaton.text), automaton.size, automaton.columns
    read, count, flows = len(columns), len(automaton.labels), system.modes.values()
    hidden = [
        k for k, name in enumerate(system.states) if name not in {*columns} - {*system.sensors}
    ]
    given = [{flow.get(columns[column]) for flow in flows} for column in automaton.rated]
    rates = np.flatnonzero([len(own) > 1 or not own <= {*system.states} for own in given])
    places = np.r_[hidden, size + 2 + rates].astype(int)
    usual = np.asarray(automaton.origin.anchors)[: None if system.sensors else 1]
    sampled = any(edge.sampled for edge in system.edges)
    units = np.asarray(automaton.units)[:, hidden], plain.units[:, read + rates]

    def shown(state: Array) -> Array:
        return joined(automaton.output(state)[:read], state[places])

    return replace(
        plain,
        free=np.arange(size),
        rates=size + 2 + rates,
        anchors=np.c_[np.tile(usual, (count, 1)), np.arange(count).repeat(len(usual))],
        doubt=_covariance(automaton.origin),
        shown=shown,
        units=np.hstack([plain.units[:, :read], *units]),
        mode=lambda state, _: state[size],
        misfit=lambda state, u: chosen(state[size], automaton.trespass(state[:size], u)),
        clock=sampled * (system.period or 0.0) / float(automaton.seconds),
    )


def _covariance(origin: Origin) -> np.ndarray:
    """Of the usual states, and a little more, so that a reading can move each."""
    whitened = np.asarray(origin.whitened, float)[:-1]
    return np.linalg.pinv(whitened @ whitened.T) + _LEAST_DOUBT * np.eye(len(whitened))
