"""The equations of a model's automaton, whichever form it has."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.equations.limits import MOST
from chyll.automaton.equations.system import System
from chyll.automaton.learning.equations.errors import with_errors
from chyll.automaton.learning.equations.kinked import transcribed_kinks
from chyll.automaton.learning.equations.recording import recorded
from chyll.automaton.learning.equations.stages import followed
from chyll.automaton.learning.equations.steps import Names, frame_of, strides_of
from chyll.automaton.learning.equations.sums import readable
from chyll.automaton.learning.equations.transcription import tables_of, transcribed
from chyll.automaton.written import Written
from chyll.model.fitted import Fitted
from chyll.wording import listing, quote

_SLOPES = 3_000_000
_NETWORKS = (
    "A few terms did not explain the data, so each network stands for a learned function that has "
    "no formula. The parameters beside it have no standard errors."
)
_AS_LEARNED = "These are as they were learned, and not shortened, so some terms may be needless."
_HELD = "Far outside the recorded range, predictions are held back."
_KINKS = "Each min and max is a switch. The modes of find_modes are the regions between them."


def system_in(fitted: Fitted) -> System | None:
    predictor, step = fitted.predictor, fitted.settings["sample_step"]
    if (automaton := predictor.automaton) is None:
        return None
    system = automaton.system if isinstance(automaton, Written) else _as_learned(fitted)
    if predictor.route != "automaton":
        other = f"Predictions do not follow these equations, but the {predictor.route} route."
        system = replace(system, notes=(other, *system.notes))
    held = not (isinstance(automaton, Written) and automaton.is_given)
    wrapping = listing(fitted.state_names[k] for k in predictor.angles.columns)
    notes = [_HELD] * held + [f"These wrap, so fit this text with --angles: {wrapping}."] * bool(
        wrapping
    )
    system = replace(system, notes=(*system.notes, *notes, *stroke_remarks(fitted)))
    rows = zip(fitted.input_names, predictor.delays.rows if predictor.delays else (), strict=False)
    return replace(system, delays={name: float(f"{own * step:.9g}") for name, own in rows if own})


def stroke_remarks(fitted: Fitted) -> Iterator[str]:
    scaling, stroke = fitted.predictor.scaling, fitted.predictor.stroke
    if stroke is None:
        return
    parts = (np.asarray(own, float) for own in (stroke.ends, stroke.scatter, stroke.greatest_rate))
    for k, ends, scatter, rate in zip(stroke.columns, *parts, strict=True):
        places = 1 - int(np.log10(scatter * scaling.deviation[k]) // 1)
        low, high = np.round(ends * scaling.deviation[k] + scaling.mean[k], places) + 0
        yield (
            f"{quote(fitted.state_names[k])} keeps turning at {low:.10g} and {high:.10g}. If a "
            f"prediction's turns creep by under {rate:.1%} of its travel, that is taken for drift, "
            "and undone."
        )


def _as_learned(fitted: Fitted) -> System:
    """Term for term. The errors come from the training rows that the model keeps."""
    predictor, automaton = fitted.predictor, fitted.predictor.automaton
    names, points = Names(tuple(fitted.state_names), tuple(fitted.input_names)), fitted.memory.x
    rated, read = predictor.observer.rated if predictor.observer else (), len(names.columns)
    frame = frame_of(names, rated, predictor.scaling, points.astype(float))
    if isinstance(automaton, Automaton):
        tables = tables_of(automaton, frame, rated)
        system, roles = transcribed(automaton, tables, frame, rated, 1)
        notes = [_NETWORKS if system.has_networks else _AS_LEARNED]
    else:
        assert automaton and not isinstance(automaton, Written)
        system, roles = transcribed_kinks(automaton, frame)
        notes = [_KINKS] * (len(automaton.regions) > 1)
    if not system.has_networks and len(system.parameters) <= MOST["parameters"]:
        rows = points * frame.deviation + frame.mean
        data = recorded(
            names.columns,
            rows[:, :read],
            rows[:, len(frame.states) :],
            fitted.memory.dt.astype(float) * frame.seconds,
            deviation=frame.deviation,
            noise=fitted.trials.noise if fitted.trials else np.zeros(read),
            angles=predictor.angles,
        )
        width = len(system.states) * (len(system.parameters) + len(system.states) + 1)
        system = with_errors(
            followed(system, data.some(max(_SLOPES / width, 400)), strides_of(system, roles))
        )
    return replace(readable(system), notes=tuple(notes))
