"""What an exported file says about itself, and what its user has to be told."""

import json
from dataclasses import dataclass

import numpy as np

from chyll.direct.direct import Direct
from chyll.model.model import Model, parts_of
from chyll.model.predictor import Predictor
from chyll.wording import route_in_data


@dataclass(frozen=True)
class Layout:
    """`state_names` are the columns of x, with any rates. `sample_step` and `lags` are seconds."""

    state_names: list[str]
    input_names: list[str]
    route: str
    sample_step: float
    lags: list[float]

    def metadata(self) -> dict[str, str]:
        return {k: v if isinstance(v, str) else json.dumps(v) for k, v in vars(self).items()}


def layout_of(model: Model) -> Layout:
    predictor, names = parts_of(model).predictor, model.state_names
    rated = predictor.observer.rated if predictor.observer else ()
    lags = lags_of(predictor) * predictor.scaling.time_unit
    return Layout(
        [*names, *(f"d({names[column]})/dt" for column in rated)],
        model.input_names,
        route_in_data(model.route),
        parts_of(model).settings["sample_step"],
        [float(f"{lag:.6g}") for lag in lags],
    )


def lags_of(predictor: Predictor) -> np.ndarray:
    dynamics = predictor.dynamics
    return np.asarray(dynamics.lags if isinstance(dynamics, Direct) else (), float)


def describe(model: Model) -> str:
    layout = layout_of(model)
    driven = f", and u is {layout.input_names}" if layout.input_names else ""
    lines = [f"x is {layout.state_names}{driven}. The file follows the {model.route} route."]
    if model.history > 1:
        lines.append(
            f"forecast estimates the state from {model.history} rows, but the file does not: "
            "give it the full state x, with any rates per second."
        )
    if layout.lags:
        lines.append(
            f"It also takes changes: {model.state_names} as they were {layout.lags} s ago, "
            "less their values now."
        )
    if model.route != "automaton":
        lines.append("To go on from one call to the next, pass z_next back as z.")
    return "\n".join(lines)
