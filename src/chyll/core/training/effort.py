"""What every step of a learner is given besides its data: a budget, chance, and a monitor."""

from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np

from chyll.core.training.devices import batch_factor
from chyll.core.training.monitor import Monitor
from chyll.core.training.progress import Progress

EFFORTS = {"quick": 0.2, "default": 1.0, "thorough": 5.0}


@dataclass(frozen=True)
class Effort:
    """`level` is one of the EFFORTS. `budget` multiplies the updates, and `batch` their batches."""

    level: float
    budget: float
    batch: int
    seed: tuple[int, ...]
    monitor: Monitor

    def stream(self, step: str) -> np.random.Generator:
        """A step's own chance, so that adding, skipping or changing one leaves the others alone."""
        return np.random.default_rng([crc32(step.encode()), *self.seed])

    def member(self, number: int) -> "Effort":
        """With other streams, for a further member of an ensemble."""
        return replace(self, seed=(*self.seed, number + 1))

    def aside(self) -> "Effort":
        """For work that neither the progress nor the curves show."""
        return replace(self, monitor=replace(self.monitor, progress=Progress(False), curves={}))

    def updates(self, count: float) -> int:
        return round(count * self.budget)


def choose_effort(name: str, shape: tuple[int, ...], seed: int, monitor: Monitor) -> Effort:
    """A few hundred rows need fewer updates, and wide states get fewer since each costs more."""
    rows, size = shape
    share = np.clip(np.sqrt(rows / 2000), 0.3, 1) * min(1, np.sqrt(3 / size))
    return Effort(EFFORTS[name], EFFORTS[name] * float(share), batch_factor(), (seed,), monitor)


def hidden_size(states: int) -> int:
    return max(min(32 + 8 * states, 64), 2 * states)
