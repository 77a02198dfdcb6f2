"""The types of the automaton, in each of its forms."""

from typing import Annotated

from jaxtyping import Float, Float32
from msgspec import Meta
from numpy import ndarray

from chyll.automaton.equations.stepping import comparisons
from chyll.automaton.written import parsed
from chyll.model.schema.parts import (
    STEP_RANGE,
    Angle,
    Guard,
    Index,
    KernelMap,
    Levels,
    Network,
    Part,
    Several,
    Some,
    check_columns,
    require,
)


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
            require(0 < self.sampling.period < self.largest_step * STEP_RANGE, "period")
        else:
            clocked = any(edge.timed or edge.sampled for edge in self.edges)
            require(len(self.modes) == 1 and not clocked, "sampling")
        check_columns([own.column for own in self.levels], size)
        for mode in self.modes:
            check_columns([own.column for own in mode.flow.angles], size)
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


class Stroke(Part):
    columns: Some[Index]
    ends: Float32[ndarray, "_ 2"]
    scatter: Float32[ndarray, " _"]
    travel: Float32[ndarray, " _"]

    def check(self, recorded: int) -> None:
        check_columns(self.columns, recorded)
        (low, high), scatter = self.ends.T, self.scatter
        require(len(self.columns) == len(low) == len(scatter) == len(self.travel), "stroke")
        require(((low > -1e6) & (low + 1e-7 < high) & (high < 1e6)).all(), "stroke")
        require(((scatter > 1e-7) & (scatter < self.travel) & (self.travel < 1e9)).all(), "stroke")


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
    stroke: Stroke | None = None

    def check(self, size: int, recorded: int, inputs: int) -> None:
        terms, states = self.law.effects.shape
        self.origin.check(states, size)
        check_columns(self.rated, recorded)
        require(len(self.rated) == self.kinematics.shape[1] == size - recorded, "rates")
        require(self.kinematics[0].all() and (self.top_speed >= 0).all(), "rates")
        require(len(self.law.linear) == states + inputs + 1 and states >= recorded, "states")
        require(self.bounds.shape[1] == len(self.top_speed) == states, "bounds")
        require(self.walls.shape[1] == self.regions.shape[1] == terms, "modes")
        require(0 < len(self.regions) <= 1000, "modes")
        if self.stroke:
            self.stroke.check(recorded)


class Written(Part, tag_field="route", tag="written"):
    text: str
    columns: Some[str]
    rated: Several[Index]
    labels: Some[str]
    estimates: Float[ndarray, "2 _"]
    units: Float32[ndarray, "2 _"]
    shown: Float32[ndarray, "2 n"]
    driven: Float32[ndarray, "2 m"]
    seconds: Float32[ndarray, ""]
    origin: Origin
    walls: Float32[ndarray, "3 _ _"]
    bounds: Float32[ndarray, "2 _"] | None
    angles: Several[Angle]
    levels: Several[Levels]
    largest_step: Float32[ndarray, ""]

    def check(self, size: int, recorded: int, inputs: int) -> None:
        form, states = parsed(self.text), self.units.shape[1]
        self.origin.check(states, size)
        check_columns(self.rated, recorded)
        check_columns([own.column for own in self.angles], recorded * (not form.sensors))
        check_columns([own.column for own in self.levels], states)
        require(len(self.columns) == recorded == size - len(self.rated), "columns")
        require({*self.columns} <= {*form.states, *form.sensors}, "columns")
        require(form.sensors or form.states[:recorded] == self.columns, "columns")
        require(len(form.states) == states and len(form.inputs) == inputs, "states")
        require(self.bounds is None or self.bounds.shape == self.units.shape, "bounds")
        require(len(form.parameters) == self.estimates.shape[1], "parameters")
        require((self.estimates[1] >= 0).all() and (self.units[1] > 0).all(), "parameters")
        require(self.walls.shape[1:] == (len(self.labels), len(comparisons(form))), "walls")
        require(len(self.labels) == len(form.modes) and self.seconds > 0, "modes")
