"""Trace a JAX function, and add its jaxpr to an ONNX graph, equation by equation."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from chyll.errors import InputError
from chyll.model.export.graph import Graph, declared, integers
from chyll.model.export.primitives import RULES, Rule, any_along, where

_CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr"}


def call(graph: Graph, function: Callable[..., Any], *arguments: tuple[str, Any]) -> str:
    """The result of `function`. Each argument is a name, and something with its shape and dtype."""
    kinds = [jax.ShapeDtypeStruct(kind.shape, kind.dtype) for _, kind in arguments]
    with jax.enable_x64(True):
        traced = jax.make_jaxpr(function)(*kinds)
    return _inline(graph, traced, [name for name, _ in arguments])[0]


def _inline(graph: Graph, closed: Any, operands: Sequence[str]) -> list[str]:
    jaxpr = closed.jaxpr
    known = dict(zip(jaxpr.constvars, closed.consts, strict=True))
    names = dict(zip(jaxpr.invars, operands, strict=True))

    def read(atom: Any) -> str:
        if 0 in atom.aval.shape:
            return ""  # as the inputs of a model that has none; no operator ever reads it
        if isinstance(atom, Literal) or atom in known:
            value = atom.val if isinstance(atom, Literal) else known[atom]
            return graph.named(np.asarray(value, atom.aval.dtype))
        return names[atom]

    for eqn in _needed(jaxpr):
        results = _translate(graph, eqn, [read(atom) for atom in eqn.invars])
        names.update(zip(eqn.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _needed(jaxpr: Any) -> list[Any]:
    """The equations on which the results depend."""

    def filled(atoms: Sequence[Any]) -> set[Any]:
        return {a for a in atoms if not isinstance(a, Literal) and 0 not in a.aval.shape}

    wanted, kept = filled(jaxpr.outvars), []
    for eqn in reversed(jaxpr.eqns):
        if wanted.intersection(eqn.outvars):
            wanted |= filled(eqn.invars)
            kept.append(eqn)
    return kept[::-1]


def _translate(graph: Graph, eqn: Any, operands: list[str]) -> list[str]:
    name = eqn.primitive.name
    if name in _CALLS:
        return _inline(graph, eqn.params[_CALLS[name]], operands)
    if rule := _RULES.get(name):
        result = rule(graph, eqn, *operands)
        return result if eqn.primitive.multiple_results else [result]
    raise InputError(
        f"With JAX {jax.__version__}, this model uses the primitive {name!r}, which chyll cannot "
        "write as ONNX. Upgrade chyll, or export with an earlier JAX."
    )


def _scan(graph: Graph, eqn: Any, *operands: str) -> list[str]:
    """Unrolled. A model's are short, run forwards and give only their carry."""
    body, length = eqn.params["jaxpr"], eqn.params["length"]
    whole = sum(v.aval.ndim == a.ndim for v, a in zip(eqn.invars, body.in_avals, strict=True))
    carried = len(eqn.outvars)
    fixed, carry = operands[: whole - carried], list(operands[whole - carried : whole])
    for turn in range(length):
        rows = [graph.op("Gather", x, integers(turn)) for x in operands[whole:]]
        carry = _inline(graph, body, [*fixed, *carry, *rows])
    return carry


def _while(graph: Graph, eqn: Any, *operands: str) -> list[str]:
    """Under vmap each row has its own condition, and keeps its values once that fails."""
    tested, used = eqn.params["cond_nconsts"], eqn.params["body_nconsts"]
    condition, kinds = eqn.params["cond_jaxpr"], [var.aval for var in eqn.outvars]
    rows, start = condition.out_avals[0].shape, operands[tested + used :]

    def test(graph: Graph, values: Sequence[str]) -> tuple[str, str]:
        (active,) = _inline(graph, condition, [*operands[:tested], *values])
        return any_along(graph, active, range(len(rows))) if rows else active, active

    body = graph.nested()
    dtypes = [np.bool_, np.bool_, *(kind.dtype for kind in kinds)]
    counter, going, active, *old = (graph.new_name() for _ in range(len(dtypes) + 1))
    new = _inline(body, eqn.params["body_jaxpr"], [*operands[tested : tested + used], *old])
    for index, kind in enumerate(kinds if rows else ()):
        moves = body.reshape(active, rows, [*rows, *[1] * (kind.ndim - len(rows))])
        new[index] = where(body, moves, new[index], old[index], kind.dtype)
    inputs = [declared(counter, np.int64, []), declared(going, np.bool_, [])]
    inputs += map(declared, [active, *old], dtypes[1:])
    loop = body.body(inputs, list(zip([*test(body, new), *new], dtypes, strict=True)))
    results = [graph.new_name() for _ in dtypes[1:]]
    graph.add("Loop", ["", *test(graph, start), *start], results, body=loop)
    return results[1:]


_RULES: dict[str, Rule] = {**RULES, "scan": _scan, "while": _while}
