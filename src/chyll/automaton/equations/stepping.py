"""The rules by which equations move: the same for JAX, which predicts, and NumPy, which fits.

A state has its entries along the first axis, and any further axes are runs side by side.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from chyll.automaton.equations.expressions import Arithmetic, Expression, names_in, parts_named
from chyll.automaton.equations.system import System

_PROBES = 8  # intervals of a step in which to look for the guard
_NEAR = 1 / 64  # of a step: the reach of the difference that gives a guard's slope
_GRAZING = 0.01  # of its range in the step: a guard that rises more slowly is only touched


class Leg(NamedTuple):
    """What is left of a step: in `mode`, flowing from `x` for the time `left` leads to `end`."""

    x: Any
    mode: Any
    left: Any
    end: Any
    due: Any  # for each edge


class Jump(NamedTuple):
    edge: Any
    before: Any
    after: Any
    mode: Any
    left: Any
    velocity: Any  # on the way to it


@dataclass(frozen=True, eq=False)
class Stepper:
    """With these `values` of the parameters, under the inputs `u`. Times are in seconds.

    With `units`, a mean and a deviation for each, states are given in standard ones.
    """

    system: System
    arithmetic: Arithmetic
    rk4: Callable[..., Any]
    values: Any
    u: Any
    units: Any = None
    _given: dict[str, Any] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        names, values = [*self.system.parameters, *self.system.inputs], [*self.values, *self.u]
        self._given.update(self.system.constants | dict(zip(names, values, strict=True)))

    def evaluated(self, trees: Iterable[Expression], x: Any) -> Any:
        scope = self._scope(x)
        return self._stacked([self.arithmetic.value(tree, scope) for tree in trees], x)

    def readings(self, columns: Sequence[str], x: Any) -> Any:
        return self.evaluated((self.system.sensors.get(name, name) for name in columns), x)

    def velocity(self, x: Any, mode: Any) -> Any:
        tables, scope = self.system.modes.values(), self._scope(x)
        rates = [self._either(mode, [own[name] for own in tables], scope) for name in self._names]
        return self._standard(self._stacked(rates, x))

    def leg(self, x: Any, mode: Any, left: Any, tick: Any) -> Leg:
        """An edge is due if its guard holds at the end, or a sampled one's at a `tick`.

        One that returns to its own mode is taken only on the way deeper into its guard.
        """
        xp, frozen = self.arithmetic
        end, due = self.rk4(lambda x: self.velocity(x, mode), x, left), []
        if not self.system.edges:
            return Leg(x, mode, left, end, xp.zeros((0, *xp.shape(mode)), bool))
        depths = frozen(self._depths(xp.stack([x, end], axis=1)))
        for edge, source, (before, after) in zip(
            self.system.edges, self.ends[0], depths, strict=True
        ):
            deeper = (after >= before) | (edge.source != edge.target)
            holds = tick & (before > 0) if edge.sampled else (after > 0) & deeper
            due.append(holds & (mode == source) & frozen(left > 0))
        return Leg(x, mode, left, end, xp.stack(due))

    def jump(self, leg: Leg) -> Jump:
        """Along the edge whose guard has held the longest. Of equals, the first is taken.

        Probes bracket the time. A Newton step then sharpens it, and by the implicit function
        theorem gives it its true slopes, which carry those of the state across the jump.
        """
        (xp, frozen), edges = self.arithmetic, self.system.edges
        slopes = self.velocity(xp.stack([leg.x, leg.end], axis=1), leg.mode)
        start, chord = leg.x[:, None], (leg.end - leg.x)[:, None]
        first, last = slopes[:, :1] * leg.left - chord, chord - slopes[:, 1:] * leg.left

        def at(share: Any) -> Any:
            return start + share * (chord + (1 - share) * ((1 - share) * first + share * last))

        def column(values: Any, dtype: Any = leg.x.dtype) -> np.ndarray:
            return np.reshape(values, (-1, *[1] * (leg.x.ndim - 1))).astype(dtype)

        places = column(np.linspace(0, 1, _PROBES + 1))
        probes = frozen(self._depths(at(places)))
        low = xp.max(xp.where(probes[:, :-1] <= 0, places[:-1], -1), axis=1)
        located = (low >= 0) & ~column([edge.sampled for edge in edges], bool)
        below, above = (
            xp.sum(xp.where(places[:-1] == low[:, None], side, 0), axis=1)
            for side in (probes[:, :-1], probes[:, 1:])
        )
        guesses = low + xp.clip(-below / xp.maximum(above - below, 1e-30), 0, 1) / _PROBES
        guesses = xp.where(located, guesses, 0)
        edge = xp.argmin(xp.where(leg.due, guesses, 2), axis=0).astype(np.int32)
        guess, span = self._picked(edge, guesses), probes.max(axis=1) - probes.min(axis=1)
        near = self._picked(edge, self._depths(at(guess + column([-_NEAR, 0, _NEAR]))))
        rise = frozen(near[2] - near[0]) / (2 * _NEAR)
        steep = rise > _GRAZING * self._picked(edge, span) + _PROBES * frozen(abs(near[1]))
        sound = steep & self._picked(edge, located)
        share = guess - xp.where(sound, near[1], 0) / xp.where(sound, rise, 1)
        before = at(share[None])[:, 0]
        mode = self._picked(edge, self.ends[1]).astype(np.int32) + 0 * edge
        left = leg.left * (1 - share)
        return Jump(edge, before, self._landing(edge, before), mode, left, slopes[:, 0])

    def ending(self, leg: Leg) -> Any:
        """Jumps that never end, like a ball's last bounces, hold the states that they touch.

        So do switches to and fro on one state, as under dry friction. On several, they chatter.
        """
        stuck: list[Any] = [False] * len(self._names)
        for edge, due in zip(self.system.edges, leg.due, strict=True):
            touched = names_in(edge.guard, *edge.reset) & {*self._names}
            for name in touched if edge.source == edge.target or len(touched) == 1 else ():
                stuck[self._names.index(name)] |= due
        return self._stacked(list(map(self.arithmetic.xp.where, stuck, leg.x, leg.end)), leg.x)

    def planes(self, x: Any) -> Any:
        """The depth of each comparison in the guards."""
        return self.evaluated(comparisons(self.system), x)

    @cached_property
    def ends(self) -> np.ndarray:
        return edge_ends(self.system)

    @property
    def _names(self) -> tuple[str, ...]:
        return self.system.states

    def _scope(self, x: Any) -> dict[str, Any]:
        if self.units is not None:
            x = (x.T * self.units[1] + self.units[0]).T
        return self._given | dict(zip(self._names, x, strict=True))

    def _standard(self, change: Any) -> Any:
        return change if self.units is None else (change.T / self.units[1]).T

    def _stacked(self, values: list[Any], x: Any) -> Any:
        xp = self.arithmetic.xp
        if xp is not np:
            rows = [xp.broadcast_to(xp.asarray(own, x.dtype), x.shape[1:]) for own in values]
            return xp.stack(rows) if rows else x[:0]
        stack = np.empty((len(values), *x.shape[1:]))  # several times as fast
        for row, own in zip(stack, values, strict=True):
            row[...] = own
        return stack

    def _depths(self, x: Any) -> Any:
        return self.evaluated((edge.guard for edge in self.system.edges), x)

    def _picked(self, index: Any, options: Any) -> Any:
        result = options[0]
        for k in range(1, len(options)):
            result = self.arithmetic.xp.where(index == k, options[k], result)
        return result

    def _either(self, index: Any, trees: list[Expression], scope: dict[str, Any]) -> Any:
        known = {tree: self.arithmetic.value(tree, scope) for tree in dict.fromkeys(trees)}
        return self._picked(index, [known[tree] for tree in trees[: 1 if len(known) < 2 else None]])

    def _landing(self, edge: Any, x: Any) -> Any:
        scope, resets = self._scope(x), [own.reset for own in self.system.edges]
        shifts = [
            self._either(edge, [own.get(name, name) for own in resets], scope) - scope[name]
            for name in self._names
        ]
        return x + self._standard(self._stacked(shifts, x))


def edge_ends(system: System) -> np.ndarray:
    """(2, edges): the numbers of their sources and targets."""
    names = list(system.modes)
    ends = [[names.index(edge.source), names.index(edge.target)] for edge in system.edges]
    return np.array(ends, np.int32).reshape(-1, 2).T


def comparisons(system: System) -> list[tuple]:
    return list(dict.fromkeys(c for e in system.edges for c in parts_named(e.guard, "<", ">")))
