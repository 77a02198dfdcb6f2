"""Run one function for several members of an ensemble at once, on whatever hardware JAX has."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from typing import Any

import jax

from chyll.machine import usable_cores


def batch_factor() -> int:
    """An accelerator spends a small batch's time on launching kernels, so it gets larger ones."""
    return 1 if jax.default_backend() == "cpu" else 8


def in_threads(function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
    """As `map`. NumPy and compiled functions let go of the interpreter, so this fills the cores."""
    with ThreadPoolExecutor(max(len(usable_cores()), jax.local_device_count())) as cores:
        return list(cores.map(function, *arguments))


def side_by_side(function: Callable[..., Any], members: Sequence[Any], *shared: Any) -> list[Any]:
    """`function(member, *shared)` for each of the `members`, which take the devices in turn."""
    if len(members) == 1:
        return [function(members[0], *shared)]

    def on_device(member: Any, device: Any) -> Any:
        with jax.default_device(device):
            return jax.device_get(function(member, *shared))

    return in_threads(on_device, members, cycle(jax.local_devices()))
