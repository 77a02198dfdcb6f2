"""Learn the chart: the flow between jumps, then the seams."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from chyll.data.samples import Samples
from chyll.model.chart import Chart, Flow
from chyll.model.maps import new_network
from chyll.model.rollout import roll_out
from chyll.training.batches import to_table
from chyll.training.devices import in_threads
from chyll.training.filtering import filtered
from chyll.training.flow import affine_flow, is_enough, parts_needed, reflagged, step_misses
from chyll.training.loop import train, train_members
from chyll.training.monitor import Monitor
from chyll.training.polishing import polished
from chyll.training.recipe import Recipe
from chyll.training.seams import fit_chart

_TRIAL_STEPS = 100
_MOST_TRIALS = 200
_FIRM_START = 8  # smooth steps from which to judge a noisy start
_LEAST_GAIN = 0.015
_HELPS = 0.8
_OUTCLASSED = 3.0
_FEW_JUMPS = 100  # for each seam


@dataclass(frozen=True)
class Charted:
    """A chart, the largest step it may take, and the samples with the jumps that its flow saw."""

    chart: Chart
    step: float
    samples: Samples

    def replay(
        self, samples: Samples, rows: np.ndarray, steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The predicted and the recorded path from each row. Both halt at a run's end."""
        room = samples.steps_ahead(through_jumps=True)[rows, None]
        index = rows[:, None] + np.minimum(np.arange(steps + 1), room)
        intervals = samples.dt[index[:, :-1]] * np.diff(index)
        starts = filtered(self.chart.flow, samples, rows, from_past=False)
        path = self.follow(starts, intervals, samples.u[index[:, :-1]])
        return path, samples.x[index[:, 1:]]

    def follow(self, starts: np.ndarray, intervals: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return roll_out(Chart.advance, self.chart, starts, intervals, inputs, self.step)


def best_chart(
    samples: Samples,
    held_out: Samples,
    recipe: Recipe,
    rng: np.random.Generator,
    monitor: Monitor,
) -> Charted:
    """An affine flow is the safer one away from the data, so a network must clearly beat it."""
    flows = [affine_flow(samples, rng)]
    if not is_enough(flows[0], samples, rng):
        corrected, samples = _corrected(flows[0], samples, recipe, rng, monitor)
        flows = _contenders(affine_flow(samples, rng), corrected, samples)
    monitor.progress.begin("guards and resets")

    def charted(flow: Flow, rng: np.random.Generator) -> Charted:
        step = samples.usual_step / parts_needed(flow, samples, rng)
        return Charted(fit_chart(flow, samples, rng), step, samples)

    charts = in_threads(charted, flows, rng.spawn(len(flows)))
    return _finished(_choose(charts, held_out), held_out, recipe, rng, monitor)


def _contenders(affine: Flow, corrected: Flow, samples: Samples) -> list[Flow]:
    """The flows that are worth fitting seams to. Under noise, single steps cannot tell."""
    if samples.is_noisy:
        return [affine, corrected]
    plain, bent = step_misses(affine, samples), step_misses(corrected, samples)
    if bent.mean() > _HELPS * plain.mean():
        return [affine]  # else the luck of the guards could pick the network, which is slow to run
    is_nowhere_close = np.quantile(plain, 0.05) > _OUTCLASSED * np.median(bent)
    return [corrected] if is_nowhere_close else [affine, corrected]


def charts_like(
    first: Charted,
    subsets: Sequence[Samples],
    held_out: Samples,
    recipe: Recipe,
    rng: np.random.Generator,
    monitor: Monitor,
) -> list[Chart]:
    """One for each of the `subsets` of its samples, with the same kind of flow as the `first`."""
    flows = [affine_flow(samples, rng) for samples in subsets]
    if first.chart.flow.correction is not None:
        flows = [_with_network(flow, recipe, rng) for flow in flows]
        tables = [to_table(samples, rng, recipe.pool) for samples in subsets]
        parts = round(first.samples.usual_step / first.step)
        for stage in recipe.flow_stages(first.samples, parts):
            flows = train_members(flows, stage, tables, rng, monitor)

    def chart(flow: Flow, samples: Samples, rng: np.random.Generator) -> Chart:
        charted = Charted(fit_chart(flow, samples, rng), first.step, samples)
        return _finished(charted, held_out, recipe, rng, monitor).chart

    return in_threads(chart, flows, subsets, rng.spawn(len(flows)))


def _finished(
    charted: Charted, held_out: Samples, recipe: Recipe, rng: np.random.Generator, monitor: Monitor
) -> Charted:
    charted = _simplified(charted, held_out, rng)
    chart, step, samples = charted.chart, charted.step, charted.samples
    if not (recipe.polish and samples.is_noisy):
        return charted
    (rng,) = rng.spawn(1)  # so that the later stages keep their seeds if this one is skipped
    if monitor.stop.is_set():
        return charted
    return replace(charted, chart=polished(chart, step, samples, held_out, recipe.budget, rng))


def _simplified(best: Charted, held_out: Samples, rng: np.random.Generator) -> Charted:
    """Stray jumps can add a seam that does only harm, and few jumps fall into false kinds."""
    if len(best.chart.seams) < 2:
        return best
    samples = best.samples
    simpler = [replace(best.chart, seams=best.chart.seams[:-1])]
    if len(samples.events) < _FEW_JUMPS * len(best.chart.seams):
        simpler.append(fit_chart(best.chart.flow, samples, rng, lump=True))
    return _choose([best, *(replace(best, chart=chart) for chart in simpler)], held_out)


def _with_network(flow: Flow, recipe: Recipe, rng: np.random.Generator) -> Flow:
    sizes = (len(flow.gain) + len(flow.angles), recipe.hidden, recipe.hidden, len(flow.gain))
    return replace(flow, correction=new_network(rng, sizes, last_gain=0.0))


def _corrected(
    flow: Flow, samples: Samples, recipe: Recipe, rng: np.random.Generator, monitor: Monitor
) -> tuple[Flow, Samples]:
    flow = _with_network(flow, recipe, rng)
    *first_rounds, _ = stages = recipe.flow_stages(samples)
    monitor.progress.begin("flow", sum(stage.updates for stage in stages))
    for stage in first_rounds:
        flow = train(flow, stage, to_table(samples, rng, recipe.pool), rng, monitor)
        samples = reflagged(flow, samples)
    last_round = recipe.flow_stages(samples, parts_needed(flow, samples, rng))[-1]
    flow = train(flow, last_round, to_table(samples, rng, recipe.pool), rng, monitor)
    return flow, reflagged(flow, samples)


def _choose(charts: list[Charted], held_out: Samples) -> Charted:
    """The first chart, unless a later one is clearly better on held-out data."""
    if len(charts) == 1:
        return charts[0]
    ahead = held_out.steps_ahead()
    rows = np.flatnonzero(ahead >= min(ahead.max(), _FIRM_START if held_out.is_noisy else 1))
    rows = rows[:: -(-len(rows) // _MOST_TRIALS)]
    replays = [charted.replay(held_out, rows, _TRIAL_STEPS) for charted in charts]
    misses = [np.linalg.norm(guess - truth, axis=2).mean(axis=1) + 1e-5 for guess, truth in replays]
    best = 0
    for index in range(1, len(charts)):
        if _clearly_smaller(misses[index], misses[best]):
            best = index
    return charts[best]


def _clearly_smaller(misses: np.ndarray, than: np.ndarray) -> bool:
    """Smaller from the typical start and no larger on average, or else far smaller on average."""
    gain = np.log(than / misses)
    typically = gain.mean() > max(_LEAST_GAIN, gain.std() / np.sqrt(len(gain)))
    return bool(misses.mean() < than.mean() * (1.1 if typically else 0.5))
