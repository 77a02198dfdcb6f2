"""What every benchmark table prints alike."""

import os
import platform
from importlib.metadata import version

from chyll.data.reading.wording import counted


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


def table(rows: list[list[str]]) -> str:
    """In Markdown. The first row is the header."""
    header, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))
