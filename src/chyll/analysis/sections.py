"""The report's figures, each with the words that say how to read it."""

import base64
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from chyll.analysis import cycle_section as cycle
from chyll.analysis.drawing import picture
from chyll.analysis.gluing import Gluing, gluing
from chyll.analysis.persistence import load_ripser
from chyll.analysis.plots.edges import draw_edges
from chyll.analysis.plots.gluing import draw_gluing
from chyll.analysis.plots.horizon import draw_horizon
from chyll.analysis.plots.latent import draw_latent
from chyll.analysis.plots.modes import draw_modes, why_no_modes
from chyll.analysis.plots.persistence import draw_persistence
from chyll.analysis.plots.portraits import draw_portraits
from chyll.analysis.plots.predictions import draw_predictions
from chyll.analysis.plots.timing import NO_JUMPS, delays, draw_timing, has_jumps
from chyll.analysis.plots.training import draw_training, followed_curves
from chyll.analysis.study import LEVEL, Study
from chyll.analysis.topology import Topology, topology
from chyll.errors import InputError
from chyll.wording import counted

_DPI = 160
_CAPTIONS = {
    "Truth against prediction": (
        "Each run is predicted from its start, and never corrected by later states. Where the "
        "model is right, the thin blue line stays inside the wide grey one."
    ),
    "Error against horizon": (
        "Lower is better: in every state, nine errors in ten lie below the line. The model is "
        "trusted until its line first rises above the tolerance."
    ),
    "Phase portraits": (
        "The median run with time left out, one coordinate against another. A prediction that "
        "keeps the grey path's shape has the right motion, even if it runs early or late."
    ),
    "Modes": (
        "Each mode has a flow of its own. On the left, every step of a recording has the colour of "
        "the mode that best explains it. On the right, an arrow is a way from one mode to another."
    ),
    cycle.TITLE: cycle.CAPTION,
    "Latent trajectories": (
        "The model gives each state a latent code, drawn here along the directions in which "
        "the codes vary most. The states may leap at a jump, but the codes should pass through "
        "it unbroken, and the blue flow should follow them."
    ),
    "Jumps": (
        "Each predicted jump should sit on a recorded one. On the right, points above zero are "
        "late; a recorded time is itself known only to half a sample."
    ),
    "Guard and reset": (
        "The guard is where the model jumps from, and the reset is where it lands: coloured marks "
        "should lie among the recorded rings, which are up to a sample from the true jump. "
        "In a reset panel, the diagonal means no change. Switches that move no state have none."
    ),
    "Gluing": (
        "In a well-glued latent space a jump is about one ordinary step long, and the encoder "
        "stretches no direction by much more or less than 1. A flow that moves far from the "
        "manifold, the codes of real states, can no longer be decoded."
    ),
    "Persistence diagrams": (
        "Each mark is a piece, loop or void of the cloud of codes, which appears and then fills in "
        "as the points are thickened. Those above the grey strip are its real shape, and the "
        "titles count them: pieces, loops, voids."
    ),
    "Training curve": (
        "Each stage has a loss of its own, so compare only within a panel. One that still falls "
        "steeply at its end may gain from more effort."
    ),
}


@dataclass(frozen=True)
class Section:
    """`png` is in base 64. Without one, the `finding` says why."""

    title: str
    finding: str
    png: str = ""
    caption: str = ""


def sections(study: Study, second_core: Executor) -> Iterator[Section]:
    """Only what predictions depend on is drawn."""
    finding = f"{_examples(study)} {_coverage(study)}"
    search = second_core.submit(cycle.cycle_section, study)
    yield _drawn("Error against horizon", draw_horizon(study))
    yield _drawn("Truth against prediction", draw_predictions(study), finding)
    yield _drawn("Phase portraits", draw_portraits(study))
    if not why_no_modes(study):
        yield _drawn("Modes", draw_modes(study))
    yield from _jumps(study)
    if shown := search.result():
        yield _drawn(cycle.TITLE, *shown)
    if study.model.route == "latent":
        yield _drawn("Latent trajectories", draw_latent(study))
        yield from _shape(study)
    if curves := followed_curves(study.model):
        yield _drawn("Training curve", draw_training(curves))


def _drawn(title: str, figure: Figure, finding: str = "") -> Section:
    png = base64.b64encode(picture(figure, "png", dpi=_DPI)).decode()
    return Section(title, finding, png, _CAPTIONS[title])


def _coverage(study: Study) -> str:
    if study.coverage is None:
        return "There is no band, since this model's file keeps no held-out runs. Fit it again."
    return (
        f"In {_runs(study, len(study.banded))}, the {LEVEL:.0%} band holds "
        f"{study.coverage.mean():.0%} of the recorded values."
    )


def _runs(study: Study, count: int) -> str:
    whole = counted(len(study.runs), "prediction")
    return f"the {whole}" if count == len(study.runs) else f"{count} of the {whole}"


def _examples(study: Study) -> str:
    shown = (
        f"{case.name} ({rank.lower()})" if rank else case.name
        for rank, case in study.examples.items()
    )
    return f"Shown: {'; '.join(shown)}."


def _jumps(study: Study) -> Iterator[Section]:
    if not has_jumps(study):
        yield Section("Jumps", NO_JUMPS)
        return
    cases = study.cases
    modes = "" if why_no_modes(study) else ", switches of mode included,"
    finding = (
        f"In {_runs(study, len(cases))}, the recordings have "
        f"{counted(sum(len(case.jumps) for case in cases), 'jump')}{modes} and the model has "
        f"{sum(len(case.events) for case in cases)}."
    )
    if len(late := delays(cases)[1]):
        finding += f" The nearest predicted jump is a median of {np.median(abs(late)):.2g} s away."
    if study.model.route == "direct" and study.fitted.predictor.sharp.route == "automaton":
        finding += (
            " This model's predicted paths blur the jumps, so those shown here and below come "
            "from its guards and resets, which predict less well."
        )
    yield _drawn("Jumps", draw_timing(study), finding)
    yield _drawn("Guard and reset", draw_edges(study))


def _shape(study: Study) -> Iterator[Section]:
    try:
        load_ripser()
    except InputError as missing:
        yield _gluing(gluing(study.model, study.data))
        yield Section("Persistence diagrams", str(missing))
        return
    shape = topology(study.model, study.data)
    yield _gluing(shape.gluing or gluing(study.model, study.data))
    yield _drawn("Persistence diagrams", draw_persistence(shape), _betti(shape))


def _gluing(measured: Gluing) -> Section:
    return _drawn("Gluing", draw_gluing(measured), str(measured))


def _betti(shape: Topology) -> str:
    counts = "; ".join(
        f"over Z/{field}, {betti or 'unclear'} with a margin of {shape.margin[field]:.2f}"
        for field, betti in shape.betti.items()
    )
    surface = f" That is a {shape.surface}." if shape.surface else ""
    doubt = " Unclear means that a mark lies near the strip's edge." * (
        None in shape.betti.values()
    )
    fine = f" Holes under {shape.resolution:.0%} of its width go unseen."
    return f"Betti numbers of the region that these runs visit: {counts}.{surface}{doubt}{fine}"
