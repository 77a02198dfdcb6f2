"""The modes of a recorded run, as a model's automaton sees them."""

from dataclasses import replace

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.tracking import modes_along
from chyll.core.maps import single
from chyll.core.simulator import FAR
from chyll.data.noise import noise_deviations
from chyll.data.trajectory import Trajectory, step_inputs
from chyll.model.predictor import Predictor


def mode_names(predictor: Predictor) -> list[str]:
    automaton = predictor.find(Automaton)
    return [mode.name for mode in automaton.modes] if automaton else []


def mode_numbers(predictor: Predictor, run: Trajectory) -> np.ndarray:
    """For each row. The run may be noisier than the training data were."""
    automaton, scaling = predictor.find(Automaton), predictor.scaling
    if not (automaton and automaton.sampling):
        return np.zeros(len(run), int)
    x = scaling.to_standard(predictor.angles.wrap(run.x)).clip(-FAR, FAR)
    if len(run) == 1:
        held = np.zeros((1, 0)) if run.u is None else run.u[:1]
        return modes_along(automaton, np.zeros(1), x[[0, 0]], predictor.inputs(held))[:1]
    noise = noise_deviations([run]) / scaling.deviation[: x.shape[1]]
    sampling = replace(automaton.sampling, noise=single(np.maximum(automaton.sampling.noise, noise)))
    drive = np.diff(run.t) / scaling.time_unit, predictor.inputs(step_inputs(run))
    return modes_along(replace(automaton, sampling=sampling), drive[0], x, drive[1])


def switch_times(predictor: Predictor, run: Trajectory) -> np.ndarray:
    """Midway between the rows on either side."""
    steps = np.flatnonzero(np.diff(mode_numbers(predictor, run)))
    return (run.t[steps] + run.t[steps + 1]) / 2
