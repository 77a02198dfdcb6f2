"""What every benchmark table prints alike."""

import os
import platform
from importlib.metadata import version


def machine() -> str:
    return (
        f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, "
        f"JAX {version('jax')}, chyll {version('chyll')}"
    )


def table(rows: list[list[str]]) -> str:
    """In Markdown. The first row is the header."""
    header, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))
