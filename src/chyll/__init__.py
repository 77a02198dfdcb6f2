"""Learn hybrid systems, smooth motion with jumps, from time series alone."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chyll import plots as plots
    from chyll.analysis.anomalies import find_anomalies as find_anomalies
    from chyll.analysis.cycles import limit_cycle as limit_cycle
    from chyll.analysis.topology import topology as topology
    from chyll.automaton.equations.public import Automaton as Automaton
    from chyll.control.episodes import collect as collect
    from chyll.control.mppi import MPPI as MPPI
    from chyll.data.jumps import find_jumps as find_jumps
    from chyll.data.reading import read as read
    from chyll.data.trajectory import Trajectory as Trajectory
    from chyll.errors import InputError as InputError
    from chyll.model.filtering import Filter as Filter
    from chyll.model.fitting import fit as fit
    from chyll.model.model import evaluate as evaluate
    from chyll.model.model import load as load

# Names load on first use, so that reading a file or asking for help never imports JAX.
_HOMES = {
    "Automaton": "chyll.automaton.equations.public",
    "MPPI": "chyll.control.mppi",
    "Filter": "chyll.model.filtering",
    "InputError": "chyll.errors",
    "Trajectory": "chyll.data.trajectory",
    "collect": "chyll.control.episodes",
    "evaluate": "chyll.model.model",
    "find_anomalies": "chyll.analysis.anomalies",
    "find_jumps": "chyll.data.jumps",
    "fit": "chyll.model.fitting",
    "limit_cycle": "chyll.analysis.cycles",
    "load": "chyll.model.model",
    "read": "chyll.data.reading",
    "topology": "chyll.analysis.topology",
}
__all__ = [*_HOMES, "plots"]
__version__: str


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("chyll.plots")
    if name == "__version__":
        return import_module("importlib.metadata").version("chyll")
    if name not in _HOMES:
        raise AttributeError(f"module 'chyll' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
