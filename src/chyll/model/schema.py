"""Format 3 of the model file's description, as types that msgspec reads, checks and writes.

A part is read from the class of the same name, field by field, and builds one in its turn.
Shapes name their sizes: n full states, of which r are recorded, m inputs, p = n + m entries of a
point, and z latent coordinates.

A checksum shows only that a file is as its writer left it. The checks here keep an edited file
from failing or hanging in a later prediction. Their limits lie far beyond any fit's values.
"""

from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

import numpy as np
from jaxtyping import Bool, Float, Float32
from msgspec import Meta, Struct
from numpy import ndarray

from chyll.direct.direct import PIECES
from chyll.model.fitted import Settings
from chyll.model.observer import window_lengths
from chyll.scoring.evaluation import Evaluation

Item = TypeVar("Item")
Several = Annotated[tuple[Item, ...], Meta(max_length=200)]  # each adds to the time to compile
Some = Annotated[tuple[Item, ...], Meta(min_length=1, max_length=200)]
Index = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0, lt=1e300)]

_STEP_RANGE = 1e4  # how many times longer or shorter than a sample any stored time may be


def require(holds: Any, part: str) -> None:
    if not holds:
        raise ValueError(f"Invalid {part}")


class Part(Struct, forbid_unknown_fields=True):
    pass


class Network(Part):
    layers: Some[Float32[ndarray, "_ _"]]
    relu: bool

    def check(self, inputs: int, outputs: int) -> None:
        widths = [inputs, *(layer.shape[1] for layer in self.layers)]
        require([*(len(layer) - 1 for layer in self.layers), outputs] == widths, "layers")


class KernelMap(Part, tag="kernel"):
    linear: Float32[ndarray, "_ _"]
    centres: Float32[ndarray, "_ p"]
    inverse_width: Float32[ndarray, " p"]
    heights: Float32[ndarray, "_ _"]

    def check(self, outputs: int) -> None:
        require(self.heights.shape == (len(self.centres), outputs), "heights")
        require(self.linear.shape == (len(self.inverse_width) + 1, outputs), "slopes")


class Angle(Part):
    column: Index
    ends: Float32[ndarray, " 2"]

    def __post_init__(self) -> None:
        require(self.ends[0] < self.ends[1], "ends")


class Levels(Part):
    column: Index
    values: Float32[ndarray, " _"]

    def __post_init__(self) -> None:
        require(len(self.values) > 1, "levels")


class Guard(Part):
    surface: KernelMap
    slack: Float32[ndarray, " 1"]

    def __post_init__(self) -> None:
        self.surface.check(1)


class Terms(Part):
    products: Some[Annotated[tuple[Index, ...], Meta(min_length=1, max_length=9)]]
    weights: Float32[ndarray, "_ p"]

    def __post_init__(self) -> None:
        rows, width = self.weights.shape
        require(rows == len(self.products) and max(map(max, self.products)) < width, "terms")


class Flow(Part, tag="network"):
    linear: Float32[ndarray, "_ p"]
    correction: Network | None
    bounds: Float32[ndarray, "2 p"]
    angles: Several[Angle]
    terms: Terms | None = None

    def __post_init__(self) -> None:
        rows, width = self.linear.shape
        require(rows == width + 1 and (self.bounds[0] <= self.bounds[1]).all(), "flow")
        if self.correction:
            self.correction.check(width + len(self.angles), width)


class Mode(Part):
    name: str
    flow: Flow
    walls: Float32[ndarray, "_ _"] | None = None

    def __post_init__(self) -> None:
        require(self.walls is None or len(self.walls) == len(self.flow.linear), "walls")


class Edge(Part):
    source: Index
    target: Index
    guard: Guard
    reset: KernelMap
    departures: Float32[ndarray, "_ p"]
    timed: bool = False
    sampled: bool = False


class Sampling(Part):
    period: Float32[ndarray, ""]
    noise: Float32[ndarray, " r"]
    rates: Float32[ndarray, "_ _"]


class Automaton(Part, tag_field="route", tag="automaton"):
    modes: Some[Mode]
    edges: Several[Edge]
    levels: Several[Levels]
    largest_step: Float32[ndarray, ""]
    sampling: Sampling | None = None

    def check(self, size: int, recorded: int, inputs: int) -> None:
        if self.sampling:
            require(self.sampling.rates.shape == (size + 1, size - recorded), "rates")
            require(not self.modes[1:] or all(m.walls is not None for m in self.modes), "walls")
            require(0 < self.sampling.period < self.largest_step * _STEP_RANGE, "period")
        else:
            clocked = any(edge.timed or edge.sampled for edge in self.edges)
            require(len(self.modes) == 1 and not clocked, "sampling")
        _check_columns([own.column for own in self.levels], size)
        for mode in self.modes:
            _check_columns([own.column for own in mode.flow.angles], size)
        for edge in self.edges:
            edge.reset.check(size)
            require(
                edge.departures.size and max(edge.source, edge.target) < len(self.modes), "edge"
            )


class Law(Part):
    linear: Float32[ndarray, "_ _"]
    arguments: Float32[ndarray, "_ _"]
    factors: Float32[ndarray, "_ _"]
    shapes: Float32[ndarray, "3 _"]
    limits: Float32[ndarray, "4 _"]
    effects: Float32[ndarray, "_ _"]

    def __post_init__(self) -> None:
        (point, size), (terms, width) = self.linear.shape, self.effects.shape
        require(self.arguments.shape == self.factors.shape == (point, terms), "terms")
        require(self.shapes.shape[1] == self.limits.shape[1] == terms <= 200, "terms")
        require(size == width <= 200 and (self.limits[::2] <= self.limits[1::2]).all(), "terms")


class Sensors(Part):
    folded: Float32[ndarray, " r"]
    centre: Float32[ndarray, " r"]
    softness: Float32[ndarray, " r"]
    ranges: Float32[ndarray, "2 r"]


class Origin(Part):
    whitened: Float32[ndarray, "_ _"]
    anchors: Float32[ndarray, "_ _"]
    guess: Float32[ndarray, "_ _"]
    misfit: Float32[ndarray, " r"]

    def check(self, size: int, full: int) -> None:
        require(self.whitened.shape == (size + 1, size) and (self.misfit > 0).all(), "origin")
        require(self.guess.shape == (full + 1, size) and self.anchors.shape[1] == size, "origin")
        require(0 < len(self.anchors) <= 200, "anchors")


class Piecewise(Part, tag_field="route", tag="piecewise"):
    law: Law
    sensors: Sensors
    origin: Origin
    rated: Several[Index]
    kinematics: Float32[ndarray, "2 _"]
    walls: Float32[ndarray, "2 _"]
    regions: Float32[ndarray, "_ _"]
    bounds: Float32[ndarray, "2 _"]
    top_speed: Float32[ndarray, " _"]
    largest_step: Float32[ndarray, ""]

    def check(self, size: int, recorded: int, inputs: int) -> None:
        terms, states = self.law.effects.shape
        self.origin.check(states, size)
        _check_columns(self.rated, recorded)
        require(len(self.rated) == self.kinematics.shape[1] == size - recorded, "rates")
        require(self.kinematics[0].all() and (self.top_speed >= 0).all(), "rates")
        require(len(self.law.linear) == states + inputs + 1 and states >= recorded, "states")
        require(self.bounds.shape[1] == len(self.top_speed) == states, "bounds")
        require(self.walls.shape[1] == self.regions.shape[1] == terms, "modes")
        require(0 < len(self.regions) <= 1000, "modes")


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
        _check_columns([own.column for own in self.levels], size)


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
        _check_columns([own.column for own in self.angles], size)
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
        _check_columns(self.rated, len(self.noise))
        require(self.kinematics[0].all() and self.kinematics.shape[1] == len(self.rated), "rates")
        require(len(self.allowed) == len(window_lengths(self.rows)), "windows")


class Delays(Part):
    rows: Some[Annotated[int, Meta(ge=0, le=1000)]]
    step: Positive


class Predictor(Part):
    scaling: Scaling
    angles: Angles
    observer: Observer | None
    routes: Some[Automaton | Piecewise | Latent | Direct]
    delays: Delays | None = None

    def __post_init__(self) -> None:
        size, recorded = len(self.scaling.mean), len(self.angles.period)
        require(size - recorded == (len(self.observer.rated) if self.observer else 0), "rates")
        kinds = {Automaton if isinstance(own, Piecewise) else type(own) for own in self.routes}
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
            require(all(0 < sample / _STEP_RANGE < s < sample * _STEP_RANGE for s in steps), "step")


def _check_columns(columns: Sequence[int], size: int) -> None:
    require(len(set(columns) & set(range(size))) == len(columns), "columns")
