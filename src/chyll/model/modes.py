"""The modes of a recorded run, as a model's automaton sees them."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Array

from chyll.automaton.automaton import Automaton
from chyll.automaton.equations import stepping
from chyll.automaton.learning.equations.recording import recorded
from chyll.automaton.learning.equations.stages import followed
from chyll.automaton.learning.replay import AMBIGUOUS, needs_past
from chyll.automaton.modes import table
from chyll.automaton.piecewise import Piecewise
from chyll.automaton.tracking import modes_along
from chyll.automaton.written import Written
from chyll.core.batching import in_batches
from chyll.core.maps import single
from chyll.core.simulator import FAR
from chyll.data.noise import noise_deviations
from chyll.data.past import Past
from chyll.data.samples import Samples
from chyll.data.trajectory import Trajectory, known_cells, step_inputs
from chyll.model.predictor import Predictor


def mode_names(predictor: Predictor) -> list[str]:
    automaton = predictor.automaton
    if isinstance(automaton, Piecewise):
        return [f"mode{number + 1}" for number in range(len(automaton.regions))]
    if isinstance(automaton, Written):
        return list(automaton.labels)
    return [mode.name for mode in automaton.modes] if automaton else []


def edge_ends(predictor: Predictor) -> np.ndarray:
    """(2, edges): their sources and targets, in the order in which events number them."""
    if automaton := predictor.find(Automaton):
        return np.array([table(automaton.edges, end) for end in ("source", "target")])
    if written := predictor.find(Written):
        return stepping.edge_ends(written.system)
    return np.indices([len(mode_names(predictor))] * 2).reshape(2, -1)


def only_switches(predictor: Predictor) -> bool:
    """Whether it follows several modes, and no edge of theirs moves a state."""
    dynamics = predictor.dynamics
    if isinstance(dynamics, Written):
        return bool(dynamics.labels[1:]) and not any(own.reset for own in dynamics.system.edges)
    if isinstance(dynamics, Automaton):
        return bool(dynamics.modes[1:]) and not any(np.any(e.reset.linear) for e in dynamics.edges)
    return isinstance(dynamics, Piecewise)


def mode_numbers(predictor: Predictor, run: Trajectory) -> np.ndarray:
    """For each row. The run may be noisier than the training data were."""
    automaton, scaling = predictor.automaton, predictor.scaling
    if isinstance(automaton, Piecewise) and len(automaton.regions) > 1 and len(run) > 1:
        return _regions_along(predictor, automaton, run)
    if isinstance(automaton, Written) and automaton.labels[1:]:
        if len(run) == 1:
            return _first_mode(predictor, automaton, run)
        return _modes_followed(predictor, automaton, [run])[0]
    if not (isinstance(automaton, Automaton) and automaton.sampling and automaton.modes[1:]):
        return np.zeros(len(run), int)
    x = scaling.to_standard(predictor.angles.wrap(run.x)).clip(-FAR, FAR)
    noise = noise_deviations([run]) / scaling.deviation[: x.shape[1]]
    sampling = replace(
        automaton.sampling, noise=single(np.maximum(automaton.sampling.noise, noise))
    )
    parts = automaton.modes, automaton.edges, sampling
    if len(run) == 1:
        held = np.zeros((1, 0)) if run.u is None else run.u[:1]
        return modes_along(parts, np.zeros(1), x[[0, 0]], predictor.inputs(held))[:1]
    dt = np.diff(run.t) / scaling.time_unit
    return modes_along(parts, dt, x, predictor.inputs(predictor.acting(step_inputs(run))))


def switches(predictor: Predictor, runs: Sequence[Trajectory]) -> list[np.ndarray]:
    """For each step of runs that have steps, whether the mode changes in it."""
    if isinstance(written := predictor.automaton, Written) and written.labels[1:]:
        modes = _modes_followed(predictor, written, runs)
    else:
        modes = [mode_numbers(predictor, run) for run in runs]
    return [np.diff(own) != 0 for own in modes]


def _first_mode(predictor: Predictor, written: Written, run: Trajectory) -> np.ndarray:
    u = predictor.inputs(np.zeros((1, 0)) if run.u is None else run.u[:1])
    x = predictor.scaling.to_standard(np.c_[run.x, predictor.scaling.mean[None, run.x.shape[1] :]])
    return in_batches(Written.first_mode, written, x, u).astype(int)


def _modes_followed(
    predictor: Predictor, written: Written, runs: Sequence[Trajectory]
) -> list[np.ndarray]:
    """Those of the simulation that best suits the rows. Many runs take little longer than one."""
    inputs = (predictor.acting(step_inputs(run)) for run in runs)
    data = recorded(
        written.columns,
        predictor.angles.wrap(np.vstack([run.x for run in runs])),
        np.vstack([np.vstack([u, u[-1:]]) for u in inputs]),
        np.concatenate([np.diff(run.t, append=run.t[-1]) for run in runs]),
        deviation=predictor.scaling.deviation,
        noise=noise_deviations(runs),
        angles=predictor.angles,
        known=np.vstack([known_cells(run) for run in runs]),
    )
    modes, ends = (
        followed(written.system, data, np.zeros(0), rounds=2).rows[1],
        np.cumsum([len(run) for run in runs]),
    )
    return np.split(modes[np.searchsorted(data.rows, np.arange(ends[-1]))], ends[:-1])


def _regions_along(predictor: Predictor, automaton: Piecewise, run: Trajectory) -> np.ndarray:
    """Each row is judged by a free run that is fitted to the rows around it.

    A short run repeats its rows, so that all compile to one program.
    """
    length, places = min(len(run), 2 * predictor.history), 2 * predictor.history
    firsts = np.unique(np.arange(0, len(run), length // 2).clip(0, len(run) - length))
    offsets, scaling = np.arange(places) * length // places, predictor.scaling
    rows = firsts[:, None] + offsets
    u = predictor.inputs(predictor.acting(step_inputs(run)))[rows[:, :-1].clip(max=len(run) - 2)]
    t = (run.t[rows] - run.t[rows[:, -1:]]) / scaling.time_unit
    modes = in_batches(
        _regions, automaton, Past(t, scaling.to_standard(run.x[rows]), u), sizes=(64,)
    )
    every = np.arange(len(run))
    window = np.searchsorted((firsts[1:] + firsts[:-1] + length) / 2, every)
    return modes[window, np.searchsorted(offsets, every - firsts[window])].astype(int)


def _regions(automaton: Piecewise, past: Past) -> Array:
    return jax.vmap(automaton.mode)(automaton.traced(past)[1])


def hides_modes(predictor: Predictor, samples: Samples) -> bool:
    """Whether many points lie well within the walls of two modes."""
    if (written := predictor.find(Written)) and written.labels[1:]:
        rows = np.flatnonzero(samples.smooth)
        inside = in_batches(Written.inside, written, samples.x[rows], samples.u[rows])
        return bool(np.mean(inside.sum(axis=1) > 1) > AMBIGUOUS)
    automaton = predictor.find(Automaton)
    return bool(automaton and needs_past(automaton, samples))
