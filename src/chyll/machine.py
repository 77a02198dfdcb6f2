"""What this process may use of the computer, and has used."""

import multiprocessing
import os
import platform
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from typing import Any

from chyll.wording import counted


def usable_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def machine() -> str:
    cores = counted(len(usable_cores()), "core")
    return (
        f"{platform.machine()}, {cores}, Python {platform.python_version()}, "
        f"JAX {version('jax')}, chyll {version('chyll')}"
    )


def peak_megabytes() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def in_new_process(work: Callable[..., Any], *arguments: Any) -> Any:
    """Spawned, since forking after JAX has started can deadlock."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()
