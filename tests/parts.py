"""Automata that are written down by hand, an outside integrator, and a Model's parts."""

from dataclasses import replace

import numpy as np
import sympy
from scipy.integrate import solve_ivp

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


def integrated(automaton, x0, t, u=None, mode=None):
    """By SciPy, from the SymPy that a user gets. Each guard is one comparison."""
    symbols = sympy.symbols([*automaton.states, *automaton.inputs])
    x, mode, path = np.array(x0, float), mode or next(iter(automaton.modes)), [x0]

    def function(expressions):
        made = sympy.lambdify(symbols, expressions)
        return lambda _, x, held: made(*x, *held)

    rates = {name: function(list(own.values())) for name, own in automaton.modes.items()}
    edges = []
    for edge in automaton.edges:
        depth = function(edge.guard.gts - edge.guard.lts)
        depth.terminal, depth.direction = True, 1
        edges.append(
            (edge, depth, function([edge.reset.get(str(s), s) for s in symbols[: len(x)]]))
        )
    for k, now in enumerate(t[:-1]):
        held = () if u is None else u[k]
        while True:
            own = [edge for edge in edges if edge[0].source == mode]
            options = {"events": [depth for _, depth, _ in own], "rtol": 1e-8, "atol": 1e-10}
            run = solve_ivp(rates[mode], (now, t[k + 1]), x, "LSODA", args=(held,), **options)
            now, x = run.t[-1], run.y[:, -1]
            if not run.status:
                break
            edge, _, reset = next(e for e, hit in zip(own, run.t_events, strict=True) if len(hit))
            mode, x = edge.target, np.array(reset(now, x, held))
        path.append(x)
    return np.array(path)
