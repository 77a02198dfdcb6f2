"""A model's limit cycle: its period, a state on it, and whether it is stable."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from chyll.core.cycles import Orbit, Search
from chyll.core.simulator import follow, internal
from chyll.data.inputs import one_input
from chyll.data.trajectory import Trajectory
from chyll.errors import InputError
from chyll.model.fitted import Fitted
from chyll.model.model import Model, parts_of
from chyll.model.novelty import far_input, far_start
from chyll.model.spaces import space_of

_HORIZONS = (4000, 40_000)  # samples
_FAINTEST, _NOISES = 0.03, 4  # the range of a column that shows a motion: deviations, and noises


@dataclass(frozen=True, eq=False)
class Cycle:
    """`period` is in seconds, and `state` is laid out like a filter's.

    The Floquet `multipliers` are complex, the largest first, without the 1 along the cycle.
    """

    period: float
    state: np.ndarray
    multipliers: np.ndarray
    stable: bool
    _path: np.ndarray = field(repr=False)  # of the columns, for one period


def limit_cycle(model: Model, x0: Any, u: Any = None) -> Cycle:
    """The cycle that the motion from `x0` approaches, or else an unstable one that it passes.

    `x0` is a state or a past, and the inputs `u` (m,) hold throughout. Where there is no cycle, an
    InputError says what the motion does instead.
    """
    return find_cycle(parts_of(model), x0, u, thorough=True)


def find_cycle(fitted: Fitted, x0: Any, u: Any, *, thorough: bool) -> Cycle:
    """Unless it is `thorough`, it tries only where a short path ends up."""
    predictor, space = fitted.predictor, space_of(fitted.predictor)
    scaling, read, held = (
        predictor.scaling,
        len(fitted.state_names),
        one_input(u, fitted.input_names),
    )
    if predictor.history > 1:
        x0 = fitted.asking.as_run(x0, "The past", driven=True)
    t = (x0.t[-1] if isinstance(x0, Trajectory) else 0.0) + np.zeros(1)
    request = fitted.asking.from_either(x0, t, None if u is None else held[None])
    if request.several:
        raise InputError(f"x0 has shape {np.shape(x0)}. Give one start: ({read},).")
    past, inputs = predictor.past(*request.arrays), predictor.inputs(held)[None, None]
    start, known = predictor.observe(past), (fitted.memory, fitted.reach)
    if remark := far_input(fitted.memory, inputs, fitted.input_names) or far_start(
        *known, start[:, None], inputs, fitted.state_names
    ):
        warnings.warn(remark, stacklevel=3)
    noise = fitted.trials.noise / scaling.deviation[:read] if fitted.trials else np.zeros(read)
    step = space.clock or fitted.settings["sample_step"] / scaling.time_unit
    search = Search(space, inputs[0, 0].astype(np.float32), step, _FAINTEST + _NOISES * noise)
    found: list[Orbit] = []
    if predictor.route == "automaton" and not thorough:
        # Its steps cost less than compiling them, which predicting has done for a batch of runs.
        start, inputs, past = jax.tree.map(lambda own: own.repeat(2, 0), (start, inputs, past))
    for rows in _HORIZONS[: None if thorough else 1]:
        drive = np.full((len(start), rows), step), inputs.repeat(rows, axis=1)
        states = follow(space.dynamics, start, *drive, past, shown=internal)[0]
        for first in (rows // 2, 0)[: 1 + thorough]:
            for orbit in search.orbits(states[first:]):
                if orbit.stable:
                    return _cycle(fitted, search, orbit)
                found.append(orbit)
        if found:
            return _cycle(fitted, search, found[0])
        if rests := not search.moves(states[-rows // 4 :]):
            break
    seconds = f"{rows * step * scaling.time_unit:.4g} s"
    ending = f"comes to rest within {seconds}" if rests else f"does not repeat within {seconds}"
    raise InputError(f"There is no limit cycle from this start: the model's motion {ending}.")


def _cycle(fitted: Fitted, search: Search, orbit: Orbit) -> Cycle:
    (mean, deviation), predictor = search.space.units, fitted.predictor
    path = predictor.angles.wrap(orbit.path * deviation + mean)
    period, columns = orbit.period * predictor.scaling.time_unit, len(fitted.state_names)
    return Cycle(period, path[0], orbit.multipliers, orbit.stable, path[:, :columns])
