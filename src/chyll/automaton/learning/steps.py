"""The order of the work: modes, or else one flow, its edges, the choice of both, and the polish."""

from dataclasses import replace

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.flow import Flow
from chyll.automaton.learning.edges import fit_edges
from chyll.automaton.learning.flows import affine_flow, curved_flow, with_less_drift
from chyll.automaton.learning.maps import learn_map
from chyll.automaton.learning.modes.search import search_modes
from chyll.automaton.learning.polish import polished
from chyll.automaton.learning.replay import best_of
from chyll.automaton.learning.segments import LONG, Segments, cut_segments
from chyll.automaton.learning.stepping import parts_needed, reflagged
from chyll.automaton.modes import Mode
from chyll.core.geometry import find_levels
from chyll.core.maps import single
from chyll.core.training.devices import in_threads
from chyll.core.training.effort import Effort
from chyll.data.samples import Samples

_EQUATIONS = 20_000  # of a flow's regression, and its hidden units, at the default effort
_UNITS = 400
_MOST_REFLAGGINGS = 3
_USELESS, _PROMISING, _DECISIVE = 0.99, 0.5, 0.1  # shares of the miss that a correction leaves
_ROUGH = 1e-4  # of a step: a usual miss in any column that is worth _WIDER times the units
_WIDER = 3
_AMPLE = 1.5  # times the usual equations
_NOISY = 1.1  # times the noise
_FEW_FLAGS = 0.05  # of the jumps
_FEW_JUMPS = 100  # for each edge


def learn_automaton(
    samples: Samples, held_out: Samples, effort: Effort
) -> tuple[Automaton, Samples]:
    """The automaton, and the samples with any jumps that its flow saw."""
    effort.monitor.progress.begin("modes")
    if automaton := learn_map(samples, held_out, effort.stream("map")):
        return automaton, samples
    found = search_modes(samples, effort)
    if found and found.sure:
        return found.automata[0], samples
    automaton, flagged = with_one_mode(samples, held_out, effort)
    choices = [automaton, *(found.automata if found else [])]
    # Modes that were named, and are no column, would be lost without the automaton that has them.
    named = bool(samples.mode_names) and not len(samples.modes)
    favoured = named or (found and found.exact)
    best = best_of(choices[1:] + choices[:1] if favoured else choices, held_out)
    return best, flagged if best is automaton else samples


def with_one_mode(samples: Samples, held_out: Samples, effort: Effort) -> tuple[Automaton, Samples]:
    effort.monitor.progress.begin("flow")
    flows, samples = candidate_flows(samples, effort)
    effort.monitor.progress.begin("guards and resets")
    automaton = best_of(in_threads(lambda flow: with_edges(flow, samples, effort), flows), held_out)
    return best_of([automaton, *simpler(automaton, samples, effort)], held_out), samples


def finished(
    automaton: Automaton, samples: Samples, held_out: Samples, effort: Effort
) -> Automaton:
    """With the polish that one mode still lacks. Equations that take its place need none."""
    if automaton.sampling or effort.level < 1 or effort.monitor.stop.is_set():
        return automaton
    return polished(automaton, samples, held_out, effort.budget, effort.stream("polish"))


def candidate_flows(samples: Samples, effort: Effort) -> tuple[list[Flow], Samples]:
    """The affine one comes first: it is the safer away from the data, and must be clearly beaten.

    A curved one may show that steps were flagged wrongly, or need more units, and is fitted again.
    """
    equations, units = (round(count * effort.level**0.5) for count in (_EQUATIONS, _UNITS))
    for _ in range(_MOST_REFLAGGINGS):
        segments = cut_segments(samples, equations, effort.stream("segments"))
        affine, lacking = affine_flow(segments)
        if not len(lacking):
            return [affine], samples
        curved, left, misses = curved_flow(affine, lacking, segments, units, effort.stream("units"))
        before, samples = samples, reflagged(curved, samples)
        if left > _USELESS:
            return [affine], samples
        if np.sum(samples.jump != before.jump) <= _FEW_FLAGS * before.jump.sum():
            break
    # Guided units are steep, and only add variance where gentle ones leave nothing but noise.
    guided = (np.sqrt(np.mean(misses**2, axis=(0, 1))) > _NOISY * samples.noise[lacking]).any()

    def again(own: Segments, rng: np.random.Generator) -> tuple[Flow, float, np.ndarray]:
        return curved_flow(curved if guided else affine, lacking, own, units, rng)

    ample, roomy = False, left < _PROMISING and len(segments.rows) > _WIDER * units
    if roomy and np.median(np.abs(misses), axis=(0, 1)).max() > _ROUGH * samples.usual_step:
        # Under noise, a long record has more to tell of its rare states than of a slow drift.
        more = segments
        if samples.settling:
            more = cut_segments(samples, _WIDER * equations, effort.stream("segments"))
        ample = len(more.rows) > _AMPLE * len(segments.rows)
        units *= _WIDER + ample
        curved, left, _ = again(more if ample else segments, effort.stream("more"))
    if samples.settling >= segments.rows.shape[1] and curved.correction and not ample:
        rng = effort.stream("drift")
        long = cut_segments(samples, equations, rng, LONG)
        if long.rows.shape[1] > segments.rows.shape[1]:
            curved = with_less_drift(curved, again(long, rng)[0], segments)
    return [curved] if left < _DECISIVE else [affine, curved], samples


def with_edges(flow: Flow, samples: Samples, effort: Effort) -> Automaton:
    edges = fit_edges(flow, samples, effort.stream("edges"))
    step = samples.usual_step / parts_needed(flow, samples)
    return Automaton((Mode("flow", flow),), edges, find_levels(samples), single(step))


def simpler(automaton: Automaton, samples: Samples, effort: Effort) -> list[Automaton]:
    """Stray jumps can add an edge that does only harm, and few jumps fall into false kinds."""
    if len(automaton.edges) < 2:
        return []
    choices = [automaton.edges[:-1]]
    if len(samples.events) < _FEW_JUMPS * len(automaton.edges):
        flow = automaton.modes[0].flow
        choices.append(fit_edges(flow, samples, effort.stream("edges"), lump=True))
    return [replace(automaton, edges=edges) for edges in choices]
