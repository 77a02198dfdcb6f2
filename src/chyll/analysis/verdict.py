"""In plain words: how far ahead a model can be trusted, and whether it beats the rivals."""

from collections.abc import Iterator
from dataclasses import dataclass

from chyll.analysis.advice import next_steps
from chyll.analysis.contest import Lead, find_lead
from chyll.analysis.labels import quoted
from chyll.analysis.study import LEVEL, Study
from chyll.analysis.trust import SHARE, TOLERANCE, seconds
from chyll.scoring.evaluation import RIVALS, Evaluation, clear_share, rival_name
from chyll.wording import counted

_FEW = 10  # predictions
_RULE = f"{SHARE:.0%} of its predicted values are within {TOLERANCE} standard deviations"


@dataclass(frozen=True)
class Verdict:
    """The model is `trusted` for so many of the seconds that were `tested`.

    `coverage` is the share of recorded values inside the band. `cautions` qualify all of it, and
    `advice` says what to try next.
    """

    trusted: float
    tested: float
    coverage: float | None
    evaluation: Evaluation
    headline: str
    reasons: list[str]
    cautions: list[str]
    advice: list[str]

    def __str__(self) -> str:
        steps = (f"- {step}" for step in self.advice)
        return "\n".join(
            [self.headline, *self.reasons, *self.cautions, "What to try next:", *steps]
        )


def judge(study: Study, remarks: list[str]) -> Verdict:
    """`remarks` are the warnings that the predictions gave."""
    trusted, tested = float(study.growth.trusted.min()), float(study.growth.ends[-1])
    evaluation = study.evaluation
    lead = find_lead(study.growth, study.rival_growth, clear_share(evaluation.runs) ** 0.5)
    # A horizon is no merit where a trivial rival has much the same.
    trivial = [name for name in evaluation.no_better_than if name in lead.ties or not lead.stop]
    headline = f"{_trust(trusted, tested)} {_rivalry(lead, tested)}"
    return Verdict(
        trusted,
        tested,
        None if study.coverage is None else float(study.coverage.mean()),
        evaluation,
        _no_good(trusted, trivial) if trivial else headline,
        [_rule(study, trusted, tested), _errors(evaluation)],
        [*_cautions(study), *remarks],
        list(next_steps(study, no_good=bool(trivial))),
    )


def _no_good(trusted: float, trivial: list[str]) -> str:
    horizon = f"The model stays within tolerance for about {seconds(trusted)}, but it"
    horizon = horizon if trusted else "The model is out of tolerance from the start, and it"
    rivals = " or ".join(RIVALS[name] for name in trivial)
    return f"{horizon} is no good on these runs: it does not clearly beat {rivals}."


def _trust(trusted: float, tested: float) -> str:
    if trusted == tested:
        return (
            f"The model can be trusted for {seconds(tested)} ahead, as far as these runs test it."
        )
    if trusted:
        return f"The model can be trusted for about {seconds(trusted)} ahead."
    return "The model cannot be trusted at any horizon: at least one state is off from the start."


def _rivalry(lead: Lead, tested: float) -> str:
    if not lead.stop:
        return f"At every horizon it loses to {_named(lead.winners, 'or')}."
    how = "beats all the simple rivals"
    if lead.ties:
        how = f"does about as well as {_named(lead.ties, 'and')}"
    if not lead.winners:
        return f"It {how}."
    span = f"From {seconds(lead.start)} to" if lead.start else "Up to"
    rest = "later" if not lead.start else "earlier" if lead.stop == tested else "at other times"
    winners = _named(lead.winners, "or")
    return f"{span} {seconds(lead.stop)} it {how}; {rest}, {winners} can do better."


def _named(rivals: list[str], joint: str) -> str:
    *others, last = (f"the {rival_name(name)}" for name in rivals)
    return f"{', '.join(others)} {joint} {last}" if others else last


def _rule(study: Study, trusted: float, tested: float) -> str:
    rule = f"A state is trusted while {_RULE} of the recording."
    if trusted == tested:
        return f"{rule} Every state stays so. The runs say nothing of longer horizons."
    lasting = study.growth.trusted
    weakest, best = (quoted(study.names[k]) for k in (study.growth.weakest, lasting.argmax()))
    rest = f", while {best} lasts {seconds(lasting.max())}" if lasting.max() > trusted else ""
    return f"{rule} The first to fail is {weakest}{rest}. The runs test up to {seconds(tested)}."


def _errors(evaluation: Evaluation) -> str:
    rivals = (
        f"{mse:.3g} by {RIVALS[name]}" for name, mse in evaluation.standardised_rivals.items()
    )
    return (
        "Over whole runs, where the largest errors count most, its standardised mean squared error "
        f"is {evaluation.standardised_mse:.3g}. The rivals get {'; '.join(rivals)}."
    )


def _cautions(study: Study) -> Iterator[str]:
    count = len(study.runs)
    if study.trained_on:
        yield (
            "These appear to be the training data: the model was fitted to at least "
            f"{study.trained_on} of the {counted(count, 'run')} predicted here, so these figures "
            "may flatter it, and the nearest increment rule merely replays them."
        )
    if study.fitted.settings.get("interrupted"):
        yield "Training was interrupted."
    if count < _FEW:
        yield f"This rests on only {counted(count, 'prediction')}, so it is rough."
    if study.coverage is not None and study.band_is_narrow:
        share = study.coverage.mean()
        yield f"The {LEVEL:.0%} band is too narrow here: it holds {share:.0%} of the values."
