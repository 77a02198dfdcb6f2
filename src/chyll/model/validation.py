"""Check that the parts of a loaded model fit together, from their shapes and values alone.

A checksum shows only that a file is as its writer left it. These checks keep a file that was
edited from failing or hanging in a later prediction. Their limits lie far beyond any fit's values.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chyll.data.angles import Angles
from chyll.model.chart import Chart, Seam
from chyll.model.direct import PIECES, Direct
from chyll.model.dynamics import Embedding
from chyll.model.maps import KernelMap, Network
from chyll.model.observer import Observer, window_lengths
from chyll.model.predictor import Predictor
from chyll.model.trials import Trials
from chyll.scoring.rivals import Memory

_MOST_PARTS = 200  # of a kind, such as layers or seams: each adds to the time to compile
_MOST_REFINEMENTS = 100
_MOST_HISTORY = 1000
_STEP_RANGE = 1e4  # how many times longer or shorter than a sample any stored time may be
_SETTINGS = {
    "chyll": str,
    "seed": int,
    "effort": str,
    "rows": int,
    "sample_step": float,
    "jumps": int,
    "advice": list,
}


class Flaw(ValueError):
    """Names the part of a model file that is wrong."""


def require(holds: Any, part: str) -> None:
    if not holds:
        raise Flaw(part)


def check_model(model: Any) -> None:
    """`model` is a Model whose fields have their annotated types, and whose arrays are finite."""
    names, inputs, settings = model.state_names, len(model.input_names), model._settings
    require(all(type(settings.get(key)) is kind for key, kind in _SETTINGS.items()), "settings")
    require(all(isinstance(remark, str) for remark in settings["advice"]), "advice")
    require(0 < (sample := settings["sample_step"]) < np.inf, "sample step")
    scores, main = model.held_out, model._predictor
    require(names and set(scores.per_state) == set(names), "state names")
    require(scores.rivals.keys() == scores.standardised_rivals.keys(), "rivals")
    require(all(name.isidentifier() for name in (*scores.rivals, *scores.lost_to)), "rivals")
    require(0 < model._reach < np.inf, "reach")
    require(main.dynamics.embedding is not None, "embedding")
    for predictor in (main, *model._others):
        require(predictor.history == main.history, "history")
        _predictor(predictor, len(names), inputs, sample)
    _memory(model._memory, len(main.scaling.mean) + inputs, sample / main.scaling.time_unit)
    if model._trials is not None:
        _trials(model._trials, len(names), inputs, main.history)


def _predictor(predictor: Predictor, recorded: int, inputs: int, sample_seconds: float) -> None:
    scaling, dynamics, observer = predictor.scaling, predictor.dynamics, predictor.observer
    size = recorded + (len(observer.rated) if observer else 0)
    for mean, deviation, width in (
        (scaling.mean, scaling.deviation, size),
        (scaling.input_mean, scaling.input_deviation, inputs),
    ):
        _shape(mean, "means", width)
        require((_shape(deviation, "deviations", width) > 0).all(), "deviations")
    require(0 < scaling.time_unit < np.inf, "time unit")
    sample = sample_seconds / scaling.time_unit
    _duration(dynamics.chart_step, sample, "chart step")
    _duration(dynamics.latent_step, sample, "latent step")
    require(dynamics.route in ("chart", "latent"), "route")
    _angles(predictor.angles, recorded)
    _chart(dynamics.chart, size, size + inputs)
    require(dynamics.embedding is not None or predictor.route != "latent", "embedding")
    if dynamics.embedding is not None:
        _embedding(dynamics.embedding, size, inputs)
    if observer:
        _observer(observer, recorded, sample)
    if predictor.direct:
        _direct(predictor.direct, size, recorded, sample)


def _angles(angles: Angles, size: int) -> None:
    period = _shape(angles.period, "angles", size)
    _shape(angles.low, "angles", size)
    require(angles.wraps.shape == (size,) and angles.wraps.dtype == bool, "angles")
    require((period >= 0).all() and (period[angles.wraps] > 0).all(), "periods")


def _chart(chart: Chart, size: int, point: int) -> None:
    flow = chart.flow
    _shape(flow.linear, "flow", point + 1, point)
    _shape(flow.gain, "flow", point)
    _bounds(flow.bounds, point)
    if flow.correction is not None:
        _network(flow.correction, "flow", point + len(flow.angles), point)
    _columns([angle.column for angle in flow.angles], size, "angle columns")
    for angle in flow.angles:
        low, high = _shape(angle.ends, "angle ends", 2)
        require(low < high, "angle ends")
    _columns([mode.column for mode in chart.modes], size, "mode columns")
    for mode in chart.modes:
        require(len(_shape(mode.levels, "mode levels", None)) > 1, "mode levels")
    _seams(chart.seams, size, point)


def _seams(seams: Sequence[Seam], size: int, point: int) -> None:
    require(len(seams) <= _MOST_PARTS, "seams")
    for seam in seams:
        _kernel_map(seam.guard, "guard", point, 1)
        _kernel_map(seam.shift, "reset", point, size)
        require(len(_shape(seam.departures, "departures", None, point)), "departures")
        _shape(seam.slack, "slack", 1)


def _embedding(embedding: Embedding, size: int, inputs: int) -> None:
    decoder = embedding.decoder
    anchors, code = _shape(decoder.codes, "codes", None, None).shape
    require(code, "codes")
    _shape(decoder.anchors, "anchors", anchors, size)
    _network(embedding.latent.encoder, "encoder", size, code)
    _network(embedding.latent.field, "latent flow", code + inputs, code)
    _network(decoder.direct, "decoder", code, size)
    require(0 <= decoder.refinements <= _MOST_REFINEMENTS, "refinements")
    _seams(embedding.seams, size, size)


def _observer(observer: Observer, recorded: int, sample: float) -> None:
    require(2 <= observer.rows <= _MOST_HISTORY, "history")
    _columns(observer.rated, recorded, "rated columns")
    require(_shape(observer.kinematics, "rates", 2, len(observer.rated))[0].all(), "rates")
    _duration(observer.spacing, sample, "spacing")
    _shape(observer.allowed, "observer", len(window_lengths(observer.rows)), recorded)
    _shape(observer.noise, "noise", recorded)
    require(0 <= (observer.flow_error or 0) < np.inf, "flow error")


def _direct(direct: Direct, size: int, recorded: int, sample: float) -> None:
    _angles(direct.angles, size)
    _duration(direct.horizon, sample, "horizon")
    lags = len(_shape(direct.lags, "lags", None))
    features = size + len(direct.angles.columns) + lags * recorded
    require(0 < len(direct.members) <= _MOST_PARTS, "direct route")
    for paths in direct.members:
        for network in (paths.linear, paths.curved):
            _network(network, "direct route", features, (PIECES + 1) * size)
        _bounds(paths.bounds, features)
        require((_shape(paths.deviation, "deviations", features) > 0).all(), "deviations")


def _memory(memory: Memory, point: int, sample: float) -> None:
    part = "training states"
    dt = _shape(memory.dt, part, len(_shape(memory.x, part, None, point)))
    require((dt >= 0).all() and dt.any() and dt[-1] == 0, part)
    _duration(float(np.median(dt[dt > 0])), sample, part)


def _trials(trials: Trials, recorded: int, inputs: int, history: int) -> None:
    part = "held-out runs"
    require(trials.runs and (_shape(trials.noise, "noise", recorded) >= 0).all(), part)
    require(0 < trials.held_out <= len(trials.jumps) == len(trials.runs), part)
    for run, times in zip(trials.runs, trials.jumps, strict=True):
        require((np.diff([run.t[0], *times, run.t[-1]]) >= 0).all(), "times of jumps")
        widths = run.x.shape[1], 0 if run.u is None else run.u.shape[1]
        require(len(run) > history and widths == (recorded, inputs), part)


def _network(network: Network, part: str, inputs: int, outputs: int) -> None:
    require(0 < len(network.layers) <= _MOST_PARTS, part)
    width = inputs
    for layer in network.layers:
        width = _shape(layer, part, width + 1, None).shape[1]
    require(width == outputs, part)


def _kernel_map(kernel: KernelMap, part: str, inputs: int, outputs: int) -> None:
    _shape(kernel.linear, part, inputs + 1, outputs)
    _shape(kernel.inverse_width, part, inputs)
    _shape(kernel.heights, part, len(_shape(kernel.centres, part, None, inputs)), outputs)


def _bounds(bounds: Any, size: int) -> None:
    low, high = _shape(bounds, "bounds", 2, size)
    require((low <= high).all(), "bounds")


def _columns(columns: Sequence[int], size: int, part: str) -> None:
    require(len(set(columns) & set(range(size))) == len(columns), part)


def _duration(value: float, sample: float, part: str) -> None:
    require(0 < sample / _STEP_RANGE < value < sample * _STEP_RANGE, part)


def _shape(array: Any, part: str, *sizes: int | None) -> np.ndarray:
    """`array` in NumPy, where arithmetic compiles nothing. A size of None stands for any."""
    values = np.asarray(array)
    require(values.dtype.kind == "f" and values.ndim == len(sizes), part)
    require(all(size in (None, real) for size, real in zip(sizes, values.shape, strict=True)), part)
    return values
