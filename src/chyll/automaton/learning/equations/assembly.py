"""From a fit of equations to the automaton that predicts."""

from dataclasses import replace

import numpy as np

from chyll.automaton.equations.printing import to_text
from chyll.automaton.equations.stepping import Stepper
from chyll.automaton.equations.system import Parameter, System
from chyll.automaton.learning.equations.fit import Fit
from chyll.automaton.learning.equations.shots import NUMPY
from chyll.automaton.learning.origins import origin_of
from chyll.automaton.written import Written, parsed
from chyll.core.geometry import Angle, find_levels
from chyll.core.maps import rk4, single
from chyll.core.simulator import FAR
from chyll.data.samples import Samples
from chyll.data.scaling import Scaling
from chyll.errors import InputError

_INSIDE = 0.98  # the share of a mode's rows that a wall must hold
_NUDGE = 1e-6
_ROUNDING = 1e-5  # in deviations
_MOST_ROWS = 5000


def assembled(
    fit: Fit, system: System, samples: Samples, scaling: Scaling, labels: tuple[str, ...] | None
) -> Written:
    """The `system` is the fit's, with its errors and names. One that was learned has `labels`.

    Only such a one is held back outside the data.
    """
    data, (x, modes) = fit.shots.data, fit.rows
    # A row shows the mode that the inputs before it led to.
    rows = np.flatnonzero(np.roll(data.dt > 0, 1))
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    x, modes, read = x[rows], modes[rows], len(data.columns)
    mean, deviation = x.mean(axis=0), fit.sizes.copy()
    for k, name in enumerate(system.states):
        if name in data.columns:
            column = data.columns.index(name)
            mean[k], deviation[k] = scaling.mean[column], scaling.deviation[column]
    # The text is what predicts. Rounding may have made two of the fit's comparisons one in it.
    text = _text(replace(system, delays={}, notes=()))
    values, errors = np.reshape(list(system.parameters.values()), (-1, 2)).T
    u = data.u[rows - 1].T[..., None]
    stepper = Stepper(parsed(text), NUMPY, rk4, values[:, None, None], u)
    points, standard = x.T[..., None], (x - mean) / deviation
    with np.errstate(all="ignore"):
        later = points + _NUDGE * data.step * stepper.velocity(points, modes[:, None])
        y, soon = (stepper.readings(data.columns, own)[..., 0].T for own in (points, later))
        rates = (soon - y)[:, list(samples.rated)] / (_NUDGE * data.step)
        walls = _walls(stepper, points, modes, fit)
    full = np.nan_to_num(scaling.to_standard(np.hstack([y, rates]))).clip(-FAR, FAR)
    misfit = np.maximum(fit.scales.columns, _ROUNDING)
    bounds = np.quantile(standard, [0, 1], axis=0)
    bounds += np.outer([-0.25, 0.25], np.ptp(bounds, axis=0))
    bounds[:, :read] = bounds[:, :read] if system.sensors else samples.bounds[:, :read]
    ends = np.c_[samples.angles.low, samples.angles.low + samples.angles.period]
    return Written(
        text=text,
        columns=data.columns,
        rated=samples.rated,
        labels=labels or tuple(system.modes),
        estimates=np.array([values, np.nan_to_num(1 / np.maximum(errors, 1e-300))]),
        units=single([mean, deviation]),
        shown=single([scaling.mean, scaling.deviation]),
        driven=single([scaling.input_mean, scaling.input_deviation]),
        seconds=single(scaling.time_unit),
        origin=origin_of(standard.clip(-FAR, FAR), full, misfit),
        walls=single(walls),
        bounds=single(bounds) if labels else None,
        angles=tuple(Angle(int(k), single(ends[k])) for k in samples.angles.columns),
        levels=find_levels(samples) if labels else (),
        largest_step=single(samples.usual_step / fit.shots.parts),
    )


def _text(system: System) -> str:
    """With any values that it can be read with, so that another fit of it need not compile anew."""
    text = to_text(replace(system, parameters=dict.fromkeys(system.parameters, Parameter(1.0))))
    try:
        parsed(text)
    except InputError:
        return to_text(system)
    return text


def _walls(stepper: Stepper, points: np.ndarray, modes: np.ndarray, fit: Fit) -> np.ndarray:
    """A comparison bounds a mode whose rows all keep to one side of it, or lie on it."""
    data, depths = fit.shots.data, np.nan_to_num(stepper.planes(points)[..., 0])
    weights = 1 / (depths.std(axis=1) + 1e-6 * np.abs(depths).max(axis=1, initial=0) + 1e-15)
    noise = np.linalg.norm(data.noise / data.deviation)
    late = any(edge.sampled for edge in fit.system.edges)
    margin = 0.02 + 1.5 * late * np.median(np.abs(np.diff(depths)), axis=1) * weights
    walls = []
    for mode in range(len(fit.system.modes)):
        if not (modes == mode).any():  # it is entered only by its edges
            walls.append([FAR / weights, FAR / weights, weights])
            continue
        low, high = np.quantile(depths[:, modes == mode], [1 - _INSIDE, _INSIDE], axis=1) * weights
        # A reading of a state that sticks lies on either side of that plane.
        spare = (3 * noise + _ROUNDING) * ((low > -margin) & (high < margin))
        low = np.where(low > -margin, np.minimum(low, 0) - spare, -FAR)
        high = np.where(high < margin, np.maximum(high, 0) + spare, FAR)
        walls.append([low / weights, high / weights, weights])
    return np.swapaxes(walls, 0, 1)
