"""The plots of `chyll report`, as Matplotlib figures that pyplot knows nothing of.

`data` is as in `chyll.evaluate`: arrays need their times, `t`, and any inputs, `u`.
"""

from typing import Any

from matplotlib.figure import Figure

from chyll.analysis.gluing import gluing as _gluing
from chyll.analysis.plots.edges import draw_edges
from chyll.analysis.plots.gluing import draw_gluing
from chyll.analysis.plots.horizon import draw_horizon
from chyll.analysis.plots.latent import draw_latent
from chyll.analysis.plots.modes import draw_modes
from chyll.analysis.plots.persistence import draw_persistence
from chyll.analysis.plots.portraits import draw_portraits
from chyll.analysis.plots.predictions import draw_predictions
from chyll.analysis.plots.timing import draw_timing
from chyll.analysis.plots.training import curves_of, draw_training
from chyll.analysis.study import Study
from chyll.analysis.topology import topology
from chyll.model.model import Model

__all__ = [
    "error_by_horizon",
    "gluing",
    "guard_and_reset",
    "jumps",
    "latent_trajectories",
    "modes",
    "persistence",
    "phase_portraits",
    "predictions",
    "training_curve",
]


def predictions(model: Model, data: Any, *, t: Any = None, u: Any = None) -> Figure:
    """The best, the median and the worst prediction over the truth, with their 90% bands."""
    return draw_predictions(Study(model, data, t, u))


def error_by_horizon(model: Model, data: Any, *, t: Any = None, u: Any = None) -> Figure:
    """The error against the time ahead, beside the simple rivals'."""
    return draw_horizon(Study(model, data, t, u))


def phase_portraits(model: Model, data: Any, *, t: Any = None, u: Any = None) -> Figure:
    """A recorded and a predicted path, with each state against its rate where it has one."""
    return draw_portraits(Study(model, data, t, u))


def latent_trajectories(model: Model, data: Any, *, t: Any = None, u: Any = None) -> Figure:
    """A run's latent codes against time beside its states, and in projection."""
    return draw_latent(Study(model, data, t, u))


def modes(model: Model, data: Any, *, t: Any = None, u: Any = None) -> Figure:
    """A recorded run in the colours of its modes, and the graph of those modes."""
    return draw_modes(Study(model, data, t, u))


def jumps(model: Model, data: Any, *, t: Any = None, u: Any = None) -> Figure:
    """The times of the predicted jumps against those of the recorded ones."""
    return draw_timing(Study(model, data, t, u))


def guard_and_reset(model: Model, data: Any, *, t: Any = None, u: Any = None) -> Figure:
    """The states from which the model jumps, and where it lands."""
    return draw_edges(Study(model, data, t, u))


def gluing(model: Model, data: Any, *, t: Any = None, u: Any = None) -> Figure:
    """The latent gap across jumps, the encoder's conditioning, and the drift off the manifold."""
    return draw_gluing(_gluing(model, data, t=t, u=u))


def persistence(model: Model, data: Any, *, t: Any = None, u: Any = None) -> Figure:
    """The persistence diagrams of the latent cloud. Needs the `topology` extra."""
    return draw_persistence(topology(model, data, t=t, u=u))


def training_curve(model: Model, data: Any = None) -> Figure:
    """The loss in each stage of training. `data` is not used."""
    return draw_training(curves_of(model))
