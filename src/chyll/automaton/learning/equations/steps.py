"""The order of the work, for the user's equations and for those of a learned automaton."""

from dataclasses import dataclass, replace

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.equations.expressions import Expression, names_in
from chyll.automaton.equations.system import System
from chyll.automaton.learning.equations.assembly import assembled
from chyll.automaton.learning.equations.candidates import with_formulas
from chyll.automaton.learning.equations.descent import converged, descended, in_best_modes
from chyll.automaton.learning.equations.errors import covariance_of, undetermined, with_errors
from chyll.automaton.learning.equations.fit import Fit
from chyll.automaton.learning.equations.guesses import check_rates, from_guesses
from chyll.automaton.learning.equations.kinked import transcribed_kinks
from chyll.automaton.learning.equations.pruning import pruned
from chyll.automaton.learning.equations.recording import Recording, recording_of, since
from chyll.automaton.learning.equations.stages import (
    TIGHT,
    first_fit,
    followed,
    is_exact,
    only_noise_is_left,
    sharpened,
)
from chyll.automaton.learning.equations.sums import Frame, Role, readable, unused
from chyll.automaton.learning.equations.transcription import (
    are_rivals,
    tables_of,
    transcribed,
    with_terms,
)
from chyll.automaton.learning.maps import is_map
from chyll.automaton.learning.stepping import velocities
from chyll.automaton.piecewise import Piecewise
from chyll.automaton.tracking import modes_along
from chyll.automaton.written import Written
from chyll.core.maps import single
from chyll.core.simulator import FAR
from chyll.core.training.effort import Effort
from chyll.data.samples import Samples
from chyll.data.scaling import Scaling

_ROWS, _GIVEN_ROWS = 12_000, 30_000  # at the default effort, for learned equations and the user's
_FINAL_ROWS = 100_000  # once the terms are chosen
_MOST_SLOPES = 8_000_000
_MOST_PARAMETERS = 60  # no one would read more
_ROUNDS, _PRUNINGS = 10, 6
_AT_REST = 0.1  # of the RMS speed
_OF_MEDIAN = 1.5  # a deviation


@dataclass(frozen=True)
class Names:
    """The user's, of the `columns` and the `inputs`."""

    columns: tuple[str, ...]
    inputs: tuple[str, ...]

    def of_point(self, rated: tuple[int, ...]) -> tuple[str, ...]:
        taken = [*self.columns, *self.inputs]
        rates = [unused(f"{self.columns[k]}_rate", taken) for k in rated]
        return *self.columns, *rates, *self.inputs


@dataclass(frozen=True, eq=False)
class Equations:
    """A `fit`. If its equations were learned, their modes have `labels`."""

    fit: Fit
    labels: tuple[str, ...] | None

    def written(self, samples: Samples, scaling: Scaling) -> Written:
        system = with_errors(self.fit)
        system = readable(system) if self.labels else system
        return assembled(self.fit, system, samples, scaling, self.labels)

    def on(self, samples: Samples, scaling: Scaling, effort: Effort) -> "Equations":
        """Fitted anew, to these samples."""
        old = self.fit
        data = recording_of(samples, scaling, old.shots.data.columns)
        data = replace(data, leap=old.shots.data.leap)
        data = _affordable(data, old.system, _ROWS if self.labels else _GIVEN_ROWS, effort)
        fit = descended(followed(old.system, data, old.strides), _ROUNDS)
        if old.slack != TIGHT:
            fit = descended(replace(fit, slack=old.slack), 3 * _ROUNDS)
        return replace(self, fit=fit)

    def drawn(self, written: Written, rng: np.random.Generator) -> Written:
        """With parameters that the data would allow as well."""
        fit, sure = self.fit, ~undetermined(self.fit)
        scaled = covariance_of(fit) / fit.strides / fit.strides[:, None] * sure * sure[:, None]
        change = (
            rng.multivariate_normal(0 * fit.strides, scaled, check_valid="ignore")
            if sure.any()
            else 0
        )
        system, values = with_errors(fit), fit.values + change * fit.strides
        pairs = zip(system.parameters.items(), values.tolist(), strict=True)
        system = replace(system, parameters={k: own._replace(value=v) for (k, own), v in pairs})
        system = readable(system) if self.labels else system
        values = [own.value for own in system.parameters.values()]
        return replace(written, estimates=np.array([values, written.estimates[1]]))


def fit_structure(
    system: System, samples: Samples, scaling: Scaling, names: Names, effort: Effort
) -> list[Equations]:
    """Unless the data show nothing but noise beside them, fits to ever longer stretches."""
    data = _affordable(recording_of(samples, scaling, names.columns), system, _GIVEN_ROWS, effort)
    check_rates(system, data)
    return [Equations(fit, None) for fit in from_guesses(system, data, effort)]


def find_equations(
    automaton: Automaton | Piecewise,
    samples: Samples,
    scaling: Scaling,
    names: Names,
    terms: tuple[Expression, ...],
    effort: Effort,
) -> Equations | None:
    """Short ones, which may have the user's `terms`. None if it needs a network, or too many."""
    if isinstance(automaton, Automaton) and (plainer := _bouncing(automaton, samples)):
        found = find_equations(plainer, samples, scaling, names, terms, effort)
        if found and is_exact(found.fit):
            return found
    frame = frame_of(names, samples.rated, scaling, samples.points(np.arange(len(samples.x))))
    data, rows = recording_of(samples, scaling, names.columns), None
    labels: tuple[str, ...]
    if isinstance(automaton, Piecewise):
        terms = tuple(term for term in terms if names_in(term) <= {*names.columns, *names.inputs})
        (system, roles), labels = transcribed_kinks(automaton, frame, terms), ("flow",)
    else:
        tables, modes = tables_of(automaton, frame, samples.rated), _modes(automaton, samples)
        size, labels = len(tables.rates[0]), tuple(mode.name for mode in automaton.modes)
        terms = tuple(term for term in terms if not names_in(term) & {*frame.states[size:]})
        rng = effort.stream("terms")
        if not (short := with_formulas(tables, automaton, frame, samples, modes, terms, rng)):
            return None
        if is_map(automaton) and automaton.sampling:
            noise = _OF_MEDIAN * np.asarray(automaton.sampling.noise) * data.deviation
            data = replace(data, noise=noise, leap=True)
        short = with_terms(short, terms, () if automaton.sampling else samples.rated)
        sharpness = samples.usual_step * min(
            1, 3 * len(automaton.edges) / (len(samples.events) + 1)
        )
        system, roles = transcribed(automaton, short, frame, samples.rated, sharpness)
        rows = (
            np.c_[scaling.to_user(samples.x)[:, :size], _ages(samples, modes) * frame.seconds],
            modes,
        )
    if len(system.parameters) > _MOST_PARAMETERS:
        return None

    def fitted(system: System, some: Recording, strides: np.ndarray) -> Fit:
        if rows:
            own = rows[0][some.rows, : len(system.states)], rows[1][some.rows]
            return converged(in_best_modes(first_fit(system, some, strides, own)), _ROUNDS)
        return converged(in_best_modes(followed(system, some, strides)), _ROUNDS)

    fit = fitted(system, _affordable(data, system, _ROWS, effort), strides_of(system, roles))
    for _ in range(_PRUNINGS):
        if (shorter := pruned(fit, roles, terms)) is fit:
            break
        fit = shorter
    if only_noise_is_left(fit):
        more = _affordable(data, fit.system, _FINAL_ROWS, effort)
        if len(more.y) > 2 * len(fit.shots.data.y):
            fit = fitted(fit.system, more, fit.strides)
    return Equations(sharpened(fit), labels)


def _bouncing(automaton: Automaton, samples: Samples) -> Automaton | None:
    """With its first edge back to its own mode alone, if any other mode stands still.

    Where bounces die out, a learner sees further edges and modes. Equations come to rest without.
    """
    loop = next((edge for edge in automaton.edges if edge.source == edge.target), None)
    others = [edge for edge in automaton.edges if edge is not loop]
    if loop is None or not (automaton.modes[1:] or any(are_rivals(loop, own) for own in others)):
        return None
    modes = _modes(automaton, samples)
    for number in {*modes.tolist()} - {loop.source}:
        middle = np.median(samples.points(np.flatnonzero(modes == number)), axis=0, keepdims=True)
        if np.abs(velocities(automaton.modes[number].flow, middle)).max() > _AT_REST:
            return None
    mode = replace(automaton.modes[loop.source], walls=None)
    edge = replace(loop, source=0, target=0, guard=replace(loop.guard, slack=single([FAR])))
    return replace(automaton, modes=(mode,), edges=(edge,))


def frame_of(names: Names, rated: tuple[int, ...], scaling: Scaling, points: np.ndarray) -> Frame:
    mean, deviation = (
        np.r_[scaling.mean, scaling.input_mean],
        np.r_[scaling.deviation, scaling.input_deviation],
    )
    few = points[:: 1 + len(points) // 2000]
    return Frame(names.of_point(rated), len(names.inputs), mean, deviation, scaling.time_unit, few)


def strides_of(system: System, roles: dict[str, Role]) -> np.ndarray:
    return np.array([roles[name].stride for name in system.parameters])


def _affordable(data: Recording, system: System, rows: int, effort: Effort) -> Recording:
    width = len(system.states) * (len(system.parameters) + len(system.states) + 1)
    return data.some(max(min(rows * effort.level**0.5, _MOST_SLOPES / width), 400))


def _modes(automaton: Automaton, samples: Samples) -> np.ndarray:
    if not (automaton.sampling and automaton.modes[1:]):
        return np.zeros(len(samples.x), int)
    # From one run to the next lies a gap, across which the flows say nothing.
    dt = np.where(samples.dt > 0, samples.dt, 1e3 * samples.usual_step)[:-1]
    parts = automaton.modes, automaton.edges, automaton.sampling
    return modes_along(parts, dt, samples.x[:, : samples.recorded], samples.u[:-1])


def _ages(samples: Samples, modes: np.ndarray) -> np.ndarray:
    begins = (np.diff(modes, prepend=-1) != 0) | np.roll(samples.jump | (samples.dt == 0), 1)
    return since(begins, samples.clock)
