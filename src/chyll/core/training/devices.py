"""Run one function for several members of an ensemble at once, on whatever hardware JAX has."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from chyll.machine import usable_cores

_BY_MEMBER = PartitionSpec("member")


def batch_factor() -> int:
    """An accelerator spends a small batch's time on launching kernels, so it gets larger ones."""
    return 1 if jax.default_backend() == "cpu" else 8


def in_threads(function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
    """As `map`. NumPy and compiled functions let go of the interpreter, so this fills the cores."""
    with ThreadPoolExecutor(len(usable_cores())) as cores:
        return list(cores.map(function, *arguments))


def side_by_side(function: Callable[..., Any], members: Sequence[Any], *shared: Any) -> list[Any]:
    """`function(member, *shared)` for each of the `members`, trees of arrays with like shapes.

    Several devices take one member each at a time. On one device, the members share its cores.
    """
    devices = jax.local_devices()
    if len(members) == 1:
        return [function(members[0], *shared)]
    if len(devices) == 1:
        return in_threads(lambda member: jax.block_until_ready(function(member, *shared)), members)
    results: list[Any] = []
    for first in range(0, len(members), len(devices)):
        group = members[first : first + len(devices)]
        mesh = Mesh(np.array(devices[: len(group)]), "member")
        stack = jax.tree.map(lambda *leaves: np.stack(leaves), *group)
        stack = jax.device_put(stack, NamedSharding(mesh, _BY_MEMBER))
        stack = jax.device_get(sharded(function, mesh)(stack, *shared))
        results += [_member(stack, index) for index in range(len(group))]
    return results


@cache
def sharded(function: Callable[..., Any], mesh: Mesh) -> Callable[..., Any]:
    """`function` on each device of the `mesh`, for that device's slice of a stack of members."""

    @eqx.filter_jit
    def on_all(stack: Any, *shared: Any) -> Any:
        def on_one(own: Any) -> Any:
            return jax.tree.map(lambda leaf: leaf[None], function(_member(own, 0), *shared))

        specs: Any = {"in_specs": _BY_MEMBER, "out_specs": _BY_MEMBER}
        return jax.shard_map(on_one, mesh=mesh, check_vma=False, **specs)(stack)

    return on_all


def _member(stack: Any, index: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], stack)
