"""Learn the chart: the flow between jumps, then the seams."""

from dataclasses import dataclass, replace

import numpy as np

from chyll.data.samples import Samples
from chyll.model.chart import Chart, Flow
from chyll.model.maps import new_network
from chyll.training.batches import to_table
from chyll.training.flow import affine_flow, is_exact, parts_needed, reflagged, stray_distances
from chyll.training.loop import train
from chyll.training.progress import Progress
from chyll.training.recipe import Recipe
from chyll.training.seams import fit_chart

_HOPELESS = 1.5  # an affine flow that typically strays this much more is not worth its seams
_SIGNIFICANT = 3.0  # standard errors


@dataclass(frozen=True)
class Charted:
    """A chart, the largest step it may take, and the samples with the jumps that its flow saw."""

    chart: Chart
    step: float
    samples: Samples


def candidate_charts(
    samples: Samples,
    held_out: Samples,
    recipe: Recipe,
    rng: np.random.Generator,
    progress: Progress,
) -> list[Charted]:
    """One or two charts, simplest first. An affine flow is the safer one away from the data."""
    flows = [affine_flow(samples, rng)]
    if not is_exact(flows[0]):
        corrected, samples = _corrected(flows[0], samples, recipe, rng, progress)
        flows = _contenders(flows[0], corrected, held_out)
    progress.begin("guards and resets")
    return [
        Charted(
            fit_chart(flow, samples, rng),
            samples.usual_step / parts_needed(flow, samples, rng),
            samples,
        )
        for flow in flows
    ]


def _corrected(
    flow: Flow, samples: Samples, recipe: Recipe, rng: np.random.Generator, progress: Progress
) -> tuple[Flow, Samples]:
    sizes = (recipe.size, recipe.hidden, recipe.hidden, recipe.size)
    flow = replace(flow, correction=new_network(rng, sizes, last_gain=0.0))
    *first_rounds, _ = stages = recipe.flow_stages(samples)
    progress.begin("flow", sum(stage.updates for stage in stages))
    for stage in first_rounds:
        flow = train(flow, stage, to_table(samples, rng), rng, progress.advance)
        samples = reflagged(flow, samples)
    last_round = recipe.flow_stages(samples, parts_needed(flow, samples, rng))[-1]
    flow = train(flow, last_round, to_table(samples, rng), rng, progress.advance)
    return flow, reflagged(flow, samples)


def _contenders(plain: Flow, corrected: Flow, held_out: Samples) -> list[Flow]:
    before, after = stray_distances(plain, held_out), stray_distances(corrected, held_out)
    if len(before) < 4:
        return [plain, corrected]
    if np.median(before) > _HOPELESS * np.median(after) + 1e-5:
        return [corrected]
    gain = before - after
    if gain.mean() < 1e-6 + _SIGNIFICANT * gain.std() / np.sqrt(len(gain)) and len(gain) > 30:
        return [plain]
    return [plain, corrected]
