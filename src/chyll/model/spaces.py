"""Each route as a Space, which is all that the filter and the search for cycles know of it."""

from dataclasses import replace

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from chyll.automaton.alike import chosen
from chyll.automaton.automaton import Automaton
from chyll.automaton.modes import trespass
from chyll.automaton.piecewise import Piecewise
from chyll.core.dynamics import Dynamics
from chyll.core.maps import single
from chyll.core.simulator import FAR, advance
from chyll.core.space import Space
from chyll.data.past import Past
from chyll.errors import InputError
from chyll.latent.latent import Latent
from chyll.model.predictor import Predictor

_NONE = np.zeros(0, int)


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


def space_of(predictor: Predictor) -> Space:
    route, scaling = predictor.dynamics, predictor.scaling
    periods = predictor.angles.standard(scaling.mean, scaling.deviation).period
    if isinstance(route, Automaton):
        space = _automaton(route, periods)
    elif isinstance(route, Piecewise):
        space = _piecewise(route, periods)
    elif isinstance(route, Latent):
        space = _plain(Decoded(route), periods)
    else:
        raise InputError(
            "This model follows the direct route, which predicts whole paths and has no state to "
            "carry from row to row. Fit it with route='automaton' or route='latent' (--route)."
        )
    return replace(space, dynamics=predictor.delaying(space.dynamics))


def to_user(predictor: Predictor, size: int) -> np.ndarray:
    """The mean and the deviation (2, size) of all that is shown."""
    scaling = predictor.scaling
    units = np.array([np.zeros(size), np.ones(size)])
    units[:, : len(scaling.mean)] = scaling.mean, scaling.deviation
    return units


def own_state(predictor: Predictor, state: np.ndarray) -> np.ndarray:
    """A state of the Space, as an internal one of the route itself."""
    if not isinstance(route := predictor.dynamics, Latent):
        return state
    size = len(predictor.scaling.mean)
    return np.r_[route.init(single(state[:size])), state[size:]]


def _plain(dynamics: Dynamics, periods: np.ndarray) -> Space:
    size = len(periods)
    return Space(dynamics, np.arange(size), _NONE, np.zeros((1, size)), np.eye(size), periods)


def _automaton(automaton: Automaton, periods: np.ndarray) -> Space:
    """A mode's age is a state only if some edge has a timer."""
    if (sampling := automaton.sampling) is None:
        return _plain(automaton, periods)
    size, read, count = len(periods), len(sampling.noise), len(automaton.modes)
    free = np.array([*range(read), *[size + 1] * any(edge.timed for edge in automaton.edges)])

    def misfit(state: Array, u: Array) -> Array:
        return chosen(state[size], trespass(automaton.modes, state[:size], u))

    space = Space(
        automaton,
        free,
        np.arange(read, size),
        np.c_[np.zeros((count, size)), np.arange(count), np.zeros(count)],
        np.eye(len(free)),
        periods,
        mode=lambda state, _: state[size],
        clock=float(sampling.period) * any(edge.sampled for edge in automaton.edges),
    )
    return replace(space, misfit=misfit) if count > 1 else space


def _piecewise(automaton: Piecewise, periods: np.ndarray) -> Space:
    size, law, whitened = automaton.size, automaton.law, np.asarray(automaton.origin.whitened)[:-1]
    first, anchors = size + len(automaton.rated), np.asarray(automaton.origin.anchors)
    rest = np.r_[np.zeros(first - size), np.full(len(law.effects), FAR)]

    def mode(state: Array, u: Array) -> Array:
        arguments = state[first : first + len(law.effects)]
        guessed = law.step(jnp.zeros_like(law.linear), state[:size], 0 * state[0], u)[1]
        return automaton.mode(jnp.where(arguments >= FAR, guessed, arguments))

    return Space(
        automaton,
        np.arange(size),
        np.arange(size, first),
        np.c_[anchors, np.tile(rest, (len(anchors), 1))],
        np.linalg.inv(whitened.astype(float) @ whitened.T),
        periods,
        mode=mode,
        hidden=lambda state: state[len(automaton.sensors.centre) : size],
    )
