"""What watches over a fit from outside."""

from dataclasses import dataclass, field
from threading import Event

from chyll.core.training.checkpoint import Checkpoint
from chyll.core.training.progress import Progress


@dataclass(frozen=True)
class Monitor:
    """Once `stop` is set, no more updates are made, and the fit ends with the networks as they are.

    `curves` gathers the losses of the stages, by name.
    """

    progress: Progress = field(default_factory=lambda: Progress(False))
    checkpoint: Checkpoint | None = None
    stop: Event = field(default_factory=Event)
    curves: dict[str, list[float]] = field(default_factory=dict)
