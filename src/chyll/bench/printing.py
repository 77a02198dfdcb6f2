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
