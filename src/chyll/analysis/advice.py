"""What to try next with a model, given how it did on some runs."""

from collections.abc import Iterator

from chyll.analysis.labels import quoted
from chyll.analysis.study import Study
from chyll.analysis.trust import TOLERANCE, seconds
from chyll.automaton.written import Written
from chyll.data.noise import noise_deviations

_NOISIEST = 0.4 * TOLERANCE  # the start's noise and the recording's then reach the tolerance


def next_steps(study: Study, *, no_good: bool) -> Iterator[str]:
    """The most promising first."""
    yield from study.fitted.settings.get("advice", [])
    if study.fitted.settings.get("interrupted"):
        yield "Run the fit to its end: repeat its command with --resume."
    if study.trained_on:
        yield "Report on runs that the model was not fitted to, for a fair test."
    trusted, tested = study.growth.trusted.min(), study.growth.ends[-1]
    if no_good:
        yield study.evaluation.advice
        return
    if trusted < tested:
        yield from _to_see_further(study)
    else:
        yield f"To rely on it beyond {seconds(tested)}, report on longer runs."
    if study.band_is_narrow:
        yield "For a band that holds, fit to runs like these, or with --ensemble 4."
    if trusted:
        watch = " Watch new recordings for faults with `chyll check`."
        can_watch = study.model.route != "direct" and study.fitted.trials is not None
        yield f"Forecast up to {seconds(trusted)} ahead with `chyll predict`.{watch * can_watch}"


def _to_see_further(study: Study) -> Iterator[str]:
    model, predictor, weakest = study.model, study.fitted.predictor, study.growth.weakest
    if noise_deviations(study.runs)[weakest] > _NOISIEST * study.deviation[weakest]:
        yield (
            f"The noise in {quoted(study.names[weakest])} alone is near the tolerance, or over it. "
            "Record that state better, or leave it out with --states."
        )
    if isinstance(predictor.dynamics, Written) and predictor.dynamics.is_given:
        yield "Fit without --structure. If that predicts further, your equations lack something."
    elif model.history == 1:
        yield (
            "Fit with --history 10, if the starts are noisy or `chyll inspect` says that the "
            "columns are no full state."
        )
    yield (
        "Record whatever else drives the system or differs between runs, and name it with --inputs."
    )
    thorough = study.fitted.settings["effort"] == "thorough"
    yield f"Fit to more runs that start like these{', or with --effort thorough' * (not thorough)}."
