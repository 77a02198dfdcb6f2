"""The types of a whole model, and of the routes that are no automata."""

from typing import Annotated

import numpy as np
from jaxtyping import Bool, Float, Float32
from msgspec import Meta
from numpy import ndarray

from chyll.direct.direct import PIECES
from chyll.model.fitted import Settings
from chyll.model.observer import window_lengths
from chyll.model.schema.automata import Automaton, Piecewise, Written
from chyll.model.schema.parts import (
    STEP_RANGE,
    Angle,
    Guard,
    Levels,
    Network,
    Part,
    Positive,
    Several,
    Some,
    check_columns,
    require,
)
from chyll.scoring.evaluation import Evaluation


class Latent(Part, tag_field="route", tag="latent"):
    encoder: Network
    field: Network
    decoder: Network
    anchors: Float32[ndarray, "_ n"]
    codes: Float32[ndarray, "_ z"]
    refinements: Annotated[int, Meta(ge=0, le=100)]
    guards: Several[Guard]
    levels: Several[Levels]
    largest_step: Float32[ndarray, ""]

    def check(self, size: int, recorded: int, inputs: int) -> None:
        anchors, code = self.codes.shape
        require(code and anchors == len(self.anchors) and not (inputs and self.guards), "decoder")
        self.encoder.check(size, code)
        self.field.check(code + inputs, code)
        self.decoder.check(code, size)
        check_columns([own.column for own in self.levels], size)


class Paths(Part):
    linear: Network
    curved: Network
    bounds: Float32[ndarray, "2 features"]
    deviation: Float32[ndarray, " features"]


class Direct(Part, tag_field="route", tag="direct"):
    members: Some[Paths]
    horizon: Float32[ndarray, ""]
    lags: Float32[ndarray, " _"]
    recorded: int
    angles: Several[Angle]

    def check(self, size: int, recorded: int, inputs: int) -> None:
        check_columns([own.column for own in self.angles], size)
        features = size + len(self.angles) + len(self.lags) * recorded
        for paths in self.members:
            require(self.recorded == recorded and len(paths.deviation) == features, "features")
            require((paths.deviation > 0).all() and (np.diff(paths.bounds.T) >= 0).all(), "scales")
            for network in (paths.linear, paths.curved):
                network.check(features, (PIECES + 1) * size)


class Scaling(Part):
    mean: Float[ndarray, " n"]
    deviation: Float[ndarray, " n"]
    time_unit: Positive
    input_mean: Float[ndarray, " m"]
    input_deviation: Float[ndarray, " m"]

    def __post_init__(self) -> None:
        require((self.deviation > 0).all() and (self.input_deviation > 0).all(), "deviations")


class Angles(Part):
    period: Float[ndarray, " r"]
    low: Float[ndarray, " r"]
    wraps: Bool[ndarray, " r"]

    def __post_init__(self) -> None:
        require((self.period >= 0).all() and (self.period[self.wraps] > 0).all(), "periods")


class Observer(Part):
    rows: Annotated[int, Meta(ge=2, le=1000)]
    rated: Several[int]
    kinematics: Float[ndarray, "2 _"]
    spacing: Positive
    bounds: Float[ndarray, "2 n"]
    allowed: Float[ndarray, "_ r"]
    noise: Float[ndarray, " r"]
    span: Annotated[int, Meta(ge=2, le=1000)]
    flow_error: Positive | None

    def __post_init__(self) -> None:
        check_columns(self.rated, len(self.noise))
        require(self.kinematics[0].all() and self.kinematics.shape[1] == len(self.rated), "rates")
        require(len(self.allowed) == len(window_lengths(self.rows)), "windows")


class Delays(Part):
    rows: Some[Annotated[int, Meta(ge=0, le=1000)]]
    step: Positive


class Predictor(Part):
    scaling: Scaling
    angles: Angles
    observer: Observer | None
    routes: Some[Automaton | Piecewise | Written | Latent | Direct]
    delays: Delays | None = None

    def __post_init__(self) -> None:
        size, recorded = len(self.scaling.mean), len(self.angles.period)
        require(size - recorded == (len(self.observer.rated) if self.observer else 0), "rates")
        kinds = {
            Automaton if isinstance(own, Piecewise | Written) else type(own) for own in self.routes
        }
        require(len(kinds) == len(self.routes), "routes")
        require(not self.delays or len(self.delays.rows) == len(self.scaling.input_mean), "delays")
        for route in self.routes:
            route.check(size, recorded, len(self.scaling.input_mean))


class Memory(Part):
    x: Float[ndarray, "rows p"]
    dt: Float[ndarray, " rows"]

    def __post_init__(self) -> None:
        require((self.dt >= 0).all() and self.dt.any() and self.dt[-1] == 0, "steps")


class Trajectory(Part):
    t: Float[ndarray, " _"]
    x: Float[ndarray, "_ r"]
    u: Float[ndarray, "_ m"] | None


class Trials(Part):
    runs: tuple[Trajectory, ...]
    jumps: list[list[float]]
    held_out: int
    noise: Float[ndarray, " r"]
    optimism: Positive | None = None
    drifts: bool = False

    def __post_init__(self) -> None:
        require(0 < self.held_out <= len(self.runs) and (self.noise >= 0).all(), "held-out runs")
        for run, times in zip(self.runs, self.jumps, strict=True):
            require((np.diff([*run.t[:1], *times, *run.t[-1:]]) >= 0).all(), "times of jumps")


class Fitted(Part):
    state_names: list[str]
    input_names: list[str]
    held_out: Evaluation
    settings: Settings
    members: Some[Predictor]
    memory: Memory
    reach: Positive
    trials: Trials | None
    curves: dict[str, list[float]]

    def __post_init__(self) -> None:
        first, scores = self.members[0], self.held_out
        require(0 < len(self.state_names) == len(first.angles.period), "state names")
        require(set(scores.per_state) == set(self.state_names), "state names")
        require(len(self.input_names) == len(first.scaling.input_mean), "input names")
        require(self.memory.x.shape[1] == len(first.scaling.mean) + len(self.input_names), "points")
        for each in filter(None, (scores, scores.whole)):
            require(each.rivals and each.rivals.keys() == each.standardised_rivals.keys(), "rivals")
            require(all(name.isidentifier() for name in (*each.rivals, *each.lost_to)), "rivals")
        (history, *others) = {own.observer.rows if own.observer else 1 for own in self.members}
        require(not others, "history")
        for run in self.trials.runs if self.trials else ():
            require(len(run.t) > history and (run.u is None) != bool(self.input_names), "runs")
        for own in self.members:
            sample = self.settings["sample_step"] / own.scaling.time_unit
            steps = [
                float(r.horizon if isinstance(r, Direct) else r.largest_step) for r in own.routes
            ]
            steps += [own.observer.spacing] if own.observer else []
            steps += [own.delays.step] if own.delays else []
            steps += [float(np.median(self.memory.dt[self.memory.dt > 0]))]
            require(all(0 < sample / STEP_RANGE < s < sample * STEP_RANGE for s in steps), "step")
