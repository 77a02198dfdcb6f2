"""What every benchmark table prints alike."""

import platform
from importlib.metadata import version

from chyll.machine import usable_cores
from chyll.wording import counted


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
