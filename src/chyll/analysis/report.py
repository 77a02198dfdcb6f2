"""One HTML page about a model, which needs no network and runs no script."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from threadpoolctl import threadpool_limits

from chyll.analysis.labels import shortened, split_unit
from chyll.analysis.sections import sections
from chyll.analysis.study import Study
from chyll.analysis.trust import TOLERANCE, seconds
from chyll.analysis.verdict import Verdict, judge
from chyll.automaton.equations.markup import to_html
from chyll.errors import InputError
from chyll.latent.latent import Latent
from chyll.model.explaining import followed_system
from chyll.model.model import Model
from chyll.model.summary import ROUTES
from chyll.wording import counted, printable

_SETTINGS = ("recipe", "effort", "seed")
_UNUSED_LATENT = "not used by predictions; `chyll topology` and chyll.plots show it"
_MOST_LISTED = 10
_LONGEST_NAME = 400


def report(model: Model, data: Any, name: str, sources: Sequence[str]) -> tuple[str, Verdict]:
    """The page, and the verdict that it leads with. `name` and `sources` are the files' names."""
    study = Study(model, data)
    with (
        warnings.catch_warnings(record=True) as remarks,
        threadpool_limits(1, user_api="blas"),
        ThreadPoolExecutor(1) as second_core,
    ):
        warnings.simplefilter("always", UserWarning)
        calibration = second_core.submit(lambda: study.fitted.timing)
        study.evaluation, study.cases  # noqa: B018 (they make the predictions, and any warnings)
        calibration.result()
        verdict = judge(study, [str(r.message) for r in remarks if r.category is UserWarning][:1])
        figures = list(sections(study, second_core))
    pages = Environment(
        loader=PackageLoader("chyll.analysis", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(str(value)),
        trim_blocks=True,
    )
    page = pages.get_template("report.html").render(
        name=name,
        verdict=verdict,
        states=_states(study),
        **_equations(model),
        sections=figures,
        facts=_facts(study, sources),
        version=version("chyll"),
    )
    return page, verdict


def _equations(model: Model) -> dict[str, str]:
    try:
        return {"equations": to_html(followed_system(model)), "why_no_equations": ""}
    except InputError as reason:
        return {"equations": "", "why_no_equations": str(reason)}


def _states(study: Study) -> list[list[str]]:
    growth, rows = study.growth, []
    errors = np.sqrt(np.mean(study.misses**2, axis=0)) * study.deviation
    for k, name in enumerate(study.names):
        unit, whole = split_unit(name)[1], growth.trusted[k] == growth.ends[-1]
        rows.append(
            [
                shortened(name, _LONGEST_NAME),
                "all " * int(whole) + seconds(growth.trusted[k]),
                f"{TOLERANCE * study.deviation[k]:.3g} {unit}".strip(),
                f"{errors[k]:.3g} {unit}".strip(),
                "no band" if study.coverage is None else f"{study.coverage[k]:.0%}",
            ]
        )
    return rows


def _facts(study: Study, sources: Sequence[str]) -> dict[str, list[str]]:
    model, settings = study.model, study.fitted.settings
    start = f"its first {model.history} rows" if model.history > 1 else "its first row"
    given = ", given the recorded inputs" if model.input_names else ""
    rows, used = sum(map(len, study.data)), sum(map(len, study.runs))
    cut = any(
        len(run) < len(study.data[p.run]) for p, run in zip(study.pieces, study.runs, strict=True)
    )
    what = counted(len(study.runs), "piece" if cut else "run")
    facts = {
        "Data": _listed(sources),
        "Size": [f"{counted(len(study.data), 'run')}, {rows:,} rows"],
        "Predicted": [f"{what} with {min(used, rows):,} rows, each from {start}{given}"],
        "Inputs": _listed(model.input_names),
        "Reading": _listed(study.data.notes),
        "Predictions follow": [ROUTES[model.route]],
        "Latent space": [_UNUSED_LATENT]
        * bool(model.route != "latent" and study.fitted.predictor.find(Latent)),
        "Fitted to": [f"{settings['rows']:,} rows"],
        "Settings": [", ".join(f"{k} {settings.get(k)}" for k in _SETTINGS if k in settings)],
    }
    return {title: lines for title, lines in facts.items() if lines}


def _listed(items: Sequence[str]) -> list[str]:
    more = [f"and {len(items) - _MOST_LISTED} more"] if items[_MOST_LISTED:] else []
    return [shortened(item, _LONGEST_NAME) for item in items[:_MOST_LISTED]] + more
