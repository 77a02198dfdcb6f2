"""The modes of a recorded run, as a model's automaton sees them."""

from dataclasses import replace

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.learning.regression import with_ones
from chyll.automaton.tracking import modes_along
from chyll.core.maps import single
from chyll.core.simulator import FAR
from chyll.data.noise import noise_deviations
from chyll.data.samples import Samples
from chyll.data.trajectory import Trajectory, step_inputs
from chyll.model.predictor import Predictor

_AMBIGUOUS = 0.1  # of the rows


def mode_names(predictor: Predictor) -> list[str]:
    automaton = predictor.find(Automaton)
    return [mode.name for mode in automaton.modes] if automaton else []


def mode_numbers(predictor: Predictor, run: Trajectory) -> np.ndarray:
    """For each row. The run may be noisier than the training data were."""
    automaton, scaling = predictor.find(Automaton), predictor.scaling
    if not (automaton and automaton.sampling and automaton.modes[1:]):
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
    return modes_along(parts, dt, x, predictor.inputs(step_inputs(run)))


def hides_modes(predictor: Predictor, samples: Samples) -> bool:
    """Whether many points lie well within the walls of two modes."""
    automaton = predictor.find(Automaton)
    if not (automaton and automaton.modes[1:]):
        return False
    points = with_ones(samples.points(samples.smooth))
    walls = [np.asarray(mode.walls) for mode in automaton.modes]
    within = [(points @ own[:, own.any(axis=0)] < -samples.usual_step).all(axis=1) for own in walls]
    return bool(np.mean(np.sum(within, axis=0) > 1) > _AMBIGUOUS)


def switch_times(predictor: Predictor, run: Trajectory) -> np.ndarray:
    """Midway between the rows on either side."""
    steps = np.flatnonzero(np.diff(mode_numbers(predictor, run)))
    return (run.t[steps] + run.t[steps + 1]) / 2
