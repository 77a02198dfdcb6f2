"""Automata that are written down by hand, and ways to take a Model apart."""

from dataclasses import replace

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.automaton.flow import Flow
from chyll.automaton.modes import Edge, Mode, Sampling
from chyll.core.geometry import Guard
from chyll.core.maps import KernelMap, single
from chyll.model.model import Model, parts_of


def affine_map(*rows):
    size, outputs = len(rows) - 1, len(rows[0])
    return KernelMap(*map(single, (rows, np.zeros((0, size)), [1] * size, np.zeros((0, outputs)))))


def flow(*rows):
    size = len(rows) - 1
    return Flow(single(rows), None, single([[-9] * size, [9] * size]))


def edge(guard, reset, source=0, target=0, seen=None):
    seen = single([seen or [0] * (len(guard) - 1)])
    surface = affine_map(*np.transpose([guard]))
    return Edge(source, target, Guard(surface, single([0])), affine_map(*reset), seen)


def automaton(flows, edges=(), step=0.01, levels=()):
    """A mode's walls are its own guards."""

    def walls(mode):
        planes = [own.guard.surface.linear for own in edges if own.source == mode]
        return single(np.hstack(planes)) if flows[1:] else None

    modes = tuple(Mode(f"mode {k}", own, walls(k)) for k, own in enumerate(flows))
    size = len(flows[0].linear) - 1
    sampling = Sampling(single(step), single([0] * size), single(np.zeros((size + 1, 0))))
    return Automaton(modes, tuple(edges), levels, single(step), sampling if flows[1:] else None)


def bouncing(gravity=9.81, restitution=0.9):
    floor = edge([-1, 0, 0], [[0, 0], [0, -1 - restitution], [0, 0]])
    return automaton([flow([0, 0], [1, 0], [0, -gravity])], [floor])


def changed(model, **fields):
    return Model(replace(parts_of(model), **fields))


def with_predictor(model, **fields):
    return changed(model, members=(replace(parts_of(model).predictor, **fields),))
