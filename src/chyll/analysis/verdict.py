"""In plain words: how far ahead a model can be trusted, and whether it beats the rivals."""

from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context

from chyll.analysis.labels import shortened
from chyll.analysis.overlap import count_trained_on
from chyll.analysis.study import LEVEL, Study
from chyll.analysis.trust import SHARE, TOLERANCE
from chyll.scoring.evaluation import RIVALS, Evaluation, rival_name
from chyll.wording import counted, printable

_FEW = 10  # predictions
_LOW_COVERAGE = 0.8
_RULE = f"{SHARE:.0%} of its predicted values are within {TOLERANCE} standard deviations"


@dataclass(frozen=True)
class Verdict:
    """The model is `trusted` for so many of the seconds that were `tested`.

    `coverage` is the share of recorded values inside the band. `cautions` qualify all of it.
    """

    trusted: float
    tested: float
    coverage: float | None
    evaluation: Evaluation
    headline: str
    reasons: list[str]
    cautions: list[str]

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.reasons, *self.cautions])


def judge(study: Study, remarks: list[str]) -> Verdict:
    """`remarks` are the warnings that the predictions gave."""
    trusted, tested = float(study.growth.trusted.min()), float(study.growth.ends[-1])
    coverage = None if study.coverage is None else float(study.coverage.mean())
    return Verdict(
        trusted,
        tested,
        coverage,
        study.evaluation,
        _headline(study, trusted, tested),
        [_rule(study, trusted, tested), _errors(study.evaluation)],
        _cautions(study, coverage) + remarks,
    )


def seconds(value: float) -> str:
    """Rounded down to three digits, so that no more is claimed than was seen."""
    floored = Context(3, ROUND_FLOOR).create_decimal(f"{value:.6g}")
    return f"{float(floored):g} s"


def _headline(study: Study, trusted: float, tested: float) -> str:
    """A horizon is no merit where a trivial rival has much the same."""
    evaluation = study.evaluation
    if not (trivial := evaluation.no_better_than):
        return f"{_trust(trusted, tested)} {_rivalry(evaluation)}"
    if trusted <= 2 * max(study.rival_growth[name].trusted.min() for name in trivial):
        return evaluation.finding
    return f"{_trust(trusted, tested)} Over whole runs it is no good. {_rivalry(evaluation)}"


def _trust(trusted: float, tested: float) -> str:
    if trusted == tested:
        return (
            f"The model can be trusted for {seconds(tested)} ahead, as far as these runs test it."
        )
    if trusted:
        return f"The model can be trusted for about {seconds(trusted)} ahead."
    return "The model cannot be trusted at any horizon: at least one state is off from the start."


def _rivalry(evaluation: Evaluation) -> str:
    if evaluation.lost_to:
        return f"It loses to {_named(evaluation.lost_to)}."
    if ties := [name for name in evaluation.rivals if not evaluation.beats(name)]:
        return f"It does about as well as {_named(ties)}."
    return "It beats all the simple rivals."


def _named(rivals: list[str]) -> str:
    return " and ".join(f"the {rival_name(name)}" for name in rivals)


def _rule(study: Study, trusted: float, tested: float) -> str:
    rule = f"A state is trusted while {_RULE} of the recording."
    if trusted == tested:
        return f"{rule} Every state stays so. The runs say nothing of longer horizons."
    lasting = study.growth.trusted
    weakest, best = (_name(study, k) for k in (study.growth.weakest, int(lasting.argmax())))
    rest = f", while {best} lasts {seconds(lasting.max())}" if lasting.max() > trusted else ""
    return f"{rule} The first to fail is {weakest}{rest}. The runs test up to {seconds(tested)}."


def _name(study: Study, state: int) -> str:
    return f"“{shortened(printable(study.names[state]), 60)}”"


def _errors(evaluation: Evaluation) -> str:
    rivals = (
        f"{mse:.3g} by {RIVALS[name]}" for name, mse in evaluation.standardised_rivals.items()
    )
    return (
        f"Over whole runs, its standardised mean squared error is "
        f"{evaluation.standardised_mse:.3g}. The rivals get {'; '.join(rivals)}."
    )


def _cautions(study: Study, coverage: float | None) -> list[str]:
    settings, count = study.fitted.settings, len(study.runs)
    cautions = [advice] if (advice := study.evaluation.advice) else []
    if seen := count_trained_on(study.model, study.runs):
        cautions.append(
            f"These appear to be the training data: the model was fitted to at least {seen} of the "
            f"{counted(count, 'run')} predicted here, so these figures may flatter it, and "
            "the nearest increment rule merely replays them. Report on other runs for a fair test."
        )
    if settings.get("interrupted"):
        cautions.append("Training was interrupted. A fit that runs to its end may do better.")
    if count < _FEW:
        cautions.append(f"This rests on only {counted(count, 'prediction')}, so it is rough.")
    if coverage is not None and coverage < _LOW_COVERAGE:
        cautions.append(
            f"The {LEVEL:.0%} band is too narrow here: it holds {coverage:.0%} of the values."
        )
    return cautions + list(settings.get("advice", []))
