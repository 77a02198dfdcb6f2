"""What a fit found, in words."""

from collections.abc import Iterator
from math import inf

from chyll.automaton.learning.equations.stages import is_exact
from chyll.automaton.piecewise import Piecewise
from chyll.automaton.written import Written
from chyll.core.simulator import FAR
from chyll.model.equations import stroke_remarks
from chyll.model.fitted import Fitted
from chyll.model.found import Found
from chyll.model.model import Model, parts_of
from chyll.model.modes import mode_names
from chyll.model.options import Options
from chyll.model.predictor import Predictor
from chyll.scoring.evaluation import Evaluation
from chyll.wording import listing, quote

ROUTES = {
    "automaton": "the automaton: the learned flow, guards and resets",
    "latent": "the latent flow",
    "direct": "a direct fit of the expected path, which blurs jumps of uncertain timing",
}


def summary(model: Model) -> str:
    settings, count = parts_of(model).settings, len(parts_of(model).members)
    names = mode_names(parts_of(model).predictor)
    hidden = isinstance(parts_of(model).predictor.dynamics, Piecewise)
    lines = [
        *([] if hidden else [f"Fitted to {settings['rows']} rows with {settings['jumps']} jumps."]),
        *([f"Found {len(names)} modes: {listing(names)}."] if names[1:] else []),
        *_hidden_remarks(parts_of(model)),
        f"Predictions follow {'the automaton' if hidden else ROUTES[model.route]}.",
        *([f"They are the best of {count} members'."] if count > 1 else []),
        *_parameters(parts_of(model).predictor),
        f"On held-out data:\n{model.held_out}",
    ]
    return "\n".join(lines + settings["advice"])


def _parameters(predictor: Predictor) -> Iterator[str]:
    """Those that the user named."""
    if isinstance(written := predictor.dynamics, Written):
        for name, (value, error) in written.system.parameters.items() if written.is_given else ():
            yield f"  {quote(name)} = {value:.6g}{f' +/- {error:.2g}' * (error < inf)}"
        yield "`chyll explain` (model.automaton) gives its equations."


def _hidden_remarks(fitted: Fitted) -> Iterator[str]:
    """What the model has that the columns do not show."""
    predictor, step = fitted.predictor, fitted.settings["sample_step"]
    if isinstance(automaton := predictor.dynamics, Piecewise):
        beyond = f", {automaton.hidden} beyond the columns and their rates" * bool(automaton.hidden)
        yield f"Fitted on the free run. States: {automaton.size}{beyond}."
        sensors = automaton.sensors
        for name, folded, ends in zip(
            fitted.state_names, sensors.folded, sensors.ranges.T, strict=True
        ):
            if folded:
                yield f"The sensor {name!r} loses the sign."
            if (abs(ends) < FAR).any():
                yield f"The sensor {name!r} saturates."
        yield from stroke_remarks(fitted)
    delays = predictor.delays.rows if predictor.delays else ()
    for name, rows in zip(fitted.input_names, delays, strict=False):
        if rows:
            yield f"The input {name!r} acts after a delay of {rows * step:.3g} s ({rows} rows)."
    if delays and max(delays) >= predictor.history:
        yield (
            "Earlier inputs are taken to equal the first that is given. With --history "
            f"{max(delays) + 1} (history={max(delays) + 1}) or more, forecasts would know them."
        )


def equations_advice(
    predictor: Predictor, found: Found | None, scores: Evaluation, options: Options
) -> list[str]:
    """What became of the user's own terms and parameters."""
    if not isinstance(written := predictor.dynamics, Written):
        lost = "The model follows no short equations, so the terms are not used."
        return [lost] * bool(options.terms)
    if (
        written.is_given
        and scores.no_better_than
        and found
        and found.equations
        and not is_exact(found.equations.fit)
    ):
        return [
            "From these guesses, the equations did not come to predict the data, so their values "
            "and errors may mean little. Check their form, and each guess's sign and size."
        ]
    loose = [name for name, own in written.system.parameters.items() if own.error == inf]
    return [
        f"The data cannot determine {listing(loose)}: other values predict just as well. Move "
        "some to [constants], or record more of the motion."
    ] * bool(loose)
