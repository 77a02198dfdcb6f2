"""What an exported file says about itself, and what its user has to be told."""

from typing import Any

import numpy as np

from chyll.automaton.automaton import Automaton
from chyll.direct.direct import Direct
from chyll.model.model import Model, parts_of
from chyll.model.predictor import Predictor
from chyll.wording import route_in_data


def layout_of(model: Model) -> dict[str, Any]:
    """The metadata. The `state_names` include any rates, and the times are seconds."""
    predictor, names = parts_of(model).predictor, model.state_names
    rated = predictor.observer.rated if predictor.observer else ()
    return {
        "state_names": [*names, *(f"d({names[column]})/dt" for column in rated)],
        "input_names": model.input_names,
        "route": route_in_data(model.route),
        "sample_step": parts_of(model).settings["sample_step"],
        "lags": [float(f"{lag:.6g}") for lag in lags_of(predictor) * predictor.scaling.time_unit],
    }


def lags_of(predictor: Predictor) -> np.ndarray:
    dynamics = predictor.dynamics
    return np.asarray(dynamics.lags if isinstance(dynamics, Direct) else (), float)


def describe(model: Model, suffix: str) -> str:
    """For a file whose name ends in `suffix`."""
    layout = layout_of(model)
    driven = f", and u is {model.input_names}" if model.input_names else ""
    lines = [f"x is {layout['state_names']}{driven}. The file follows the {model.route} route."]
    if model.history > 1:
        lines.append(
            f"forecast estimates the state from {model.history} rows, but the file does not: "
            "give it the full state x, with any rates per second."
        )
    if lags := layout["lags"]:
        lines.append(
            f"It also takes changes: {model.state_names} as they were {lags} s ago, "
            "less their values now."
        )
    if suffix == ".c":
        lines.append("The comment at its top shows how to call it.")
    elif suffix == ".fmu":
        lines.append("Its outputs are x. Set their starts in the parameters that end in _start.")
    elif not isinstance(parts_of(model).predictor.driven, Automaton):
        lines.append("To go on from one call to the next, pass z_next back as z.")
    return "\n".join(lines)
