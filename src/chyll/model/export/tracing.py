"""Trace a JAX function, and translate its jaxpr equation by equation, into any language."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from chyll.errors import InputError
from chyll.model.export.rewrites import rewritten

Rule = Callable[..., Any]

_CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr"}
_LOGICAL = ("and", "or", "xor", "not")
_IDLE = ("copy", "stop_gradient")


@dataclass(frozen=True)
class Language:
    """It adds to a target, such as a graph, and has its own kind of value.

    A rule takes the target, an equation and its operands. It gives the result, or a list if the
    primitive has several. The others take the target too: `constant` makes a value of an array,
    `empty` gives that of an array without entries, and `reused` sees each that is read twice.
    """

    name: str
    rules: Mapping[str, Rule]
    constant: Rule
    empty: Rule
    reused: Rule = lambda _, value: value

    def call(self, target: Any, function: Rule, *arguments: tuple[Any, Any]) -> Any:
        """Each argument is a value, and something with its shape and dtype."""
        kinds = [jax.ShapeDtypeStruct(kind.shape, kind.dtype) for _, kind in arguments]
        with jax.enable_x64(True):
            traced = jax.make_jaxpr(function)(*kinds)
        return self.inline(target, traced, [value for value, _ in arguments])[0]

    def inline(self, target: Any, closed: Any, operands: Sequence[Any]) -> list[Any]:
        jaxpr, values = closed.jaxpr, {}
        known, eqns = dict(zip(jaxpr.constvars, closed.consts, strict=True)), _needed(jaxpr)
        reads = Counter(_filled([*(atom for eqn in eqns for atom in eqn.invars), *jaxpr.outvars]))

        def write(variables: Sequence[Any], results: Sequence[Any]) -> None:
            for variable, value in zip(variables, results, strict=True):
                values[variable] = self.reused(target, value) if reads[variable] > 1 else value

        def read(atom: Any) -> Any:
            if 0 in atom.aval.shape:
                return self.empty(target, atom.aval)
            if isinstance(atom, Literal) or atom in known:
                value = atom.val if isinstance(atom, Literal) else known[atom]
                return self.constant(target, np.asarray(value, atom.aval.dtype))
            return values[atom]

        write(jaxpr.invars, operands)
        for eqn in eqns:
            write(eqn.outvars, self._translate(target, eqn, [*map(read, eqn.invars)]))
        return [*map(read, jaxpr.outvars)]

    def _translate(self, target: Any, eqn: Any, operands: list[Any]) -> list[Any]:
        name = eqn.primitive.name
        if name in _LOGICAL and eqn.outvars[0].aval.dtype != bool:
            name = f"bitwise {name}"
        if name in _IDLE:
            return operands
        if name in _CALLS:
            return self.inline(target, eqn.params[_CALLS[name]], operands)
        if simpler := rewritten(eqn):
            kinds = (atom.aval for atom in eqn.invars)
            return [self.call(target, simpler, *zip(operands, kinds, strict=True))]
        if rule := self.rules.get(name):
            result = rule(target, eqn, *operands)
            return result if eqn.primitive.multiple_results else [result]
        raise InputError(
            f"With JAX {jax.__version__}, this model uses the primitive {name!r}, which chyll "
            f"cannot write as {self.name}. Upgrade chyll, or export with an earlier JAX."
        )


class Loop(NamedTuple):
    """A loop's operands. Each turn of a scan reads one row of each of the `stacks`."""

    fixed: list[Any]
    carry: list[Any]
    stacks: list[Any]
    tested: list[Any]  # what the condition of a while loop reads, besides the carry


def scan_parts(eqn: Any, operands: Sequence[Any]) -> Loop:
    """Told apart by their ranks, since the parameters that count them differ between JAXes."""

    def whole(atoms: Sequence[Any], kinds: Sequence[Any]) -> int:
        return sum(atom.aval.ndim == kind.ndim for atom, kind in zip(atoms, kinds, strict=True))

    body, operands = eqn.params["jaxpr"], list(operands)
    stop = whole(eqn.invars, body.in_avals)
    start = stop - whole(eqn.outvars, body.out_avals)
    return Loop(operands[:start], operands[start:stop], operands[stop:], [])


def while_parts(eqn: Any, operands: Sequence[Any]) -> Loop:
    start, operands = eqn.params["cond_nconsts"], list(operands)
    stop = start + eqn.params["body_nconsts"]
    return Loop(operands[start:stop], operands[stop:], [], operands[:start])


def _filled(atoms: Sequence[Any]) -> list[Any]:
    return [atom for atom in atoms if not isinstance(atom, Literal) and 0 not in atom.aval.shape]


def _needed(jaxpr: Any) -> list[Any]:
    """The equations on which the results depend."""
    wanted, kept = set(_filled(jaxpr.outvars)), []
    for eqn in reversed(jaxpr.eqns):
        if wanted.intersection(eqn.outvars):
            wanted.update(_filled(eqn.invars))
            kept.append(eqn)
    return kept[::-1]
