"""Write an automaton with hidden states down as equations. Its switches become min and max."""

from dataclasses import replace
from itertools import product

import numpy as np

from chyll.automaton.equations.expressions import Expression, combined
from chyll.automaton.equations.system import System
from chyll.automaton.learning.equations.sums import (
    Frame,
    Role,
    Scribe,
    Sum,
    added,
    polynomial_of,
    scaled,
    unused,
    with_others,
)
from chyll.automaton.piecewise import Piecewise
from chyll.core.simulator import FAR

_STIFFEST = 10  # per step


def transcribed_kinks(
    automaton: Piecewise, shown: Frame, terms: tuple[Expression, ...] = ()
) -> tuple[System, dict[str, Role]]:
    """`shown` is the frame of the columns and their rates. Rates may gain the further `terms`."""
    law, frame = automaton.law, _frame(automaton, shown)
    linear, effects = np.asarray(law.linear, float), np.asarray(law.effects, float)
    # A stop that acts within a step is as good as any stiffer one, and can be integrated.
    pushes = np.sum(np.asarray(law.arguments)[: automaton.size].T * effects, axis=1)
    stiffness = np.abs(
        pushes * np.asarray(law.shapes[0] * law.factors[-1] * automaton.largest_step)
    )
    effects /= np.maximum(stiffness / _STIFFEST, 1)[:, None]
    scribe, rates = Scribe(frame), {}
    parts = [_term(scribe, automaton, k) for k in range(len(effects))]
    for k, name in enumerate(frame.states):
        own = [
            scaled(part, weight)
            for part, weight in zip(parts, effects[:, k], strict=True)
            if weight
        ]
        unit = frame.deviation[k] / frame.seconds
        total = scaled(added(frame.affine(linear[:, k]), *own), unit)
        links = [
            term for term, weight in total.items() if term in frame.states and np.isclose(weight, 1)
        ]
        rest = {term: weight for term, weight in total.items() if term not in links}
        rest = added(rest, dict.fromkeys(terms, 0.0)) if rest or not links else rest
        rates[name] = combined("+", [*links, scribe.written(rest, ("rate", k), unit)], 0)
    sensors = {
        name: _sensor(scribe, automaton, k)
        for k, name in enumerate(frame.names[: len(automaton.sensors.centre)])
    }
    sensors = {name: tree for name, tree in sensors.items() if tree != name}
    inputs = frame.names[len(frame.states) :]
    system = System(frame.states, inputs, {"flow": rates}, (), scribe.parameters, sensors=sensors)
    return with_others(system, {}), scribe.roles


def _frame(automaton: Piecewise, shown: Frame) -> Frame:
    """A hidden state has no units of its own, so it takes those of the rate that it drives."""
    read, size, first = len(automaton.sensors.centre), automaton.size, len(shown.states)
    linear, names = np.asarray(automaton.law.linear, float), list(shown.names[:read])
    mean = np.r_[shown.mean[:read], np.zeros(size - read), shown.mean[first:]]
    deviation = np.r_[shown.deviation[:read], np.ones(size - read), shown.deviation[first:]]
    free = list(range(size))
    for k in range(read, size):
        name = f"hidden{k - read + 1}"
        if driven := [own for own in free if own < k and linear[k, own]]:
            free.remove(own := driven[0])
            unit = deviation[own] / shown.seconds
            deviation[k] = unit * linear[k, own]
            mean[k] = unit * (linear[-1, own] - mean / deviation @ linear[:-1, own])
            if np.count_nonzero(linear[:-1, own]) == 1 and not np.any(
                automaton.law.effects[:, own]
            ):
                name = f"{names[own]}_rate"
        names.append(unused(name, [*names, *shown.names[first:]]))
    anchors = np.asarray(automaton.origin.anchors, float)
    points = np.hstack([np.resize(anchors, (len(shown.points), size)), shown.points[:, first:]])
    names += shown.names[first:]
    return replace(shown, names=tuple(names), mean=mean, deviation=deviation, points=points)


def _term(scribe: Scribe, automaton: Piecewise, k: int) -> Sum:
    law, frame = automaton.law, scribe.frame
    argument, factor, shape = (
        np.asarray(v, float)[:, k] for v in (law.arguments, law.factors, law.shapes)
    )
    low, high = np.asarray(automaton.walls, float)[:, k]
    if low <= -FAR:
        powers = (
            product(polynomial_of(factor), *[polynomial_of(argument)] * power)
            for power in (1, 2, 3)
        )
        return frame.expanded(
            (sum((columns for columns, _ in own), ()), weight * np.prod([w for _, w in own]))
            for weight, choices in zip(shape, powers, strict=True)
            for own in choices
            if weight and all(w for _, w in own)
        )
    # The switch is solved for its strongest entry, which so keeps its units.
    pivot = int(np.abs(argument[:-1]).argmax())
    size, name = abs(argument[pivot] / frame.deviation[pivot]), frame.names[pivot]
    inside = scaled(frame.affine(argument), 1 / size)
    lead = ("*", float(np.sign(inside.pop(name))), name)
    held: Expression = ("max", ("+", lead, scribe.written(inside, ("switch", k), 1 / size)), 0.0)
    if high < FAR:
        held = ("min", held, scribe.written({1.0: high / size}, ("switch", k), 1 / size))
    return {
        ("*", term, held if power == 1 else ("**", held, float(power))): own * weight * size**power
        for power, weight in enumerate(shape, 1)
        for term, own in frame.affine(factor).items()
        if weight
    }


def _sensor(scribe: Scribe, automaton: Piecewise, k: int) -> Expression:
    frame, sensors = scribe.frame, automaton.sensors

    def level(value: float, mean: float = frame.mean[k]) -> Expression:
        value = float(value) * frame.deviation[k] + mean
        return scribe.written({1.0: value}, ("sensor", len(scribe.roles)), frame.deviation[k])

    tree: Expression = frame.names[k]
    if sensors.folded[k]:
        centre, softness = (
            level(float(sensors.centre[k])),
            level(abs(float(sensors.softness[k])), 0),
        )
        squares = ("+", ("**", ("+", tree, ("neg", centre)), 2.0), ("**", softness, 2.0))
        tree = ("+", centre, ("sqrt", squares))
    for operation, end in zip(("max", "min"), np.asarray(sensors.ranges)[:, k], strict=True):
        tree = (operation, tree, level(end)) if abs(end) < FAR else tree
    return tree
